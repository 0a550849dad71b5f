"""Training on two real ranks of this machine. The ranks run mpi_programs.py."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import nn

TESTS = Path(__file__).parent
MPIEXEC = Path(sysconfig.get_path("scripts")) / "mpiexec"

pytestmark = pytest.mark.skipif(not MPIEXEC.exists(), reason="the mpich wheel is not installed")


def two_ranks(folder, *arguments):
    command = [MPIEXEC, "-n", "2", sys.executable, TESTS / "mpi_programs.py", *arguments]
    environment = os.environ | {"PYTHONPATH": str(TESTS.parent), "MPIEXEC_TIMEOUT": "110"}
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 120}
    result = subprocess.run(command, cwd=folder, env=environment, **options)
    assert "TIMED OUT" not in result.stdout + result.stderr
    return result


def assert_finishes(folder, program):
    result = two_ranks(folder, program)
    assert (result.returncode, result.stdout.count("finished")) == (0, 2), result.stderr


def test_two_ranks_train_as_one_process(tmp_path):
    assert_finishes(tmp_path, "training")
    assert os.listdir(tmp_path) == ["saved-by-0"]
    assert nn.load(tmp_path / "saved-by-0")["trainer"].communicator is None


def test_a_failing_rank_ends_all_and_the_checkpoint_resumes(tmp_path):
    result = two_ranks(tmp_path, "crash")
    assert result.returncode
    assert "Rank 1 failed" in result.stderr and "the disk is on fire" in result.stderr
    assert_finishes(tmp_path, "resume")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("before", "no-such-shard"),
        ("label", "label 3 is out of range"),
        ("epochs", "the ranks must agree on epochs"),
        ("standardize", "different training graphs"),
    ],
)
def test_a_fault_on_one_rank_ends_all_with_its_message(tmp_path, kind, message):
    result = two_ranks(tmp_path, "fault", kind)
    assert result.returncode and message in result.stderr
