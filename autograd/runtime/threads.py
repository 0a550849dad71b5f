"""How many threads compiled functions use. The results are the same for any number."""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar, cast

MOST_THREADS = 64
MOST_COMPILING = 8

T = TypeVar("T")

register_at_fork = getattr(os, "register_at_fork", lambda **hooks: None)  # Windows has no fork

#: Held while LLVM runs or the compiler is imported. A fork waits for it, or else the child would
#: inherit their locks from a thread that it does not have.
compiling = threading.RLock()


class Meanwhile(threading.Thread, Generic[T]):
    """A job that another thread begins now. Make it under `compiling`, which it must not take."""

    def __init__(self, job: Callable[[], T]) -> None:
        super().__init__(name="gradtable compiler")
        self._job, self._results = job, list[T]()
        with contextlib.suppress(RuntimeError):  # the system has no thread to spare
            self.start()

    def run(self) -> None:
        with contextlib.suppress(Exception):
            self._results.append(self._job())

    def wait(self) -> None:
        if self.is_alive():
            self.join()

    def result(self) -> T:
        """A job that has failed or never began is done here, where the caller gets its error."""
        self.wait()
        return self._results[0] if self._results else self._job()


def _before_fork() -> None:
    compiling.acquire()
    for thread in threading.enumerate():
        if isinstance(thread, Meanwhile):
            thread.wait()


register_at_fork(
    before=_before_fork, after_in_parent=compiling.release, after_in_child=compiling.release
)


def refuse_to_interrupt_compiler() -> None:
    """Raise if this thread holds `compiling`: modules and libraries may then be half loaded."""
    if compiling._is_owned():  # type: ignore[attr-defined]
        raise RuntimeError(
            "a function cannot be compiled by a signal handler that has interrupted the compiler. "
            "Call it once beforehand, or have the handler set a flag and call it afterwards"
        )


@functools.cache
def _core_counter() -> Callable[[], int]:
    with compiling:
        from joblib import cpu_count  # slow to import, and most small programs never ask

    return cast(Callable[[], int], cpu_count)


def available_cores() -> int:
    """The cores that this process may run on, or fewer if a container's quota pays for fewer."""
    return min(_core_counter()(), MOST_THREADS)


def _allowed() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(asked) if asked.isdecimal() and int(asked) else MOST_THREADS


_count: int | None = None


def get_num_threads() -> int:
    """The number set, or else the cores that this process may use, at most OMP_NUM_THREADS."""
    global _count
    if _count is None:
        _count = min(_allowed(), available_cores())
    return _count


def set_num_threads(count: int | None) -> None:
    """Use `count` threads from now on, in the whole process. None restores the default."""
    global _count
    if count is not None and not 1 <= operator.index(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    _count = None if count is None else operator.index(count)


def compiling_threads() -> int:
    """A quota is not looked up: that would take longer than they lose by it, as they never spin."""
    return min(_count or _allowed(), os.cpu_count() or 1, MOST_COMPILING)


def side_by_side(jobs: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Their results. This thread takes its part, so it will do if no other can be started."""
    waiting, results, helpers = collections.deque(enumerate(jobs)), dict[int, T](), []

    def work() -> None:
        # A job that fails is left to be done again below, where the caller gets its error.
        with contextlib.suppress(Exception):
            while True:
                number, job = waiting.popleft()
                results[number] = job()

    try:
        for _ in range(min(threads, len(jobs)) - 1):
            helpers.append(Meanwhile(work))
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.wait()
    return [results[number] if number in results else job() for number, job in enumerate(jobs)]
