"""The estimators beside scikit-learn's: `python -m benchmarks.estimators`."""

import argparse
import functools
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from benchmarks import report
from benchmarks.race import PACKAGE
from benchmarks.report import DOCS, machine

LIBRARIES = {"scikit-learn": "sklearn.neural_network", "gradtable": "nn.estimators"}
#: The estimator for each data set, and the parameters that are not the defaults.
TASKS = {
    "digits": ("MLPClassifier", {}),
    "diabetes": ("MLPRegressor", {}),
    "mnist": ("MLPClassifier", {"max_iter": 10}),
}


@functools.cache
def load(task, mnist_folder):
    """x, x_test, y, y_test."""
    if task == "mnist":
        import nn  # not above, since its import is timed

        (x, y), (x_test, y_test) = nn.datasets.mnist(mnist_folder)
        return x, x_test, y, y_test
    x, y = getattr(datasets, f"load_{task}")(return_X_y=True)
    x, y = (x / 16, y) if task == "digits" else (x, scale(y))
    return train_test_split(x, y, random_state=0)


def fit(library, task, mnist_folder, seed=0):
    """The seconds that `fit` took, and the held-out score."""
    x, x_test, y, y_test = load(task, mnist_folder)
    kind, options = TASKS[task]
    estimator = getattr(importlib.import_module(LIBRARIES[library]), kind)(
        random_state=seed, **options
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        start = time.perf_counter()
        estimator.fit(x, y)
        return time.perf_counter() - start, estimator.score(x_test, y_test)


def work(library, task, mnist_folder):
    """The seconds of the import, of the first fit and of the second."""
    assert not {"autograd", LIBRARIES[library]} & set(sys.modules)
    start = time.perf_counter()
    importlib.import_module(LIBRARIES[library])
    return [time.perf_counter() - start, *[fit(library, task, mnist_folder)[0] for _ in range(2)]]


def in_new_process(library, task, options, cache):
    command = [sys.executable, "-m", __spec__.name, "--worker", library, "--tasks", task]
    command += ["--data", os.path.abspath(options.data)] if options.data else []
    held_back = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(held_back)}
    environment["GRADTABLE_CACHE"] = cache
    return json.loads(subprocess.check_output(command, cwd=PACKAGE.parent, env=environment))


def times(options):
    lines = []
    for task in options.tasks:
        rounds = []
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as cache:
                their_import, *theirs = in_new_process("scikit-learn", task, options, cache)
                _, cold, _ = in_new_process("gradtable", task, options, cache)
                our_import, warm, again = in_new_process("gradtable", task, options, cache)
            with_imports = [their_import + theirs[0], our_import + warm]
            rounds.append([theirs[0], cold, warm, theirs[1], again, *with_imports])
        columns = list(zip(*rounds, strict=True))
        cells = [report.spread({"samples": column}, "s") for column in columns]
        medians = [statistics.median(column) for column in columns]
        for ours, theirs, target in [
            (1, 0, 1.5 * (task == "digits")),
            (2, 0, 3),
            (4, 3, 3),
            (6, 5, 0),
        ]:
            ratio = medians[theirs] / medians[ours]
            cells[ours] += f": {ratio:.2f}x" + f" (**misses** {target}x)" * (ratio < target)
        lines.append([task, *cells])
    header = ["data", "scikit-learn", "cold cache", "warm cache"]
    header += [
        "scikit-learn, second fit",
        "second fit",
        "scikit-learn, with its import",
        "warm, with the import",
    ]
    return f"{machine()}; {options.rounds} rounds.\n\n{report.table(header, lines)}"


def scores(options):
    lines = []
    for task in options.tasks:
        theirs, ours = (
            [fit(library, task, options.data, seed)[1] for seed in range(options.seeds)]
            for library in LIBRARIES
        )
        gap = max(abs(a - b) for a, b in zip(theirs, ours, strict=True))
        cells = [f"{statistics.mean(x):.4f} ± {statistics.stdev(x):.4f}" for x in (theirs, ours)]
        lines.append([task, *cells, f"{gap:.4f}"])
    header = ["data", *LIBRARIES, "largest difference for one seed"]
    return (
        f"Mean and standard deviation over {options.seeds} seeds.\n\n{report.table(header, lines)}"
    )


def main():
    sections = {"scores": scores, "times": times}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=sections, default=list(sections))
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--data", default=os.environ.get("GRADTABLE_MNIST"), help="a folder with MNIST's files")
    add("--rounds", type=int, default=7, help="for the times")
    add("--seeds", type=int, default=5, help="for the scores")
    add("--write", action="store_true", help="put the tables into docs/scikit-learn.md")
    add("--worker", choices=LIBRARIES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if "mnist" in options.tasks and not options.data:
        parser.error("mnist needs its files: give --data or set GRADTABLE_MNIST")
    if options.rounds < 1 or options.seeds < 2:
        parser.error("give at least one round and two seeds")
    if options.worker:
        print(work(options.worker, *options.tasks, options.data))
        return
    texts = {name: sections[name](options) for name in options.only}
    print(*texts.values(), sep="\n\n")
    if options.write:
        report.fill_file(DOCS / "scikit-learn.md", texts)


if __name__ == "__main__":
    main()
