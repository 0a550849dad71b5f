"""Threads, processes, signals and the code cache."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_graphs import RandomGraph

import autograd as ag
from autograd.compiler import target
from autograd.compiler.cache import disk
from autograd.compiler.run import libraries, link

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import autograd as ag

def make_step():
    w = ag.variable(np.eye(200))
    count = ag.variable(0.0)
    return ag.function([], w.sum(), {w: w @ w, count: count + 1}), count
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")


def run_script(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env={**os.environ, **environment},
        cwd=Path(ag.__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture
def thread_count():
    yield ag.set_num_threads
    ag.set_num_threads(None)


@pytest.mark.parametrize("seed", range(300, 330))
def test_any_number_of_threads_gives_the_same_bits(seed, thread_count, monkeypatch):
    monkeypatch.setattr(link, "SMALL_JOB", 0)
    graph, results = RandomGraph(seed, large=True), []
    for count in (1, 2, 3):
        thread_count(count)
        try:
            results.append([np.asarray(result).tobytes() for result in graph.run("llvm")])
        except ValueError as refusal:  # some graphs fail a check of their own
            assert "too large" in str(refusal)
            results.append(str(refusal))
    assert results[0] == results[1] == results[2]


def test_the_thread_count_follows_the_environment_and_the_affinity():
    assert run_script("print(ag.get_num_threads())", OMP_NUM_THREADS="1") == ["1"]
    if hasattr(os, "sched_setaffinity"):
        pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(ag.get_num_threads())"
        assert run_script(pin, OMP_NUM_THREADS="8") == ["1"]
    with pytest.raises(ValueError, match="from 1 to"):
        ag.set_num_threads(0)


def test_python_threads_may_share_a_function_or_each_have_their_own():
    x, calls = ag.placeholder((None, 150)), ag.variable(0.0)
    shared = ag.function([x], x @ np.eye(150), {calls: calls + 1})

    def call(number):
        own, argument = ag.function([x], x @ np.eye(150)), np.full((100 + number, 150), number)
        for _ in range(50):
            assert_array_equal(own(shared(argument)), argument)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(8)))
    assert calls.value == 400


@needs_fork
def test_a_forked_child_runs_and_compiles_while_the_parent_is_busy():
    script = """
        step, _ = make_step()
        step()
        x = ag.placeholder(())

        def keep_busy():
            for n in range(10**9):
                step.scan(steps=20), ag.function([x], x + n)(0)

        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(5):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(int(step() != 200 or ag.function([x], 3 * x)(2) != 6))
            print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == ["0"] * 5


@pytest.mark.parametrize("module", ["compiled", "build", "emit.driver", "structure"])
@needs_fork
def test_a_fork_during_another_threads_first_call(module, tmp_path):
    script = f"""
        reached, x = threading.Event(), ag.placeholder(())

        def linger(frame, event, _):
            name, code = frame.f_globals["__name__"], frame.f_code.co_name
            if name.endswith(".{module}") and (code == "<module>") != ("{module}" == "structure"):
                sys.settrace(None), reached.set(), time.sleep(0.3)

        threading.settrace(linger)
        threading.Thread(target=ag.function([x], 2 * x), args=[1]).start()
        assert reached.wait(60)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(int(ag.function([x], 3 * x)(2) != 6))
        print(os.waitpid(child, 0)[1])
    """
    assert run_script(script, GRADTABLE_CACHE=str(tmp_path)) == ["0"]


@needs_fork
def test_a_fork_waits_for_the_driver_that_is_being_compiled(tmp_path):
    script = """
        from autograd.compiler.run import libraries, native

        ag.set_num_threads(2)
        os.cpu_count, generate, made = lambda: 2, native.object_code, []
        native.object_code = lambda *given: (time.sleep(0.3), made.append(1), generate(*given))[-1]
        libraries.begin_driver()
        native.object_code, x = generate, ag.placeholder(())
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(int(made != [1] or ag.function([x], 3 * x)(2) != 6))
        print(os.waitpid(child, 0)[1], ag.function([x], 2 * x)(2))
    """
    assert run_script(script, GRADTABLE_CACHE=str(tmp_path)) == ["0", "4.0"]


@pytest.mark.parametrize(("threads", "alone", "returns"), [(2, 0, 1), (2, 1, 0), (1, 0, 0)])
def test_a_worker_on_its_way_to_sleep_returns_for_a_call_that_wants_it(threads, alone, returns):
    script = f"""
        from queue import SimpleQueue
        from autograd.compiler.ir.records import Pace
        from autograd.compiler.run.threads import driver

        events, may_leave, pace = SimpleQueue(), SimpleQueue(), [0] * len(Pace)

        class Alarm:
            def get(self):
                events.put("sleeps"), threading.Event().wait()

        driver()._work = lambda *_: (events.put("works"), may_leave.get())
        ag.set_num_threads(2)
        driver().wake(pace)
        driver()._alarms[1] = Alarm()
        events.get()

        ag.set_num_threads({threads})
        pace[Pace.ALONE] = {alone}
        driver().wake(pace)
        for _ in range(3):
            may_leave.put(None)
            print(event := events.get())
            if event == "sleeps":
                break
    """
    assert run_script(script) == ["works"] * returns + ["sleeps"]


def test_a_program_may_end_while_a_daemon_thread_is_in_compiled_code():
    script = """
        step, _ = make_step()
        step()
        threading.Thread(target=lambda: [step() for _ in range(10**9)], daemon=True).start()
        time.sleep(0.05)
        print("done")
    """
    assert [run_script(script) for _ in range(3)] == [["done"]] * 3


def test_a_function_goes_to_a_spawned_process():
    script = """
        import multiprocessing
        x = ag.placeholder(())
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(*pool.map(ag.function([x], x * x), [2, 3]))
    """
    assert run_script(script) == ["4.0", "9.0"]


def test_ctrl_c_stops_a_scan_after_a_whole_step():
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        step, count = make_step()
        step()
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            step.scan(steps=10**7)
        except KeyboardInterrupt as stop:
            print(0 < stop.steps_done < 10**7, count.value == 1 + stop.steps_done, step())
    """
    assert run_script(script) == ["True", "True", "200.0"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
def test_compiling_and_dropping_functions_does_not_grow_memory():
    script = """
        x = ag.placeholder((None,))
        for n in range(500):
            ag.function([x], x * (n + 0.5))([1.0])
            if n in (100, 499):
                print(open("/proc/self/statm").read().split()[1])
    """
    early, late = map(int, run_script(script))
    assert late < 1.04 * early


def test_a_damaged_or_misplaced_cache_entry_is_compiled_again(tmp_path):
    script, folder = "print(make_step()[0]())", {"GRADTABLE_CACHE": str(tmp_path)}
    refuse = "import autograd.compiler.run.native as native; native.object_code = None; "
    assert run_script(script, **folder) == run_script(refuse + script, **folder) == ["200.0"]
    first, second, *others = [path for path in tmp_path.rglob("*") if path.is_file()]
    first.write_bytes(second.read_bytes())
    for path in [second, *others]:
        path.write_bytes(path.read_bytes()[:-50])
    assert run_script(script, **folder) == run_script(refuse + script, **folder) == ["200.0"]


def test_another_processor_has_its_own_cache_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    host = target.host()
    for processor in (host, host, target.Target(host.triple, "generic")):
        libraries.module_named("empty", processor, dict)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 2


def test_a_cache_that_cannot_be_written_is_harmless(tmp_path):
    (tmp_path / "file").touch()
    assert run_script("print(make_step()[0]())", GRADTABLE_CACHE=str(tmp_path / "file")) == [
        "200.0"
    ]
    pytest.importorskip("resource")
    full_disk = """
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(make_step()[0]())
    """
    assert run_script(full_disk, GRADTABLE_CACHE=str(tmp_path / "full")) == ["200.0"]
    assert not [path for path in (tmp_path / "full").rglob("*") if path.is_file()]


@pytest.mark.skipif(os.name != "posix", reason="the system has no umask")
def test_others_cannot_write_to_the_cache_whatever_the_umask(tmp_path):
    run_script("os.umask(0); make_step()[0]()", GRADTABLE_CACHE=str(tmp_path / "cache"))
    assert {path.stat().st_mode & 0o022 for path in tmp_path.rglob("*")} == {0}


def test_the_cache_stays_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    monkeypatch.setattr(disk, "MAX_BYTES", 2**21)
    for number in range(1500):
        disk.store(str(number), target.host(), bytes(4000))
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 2**21
    assert disk.load("1499", target.host()) == bytes(4000)
