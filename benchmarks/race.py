"""Times engines against each other: each in its own process, and only one awake at a time.

A contestant is named "engine form", after a function in `engines/`. Its entry in the results has
`samples`, or else a `note` that says why not.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

OURS = "gradtable"
PACKAGE = Path(__file__).resolve().parent


class Dropped(Exception):
    """A contestant failed or ran out of time."""


class Worker:
    """A process that is stopped between commands, since idle thread pools spin for a while."""

    def __init__(self, lab, contestant, **variables):
        self.limit = lab.limit
        self.connection, theirs = multiprocessing.Pipe()
        engine, form = contestant.split()
        python = sys.executable if engine == OURS else lab.peers
        self.process = subprocess.Popen(
            [python, "-m", "benchmarks.worker", str(theirs.fileno()), engine, form],
            env=lab.environment(engine) | variables,
            cwd=lab.folder,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            process_group=0,  # so that signals reach a compiler's helper processes too
        )
        theirs.close()

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def send(self, command, *arguments):
        self.signal(signal.SIGCONT)
        self.connection.send((command, arguments))

    def receive(self):
        if not self.connection.poll(self.limit):
            raise Dropped(f"cut off at {self.limit:g} s")
        try:
            succeeded, answer = self.connection.recv()
        except (EOFError, ConnectionError):
            raise Dropped(f"failed: exit status {self.process.wait()}") from None
        self.signal(signal.SIGSTOP)
        if not succeeded:
            print(answer, file=sys.stderr)
            raise Dropped(f"failed: {answer.splitlines()[-1][:100]}")
        return answer

    def ask(self, command, *arguments):
        self.send(command, *arguments)
        return self.receive()

    def count_for(self, seconds):
        """How many steps or calls take about that long."""
        count = 1
        for _ in range(3):  # the first calls are slow, so estimate again from a longer run
            each, done = self.ask("time", count)
            count = math.ceil(seconds / each)
            if each * done > 3 * seconds:
                break
        return count

    def close(self):
        self.signal(signal.SIGKILL)
        self.process.wait()
        self.connection.close()


@dataclass
class Lab:
    """The settings of a run, its scratch folder and its live workers."""

    folder: Path
    peers: str  # the interpreter of their environment
    engines: list[str]
    rounds: int
    seconds: float  # of one contestant's turn in a round
    limit: float  # seconds that any one command may take
    workers: dict = field(default_factory=dict)

    def __post_init__(self):
        # Peers import the benchmarks through this link, so they cannot see our `autograd`.
        (self.folder / PACKAGE.name).symlink_to(PACKAGE)

    def environment(self, engine):
        """No setting that holds BLAS or imports back, and no compiled code from an earlier run."""
        dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
        return {name: value for name, value in os.environ.items() if name not in dropped} | {
            "PYTHONPATH": str(PACKAGE.parent if engine == OURS else self.folder),
            "JAX_PLATFORMS": "cpu",
            "GRADTABLE_CACHE": tempfile.mkdtemp(dir=self.folder),
            "TORCHINDUCTOR_CACHE_DIR": str(self.folder / "inductor"),
            "PYTENSOR_FLAGS": f"base_compiledir={self.folder / 'pytensor'}",
        }

    def entered(self, contestants):
        return [name for name in contestants if name.split()[0] in self.engines]

    def worker(self, contestant):
        if contestant not in self.workers:
            self.workers[contestant] = Worker(self, contestant)
        return self.workers[contestant]

    def dismiss(self, *contestants):
        """End the workers of these contestants, or all."""
        for contestant in contestants or list(self.workers):
            self.workers.pop(contestant).close()


def race(lab, workload, contestants, tolerance=None, fresh=True):
    """Seconds for a step or call, to the first result, and peak memory, for each contestant.

    With a `tolerance`, a contestant is timed only if it agrees with the first one. Without
    `fresh`, the processes of the last race serve again, which saves their imports.
    """
    if fresh:
        lab.dismiss()
    entries, counts, results = {}, {}, {}

    @contextlib.contextmanager
    def turn(name):
        try:
            yield lab.worker(name)
        except Dropped as reason:
            entries[name] = {"note": str(reason)}
            counts.pop(name, None)
            lab.dismiss(name)

    for name in lab.entered(contestants):
        with turn(name) as worker:
            entries[name] = {"first": worker.ask("prepare", workload), "samples": []}
            counts[name] = worker.count_for(lab.seconds)
            if fresh:
                entries[name]["memory"] = worker.ask("peak_memory")
            if tolerance:
                small = workload.for_checking()
                results[name] = worker.ask("result", small, getattr(small, "batches", 0))
                require_agreement(results, name, tolerance)
    for _ in range(lab.rounds):
        for name, count in list(counts.items()):
            with turn(name) as worker:
                entries[name]["samples"].append(worker.ask("time", count)[0])
    return entries


def require_agreement(results, name, tolerance):
    reference, expected = next(iter(results.items()))
    if results[name].shape != expected.shape or results[name].dtype != expected.dtype:
        raise Dropped(f"failed: its result has another size or dtype than that of {reference}")
    error = np.linalg.norm(results[name] - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        raise Dropped(f"failed: differs from {reference} by {error:.1e}")
