"""A graph as written, computed and differentiated by PyTorch in float64."""

import math

import numpy as np
import torch

import autograd as ag
from autograd.core.walks import ancestors_first


def _reduced(function):
    def reduce(op, x):
        if not x.numel() and function is not torch.sum:
            raise NotFinite
        return function(x, op.axes, keepdim=op.keepdims) if op.axes else x

    return reduce


def _product(op, x):
    for axis in sorted(op.axes, reverse=True):
        x = x.prod(axis, keepdim=op.keepdims)
    return x


def _positions(op, shape):
    """Where a slice's elements lie in the flat array, because PyTorch has no negative steps."""
    places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return torch.tensor(np.array(places[tuple(slice(*span) for span in op.spans)]))


def _shape(op, inputs):
    return tuple(map(int, op.extents(inputs)))


def _unslice(op, *inputs):
    zeros = inputs[0].new_zeros(_shape(op, inputs))
    return zeros.put(_positions(op, zeros.shape), inputs[0])


class _Polygamma(torch.autograd.Function):
    """From gammaln, at order -1. PyTorch's own trigamma has only nine digits."""

    @staticmethod
    def forward(context, order, x):
        context.order = order
        context.save_for_backward(x)
        if order < 1:
            return x.lgamma() if order else x.digamma()
        if (x < -1e3).any():  # it would add up that many terms
            raise NotFinite
        return -((-1) ** order) * math.factorial(order) * torch.special.zeta(order + 1, x)

    @staticmethod
    def backward(context, grad):
        return None, grad * _Polygamma.apply(context.order + 1, *context.saved_tensors)


def _gammaln(x):
    return _Polygamma.apply(-1, x)


def _nonzero(x):
    """At 0, PyTorch's higher derivatives of some functions are not to be trusted."""
    if (x.abs() < 1e-3).any():
        raise NotFinite
    return x


def _log_ndtr(x):
    """PyTorch's slope has a relative error of x * x roundings: at -1e9 it is 0.4, for 1e9."""
    if (x < -1e3).any():
        raise NotFinite
    return torch.special.log_ndtr(x)


#: By op. Any other is PyTorch's function of the same name, or else goes through its expansion.
OPS = {
    "Cast": lambda op, x: x.double(),
    "StopGradient": lambda op, x: x.detach(),
    "Require": lambda op, x, *check: x,
    "Chain": lambda op, x, y: x * y,
    "Power": lambda op, x, y: x**y,
    "Mod": lambda op, x, y: x - y * torch.floor_divide(x.detach(), y.detach()),
    "FloorDivide": lambda op, x, y: torch.floor_divide(x.detach(), y.detach()),
    "Rint": lambda op, x: x.round(),
    "Softplus": lambda op, x: torch.nn.functional.softplus(x, threshold=40),
    "NextAfter": lambda op, x, y: x + torch.zeros_like(y),
    "Cbrt": lambda op, x: x.sign() * _nonzero(x).abs() ** (1 / 3),
    "GammaLn": lambda op, x: _gammaln(x),
    "Digamma": lambda op, x: _Polygamma.apply(0, x),
    "Trigamma": lambda op, x: _Polygamma.apply(1, x),
    "Tetragamma": lambda op, x: _Polygamma.apply(2, x),
    "zeta": lambda op, s, q: torch.special.zeta(s.detach(), q),
    "gamma": lambda op, x: _gammaln(x).exp() * (-1) ** x.detach().floor().clamp(max=0),
    "LogNdtr": lambda op, x: _log_ndtr(x),
    "Ndtr": lambda op, x: torch.erfc(-x * 0.5**0.5) / 2,
    "I0": lambda op, x: torch.special.i0(x),
    "I1": lambda op, x: torch.special.i1(_nonzero(x)),
    "I1e": lambda op, x: torch.special.i1e(_nonzero(x)),
    "Sum": _reduced(torch.sum),
    "Max": _reduced(torch.amax),
    "Supremum": _reduced(torch.amax),
    "Min": _reduced(torch.amin),
    "Prod": _product,
    "CumSum": lambda op, x: x.cumsum(op.axis),
    "CumProd": lambda op, x: x.cumprod(op.axis),
    "Reshape": lambda op, *inputs: inputs[0].reshape(_shape(op, inputs)),
    "BroadcastTo": lambda op, *inputs: inputs[0].broadcast_to(_shape(op, inputs)),
    "Transpose": lambda op, x: x.permute(op.axes),
    "LogSumExp": lambda op, x: torch.logsumexp(x, op.axes, op.keepdims) if op.axes else x,
    "Slice": lambda op, x: x.take(_positions(op, x.shape)),
    "Unslice": _unslice,
    "Gather": lambda op, x, *indices: x[indices],
    "Concatenate": lambda op, *parts: torch.cat(parts, op.axis),
    "Solve": lambda op, a, b: torch.linalg.inv(a) @ b,
    "Inv": lambda op, a: torch.linalg.inv(a),
    "SlogDet[0]": lambda op, a: torch.linalg.slogdet(a)[0],
    "SlogDet[1]": lambda op, a: torch.linalg.slogdet(a)[1],
    "Cholesky": lambda op, a: torch.linalg.cholesky(a.tril() + a.tril(-1).mT),
}
#: Composites whose expansions have a kink that they do not have, or have another convention at.
UNEXPANDED = ("ReLU", "LogAddExp", "LogSumExp", "Sigmoid", "Softplus", "StopGradient")
UNEXPANDED += ("Cbrt", "I0", "I1")


class NotFinite(Exception):
    """A value on the way is NaN or infinite in its dtype, or nearly so: PyTorch is no guide."""


def run_in_torch(outputs, values, derivatives):
    """The values of `outputs`. `derivatives` gives the loss and the leaf of each gradient."""

    def parents(node):
        if node in derivatives:
            return derivatives[node]
        expands = node.expansion is not None and node.op.name not in UNEXPANDED
        return (node.expansion,) if expands else node.inputs

    tensors = {}
    for node in ancestors_first(outputs, parents):
        inputs = [tensors[x] for x in parents(node)]
        if node in derivatives:
            tensor = _gradient(*inputs)
        elif isinstance(node, ag.Leaf):
            tensor = _tensor(node.value if isinstance(node, ag.Constant) else values[node])
            tensor.requires_grad_(node in values and node.dtype.kind == "f")
        elif node.expansion is not None and node.op.name not in UNEXPANDED:
            (tensor,) = inputs
        elif node.dtype.kind != "f" or all(x.dtype.kind != "f" for x in node.inputs):
            tensor = _tensor(_in_numpy(node, inputs))
        elif node.op.name in OPS:
            tensor = OPS[node.op.name](node.op, *inputs)
        else:
            name = node.op.name.lower()
            tensor = getattr(torch if hasattr(torch, name) else torch.special, name)(*inputs)
        if node.inputs and node.dtype.kind == "f":
            if not (tensor.abs() <= np.finfo(node.dtype).max).all():
                raise NotFinite
            # PyTorch computes log1p(-sigmoid(z)) as written, and so loses the digits to compare.
            if node.op.name == "Log1p" and (inputs[0] < 1e-5 - 1).any():
                raise NotFinite
        tensors[node] = tensor
    return [tensors[node].detach().numpy().astype(node.dtype) for node in outputs]


def _tensor(array):
    return torch.tensor(np.array(array, "float64" if array.dtype.kind == "f" else None, order="C"))


def _in_numpy(node, tensors):
    """What has no gradient is NumPy's to compute, or the composite's own."""
    arrays = [tensor.detach().numpy() for tensor in tensors]
    if node.expansion is not None:
        return np.asarray(ag.evaluate(node.op(*arrays)))
    return np.asarray(node.op.forward(*arrays))


def _gradient(loss, leaf):
    if not loss.requires_grad:
        return torch.zeros_like(leaf)
    return torch.autograd.grad(loss, leaf, create_graph=True, materialize_grads=True)[0]
