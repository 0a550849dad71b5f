"""What a job costs at one size and at ten times that size: `python -m benchmarks.growth`."""

import argparse
import gc
import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import autograd as ag
import nn
from benchmarks import report
from benchmarks.report import DOCS

LINEAR = 13  # ten times the cost, with room for caches that the larger job outgrows
CONSTANT = 1.5


def seconds(call):
    """The least of up to five calls, within about a second. For a call that repeats exactly."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        times.append(first_seconds(call))
    return min(times)


def first_seconds(call):
    gc.collect()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_mib(call):
    """The most memory that Python and NumPy hold during `call`, beyond what they held before."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def one_array_used_often(uses):
    table = np.ones(2**20)

    def f(x):
        for _ in range(uses):
            x = x * table
        return x.sum()

    return peak_mib(lambda: ag.jit(f)(np.ones(2**20)))


def spread(x):
    """Needs a buffer of 4,096 numbers for each row of `x`."""
    return (x[:, :1] * np.ones(4096)).reshape(-1)[::4096].sum()


def row_counts(count):
    f, rows = ag.jit(spread), np.ones((1000 + count, 1))
    return peak_mib(lambda: [f(rows[: 1000 + extra]) for extra in range(count)])


def batch_sizes(count):
    class Spread(nn.Module):
        def forward(self, x, training):
            return x * spread(x)

    models, rows = [Spread() for _ in range(10)], np.ones((500 + count, 1))
    return peak_mib(
        lambda: [m.predict(rows[: 500 + n])[0, 0] for n in range(count) for m in models]
    )


def weighted_classes(classes):
    labels = np.arange(50 * classes) % classes
    x, weights = np.ones((len(labels), 1), "float32"), dict.fromkeys(range(classes), 2.0)
    trainer = nn.Trainer(nn.MLP([1, classes], seed=0), "cross_entropy", nn.SGD(0.01))
    return peak_mib(lambda: trainer.fit(x, labels, steps=1, class_weights=weights, progress=False))


def columns_of_a_memmap(rows):
    with tempfile.TemporaryDirectory() as folder:
        table = np.memmap(Path(folder, "table"), "float32", "w+", shape=(rows, 513))
        trainer = nn.Trainer(nn.MLP([512, 1], seed=0), "mse", nn.SGD(0.01))
        return peak_mib(lambda: trainer.fit(table[:, :-1], table[:, -1], progress=False))


def gradient_through_rows(rows):
    z = ag.variable(np.ones((rows, 200)))
    loss = sum(ag.sum(z[i] * z[i]) for i in range(rows))
    return seconds(lambda: ag.evaluate(ag.gradients(loss, z)))


class Halve(ag.Op):
    def infer(self, x):
        return x.shape, x.dtype

    def forward(self, x):
        return x / 2


def host_calls(count):
    x = y = ag.placeholder((3,))
    for _ in range(count):
        y = Halve()(y + 1)
    f, argument = ag.function([x], y), np.ones(3)
    f(argument)
    return seconds(lambda: f(argument))


def gradients_in_a_loop(turns):
    def descend(x):
        for _ in range(turns):
            x = x - 0.01 * ag.grad(np.cos)(x)
        return x

    # A second call would reuse the smaller graph's sweep, but the larger is too long to be kept.
    return first_seconds(lambda: ag.grad(descend)(1.0))


def table_through_stable_forms(depth):
    y = ag.variable(np.ones(3))
    for _ in range(depth):
        y = ag.log(ag.softmax(y))
    return len(ag.topological_order([*ag.grad_table(y.sum()).values()]))


def compiling_a_step(optimiser):
    def measure(count):
        x, variables = ag.placeholder((3,)), [ag.variable(np.ones(3)) for _ in range(count)]
        loss = sum(ag.sum((variable * x) ** 2) for variable in variables)
        step = ag.function([x], loss, optimiser(0.01).minimize(loss))
        return first_seconds(lambda: step(np.ones(3)))

    return measure


class Job(NamedTuple):
    name: str  # with a place for its sizes
    measure: Callable[[int], float]
    size: int
    unit: str
    target: float  # the most that ten times the size may multiply the cost by


JOBS = [
    Job("an 8 MiB array used {} times under `jit`", one_array_used_often, 10, "MiB", CONSTANT),
    Job("a jitted function on {} row counts", row_counts, 12, "MiB", CONSTANT),
    Job("ten models that predict {} batch sizes", batch_sizes, 3, "MiB", CONSTANT),
    Job("weights for {} classes of 50 rows each", weighted_classes, 100, "MiB", LINEAR),
    Job("`fit` on columns of a memmap with {} rows", columns_of_a_memmap, 20_000, "MiB", 3),
    Job("the gradient through each of {} rows", gradient_through_rows, 100, "s", LINEAR),
    Job("a compiled call with {} host calls", host_calls, 200, "s", LINEAR),
    Job("`grad` of a loop that calls `grad` {} times", gradients_in_a_loop, 80, "s", LINEAR),
    Job("`grad_table` through {} stable forms", table_through_stable_forms, 10, "nodes", LINEAR),
    Job("compiling SGD for {} variables", compiling_a_step(nn.SGD), 500, "s", LINEAR),
    Job("compiling Adam for {} variables", compiling_a_step(nn.Adam), 500, "s", LINEAR),
]


def line(job):
    job.measure(max(2, job.size // 10))  # so that neither size pays for imports
    small, large = job.measure(job.size), job.measure(10 * job.size)
    missed = "" if large <= job.target * small else ", **missed**"
    return [
        job.name.format(f"{job.size:,} and {10 * job.size:,}"),
        report.quantity(small, job.unit),
        report.quantity(large, job.unit),
        f"{report.quantity(large / small, 'x')} (≤ {job.target:g}x{missed})",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put it in docs/performance.md")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["GRADTABLE_CACHE"]:  # an empty one
        table = report.table(["job", "1x", "10x", "ratio"], [*map(line, JOBS)])
    print(table)
    if options.write:
        report.fill_file(DOCS / "performance.md", {"growth": table})


if __name__ == "__main__":
    main()
