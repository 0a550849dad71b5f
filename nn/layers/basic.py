"""Single layers. Each acts on the last axis of its input, so rows are examples."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from nn.init import INITIALISERS, Initialiser
from nn.layers import activations
from nn.layers.activations import Activation, Maxout, PReLU
from nn.layers.module import Module
from nn.support import checks


class Dropout(Module):
    """In training, drops the share `rate` of its input and scales the rest by 1 / (1 - rate)."""

    if TYPE_CHECKING:

        def __call__(self, x: Any, training: bool | None = None) -> ag.Node: ...

    def __init__(self, rate: float, seed: Any = None) -> None:
        self.rate = checks.number(rate, "the dropout rate", below=1)
        self.rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))

    def forward(self, x: ag.Node, training: bool | None) -> ag.Node:
        if self.rate and training is None:
            raise TypeError("this model has dropout: call it with training=True or training=False")
        if not (self.rate and training):
            return x
        # A stream for each call, so that two uses in one graph drop different units.
        return ag.dropout(x, rate=self.rate, seed=int(self.rng.integers(2**63)))


def _dropped(dropout: Any, x: ag.Node, training: bool | None) -> ag.Node:
    """Most layers have the rate 0, and are spared the cost of calling a module."""
    return x if type(dropout) is Dropout and not dropout.rate else dropout(x, training)


class Dense(Module):
    """`activation(x @ weight + bias)`, then dropout. `bias` is the value that biases start at."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: Activation = None,
        dropout: float = 0.0,
        init: str | Initialiser | None = None,
        seed: Any = None,
        dtype: DTypeLike = "float32",
        *,
        bias: float = 0.0,
    ) -> None:
        rng = np.random.default_rng(seed)
        unit = activations.resolve(activation, dtype)
        shape = checks.count(inputs, "inputs"), checks.count(outputs, "outputs")
        if isinstance(bias, bool | np.bool_):
            raise TypeError(
                f"bias is the number that biases start at, not {bias}. For a layer without them, "
                "keep them at zero with layer.bias.trainable = False"
            )
        bias = checks.number(bias, "bias", -math.inf)
        self.weight, self.bias = weight_and_bias(shape, unit, init, rng, dtype, bias)
        self.activation = unit
        self.dropout = Dropout(dropout, seed=rng)

    def forward(self, x: ag.Node, training: bool | None) -> ag.Node:
        check_width(x, len(self.weight), self)
        output = self.activate(x @ self.weight + self.bias, training)
        return _dropped(self.dropout, output, training)

    def activate(self, z: ag.Node, training: bool | None = None) -> ag.Node:
        """The layer's activation, applied to `z`."""
        return activated(self.activation, z, training)

    def __repr__(self) -> str:
        name = activation_name(self.activation)
        dropout = f", dropout={self.dropout.rate}" if self.dropout.rate else ""
        return f"Dense({len(self.weight)}, {len(self.bias)}, {name}{dropout})"


class RadialBasis(Module):
    """Unit i gives exp(-|weight[:, i] - x|**2 / sigma_i**2). Centres and widths are learned."""

    activation = "rbf"
    #: Distances are measured in this unit, for widths whose squares would overflow or vanish.
    unit = 1.0

    def __init__(
        self,
        inputs: int,
        outputs: int,
        dropout: float = 0.0,
        init: str | Initialiser | None = None,
        seed: Any = None,
        dtype: DTypeLike = "float32",
        *,
        sigma: float | None = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        shape = checks.count(inputs, "inputs"), checks.count(outputs, "outputs")
        # Squared distances grow with the number of inputs; a fixed width would silence every unit.
        sigma = math.sqrt(inputs) if sigma is None else checks.positive(sigma, "sigma")
        self.weight = parameter(initial_weights(init or "uniform", shape, rng), dtype, "weight")
        if not 1e-10 < sigma < 1e10:
            self.unit = 2.0 ** round(math.log2(sigma))
        self.log_sigma = parameter(np.full(outputs, math.log(sigma)), dtype, "log_sigma")
        self.dropout = Dropout(dropout, seed=rng)

    def forward(self, x: ag.Node, training: bool | None) -> ag.Node:
        check_width(x, len(self.weight), self)
        offsets = ag.expand_dims(x, -1) - self.weight
        log_sigma: ag.Node = self.log_sigma
        if self.unit != 1:
            offsets, log_sigma = offsets / self.unit, log_sigma - math.log(self.unit)
        distances = ag.sum(offsets * offsets, axis=-2)
        return self.dropout(ag.exp(-distances * ag.exp(-2 * log_sigma)), training)

    def __repr__(self) -> str:
        return f"RadialBasis{self.weight.shape}"


class LayerNorm(Module):
    """Brings each row to mean 0 and variance 1, then applies a learned scale and bias."""

    def __init__(self, size: int, eps: float = 1e-5, dtype: DTypeLike = "float32") -> None:
        self.scale = parameter(np.ones(checks.count(size, "size")), dtype, "scale")
        self.bias = parameter(np.zeros(size), dtype, "bias")
        self.eps = checks.positive(eps, "eps")

    def forward(self, x: ag.Node, training: bool | None) -> ag.Node:
        check_width(x, len(self.scale), self)
        # A row whose squares could overflow is shrunk first. It stays so large that eps is nothing
        # beside its variance. Other rows are multiplied by powers of two, which changes no digit.
        reach = 2.0 ** (np.finfo(x.dtype).maxexp // 4)
        peak = ag.max(abs(ag.stop_gradient(x)), axis=-1, keepdims=True)
        shrink = reach / ag.maximum(peak, reach)
        headroom = 2.0 ** len(self.scale).bit_length()  # or the sum in the mean could overflow
        mean = ag.mean(x * (1 / headroom), axis=-1, keepdims=True) * headroom
        centred = x * shrink - mean * shrink
        variance = ag.mean(centred * centred, axis=-1, keepdims=True)
        return centred * (1 / ag.sqrt(variance + self.eps)) * self.scale + self.bias

    def __repr__(self) -> str:
        return f"LayerNorm({len(self.scale)})"


def activated(unit: Any, z: ag.Node, training: bool | None) -> ag.Node:
    """What a layer keeps as its activation, applied to `z`."""
    if isinstance(unit, str):
        return checks.choice(unit, activations.FUNCTIONS, "activation")(z)
    result: ag.Node = unit(z, training) if isinstance(unit, Module) else unit(z)
    return result


def activation_name(unit: Any) -> str:
    return repr(unit) if isinstance(unit, str) else getattr(unit, "__name__", type(unit).__name__)


def weight_and_bias(
    shape: tuple[int, ...],
    unit: Any,
    init: str | Initialiser | None,
    rng: np.random.Generator,
    dtype: DTypeLike,
    bias: float = 0.0,
) -> tuple[ag.Variable, ag.Variable]:
    """For a layer with the activation `unit`. The last size in `shape` counts its outputs."""
    if init is None:
        init = "he" if unit in activations.RECTIFIERS or isinstance(unit, PReLU) else "xavier"
    columns = shape[-1] * (unit.pieces if isinstance(unit, Maxout) else 1)
    matrix = initial_weights(init, (math.prod(shape[:-1]), columns), rng)
    weight = parameter(matrix.reshape(*shape[:-1], columns), dtype, "weight")
    return weight, parameter(np.full(columns, bias), dtype, "bias")


def initial_weights(
    init: str | Initialiser, shape: tuple[int, int], rng: np.random.Generator
) -> ag.Array:
    """Draw a weight matrix with an initialiser, or with the one of that name."""
    draw = checks.choice(init, INITIALISERS, "initialiser") if isinstance(init, str) else init
    weights = ag.as_array(draw(shape, rng), what="the initialiser's result")
    if weights.shape != shape:
        raise ag.ShapeError(f"the initialiser gave the shape {weights.shape}, not {shape}")
    return weights


def parameter(value: ag.Array, dtype: DTypeLike, name: str) -> ag.Variable:
    return ag.variable(value, float_dtype(dtype), name)


def float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype == "bfloat16":
        raise ValueError("a model's weights stay float32: give its Trainer precision='bfloat16'")
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"a layer's dtype is float32 or float64, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def check_one_input(x: Any, layer: Module) -> None:
    if not isinstance(x, ag.Node):
        raise TypeError(
            f"{layer} takes one input, but was given several: {x!r:.200}. Join them or share "
            "them out in the forward method of a Module of your own"
        )


def check_width(x: ag.Node, width: int, layer: Module) -> None:
    """Raise unless the rows of `x` can have `width` values."""
    check_one_input(x, layer)
    if x.shape[-1:] not in [(width,), (None,)]:
        raise ag.ShapeError(f"{layer} takes rows of {width} values, but was given {x}")
