"""Jobs that several threads share, as the compiler's are."""

import functools
import threading

import pytest

import autograd as ag
from autograd.runtime.threads import Meanwhile, compiling_threads, side_by_side


def test_the_jobs_run_at_once_and_their_results_keep_their_order():
    meeting = threading.Barrier(3, timeout=20)

    def job(number):
        meeting.wait()
        return number

    assert side_by_side([functools.partial(job, n) for n in range(6)], 3) == [*range(6)]


def test_the_caller_gets_the_error_of_any_job_and_no_thread_is_left():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        side_by_side([int, lambda: 1 / 0, int, int], 4)
    assert threading.active_count() == before


def test_the_caller_does_all_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert side_by_side([int, str], 2) == [0, ""]
    assert Meanwhile(threading.get_ident).result() == threading.get_ident()


def test_a_job_goes_on_beside_the_thread_that_began_it():
    meeting = threading.Barrier(2, timeout=20)
    job = Meanwhile(meeting.wait)
    assert {meeting.wait(), job.result()} == {0, 1}


def test_whoever_asks_for_the_result_of_a_failed_job_gets_its_error():
    job = Meanwhile(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        job.result()


def test_a_program_that_is_held_to_one_thread_compiles_on_one():
    try:
        ag.set_num_threads(1)
        assert compiling_threads() == 1
    finally:
        ag.set_num_threads(None)
