"""This project, through its public interface."""

import numpy as np

import autograd as ag
import nn
from benchmarks import engines
from benchmarks.workloads import OPTIMISERS, Library


def _model(network):
    model = nn.MLP(network.sizes, network.activation, network.dropout, seed=0, dtype=network.dtype)
    return _with_weights(network, model)


def _with_weights(network, model):
    variables = list(model.parameters().values())
    for variable, weight in zip(variables, network.weights(), strict=True):
        variable.value = weight
    return model, lambda: [variable.value for variable in variables]


def _optimiser(network):
    kind, options = OPTIMISERS[network.optimiser]
    return getattr(nn, kind)(**options)


def _loss(network, model):
    x = ag.placeholder((None, network.sizes[0]), network.dtype)
    y = ag.placeholder((None,), "int64")
    with ag.precision(network.precision):
        return [x, y], nn.cross_entropy(model(x, training=True), y)


def step_function(network, returns_loss=True):
    model, weights = _model(network)
    inputs, loss = _loss(network, model)
    updates = _optimiser(network).minimize(loss)
    if not returns_loss:
        loss, updates = [], updates | {ag.variable(0, loss.dtype, trainable=False): loss}
    return ag.function(inputs, loss, updates), weights


def step(network):
    function, weights = step_function(network)
    return engines.steps(network, function, zip(*network.batched(), strict=True), weights)


def fit(network):
    return _fitting(network, *_model(network), _optimiser(network), network.precision)


def convolve(network):
    *kernels, dense = [weight.shape for weight in network.weights()[::2]]
    blocks = [(nn.Conv2d(*shape[2:], 3, 1, 1, "relu"), nn.MaxPool2d(2)) for shape in kernels]
    model = nn.Sequential(*sum(blocks, ()), nn.Flatten(), nn.Dense(*dense))
    return _fitting(network, *_with_weights(network, model), nn.SGD(network.rate))


def embed(network):
    sizes = [network.size, network.hidden, network.classes]
    model = nn.Sequential(nn.Embedding(network.count, network.size), nn.MLP(sizes))
    return _fitting(network, *_with_weights(network, model), nn.SGD(network.rate))


def _fitting(network, model, weights, optimiser, precision=None):
    trainer = nn.Trainer(model, nn.cross_entropy, optimiser, seed=0, precision=precision)
    options = {"batch_size": network.batch, "shuffle": False, "progress": False}
    return engines.epochs(
        network, lambda epochs: trainer.fit(*network.arrays, epochs=epochs, **options), weights
    )


def predict(network):
    return engines.calls(_model(network)[0].predict, network.arrays[0])


def forward(network):
    return engines.calls(ag.function(*_loss(network, _model(network)[0])), *network.arrays)


def backward(network):
    model, _ = _model(network)
    inputs, loss = _loss(network, model)
    gradients = ag.gradients(loss, list(model.parameters().values()))
    return engines.calls(ag.function(inputs, [loss, *gradients]), *network.arrays)


def _derivative(workload):
    return workload.build(Library(np, ag.grad, ag.hessian, ag.logsumexp, ag, ag.vmap, ag.sigmoid))


def grad(workload):
    return engines.calls(_derivative(workload), *workload.arrays)


def jit(workload):
    return engines.calls(ag.jit(_derivative(workload)), *workload.arrays)


def differentiate(nodes):
    """Builds a graph of that many nodes, and its gradient."""

    def build():
        x = total = ag.placeholder((3,))
        for _ in range(nodes // 2):
            total = ag.tanh(total * x)
        ag.gradients(ag.sum(total), x)

    return engines.calls(build)


def compilations(network):
    """Its result is how often LLVM runs while predicting on each row count up to the batch."""
    from unittest import mock  # here, to keep it out of the time to a first step

    from autograd.compiler.run import libraries

    def count():
        model, _ = _model(network)
        compiler = mock.Mock(wraps=libraries.compile_modules)
        with mock.patch.object(libraries, "compile_modules", compiler):
            for rows in np.random.default_rng(0).permutation(network.batch):
                model.predict(network.arrays[0][: rows + 1])
        return compiler.call_count

    return engines.calls(count)
