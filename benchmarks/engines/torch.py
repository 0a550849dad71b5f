"""PyTorch: fused optimisers where it has them, with and without `torch.compile`."""

import torch
from torch.nn import functional

from benchmarks import engines
from benchmarks.workloads import OPTIMISERS, Library


def step(network, wrap=lambda function: function):
    arrays = network.weights()
    weights = [torch.tensor(array.T.copy(), requires_grad=True) for array in arrays]
    kind, options = OPTIMISERS[network.optimiser]
    fastest = "foreach" if kind in ("RMSProp", "Adadelta") else "fused"
    optimiser = getattr(torch.optim, kind.replace("Prop", "prop"))(
        weights, **options, **{fastest: True}
    )
    unit = getattr(functional, network.activation)
    *hidden, last = zip(weights[::2], weights[1::2], strict=True)

    @wrap
    def loss(x, y):
        for layer in hidden:
            x = unit(functional.linear(x, *layer))
            if network.dropout:
                x = functional.dropout(x, network.dropout)
        return functional.cross_entropy(functional.linear(x, *last), y)

    def call(x, y):
        optimiser.zero_grad()
        loss(x, y).backward()
        optimiser.step()

    batches = zip(*map(torch.from_numpy, network.batched()), strict=True)
    return engines.steps(network, call, batches, lambda: [w.detach().numpy().T for w in weights])


def compiled_step(network):
    return step(network, torch.compile)


def func(workload, wrap=lambda function: function):
    library = Library(torch, torch.func.grad, torch.func.hessian, torch.logsumexp)
    tensors = [
        [*map(torch.from_numpy, array)] if isinstance(array, list) else torch.from_numpy(array)
        for array in workload.arrays
    ]
    return engines.calls(wrap(workload.build(library)), *tensors)


def compiled_func(workload):
    return func(workload, torch.compile)
