"""What sharing a step costs, and when it pays: `mpiexec -n 2 python -m benchmarks.allreduce`."""

import argparse
import functools
import statistics
import time

import numpy as np
from mpi4py import MPI

import autograd as ag
import nn
from benchmarks import report
from benchmarks.report import DOCS, machine

WORLD = MPI.COMM_WORLD
NETWORKS = [[64, 100, 10], [784, 300, 10], [784, 1024, 1024, 10]]
BATCH, STEPS = 1024, 8
#: Assumed, not measured: the latency in seconds, and bytes a second in each direction.
LINKS = {"1 Gb/s": (100e-6, 125e6), "10 Gb/s": (30e-6, 1.25e9), "100 Gb/s": (2e-6, 12.5e9)}


def seconds(action, calls, rounds):
    """The time of one call on the slower rank, for each round."""
    action()
    samples = []
    for _ in range(rounds):
        WORLD.Barrier()
        start = time.perf_counter()
        for _ in range(calls):
            action()
        samples.append(WORLD.allreduce((time.perf_counter() - start) / calls, MPI.MAX))
    return samples


def allreduce(floats, rounds):
    action = functools.partial(WORLD.Allreduce, MPI.IN_PLACE, np.zeros(floats, "float32"))
    return seconds(action, max(2, min(200, 10**7 // floats)), rounds)


def step(sizes, rows, communicator, rounds):
    """The median time of a training step in which each rank has `rows` rows."""
    rng = np.random.default_rng(WORLD.rank)
    x, y = rng.random((STEPS * rows, sizes[0]), "float32"), rng.integers(10, size=STEPS * rows)
    trainer = nn.Trainer(nn.MLP(sizes, seed=0), "cross_entropy", communicator=communicator)
    batch = rows * (communicator.size if communicator else 1)
    fit = functools.partial(trainer.fit, x, y, 4, batch, progress=False)
    return statistics.median(seconds(fit, 1, rounds)) / (4 * STEPS)


def cost_table(rounds):
    lines = [
        [f"{floats:,}", report.spread({"samples": allreduce(floats, rounds)}, "s")]
        for floats in [1, 10**3, 10**4, 10**5, 10**6, 10**7]
    ]
    machines = len(set(WORLD.allgather(MPI.Get_processor_name())))
    where = f"Two ranks on {'one machine' if machines == 1 else 'two machines'}: {machine()}."
    return f"{where}\n\n{report.table(['float32 gradients', 'one all-reduce'], lines)}"


def step_tables(rounds):
    measured, modelled = [], []
    for sizes in NETWORKS:
        name = "-".join(map(str, sizes))
        floats = sum(x.value.size for x in nn.MLP(sizes).parameters().values())
        whole, half = (step(sizes, rows, None, rounds) for rows in (BATCH, BATCH // 2))
        shared = step(sizes, BATCH // 2, WORLD, rounds)
        exchange = statistics.median(allreduce(floats, rounds))
        per_row, overhead = (whole - half) / (BATCH // 2), max(0, shared - half - exchange)
        if per_row <= 0:
            raise SystemExit("half a batch took no less time than a whole: is the machine busy?")
        cells = [report.quantity(x, "s") for x in (whole, shared, per_row, exchange, overhead)]
        measured.append([name, f"{floats:,}", *cells])
        exchanges = [exchange, *[2 * delay + 4 * floats / speed for delay, speed in LINKS.values()]]
        batches = [2 * (cost + overhead) / per_row for cost in exchanges]
        modelled.append([name, *[f"{float(f'{batch:.2g}'):,.0f}" for batch in batches]])
    header = ["network", "parameters", "step, one rank", "step, two ranks", "c", "A", "H"]
    return {
        "steps": report.table(header, measured),
        "model": report.table(["network", "as measured", *LINKS], modelled),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/mpi.md")
    options = parser.parse_args()
    if WORLD.size != 2 or options.rounds < 1:
        parser.error("start it with mpiexec -n 2, for at least one round")
    ag.set_num_threads(1)
    texts = {"allreduce": cost_table(options.rounds), **step_tables(options.rounds)}
    if WORLD.rank == 0:
        print(*texts.values(), sep="\n\n")
        if options.write:
            report.fill_file(DOCS / "mpi.md", texts)


if __name__ == "__main__":
    main()
