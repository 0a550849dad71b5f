"""What differs from one machine to the next: clocks, stacks, registers, quotas and float modes."""

import ctypes
import re
import sys
import time

import numpy as np
import pytest
from test_runtime import run_script

import autograd as ag
from autograd.compiler import target
from autograd.compiler.emit import routines
from autograd.compiler.emit.driver import emit_driver
from autograd.compiler.emit.fields import Records
from autograd.compiler.ir.records import Pool
from autograd.compiler.run import native, system
from autograd.compiler.run.threads import driver
from autograd.core.arrays import INT64

ARM = [
    target.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
    target.Target("arm64-apple-darwin23", "apple-m1"),
]
ONE_INTEGER = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
#: Makes `flush(1)` turn on flush-to-zero in the calling thread, as some libraries do on loading.
FLUSH = """
import ctypes
from autograd.compiler.emit import machine
from autograd.compiler.emit.fields import Records
from autograd.compiler.run import link, native
from autograd.compiler.target import host

b = Records(host(), 1)
usual, flushing = (0x1F80, 0x8040) if host().is_x86 else (0, 2**24)
machine.take_float_mode(b, b.arguments[0] * flushing + usual)
[module] = native.compile_modules([native.Source({"flush": b.finish()})], host())
library = native.Library(module, host())
flush = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library.addresses["flush"])
"""


def assembly(functions, processor):
    machine = native._machine(processor, True)
    module = native.llvm.parse_assembly(native.module_text(functions))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_assembly(module)


def loaded(functions, processor):
    return native.Library(*native.compile_modules([native.Source(functions)], processor), processor)


def test_the_drivers_clock_counts_nanoseconds():
    now = ONE_INTEGER(driver()._library.addresses["now"])
    before, first, after = time.perf_counter_ns(), now(driver().pool), time.perf_counter_ns()
    time.sleep(0.05)
    later, second, last = time.perf_counter_ns(), now(driver().pool), time.perf_counter_ns()
    assert 0.99 * (later - after) < second - first < 1.01 * (last - before)


@pytest.mark.parametrize("rate", [10**7, 24 * 10**6, 3_579_545, 3 * 10**9])
def test_the_ticks_of_windows_are_converted_at_any_rate_after_a_years_running(rate):
    ticks = rate * 366 * 86400 + rate // 3

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_int64))
    def counter(place):
        place[0] = ticks
        return 1

    pool = np.zeros(len(Pool), np.int64)
    pool[[Pool.CLOCK, Pool.TICKS_PER_SECOND]] = ctypes.cast(counter, ctypes.c_void_p).value, rate
    windows = target.host()._replace(triple="x86_64-pc-windows-msvc")
    library = loaded({"now": emit_driver(windows)["now"]}, target.host())
    assert ONE_INTEGER(library.addresses["now"])(pool.ctypes.data) == ticks * 10**9 // rate


def test_a_large_stack_frame_works_on_a_new_thread():
    """Windows grows a stack a page at a time, and only if the pages are touched in order."""
    script = """
        import ctypes
        from autograd.compiler.emit.fields import Records
        from autograd.compiler.run import native
        from autograd.compiler.target import host

        b = Records(host(), 1)
        word = np.dtype("int64")
        place = b.at(b.room(word, 2**15), b.arguments[0], word).convert("ptrtoint", word)
        b.set(place, 0, 7)
        source = native.Source({"deep": b.finish(b.get(place, 0))})
        [module] = native.compile_modules([source], host())
        library = native.Library(module, host())
        deep = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.addresses["deep"])
        threading.Thread(target=lambda: print(deep(0), deep(2**15 - 1))).start()
    """
    assert run_script(script) == ["7", "7"]


def test_a_function_that_the_c_library_lacks_is_an_error_and_no_abort():
    b = Records(target.host(), 1)
    with pytest.raises(OSError, match="no function no_such_function"):
        loaded({"f": b.finish(b.call("no_such_function", b.arguments, INT64))}, target.host())


def test_the_c_librarys_mathematics_is_bound_by_name():
    x = ag.placeholder((2,))
    assert ag.function([x], x % 3)([7, -7]).tolist() == [1, 2]
    for name in ("fmod", "floor", "memcpy"):
        assert native.llvm.address_of_symbol(name) == system.c_function(name)


@pytest.mark.parametrize("processor", ARM, ids=lambda processor: processor.cpu)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_neon_tiles_stay_in_registers(processor, dtype, foreign_targets):
    functions = routines.emit_routine(f"gradtable.multiply.{dtype}", processor)
    inner = {name: code for name, code in functions.items() if name.startswith(("tiles", "rows"))}
    blocks = re.split(r"^\.?LBB\w+:", assembly(inner, processor), flags=re.MULTILINE)
    loops = [re.split(r"\t(?:b\.|cbn?z)", block)[0] for block in blocks if "fmla" in block]
    assert max(loop.count("fmla") for loop in loops) == 24
    assert not [loop for loop in loops if re.search(r"\[(sp|x29)\b|\tstr|\tstp", loop)]


@pytest.mark.parametrize("processor", ARM, ids=lambda processor: processor.cpu)
def test_a_waiting_thread_pauses_on_arm(processor, foreign_targets):
    for name in ("work", "together"):
        assert "\tisb" in assembly({name: emit_driver(processor)[name]}, processor)


def test_workers_take_on_the_float_mode_of_their_caller():
    script = """
from autograd.compiler.ir.records import Pace

ag.set_num_threads(3)
x, tiny = ag.placeholder((10**6,)), np.full(10**6, 1e-160)
square = ag.function([x], ag.tanh(x) * x)
square(tiny)  # the workers start, in the usual mode
pace = square._attempt.__self__._job.pace
for mode in (1, 0):
    flush(mode)
    counts = set()
    for _ in range(30):
        pace[Pace.ALONE] = 0
        counts.add(np.count_nonzero(square(tiny).view(np.int64)))
    print(*counts)
"""
    assert run_script(FLUSH + script) == ["0", "1000000"]


def test_constants_that_were_flushed_to_zero_do_not_reach_a_later_process(tmp_path):
    script = """
flush({})
x = ag.placeholder(())
print(ag.function([x], x + ag.constant(1e-160) * 1e-160)(0.0).view(np.int64) != 0)
"""
    found = [run_script(FLUSH + script.format(on), GRADTABLE_CACHE=str(tmp_path)) for on in (1, 0)]
    assert found == [["False"], ["True"]]


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(("quota", "threads"), [(200_000, "2"), (250_000, "3"), ("max", "64")])
def test_the_thread_count_follows_a_containers_quota(quota, threads):
    script = f"""
        import builtins, io
        limit, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
        os.cpu_count, os.sched_getaffinity = lambda: 96, lambda _: set(range(96))
        os.path.exists = lambda path: path == limit or exists(path)
        builtins.open = lambda path, *rest, **more: (
            io.StringIO("{quota} 100000") if path == limit else opened(path, *rest, **more)
        )
        print(ag.get_num_threads())
    """
    assert run_script(script, OMP_NUM_THREADS="") == [threads]
