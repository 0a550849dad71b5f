"""Times gradtable beside its peers: `python -m benchmarks.speed`. See docs/performance.md."""

import argparse
import fnmatch
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nn
from benchmarks import report
from benchmarks.race import OURS, PACKAGE, Dropped, Lab
from benchmarks.report import DOCS, machine
from benchmarks.rows import all_rows, measure_often

ENGINES = [OURS, "jax", "torch", "pytensor", "sklearn", "hips", "onnxruntime", "numpy"]


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="*", default=["*"], help="rows, sections or patterns such as 'predict*'")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="a partial run is not saved")
    add("--peers", default=".venv-peers/bin/python", help="the interpreter that has the peers")
    add("--data", default=os.environ.get("GRADTABLE_MNIST"), help="a folder with MNIST's files")
    add("--runs", type=int, default=1, help="of each row, in new processes; the median is kept")
    add("--rounds", type=int, default=5, help="turns that each contestant gets")
    add("--seconds", type=float, default=0.06, help="the length of a turn")
    add("--limit", type=float, default=40, help="seconds after which a compilation is cut off")
    add("--seed", type=int, default=106, help="of the sweep's networks")
    add("--results", type=Path, default=PACKAGE / "results.json", help="where results are kept")
    add("--write", action="store_true", help="put the kept results into docs/performance.md")
    options = parser.parse_args()

    options.rows, options.chosen = list(all_rows(options.seed)), []
    for pattern in options.only:
        found = [row for row in options.rows if fnmatch.filter([row.name, row.section], pattern)]
        if not found:
            parser.error(f"no row matches {pattern!r}: {' '.join(r.name for r in options.rows)}")
        options.chosen += [row for row in found if row not in options.chosen]
    if min(options.runs, options.rounds) < 1 or options.seconds <= 0:
        parser.error("--runs, --rounds and --seconds must be positive")
    if options.chosen and options.engines != [OURS] and not Path(options.peers).exists():
        parser.error(f"{options.peers} does not exist: see docs/performance.md for the peers")
    if not options.data and any(row.needs_mnist for row in options.chosen):
        parser.error("some of these rows need MNIST: give --data or set GRADTABLE_MNIST")
    return options


def save_mnist(source, folder):
    folder.mkdir()
    for name, array in zip("xy", nn.datasets.mnist(source)[0], strict=True):
        np.save(folder / name, array)


def keep(results, path):
    """One row on each line, and numbers of four digits, so that the file's history can be read."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    lines = [f"{json.dumps(name)}: {json.dumps(entries)}" for name, entries in rounded.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def measure(options, lab, kept):
    """Run the chosen rows. Returns the results to show, and the names of the rows that failed."""
    shown, failed = dict(kept), []
    for row in options.chosen:
        print(f"{row.name}: {row.about}", flush=True)
        try:
            entries = measure_often(row, lab, options.runs)
        except Dropped as reason:
            entries = {"run": {"note": str(reason)}}
        if any(entry.get("note", "").startswith("failed") for entry in entries.values()):
            failed.append(row.name)
        if set(options.engines) == set(ENGINES):
            kept[row.name], kept["machine"] = entries, machine()
            keep(kept, options.results)
        else:  # for tuning, the kept times of the other peers are better than none
            earlier = kept.get(row.name, {})
            absent = [name for name in earlier if name.split()[0] in {*ENGINES} - {*lab.engines}]
            entries = {name: earlier[name] for name in absent} | entries
            if absent:
                print(f"  from an earlier run: {', '.join(absent)}")
        shown[row.name] = entries
        print(report.progress(row, entries), flush=True)
    return shown, failed


def main():
    options, start = parse(), time.perf_counter()
    kept = json.loads(options.results.read_text()) if options.results.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        peers = os.path.abspath(options.peers)  # not resolved: the link is what selects the venv
        settings = options.engines, options.rounds, options.seconds, options.limit
        lab = Lab(Path(scratch), peers, *settings)
        if any(row.needs_mnist for row in options.chosen):
            save_mnist(options.data, lab.folder / "mnist")
        try:
            shown, failed = measure(options, lab, kept)
        finally:
            lab.dismiss()
    print(
        "",
        *report.sections(options.chosen or options.rows, shown, details=True).values(),
        sep="\n\n",
    )
    print(f"\nThis took {time.perf_counter() - start:.0f} s.")
    if options.write:
        if not kept:
            sys.exit(f"{options.results} has no results to write: run with all engines first")
        page = DOCS / "performance.md"
        report.chart(options.rows, kept, DOCS / "images" / "speed.png")
        heading = f"![Speed against the fastest peer](images/speed.png)\n\n{kept['machine']}."
        texts = {"chart": heading, **report.sections(options.rows, kept)}
        report.fill_file(page, texts)
    if failed:
        sys.exit(f"an engine failed or disagreed in: {' '.join(failed)}")


if __name__ == "__main__":
    main()
