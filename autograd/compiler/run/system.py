"""All that running compiled code asks of the operating system: functions of its C libraries."""

from __future__ import annotations

import ctypes
import sys
import time

from autograd.compiler.ir.records import Pool

#: What LLVM may call of its own accord, where the processor has no instruction for it.
IMPLIED = ["memcpy", "memmove", "memset"]
IMPLIED += [name + end for name in ("floor", "ceil", "rint", "trunc", "fma") for end in ("", "f")]


if sys.platform == "win32":
    # Left to search the process, LLVM may find the `sin` or `pow` of an older C runtime.
    _libraries = [ctypes.CDLL(name) for name in ("ucrtbase", "ntdll", "kernel32")]
    IMPLIED.append("__chkstk")  # touches each page of a large stack frame, so that the stack grows
    _ticks = ctypes.c_int64()
    _libraries[-1].QueryPerformanceFrequency(ctypes.byref(_ticks))
    _clock, _yield = "QueryPerformanceCounter", "SwitchToThread"
    _nap = _yield  # the shortest sleep here may last 16 ms
    _setting = {Pool.TICKS_PER_SECOND: _ticks.value}
else:
    _libraries = [ctypes.CDLL(None)]
    _clock, _yield, _nap = "clock_gettime", "sched_yield", "usleep"
    _setting = {Pool.CLOCK_ID: time.CLOCK_MONOTONIC}


def c_function(name: str) -> int:
    """The address of a function of the C library, or of Python's own."""
    for library in [ctypes.pythonapi] if name.startswith("Py") else _libraries:
        try:
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
        except AttributeError:
            continue
    raise OSError(f"this system's C library has no function {name}")


#: How the driver reads the clock, and offers its core to other threads.
POOL_FIELDS = {Pool.CLOCK: c_function(_clock), Pool.YIELD: c_function(_yield), **_setting}
POOL_FIELDS[Pool.NAP] = c_function(_nap)
