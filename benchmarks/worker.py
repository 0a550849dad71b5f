"""The process that one form of one engine runs in. It obeys `race.Worker` over a socket."""

import importlib
import re
import sys
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np


class Commands:
    def __init__(self, engine, form):
        self.make_job = getattr(importlib.import_module(f"benchmarks.engines.{engine}"), form)

    def prepare(self, workload):
        """Seconds from nothing to a first result, compilation included but not making the data."""
        getattr(workload, "arrays", None)
        start = time.perf_counter()
        self.job = self.make_job(workload)
        self.fewest = self.job.run(1)
        return time.perf_counter() - start

    def time(self, count):
        """Seconds for each of about `count` steps or calls, and how many there were."""
        if count // 4 >= self.fewest:  # refill the caches that the other engines have emptied
            self.job.run(count // 4)
        start = time.perf_counter()
        done = self.job.run(count)
        return (time.perf_counter() - start) / done, done

    def result(self, workload, count):
        """What a new job has computed after `count` steps, as one flat array."""
        job = self.make_job(workload)
        job.run(count)
        result = job.result()
        arrays = result if isinstance(result, list) else [result]
        return np.concatenate([np.asarray(array).ravel() for array in arrays])

    def peak_memory(self):
        """In MiB. `getrusage` would count the peak of the parent too."""
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main(descriptor, engine, form):
    connection, commands = Connection(int(descriptor)), None
    while True:
        name, arguments = connection.recv()
        try:
            commands = commands or Commands(engine, form)
            connection.send((True, getattr(commands, name)(*arguments)))
        except Exception:
            connection.send((False, traceback.format_exc()))


if __name__ == "__main__":
    main(*sys.argv[1:])
