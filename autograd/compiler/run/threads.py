"""The driver's entry point, and the worker threads that help it."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import time
from typing import Any

import numpy as np

from autograd.arrays import aligned_bytes
from autograd.compiler import target
from autograd.compiler.cpython import as_builtin
from autograd.compiler.records import MAILBOX_PITCH, Pace, Pool
from autograd.compiler.run.libraries import module_named
from autograd.compiler.run.native import Library
from autograd.threads import MOST_THREADS, get_num_threads


class Driver:
    """`call((job, *arrays))` runs a job. Workers wait in native code, and sleep here when idle."""

    def __init__(self) -> None:
        module = module_named("driver", target.host(), _emit_driver)
        python_api = [name for name in module.calls if name.startswith("Py")]
        links = {name: _address(getattr(ctypes.pythonapi, name)) for name in python_api}
        self._library = Library(module, target.host(), links)
        entry = self._library.addresses
        self.call = as_builtin(entry["call"])
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(entry["work"])
        memory = aligned_bytes(8 * MAILBOX_PITCH * MOST_THREADS).view(np.int64)
        self.pool, self._fields = memory.ctypes.data, memory.data
        # Workers may still be in this code and memory while the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        np.asarray(self._fields)[:] = 0
        system = ctypes.CDLL(None)
        for field, function in (Pool.CLOCK, system.clock_gettime), (Pool.YIELD, system.sched_yield):
            self._fields[field] = _address(function)
        self._fields[Pool.CLOCK_ID] = time.CLOCK_MONOTONIC
        self._threads = 0
        self._alarms: list[threading.Lock] = []
        self._hiring = threading.Lock()
        self._asleep: set[int] = set()

    def wake(self, pace: memoryview) -> None:
        """Get the workers ready for a job that can use them, unless it is faster without."""
        if self._threads != get_num_threads():
            self._hire(get_num_threads())
        if self._asleep and not pace[Pace.ALONE]:
            with self._hiring:
                for number in [number for number in self._asleep.copy() if number < self._threads]:
                    self._asleep.remove(number)
                    self._alarms[number - 1].release()

    def _hire(self, threads: int) -> None:
        with self._hiring:
            for number in range(len(self._alarms) + 1, threads):
                self._alarms.append(threading.Lock())
                self._alarms[-1].acquire()
                name = f"gradtable worker {number}"
                threading.Thread(target=self._serve, args=(number,), name=name, daemon=True).start()
            self._threads = self._fields[Pool.THREADS] = threads

    def _serve(self, number: int) -> None:
        while True:
            self._work(self.pool, number)
            self._asleep.add(number)
            self._alarms[number - 1].acquire()


def _emit_driver() -> Any:
    from autograd.compiler.emit.driver import emit_driver

    return emit_driver(target.host())


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def driver() -> Driver:
    return Driver()
