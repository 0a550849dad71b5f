"""Kills, full disks, forged files and long runs. Each has a process of its own to suffer in."""

import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process limits")

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1.safetensors"
PRELUDE = """
import gzip, json, os, signal, sys, time
import numpy as np, safetensors.numpy
import autograd as ag, nn

if sys.platform == "linux":
    import resource

path = sys.argv[1]

def memory():
    '''The bytes that are mapped, and those that are resident.'''
    with open("/proc/self/statm") as file:
        return [int(pages) * resource.getpagesize() for pages in file.read().split()[:2]]

def cap_memory(megabytes=100):
    resource.setrlimit(resource.RLIMIT_AS, (memory()[0] + megabytes * 2**20, -1))
"""


def run(script, path, ending=0):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script), path],
        cwd=Path(ag.__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == ending, done.stderr
    return done.stdout.splitlines()


@pytest.fixture
def path(tmp_path):
    nn.save(["old"], tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize(("moment", "survivor"), [("fsync", "old"), ("remove", "new")])
def test_a_kill_before_or_after_the_rename_leaves_a_whole_file(moment, survivor, path):
    script = f"""
        os.{moment} = lambda *arguments: os._exit(9)  # with no cleaning up
        nn.save(["new"], path)
    """
    run(script, path, ending=9)
    assert nn.load(path) == [survivor]


@on_linux
def test_a_kill_in_the_middle_of_the_write_leaves_the_old_file(path):
    script = """
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel kills at the size limit
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        nn.save(np.ones(100_000), path)
    """
    run(script, path, ending=-signal.SIGXFSZ)
    left = [other for other in path.parent.iterdir() if other != path]
    assert left and all(other.name.startswith((".saving-", ".tmp")) for other in left)
    assert nn.load(path) == ["old"]


@on_linux
def test_running_out_of_room_keeps_the_old_file_and_leaves_no_other(path):
    script = """
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            nn.save(np.ones(100_000), path)
        except OSError as error:
            print(error.filename)
    """
    assert run(script, path) == [str(path)]
    assert (nn.load(path), list(path.parent.iterdir())) == (["old"], [path])


@pytest.mark.parametrize(
    "making",
    [
        "np.ones((1000, 25_000)).T",
        "ag.variable(np.broadcast_to(1.0, (25_000, 1001)))",  # its rows are padded
        "ag.constant(np.broadcast_to(1.0, (1, 25_000_000)))",
    ],
)
@on_linux
def test_200_mb_are_saved_and_loaded_or_raise_a_memory_error(making, path):
    script = f"""
        thing = {making}

        def attempt(action, megabytes):
            cap_memory(megabytes)
            try:
                return action()
            except MemoryError:
                print("no room in", megabytes)

        attempt(lambda: nn.save(thing, path), 300)
        del thing
        attempt(lambda: nn.load(path), 100)
        thing = attempt(lambda: nn.load(path), 450)
        array = getattr(thing, "storage", None)
        array = getattr(thing, "value", thing) if array is None else array
        print(array.min(), array.max(), array.nbytes // 10**6)
    """
    assert run(script, path) == ["no room in 100", "1.0 1.0 200"]
    path.unlink()


@on_linux
def test_a_save_with_almost_no_room_does_not_abort(path):
    script = """
        import hashlib
        array = np.ones(1_000_000)
        cap_memory(0)
        try:
            nn.save(array, path)
        except MemoryError:
            pass
    """
    run(script, path)
    assert list(path.parent.iterdir()) == [path] and len(nn.load(path)) in (1, 1_000_000)


def test_a_graph_100_000_deep_is_saved_and_loaded(path):
    x = y = ag.placeholder(())
    for _ in range(100_000):
        y = y + 1
    nn.save((x, y), path)
    x, y = nn.load(path)
    assert ag.evaluate(y, {x: 1}) == 100_001


@on_linux
def test_forged_model_files_are_read_or_refused_under_a_memory_cap(path):
    """The checksum is made to fit, so that absurd sizes reach the reader and the ops' rules."""
    script = f"""
        import re
        from nn.files.saving import _checksum
        with safetensors.safe_open({str(FIXTURE)!r}, "np") as file:
            structure, arrays = file.metadata()["structure"], file.get_tensors()
        numbers = list(re.finditer(r"(?<=[\\[,:])\\d+(?=[\\],}}])", structure))
        absurd = ["-1", "1000000000", "1" + "0" * 30, "1e999", "[" * 900 + "]" * 900, "null"]
        rng = np.random.default_rng(0)
        cap_memory()
        for _ in range(120):
            start, end = numbers[rng.integers(len(numbers))].span()
            forged = structure[:start] + rng.choice(absurd) + structure[end:]
            metadata = dict(format="gradtable", version="1", structure=forged)
            metadata["sha256"] = _checksum(forged, arrays)
            safetensors.numpy.save_file(arrays, path, metadata)
            try:
                nn.load(path)
                print("read")
            except ValueError as error:
                print(repr(error))
    """
    outcomes = run(script, path)
    assert len(outcomes) == 120 and 0 < outcomes.count("read") < 60
    assert not [line for line in outcomes if "MemoryError" in line or "checksum" in line]


@on_linux
def test_absurd_declared_sizes_are_refused_under_a_memory_cap(path):
    script = """
        def attempt(read, contents):
            with open(path, "wb") as file:
                file.write(contents)
            try:
                read(path)
            except ValueError:
                print("refused")

        megabyte = gzip.compress(bytes(2**20))
        cap_memory()
        for size in [2**8, 2**27, 700_000_000, 2**32 - 1]:
            header = gzip.compress(bytes([0, 0, 8, 1]) + size.to_bytes(4, "big"))
            attempt(nn.datasets.read_idx, header + megabyte * 150)
            attempt(nn.load, size.to_bytes(8, "little") + b"{}")
            tensor = dict(dtype="U8", shape=[size], data_offsets=[0, size])
            metadata = dict(format="gradtable", version="1")
            header = json.dumps({"w": tensor, "__metadata__": metadata}).encode()
            attempt(nn.load, len(header).to_bytes(8, "little") + header)
    """
    assert run(script, path) == ["refused"] * 12


@pytest.mark.compiler
@on_linux
def test_a_million_steps_keep_memory_and_step_time_flat(path):
    """Half are calls from Python, and half are the steps of a trainer."""
    script = """
        x = np.random.default_rng(0).normal(size=(1000, 2)).astype("float32")
        model = nn.MLP([2, 8, 1], dropout=0.1, seed=0)
        inputs = ag.placeholder((None, 2), "float32")
        loss = nn.mse(model(inputs, training=True), inputs[:, 0])
        step = ag.function([inputs], loss, nn.Adam().minimize(loss))
        trainer = nn.Trainer(model, seed=0)
        for _ in range(20):
            started = time.thread_time()
            for _ in range(25_000):
                step(x[:4])
            trainer.fit(x, x[:, 0], steps=25_000, batch_size=4)
            print(memory()[1], time.thread_time() - started)
    """
    resident, seconds = np.loadtxt(run(script, path)).T
    assert resident[-1] - resident[2] < 2**21  # under 3 bytes a step
    assert seconds[-5:].min() < 2 * seconds[1:6].min()


@pytest.mark.parametrize("reaction", ["SIG_DFL", "SIG_IGN"])
@pytest.mark.compiler
@on_linux
def test_a_kill_or_a_full_disk_during_a_cache_write_harms_no_later_run(reaction, tmp_path):
    ending = -signal.SIGXFSZ if reaction == "SIG_DFL" else 0
    script = """
        os.environ["GRADTABLE_CACHE"] = path
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.{})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({}, resource.RLIM_INFINITY))
        print(ag.function([], ag.variable(3.0) ** 2)())
    """
    run(script.format(reaction, 100), tmp_path, ending)
    leftovers = [file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()]
    assert leftovers == ([100] if ending else [])
    assert run(script.format(reaction, 2**30), tmp_path) == ["9.0"]


def test_two_processes_train_at_once_from_one_empty_cache(tmp_path):
    script = """
        os.environ["GRADTABLE_CACHE"] = path
        ag.set_num_threads(2)
        x = np.random.default_rng(0).normal(size=(1024, 256))
        trainer = nn.Trainer(nn.MLP([256, 256, 1], seed=0), seed=0)
        print(*trainer.fit(x, x[:, 0], epochs=50, batch_size=128).loss)
    """
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, [script] * 2, [tmp_path] * 2)
    losses = np.loadtxt(first)
    assert first == second and losses[-1] < losses[0] / 100
