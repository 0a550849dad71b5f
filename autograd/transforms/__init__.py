"""Functions of Python functions. Each traces its function into a graph and works on that."""

from autograd.transforms.batching import vmap
from autograd.transforms.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from autograd.transforms.jitting import jit

__all__ = ["grad", "hessian", "jacobian", "jit", "jvp", "value_and_grad", "vjp", "vmap"]
