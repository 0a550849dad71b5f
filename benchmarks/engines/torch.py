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

    def loss(x, y):
        for layer in hidden:
            x = unit(functional.linear(x, *layer))
            if network.dropout:
                x = functional.dropout(x, network.dropout)
        return functional.cross_entropy(functional.linear(x, *last), y)

    loss = wrap(torch.autocast("cpu", torch.bfloat16)(loss) if network.precision else loss)

    def call(x, y):
        optimiser.zero_grad()
        loss(x, y).backward()
        optimiser.step()

    batches = zip(*map(torch.from_numpy, network.batched()), strict=True)
    return engines.steps(network, call, batches, lambda: [w.detach().numpy().T for w in weights])


def compiled_step(network):
    return step(network, torch.compile)


def convolve(network, wrap=lambda function: function):
    """With channels last, which is its faster layout on a CPU."""
    weights = [torch.tensor(array) for array in network.weights()]
    for place in range(0, len(weights) - 2, 2):
        kernel = weights[place].permute(3, 2, 0, 1)
        weights[place] = torch.empty_like(kernel, memory_format=torch.channels_last).copy_(kernel)
    optimiser = torch.optim.SGD([w.requires_grad_() for w in weights], network.rate, fused=True)

    @wrap
    def loss(x, y):
        x = x.permute(0, 3, 1, 2)
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = functional.max_pool2d(functional.conv2d(x, kernel, bias, padding=1).relu_(), 2)
        pixels = x.permute(0, 2, 3, 1).flatten(1)
        return functional.cross_entropy(torch.addmm(weights[-1], pixels, weights[-2]), y)

    def call(x, y):
        optimiser.zero_grad()
        loss(x, y).backward()
        optimiser.step()

    def learned():
        return [(w.permute(2, 3, 1, 0) if w.ndim == 4 else w).detach() for w in weights]

    batches = zip(*map(torch.from_numpy, network.batched()), strict=True)
    return engines.steps(network, call, batches, learned)


def compiled_convolve(network):
    return convolve(network, torch.compile)


def func(workload, wrap=lambda function: function):
    library = Library(torch, torch.func.grad, torch.func.hessian, torch.logsumexp)
    tensors = [
        [*map(torch.from_numpy, array)] if isinstance(array, list) else torch.from_numpy(array)
        for array in workload.arrays
    ]
    return engines.calls(wrap(workload.build(library)), *tensors)


def compiled_func(workload):
    return func(workload, torch.compile)
