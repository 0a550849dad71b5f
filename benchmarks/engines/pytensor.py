"""PyTensor: static shapes and `trust_input`, on its default back end, Numba."""

import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks import engines
from benchmarks.engines import updates
from benchmarks.workloads import forward

UNITS = {"relu": lambda z: pt.maximum(z, 0), "tanh": pt.tanh, "sigmoid": pt.sigmoid}


def _shared(array):
    return pytensor.shared(array, shape=array.shape)


def step(network):
    pytensor.config.floatX = network.dtype
    x = pt.tensor(dtype=network.dtype, shape=(network.batch, network.sizes[0]))
    y = pt.tensor(dtype="int64", shape=(network.batch,))
    weights, count = [*map(_shared, network.weights())], _shared(np.ones((), network.dtype))
    changes = [(count, count + 1)]

    def activation(z):
        unit, keep = UNITS[network.activation](z), 1 - network.dropout
        if not network.dropout:
            return unit
        rng = pt.random.shared_rng(seed=0)
        next_rng, draws = rng.uniform(size=z.type.shape)
        changes.append((rng, next_rng))
        return unit * (draws < keep) / keep

    logs = pt.special.log_softmax(forward(weights, x, activation), axis=1)
    loss = -pt.mean(logs[np.arange(network.batch), y])
    for weight, gradient in zip(weights, pytensor.grad(loss, weights), strict=True):
        slots = range(updates.slots(network.optimiser))
        group = [weight, *[_shared(np.zeros_like(weight.get_value())) for _ in slots]]
        following = updates.update(network.optimiser, pt.sqrt, count, gradient, *group)
        changes += zip(group, following, strict=True)
    function = pytensor.function([x, y], loss, updates=changes, trust_input=True)
    batches = zip(*network.batched(), strict=True)
    return engines.steps(network, function, batches, lambda: [w.get_value() for w in weights])
