"""Training on real ranks of this machine. The ranks run mpi_programs.py."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import nn

SUPPORT = Path(__file__).parents[1] / "support"
MPIEXEC = Path(sysconfig.get_path("scripts")) / "mpiexec"

pytestmark = pytest.mark.skipif(not MPIEXEC.exists(), reason="the mpich wheel is not installed")


def run_ranks(folder, *arguments, ranks=2):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, SUPPORT / "mpi_programs.py", *arguments]
    environment = os.environ | {"PYTHONPATH": str(SUPPORT.parents[1]), "MPIEXEC_TIMEOUT": "110"}
    environment.pop("PYTHONUNBUFFERED", None)
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 120}
    result = subprocess.run(command, cwd=folder, env=environment, **options)
    assert "TIMED OUT" not in result.stdout + result.stderr
    return result


def assert_finishes(folder, program, ranks=2):
    result = run_ranks(folder, program, ranks=ranks)
    assert (result.returncode, result.stdout.count("finished")) == (0, ranks), result.stderr


def test_two_ranks_train_as_one_process(tmp_path):
    assert_finishes(tmp_path, "training")
    assert os.listdir(tmp_path) == ["saved-by-0"]
    assert nn.load(tmp_path / "saved-by-0")["trainer"].communicator is None


@pytest.mark.parametrize(
    "program", ["batches_have_exactly_their_size", "one_leaves_and_one_is_late"]
)
def test_three_ranks(tmp_path, program):
    assert_finishes(tmp_path, program, ranks=3)


@pytest.mark.parametrize("program", ["own_steps", "patience_resumes", "tables", "held_out_scales"])
def test_two_ranks(tmp_path, program):
    assert_finishes(tmp_path, program)


def test_a_failing_rank_ends_all_and_the_checkpoint_resumes(tmp_path):
    result = run_ranks(tmp_path, "crash")
    assert result.returncode
    assert "Rank 1 failed" in result.stderr and "the disk is on fire" in result.stderr
    assert "rank 0 has ended epoch 2" in result.stdout
    assert_finishes(tmp_path, "resume")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("before", "no-such-shard"),
        ("exit", "there is no shard"),
        ("between", "rank 1 has exited without joining this fit"),
        ("label", "label 3 is out of range"),
        ("epochs", "the ranks must agree on epochs"),
        ("columns", "the ranks must agree on the columns"),
        ("validation", "the ranks must agree on having validation weights"),
        ("encoder", "must agree on the table that a TableEncoder is made from"),
        ("grow", "grow needs one process"),
        ("unreduced", "depends on one rank's rows"),
        ("twice", "cannot be reduced again"),
        ("standardize", "different training graphs"),
    ],
)
def test_a_fault_on_one_rank_ends_all_with_its_message(tmp_path, kind, message):
    result = run_ranks(tmp_path, "fault", kind)
    assert result.returncode and message in result.stderr
