"""A thread that has finished its share of a long stage takes blocks from the other shares."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd as ag
from autograd.compiler.ir.records import MAILBOX_PITCH, Job, Mailbox, Pace, Part, StageField
from autograd.compiler.run.threads import driver

LONG = 2**22


def counting(*sizes):
    """A step that adds 1 in place, so that each entry tells how often its block was run."""
    counts = [ag.variable(np.zeros(size, "float32")) for size in sizes]
    step = ag.function([], [], {count: count + 1 for count in counts})
    step()
    return step, step._attempt.__self__._job, counts


def call(name, *numbers):
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(numbers))(driver().entries[name])(*numbers)


@pytest.fixture(autouse=True)
def usual_threads_afterwards():
    yield
    ag.set_num_threads(None)


def test_a_helper_takes_the_blocks_of_long_strands_and_the_owner_does_the_rest():
    ag.set_num_threads(2)
    _, job, (long, short) = counting(LONG, 2**12)
    stage = int(job.record[Job.END]) - 8 * len(StageField)
    driver()._fields[MAILBOX_PITCH + Mailbox.CLAIMED] = 0

    call("help", job.record.ctypes.data, stage, 2, 0)
    assert_array_equal(long.value, np.repeat([1, 2], LONG // 2))
    assert_array_equal(short.value, 1)

    call("share", job.record.ctypes.data, stage, 1, 2, 0, Part.UNCLAIMED)
    assert_array_equal(long.value, np.repeat([1, 2], LONG // 2))
    assert_array_equal(short.value, np.repeat([1, 2], 2**11))


@pytest.mark.parametrize("threads", [2, 3, 5])
def test_each_block_is_run_once_however_the_threads_overtake_each_other(threads):
    ag.set_num_threads(threads)
    step, job, counts = counting(LONG + 5, LONG // 2 + 3, 1000)
    for _ in range(100):
        job.pace[Pace.ALONE] = 0
        step()
    for count in counts:
        assert_array_equal(count.value, 101)
