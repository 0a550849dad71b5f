"""The rows of the tables: what each measures, against whom, and its targets."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.race import OURS, Worker, race
from benchmarks.workloads import DERIVATIVES, NETWORKS, sweep

FIT, STEP, JIT, GRAD = (f"{OURS} {form}" for form in ("fit", "step", "jit", "grad"))
SCAN = "jax scan"
STEPPERS = ["jax step", "torch step", "torch compiled_step", "pytensor step", "sklearn fit"]
BFLOAT16_STEPPERS = ["jax step", "torch step", "torch compiled_step"]
SWEEP_STEPPERS = ["jax step", "torch step"]
EAGER = ["torch func", "hips grad"]
DIFFERENTIATORS = ["jax jit", "torch compiled_func", *EAGER]

# How many times faster than the fastest peer.
TRAINING_TARGETS = {  # (fit, per call)
    "tiny": (20, 3),
    "online": (4, 3),
    "tabular": (2.5, 3),
    "deep": (2.5, 2.5),
    "mnist": (3, 3),
    "mnist-adam": (2.5, 2.5),
    "wide": (1.15, 1.15),
    "wide-bfloat16": (1.5, 1.5),
}
JIT_TARGETS = {
    "rosenbrock100": 4,
    "rosenbrock": 1.2,
    "powers": 1.2,
    "rows": 1.2,
    "product": 1.2,
    "mixture": 2,
    "hessian": 2,
    "pinn": 2,
    "pendulum": 100,
    "pendulum2000": None,  # the peers' compilers take too long
}
BARE_TARGET, FIRST_BARE_TARGET = 2, 0.5
PREDICT_TARGETS = {
    ("mnist", 1): 1.3,
    ("mnist", 100_000): 1,
    ("tabular", 1): 2,
    ("tabular", 100_000): 2,
}
SWEEP_TARGETS = {"geometric mean": 3, "worst": 1.3}

PRODUCT_BOUND = ("deep", "mnist", "wide")
PEAK_SIZE = 2048
# Relative errors. Adam turns rounding in a gradient near zero into a change of full size.
TRAINING_TOLERANCE, TOLERANCE = 1e-2, 1e-4
BFLOAT16_TOLERANCE = (
    0.1  # a ReLU whose input is rounded to the other side of 0 changes a whole term
)


@dataclass(frozen=True)
class Goal:
    name: str
    value: Callable  # of a row's entries; raises KeyError or ValueError if some are missing
    target: float
    unit: str = "x"
    at_most: bool = False
    ours: str = ""  # the contestant whose time is shown beside a ratio


@dataclass(frozen=True)
class Row:
    section: str
    name: str
    about: str
    measure: Callable  # from a Lab to entries
    goals: list[Goal]
    unit: str = "s"  # of the samples
    flops: int = 0  # in one step, where products dominate
    needs_mnist: bool = False


def value_of(goal, entries):
    """None if it was not measured. Of several runs, the median."""
    if values := runs_of(goal, entries):
        return statistics.median(values)
    try:
        return goal.value(entries)
    except (KeyError, ValueError):
        return None


def runs_of(goal, entries):
    return next((x["runs"].get(goal.name) for x in entries.values() if "runs" in x), None)


def measure_often(row, lab, runs):
    """The entries of the middle one of several runs. The last of them has each run's goals.

    An engine whose absence would change no goal takes part in the first run only.
    """
    first = row.measure(lab)
    goals = [goal for goal in row.goals if value_of(goal, first) is not None]
    if runs == 1 or not goals:
        return first

    def matters(engine):
        without = {name: x for name, x in first.items() if name.split()[0] != engine}
        return any(value_of(goal, without) != value_of(goal, first) for goal in goals)

    lab.dismiss()
    everyone, lab.engines = lab.engines, [OURS, *filter(matters, lab.engines)]
    try:
        found = [first, *[first | row.measure(lab) for _ in range(runs - 1)]]
    finally:
        lab.engines = everyone
    if spoiled := [x for x in found if any(value_of(goal, x) is None for goal in goals)]:
        return spoiled[0]
    middle = sorted(found, key=goals[0].value)[len(found) // 2]
    values, last = {goal.name: [*map(goal.value, found)] for goal in goals}, [*middle][-1]
    return middle | {last: middle[last] | {"runs": values}}


def median(entries, name):
    return statistics.median(entries[name]["samples"])


def faster(name, ours, peers, target):
    def ratio(entries):
        times = [median(entries, peer) for peer in peers if "samples" in entries.get(peer, {})]
        return min(times) / median(entries, ours)

    return Goal(name, ratio, target, ours=ours)


def ratio_at_most(name, top, bottom, target):
    return Goal(name, lambda e: median(e, top) / median(e, bottom), target, at_most=True)


def racing(workload, contestants, tolerance=None, **options):
    return partial(race, workload=workload, contestants=contestants, tolerance=tolerance, **options)


def training_row(section, name, network, peers, targets, **options):
    goals = [
        faster("fit", FIT, [SCAN, *peers], targets[0]),
        faster("per call", STEP, peers, targets[1]),
    ]
    tolerance = BFLOAT16_TOLERANCE if network.precision else TRAINING_TOLERANCE
    measure = racing(network, [SCAN, *peers, STEP, FIT], tolerance, **options)
    flops = network.flops * (name in PRODUCT_BOUND)
    return Row(section, name, str(network), measure, goals, "s", flops, bool(network.folder))


def first_bare_call(entries):
    times = [entries[peer]["first"] for peer in EAGER if "first" in entries.get(peer, {})]
    return min(times) / entries[GRAD]["first"]


def gradient_row(name, jit_target):
    first_call = Goal("first bare call", first_bare_call, FIRST_BARE_TARGET)
    goals, contestants = [faster("bare", GRAD, EAGER, BARE_TARGET), first_call], [*EAGER, GRAD]
    if jit_target:
        goals.insert(0, faster("jit", JIT, DIFFERENTIATORS, jit_target))
        contestants = [*DIFFERENTIATORS, GRAD, JIT]
    if name == "pendulum":
        goals.append(Goal("first result", lambda entries: entries[JIT]["first"], 2, "s", True))
    measure = racing(DERIVATIVES[name], contestants, TOLERANCE)
    return Row("gradients", name, DERIVATIVES[name].about, measure, goals)


def one_batch(name, **changes):
    return replace(NETWORKS[name], steps=1, folder=None, dropout=0.0, **changes)


def interleaved(lab, probes):
    """Entries from functions that each take one sample."""
    rounds = [[probe() for probe in probes.values()] for _ in range(lab.rounds)]
    columns = zip(probes, zip(*rounds, strict=True), strict=True)
    return {name: {"samples": list(samples)} for name, samples in columns}


def imports(lab):
    def seconds(modules):
        start = time.perf_counter()
        command = [sys.executable, "-c", f"import {modules}"]
        subprocess.run(command, env=lab.environment(OURS), check=True)
        return time.perf_counter() - start

    seconds("autograd, nn")  # writes the bytecode that an installed package has
    return interleaved(lab, {name: partial(seconds, name) for name in ("numpy", "autograd, nn")})


def first_steps(lab):
    def seconds(contestant, **variables):
        start = time.perf_counter()
        with contextlib.closing(Worker(lab, contestant, **variables)) as worker:
            worker.ask("prepare", one_batch("tabular"))
            return time.perf_counter() - start

    warm = partial(seconds, STEP, GRADTABLE_CACHE=tempfile.mkdtemp(dir=lab.folder))
    warm()
    peers = {name: partial(seconds, name) for name in lab.entered(["jax step", "torch step"])}
    return interleaved(lab, peers | {"cold": partial(seconds, STEP), "warm": warm})


def compilations(lab):
    with contextlib.closing(Worker(lab, f"{OURS} compilations")) as worker:
        counts = worker.ask("result", one_batch("tabular", batch=200), 0)
    return {"count": {"samples": counts.tolist()}}


def graph_sizes(lab):
    with contextlib.closing(Worker(lab, f"{OURS} differentiate")) as worker:
        probes = {f"{n:,} nodes": partial(worker.ask, "prepare", n) for n in (10_000, 100_000)}
        return interleaved(lab, probes)


def memory(lab):
    peaks = {"the data": (lab.folder / "mnist/x.npy").stat().st_size / 2**20}
    for name in lab.entered([SCAN, FIT]):
        with contextlib.closing(Worker(lab, name)) as worker:
            # A mapped file is aligned, so JAX can use it without a copy.
            mode = "c" if name == SCAN else None
            worker.ask("prepare", replace(NETWORKS["mnist"], mmap_mode=mode))
            peaks[name] = worker.ask("peak_memory")
    return {name: {"samples": [peak]} for name, peak in peaks.items()}


def two_processes(lab):
    with contextlib.ExitStack() as stack:
        alone, *pair = workers = [
            stack.enter_context(contextlib.closing(Worker(lab, FIT, **variables)))
            for variables in ({"OMP_NUM_THREADS": "1"}, {}, {})
        ]
        for worker in workers:
            worker.ask("prepare", NETWORKS["mnist"])
        count = alone.count_for(5 * lab.seconds)

        def slowest(*together):
            for worker in together:
                worker.send("time", count)
            return max(worker.receive()[0] for worker in together)

        probes = {"one thread": partial(slowest, alone), "slower of two": partial(slowest, *pair)}
        return interleaved(lab, probes)


def other_rows():
    row = partial(Row, "other")
    measure = racing(PEAK_SIZE, ["numpy matmul"])
    yield row("peak", f"NumPy's float32 product of size {PEAK_SIZE:,}", measure, [])

    extra = Goal("extra", lambda e: median(e, "autograd, nn") - median(e, "numpy"), 0.1, "s", True)
    yield row("import", "a process that only imports", imports, [extra])

    peers = ["jax step", "torch step"]
    goals = [faster("cold cache", "cold", peers, 5), faster("warm cache", "warm", peers, 4)]
    yield row("first-step", "new process to a first step of tabular", first_steps, goals)

    for (name, rows), target in PREDICT_TARGETS.items():
        peer, ours = "onnxruntime predict", f"{OURS} predict"
        measure = racing(one_batch(name, batch=rows), [peer, ours], TOLERANCE)
        about = f"`predict` of {name}, batch {rows:,}"
        yield row(f"predict-{name}-{rows}", about, measure, [faster("speed", ours, [peer], target)])

    goal = Goal("compilations", partial(median, name="count"), 5, "", True)
    yield row("row-counts", "`predict` on 200 row counts", compilations, [goal], unit="")

    for name in ("tiny", "tabular", "deep", "wide"):
        pair = f"{OURS} backward", f"{OURS} forward"
        goals = [ratio_at_most("cost", *pair, 3)]
        about = f"gradient over forward pass of {name}"
        yield row(f"backward-{name}", about, racing(one_batch(name), pair), goals)

    goals = [
        Goal("time", partial(median, name="100,000 nodes"), 3, "s", True),
        ratio_at_most("growth", "100,000 nodes", "10,000 nodes", 15),
    ]
    yield row("nodes", "building and differentiating a graph", graph_sizes, goals)

    goals = [  # a copy of the data would take the second past 2
        ratio_at_most("of JAX's", FIT, SCAN, 0.6),
        ratio_at_most("of the data", FIT, "the data", 2),
    ]
    yield row("memory", "peak memory of mnist", memory, goals, unit="MiB", needs_mnist=True)

    goals = [ratio_at_most("slowdown", "slower of two", "one thread", 1.3)]
    about = "a step of mnist, in two processes at once"
    yield row("two-processes", about, two_processes, goals, needs_mnist=True)


def all_rows(seed):
    for name, targets in TRAINING_TARGETS.items():
        peers = BFLOAT16_STEPPERS if NETWORKS[name].precision else STEPPERS
        yield training_row("training", name, NETWORKS[name], peers, targets)
    for name, target in JIT_TARGETS.items():
        yield gradient_row(name, target)
    yield from other_rows()
    for number, network in enumerate(sweep(seed), 1):
        targets = [SWEEP_TARGETS["worst"]] * 2
        name = f"sweep{seed}-{number}"
        yield training_row("sweep", name, network, SWEEP_STEPPERS, targets, fresh=False)
