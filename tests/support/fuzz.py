"""The long differential run. See docs/testing.md."""

import argparse
import contextlib
import faulthandler
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from exact_points import derivatives_against_differences
from guard_pages import guard_pages
from op_cases import CASES
from oracles import Trial
from random_graphs import RandomGraph
from random_loops import graph_within_a_body, loops_against_unrolled

import autograd as ag
from autograd.compiler import target
from autograd.compiler.run import link

SECONDS_PER_GRAPH = 120  # beyond this, a graph counts as hanging
OLDER_PROCESSORS = {"x86-64": "", "haswell": "+avx,+avx2,+fma"}
SETTINGS = ("host", "guard pages", "x86-64", "host", "haswell")
PLANNED_CORES = (2, 16)
#: Limits so low that small graphs get threads, blocks and all else that large ones do.
LOW_LIMITS = {
    "compiler.plan.stages.NANOSECONDS_PER_THREAD": 1,
    "compiler.plan.stages.SHARED_PROGRAM": 0,
    "compiler.plan.pieces.SHORTEST": 8,
    "compiler.plan.pieces.LENGTH": 8,
    "compiler.plan.pieces.WORTHWHILE": 8,
    "compiler.plan.pieces.LARGE_MATRIX": 512,
    "compiler.plan.stages.LARGE_MATRIX": 512,
    "compiler.plan.vectorise.SEVERAL_TOTALS": 2,
    "compiler.plan.stages.BLOCK_BYTES": 64,
    "compiler.plan.stages.PRODUCT_ROWS": 4,
    "compiler.plan.sharing.LARGE_MATRIX": 512,
    "compiler.plan.buffering.INLINED_NODES": 8,
    "compiler.plan.fuse.MANY_WRITERS": 1,
    "compiler.ir.steps.PATIENCE": 2,
    "compiler.plan.pieces.VAST": 256,
    "compiler.plan.stages.NANOSECONDS_AHEAD": 100,
    "rewrite.simplify.LARGE_SPLIT": 1,
}


def check(seed, counts, pytorch=True):
    """Hold one graph to every oracle. The seed decides the graph, and where it runs."""
    setting, host = SETTINGS[seed % len(SETTINGS)], target.host()
    if setting in OLDER_PROCESSORS and not (host.is_x86 and host.has("avx2")):
        setting = "guard pages"
    large = seed % 13 == 0
    graph = RandomGraph(seed, large)
    counts.update(["graphs", f"graphs on {setting}", *[f"op {name}" for name in graph.cases]])
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        processor = host._replace(cores=PLANNED_CORES[seed // 3 % len(PLANNED_CORES)])
        if setting in OLDER_PROCESSORS:
            processor = processor._replace(cpu=setting, features=OLDER_PROCESSORS[setting])
        stack.enter_context(mock.patch.object(target, "current", lambda: processor))
        stack.enter_context(mock.patch.object(link, "SMALL_JOB", 0))  # threads from the first call
        trial = Trial(graph, counts)
        if setting != "host":
            move = stack.enter_context(guard_pages(at_end=seed % 4 > 0))
            for variable in trial.start:
                move(variable)
        if seed % 3 == 0 and not large:
            own_cache = stack.enter_context(tempfile.TemporaryDirectory())  # for these limits alone
            stack.enter_context(mock.patch.dict(os.environ, GRADTABLE_CACHE=own_cache))
            for name, limit in LOW_LIMITS.items():
                module, constant = f"autograd.{name}".rsplit(".", 1)
                if graph.rng.random() < 0.7:
                    stack.enter_context(
                        mock.patch.object(importlib.import_module(module), constant, limit)
                    )
        trial.compiled_against_interpreted()
        if seed % 7 < 2:
            trial.scan_against_calls()
        elif seed % 7 < 5:
            trial.kept_against_built()
        trial.stabilised_against_as_written()
        if pytorch:
            trial.gradients_against_pytorch()
        if seed % 8 == 1 and not large:
            graph_within_a_body(trial, seed // 8)
        if seed % 4 == 2:
            loops_against_unrolled(seed // 4, counts)
        derivatives_against_differences(seed, counts, "llvm" if seed % 11 == 10 else "numpy")


def work(seeds):
    """Print a line for each seed, so that whoever reads them knows which one crashed."""
    import torch

    torch.set_num_threads(1)
    ag.set_num_threads(2)
    faulthandler.enable()
    for seed in seeds:
        faulthandler.dump_traceback_later(SECONDS_PER_GRAPH, exit=True)
        counts, failure = Counter(), None
        try:
            check(seed, counts)
        except Exception:
            failure = traceback.format_exc(limit=-2)
        print(json.dumps([counts, failure]), flush=True)


def supervise(seeds, cache):
    """Run the seeds in another process, and in a new one after each crash."""
    counts, failed = Counter(), []
    environment = {**os.environ, "GRADTABLE_CACHE": cache, "OPENBLAS_NUM_THREADS": "1"}

    def fail(seed, cause):
        failed.append(seed)
        print(f"seed {seed} failed:\n{cause}", flush=True)

    while seeds:
        span = map(str, (seeds.start, seeds.stop, seeds.step))
        command = [sys.executable, __file__, "--worker", *span]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as worker:
            for more, failure in map(json.loads, worker.stdout):
                counts.update(more)
                if failure:
                    fail(seeds[0], failure)
                seeds = seeds[1:]
        if seeds:
            fail(seeds[0], f"its process ended with status {worker.returncode}")
            seeds = seeds[1:]
    return counts, failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--worker", type=int, nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(range(*options.worker))

    began, seeds = time.perf_counter(), range(options.first, options.first + options.graphs)
    length = -(-len(seeds) // options.jobs)  # not by turns: even seeds take far longer
    shares = [seeds[first : first + length] for first in range(0, len(seeds), length)]
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(options.jobs) as pool:
        reports = [*pool.map(lambda share: supervise(share, cache), shares)]
    counts = sum((counts for counts, _ in reports), Counter())
    failed = sorted(seed for _, failed in reports for seed in failed)
    drawn = [counts.pop(f"op {name}", 0) for name in CASES]
    for name, count in sorted(counts.items()):
        print(f"{count:8,} {name}")
    print(f"{np.count_nonzero(drawn):8} of {len(drawn)} ops, each at least {min(drawn)} times")
    print(f"{len(failed):8,} failed {failed or ''} in {time.perf_counter() - began:.0f} s")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
