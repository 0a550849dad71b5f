"""How a training step scales with the cores: `python -m benchmarks.scaling`.

Counts of cores that this machine lacks are modelled from the time of each share of each stage, and
of a barrier. See docs/performance.md.
"""

import argparse
import ctypes
import itertools
import os
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import autograd as ag
from autograd.compiler import target
from autograd.compiler.ir.records import Job, Pace, Part, StageField
from autograd.compiler.run.threads import driver
from autograd.runtime.threads import available_cores
from benchmarks import report
from benchmarks.engines.gradtable import step_function
from benchmarks.speed import save_mnist
from benchmarks.workloads import NETWORKS

CORES = (2, 4, 8, 16)
TARGETS = {"deep": 3, "mnist": 4, "wide": 7}  # for the model of 8 cores
TRIALS_TARGET = 0.02
ROUNDS, SECONDS = 5, 0.08  # all figures of a row take turns, each for so long


class Probe:
    """A step that is planned for so many `cores`, opened up. Its loss goes to a variable."""

    def __init__(self, function, batches, cores):
        self.function, self.batches, self.cores = function, itertools.cycle(batches), cores
        processor = target.host()._replace(cores=cores)
        with mock.patch.object(target, "current", lambda: processor):
            self.function(*next(self.batches))
        self.job = self.function._attempt.__self__._job
        self.stages = range(*self.job.record[[Job.STAGES, Job.END]], 8 * len(StageField))
        self._share = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(driver().entries["share"])

    def measured(self, threads, repeats=1):
        """Seconds for a step on so many threads, with no trials. `repeats` share one call."""
        ag.set_num_threads(threads)
        call = self.function if repeats == 1 else partial(self.function.scan, steps=repeats)

        def step():
            self.job.pace[Pace.ALONE], self.job.pace[Pace.PATIENCE] = 0, 2**40
            self.job.pace[Pace.OTHER_TIME] = 0
            return timed(call, *next(self.batches)) / repeats

        return statistics.median(for_a_turn(step))

    def modelled(self, barrier):
        """Each stage takes as long as its longest share, and a barrier for each worker."""
        ag.set_num_threads(1)
        runs = for_a_turn(self._mean_times_of_shares)
        stages = [np.median(shares, axis=0) for shares in zip(*runs, strict=True)]
        return sum(max(shares) + (len(shares) - 1) * barrier for shares in stages)

    def _mean_times_of_shares(self):
        """Each share goes first once, since the first one fetches what all of them read."""
        runs = [self._times_of_shares(first) for first in range(self.cores)]
        return [np.mean(shares, axis=0) for shares in zip(*runs, strict=True)]

    def _times_of_shares(self, first):
        self.function(*next(self.batches))  # which tells the job where the batch lies
        job, stages = self.job.record.ctypes.data, []
        nothing = np.zeros(len(StageField), np.int64)
        call = min(self._time_of_share(job, nothing.ctypes.data, 0, 1) for _ in range(3))
        for stage in self.stages:
            worth = ctypes.c_int64.from_address(stage + 8 * StageField.THREADS).value
            stages.append(times := [0] * min(self.cores, worth))
            for number in np.roll(range(len(times)), -first).tolist():
                times[number] = self._time_of_share(job, stage, number, len(times)) - call
        return stages

    def _time_of_share(self, job, stage, number, count):
        return timed(self._share, job, stage, number, count, 0, int(Part.ALL))


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def for_a_turn(sample):
    """Samples, less the first if there are several: it meets cold caches."""
    samples, end = [], time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        samples.append(sample())
    return samples[1:] or samples


def training(network, cores):
    batches = [*zip(*network.batched(), strict=True)]
    return Probe(step_function(network, returns_loss=False)[0], batches, cores)


def barrier_probe():
    """One short stage, in which each thread keeps to its own data."""
    numbers = ag.variable(np.linspace(0, 1, 2**15))
    return Probe(ag.function([], [], {numbers: ag.cos(numbers)}), [()], 2)


def scaling(network):
    """Speed-ups over one core, measured and modelled, by the number of cores."""
    probes, meeting = {cores: training(network, cores) for cores in CORES}, barrier_probe()
    rounds = []
    for _ in range(ROUNDS):
        barrier = max(0, meeting.measured(2, repeats=1000) - meeting.modelled(0))
        alone = probes[2].measured(1)
        found = {"alone": alone, "barrier": barrier}
        for cores, probe in probes.items():
            found["model", cores] = alone / probe.modelled(barrier)
            if cores <= available_cores():
                found["measured", cores] = alone / probe.measured(cores)
        # What the model misses on two cores is mostly data that moves between them.
        moving = max(0, 1 / found["measured", 2] - 1 / found["model", 2])
        found["moving"] = 1 / (1 / found["model", 8] + moving)
        rounds.append(found)
    return {key: statistics.median(found[key] for found in rounds) for key in rounds[0]}


def cost_of_trials(network, steps=400):
    """The share of a run's time that is lost in steps on one thread."""
    ag.set_num_threads(None)
    probe, alone, shared = training(network, target.host().cores), [], []
    for batch in itertools.islice(probe.batches, steps):
        (alone if probe.job.pace[Pace.ALONE] else shared).append(timed(probe.function, *batch))
    return (sum(alone) - len(alone) * statistics.mean(shared)) / (sum(alone) + sum(shared))


def lines(name, found):
    times = {key: report.quantity(value, "x") for key, value in found.items()}
    missed = "" if found["model", 8] >= TARGETS[name] else ", **missed**"
    times["model", 8] += f" (≥ {TARGETS[name]}x{missed})"
    measured = [times["measured", n] for n in CORES if ("measured", n) in times]
    first = [report.quantity(found[key], "s") for key in ("alone", "barrier")]
    return [name, *first, *measured, *[times["model", n] for n in CORES], times["moving"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=os.environ.get("GRADTABLE_MNIST"), help="MNIST's folder")
    parser.add_argument("--write", action="store_true", help="put it in docs/performance.md")
    options = parser.parse_args()
    if not options.data or available_cores() < 2:
        parser.error("this needs two cores, and MNIST: give --data or set GRADTABLE_MNIST")
    with tempfile.TemporaryDirectory() as scratch:
        save_mnist(options.data, folder := Path(scratch, "mnist"))
        networks = NETWORKS | {"mnist": replace(NETWORKS["mnist"], folder=folder)}
        rows = [lines(name, scaling(networks[name])) for name in TARGETS]
    header = ["row", "1 core", "a barrier"]
    header += [f"measured: {cores}" for cores in CORES if cores <= available_cores()]
    header += [*[f"model: {cores}" for cores in CORES], "model: 8, with moving data"]
    cost = cost_of_trials(NETWORKS["wide"])
    missed = "" if cost < TRIALS_TARGET else ", **missed**"
    text = (
        f"{report.table(header, rows)}\n\nIn 400 steps of `wide`, the steps on one thread cost "
        f"{cost:.1%} of the time (under {TRIALS_TARGET:.0%}{missed})."
    )
    print(text)
    if options.write:
        report.fill_file(report.DOCS / "performance.md", {"scaling": text})


if __name__ == "__main__":
    main()
