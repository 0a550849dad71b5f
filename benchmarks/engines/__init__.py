"""One module for each engine. Its public functions, the forms, turn a workload into a `Job`."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Job(NamedTuple):
    run: Callable  # does at least `count` steps or calls, and returns how many it did
    result: Callable  # what engines must agree on: arrays, or a list of them


def calls(function, *arguments):
    def run(count):
        for _ in range(count):
            function(*arguments)
        return count

    return Job(run, lambda: function(*arguments))


def steps(network, step, batches, weights, wait=lambda: None):
    """Training with a Python call for each batch."""
    endless = itertools.cycle(list(batches))

    def run(count):
        for x, y in itertools.islice(endless, count):
            step(x, y)
        wait()
        return count

    return Job(run, lambda: _changes(network, weights()))


def epochs(network, train, weights):
    """Training by `train(number of epochs)`."""

    def run(count):
        number = math.ceil(count / network.batches)
        train(number)
        return number * network.batches

    return Job(run, lambda: _changes(network, weights()))


def _changes(network, weights):
    """Weights move little in a few steps, so it is their changes that tell engines apart."""
    return [np.asarray(new) - old for new, old in zip(weights, network.weights(), strict=True)]
