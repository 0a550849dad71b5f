"""The driver's entry point, and the worker threads that help it."""

from __future__ import annotations

import ctypes
import functools
import threading
from queue import SimpleQueue

import numpy as np

from autograd.compiler import target
from autograd.compiler.ir.records import DRIVER, MAILBOX_PITCH, Pace, Pool, Status
from autograd.compiler.run import system
from autograd.compiler.run.cpython import as_builtin
from autograd.compiler.run.libraries import load_routine
from autograd.core.arrays import aligned_bytes
from autograd.runtime.threads import MOST_THREADS, compiling, get_num_threads, register_at_fork

_ALONE = int(Pace.ALONE)  # looking up a member of an enum would slow each call


class Driver:
    """`call((job, *arrays))` runs a job. Workers wait in native code, and sleep here when idle."""

    def __init__(self) -> None:
        self._library = load_routine(DRIVER, target.host())
        self.entries = entry = self._library.addresses
        #: What a program's status starts with.
        self.services = {
            Status[name.upper()]: entry[name] for name in ("poll", "call_host", "reserve")
        }
        self.call = as_builtin(entry["call"])
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(entry["work"])
        memory = aligned_bytes(8 * MAILBOX_PITCH * MOST_THREADS).view(np.int64)
        self.pool, self._fields = memory.ctypes.data, memory.data
        # Workers may still be in this code and memory while the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._start_afresh()
        register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        np.asarray(self._fields)[:] = 0
        for field, value in system.POOL_FIELDS.items():
            self._fields[field] = value
        self._threads = 0
        self._alarms: dict[int, SimpleQueue[None]] = {}  # by the worker's number
        self._asleep: set[int] = set()
        self._wakings = 0

    def wake(self, pace: memoryview) -> None:
        """Get the workers ready for a job that can use them, unless it is faster without.

        It takes no lock, because a signal handler may come here again. Waking twice is harmless.
        """
        is_wanted = not pace[_ALONE]
        self._wakings += is_wanted
        if self._threads != get_num_threads():
            self._hire(get_num_threads())
        if self._asleep and is_wanted:
            for number in [number for number in [*self._asleep] if number < self._threads]:
                try:
                    self._asleep.discard(number)
                finally:  # even after Ctrl-C, or nothing would ever wake it
                    self._alarms[number].put(None)

    def _hire(self, threads: int) -> None:
        """Where the system refuses a thread, jobs make do with those that there are."""
        hired = next((number for number in range(1, threads) if not self._start(number)), threads)
        self._threads, self._fields[Pool.THREADS] = threads, hired

    def _start(self, number: int) -> bool:
        """Whether this worker runs, now or since earlier."""
        alarm: SimpleQueue[None] = SimpleQueue()
        if self._alarms.setdefault(number, alarm) is alarm:
            name = f"gradtable worker {number}"
            try:
                threading.Thread(target=self._serve, args=(number,), name=name, daemon=True).start()
            except RuntimeError:
                del self._alarms[number]
                return False
        return True

    def _serve(self, number: int) -> None:
        while True:
            wakings = self._wakings
            self._work(self.pool, number)
            self._asleep.add(number)
            # A call that began while this thread was waiting for the GIL took it to be awake.
            if self._wakings != wakings and number < self._threads:
                self._asleep.discard(number)
            else:
                self._alarms[number].get()


_the_driver = functools.cache(Driver)


def driver() -> Driver:
    with compiling:  # or threads that come together would each make one
        return _the_driver()
