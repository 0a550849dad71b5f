"""All that running compiled code asks of the operating system."""

import ctypes
import os
import time

if os.name != "posix":
    raise RuntimeError('compiled functions need Linux or macOS: use WSL, or backend="numpy"')

#: The C functions with which the driver reads the clock CLOCK_ID, and offers its core to others.
CLOCK, YIELD = ctypes.CDLL(None).clock_gettime, ctypes.CDLL(None).sched_yield
CLOCK_ID = time.CLOCK_MONOTONIC
register_at_fork = os.register_at_fork
