"""Functions of Python functions. Each traces its function into a graph and works on that."""

from autograd.transforms.batching import vmap
from autograd.transforms.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from autograd.transforms.jitting import jit
from autograd.transforms.watch.snapshot import Snapshot

__all__ = ["Snapshot", "grad", "hessian", "jacobian", "jit", "jvp", "value_and_grad", "vjp", "vmap"]
