"""The benchmark of linear algebra runs, and times what it says."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks import matrices, race, science
from benchmarks.engines.gradtable import grad
from benchmarks.rows import JIT


@pytest.mark.parametrize("name", [*matrices.FUNCTIONS, "process30"])
def test_a_workload_has_a_finite_gradient(name):
    workload = matrices.MODELS.get(name) or matrices.one_function(name, (2,), 3)
    gradient = grad(workload).result()
    assert gradient.shape == workload.arrays[0].shape
    assert np.isfinite(gradient).all() and gradient.any()


def test_ratios_reach_the_tables():
    entries = {JIT: {"samples": [0.001]}, science.PEER: {"samples": [0.004]}}
    text = science.tables([*science.all_rows()][:3], dict.fromkeys(matrices.MODELS, entries))
    assert "4x (≥ 2x)" in text and "4x (≥ 10x, **missed**)" in text
    rows = [row for row in science.all_rows() if row.name == "qr-small"]
    assert "| `qr` |  | 4x (≥ 1x)<br>1 ms |  |" in science.tables(rows, {"qr-small": entries})


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_the_command_times_the_chosen_rows_and_refuses_unknown_ones():
    def run(*rows):
        options = ["--engines", race.OURS, "--rounds", "1", "--seconds", "0.001", "--only", *rows]
        command = [sys.executable, "-m", "benchmarks.science", *options]
        return subprocess.run(command, cwd=race.PACKAGE.parent, capture_output=True, text=True)

    timed = run("inv-sm*")
    assert timed.returncode == 0 and timed.stdout.startswith("inv-small"), timed.stderr
    assert "no row matches inverse" in run("inv-small", "inverse").stderr
