import subprocess
import sys

import numpy as np
import pytest

import autograd as ag
from benchmarks import calls, functions, race, report
from benchmarks.rows import JIT
from benchmarks.workloads import Library

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


def test_every_call_has_a_finite_gradient():
    for call in calls.listed(calls.CALLS) + calls.listed(calls.ONLY_OURS):
        workload = calls.one_call(call, calls.SIZES["small"])
        gradient = workload.build(Library(np, ag.grad, None, None))(*workload.arrays)
        assert np.isfinite(gradient).all() and gradient.any(), call


def test_the_summary_names_what_is_slower_or_missed():
    def timed(ours, theirs):
        return {JIT: {"samples": [ours, 9]}, functions.PEER: {"samples": [9, theirs]}}

    results = {"counts": timed(1, 1.5), ("a", "large"): timed(1, 8), ("b", "large"): timed(2, 1)}
    page = report.fill(
        (report.DOCS / "numpy.md").read_text("utf-8"), {"functions": functions.summary(results)}
    )
    assert "1.5x (≥ 2x, **missed**)" in page and "geometric mean 2x. Slower: `b` 0.5x" in page


def test_the_command_times_a_row():
    options = ["--engines", race.OURS, "--rounds", "1"]
    command = [sys.executable, "-m", "benchmarks.functions", "counts", *options]
    run = subprocess.run(command, cwd=race.PACKAGE.parent, capture_output=True, text=True)
    assert run.returncode == 0 and run.stdout.startswith("counts"), run.stderr
