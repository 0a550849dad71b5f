"""HIPS autograd, which is what `autograd` means in the peers' environment."""

import autograd.numpy
from autograd.scipy.special import logsumexp

from benchmarks import engines
from benchmarks.workloads import Library


def grad(workload):
    library = Library(autograd.numpy, autograd.grad, autograd.hessian, logsumexp)
    return engines.calls(workload.build(library), *workload.arrays)
