"""An estimator's `MLP`: started as scikit-learn starts it, and run on dense or sparse rows."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import autograd as ag
from nn.models import MLP
from nn.module import Module

_OTHER_NAMES = {"identity": "linear", "logistic": "sigmoid"}
_BLOCK_ENTRIES = 2**22


class Layout(NamedTuple):
    """Layer sizes, and one activation and dropout rate, or a list with each hidden layer's."""

    sizes: list[int]
    units: Any
    rates: Any

    @classmethod
    def of(cls, sizes: list[int], activation: Any, dropout: Any) -> Layout:
        listed = (list, tuple, np.ndarray)
        units = [*map(_unit, activation)] if isinstance(activation, listed) else _unit(activation)
        return cls(sizes, units, list(dropout) if isinstance(dropout, listed) else dropout)

    def unit(self, layer: int) -> Any:
        """A layer's activation. For the output layer, that of the layer before."""
        if not isinstance(self.units, list):
            return self.units
        return self.units[min(layer, len(self.units) - 1)] if self.units else None


class Network:
    def __init__(self, layout: Layout, dtype: Any, seed: int) -> None:
        self.layout, self._seed = layout, seed
        self.model = self._build(dtype)
        self._wide: MLP | None = None  # a float32 model's twin, for float64 rows
        self._hidden: dict[MLP, ag.Function] = {}

    def _build(self, dtype: Any) -> MLP:
        sizes, units, rates = self.layout
        return MLP(sizes, copy.deepcopy(units), rates, "zeros", self._seed, dtype)

    def draw_weights(self, random: np.random.RandomState) -> None:
        """Within Glorot's bounds, and in scikit-learn's order, so that equal seeds start equal."""
        for number, layer in enumerate(self.model.layers):
            factor = 2 if self.layout.unit(number) == "sigmoid" else 6
            bound = math.sqrt(factor / sum(layer.weight.shape))
            for variable in (layer.weight, layer.bias):
                variable.value = random.uniform(-bound, bound, variable.shape)

    def with_layout(self, layout: Layout) -> Network:
        """A network with the variables of this one that still fit, so an optimiser can go on."""
        if layout == self.layout:
            return self
        changed = Network(layout, self.dtype, self._seed)
        changed.model.columns = self.model.columns
        hidden = min(len(layout.sizes), len(self.layout.sizes)) - 2
        for number, (new, old) in enumerate(
            zip(changed.model.layers, self.model.layers, strict=False)
        ):
            if new.weight.shape == old.weight.shape:
                new.weight, new.bias = old.weight, old.bias
            if number < hidden and layout.unit(number) == self.layout.unit(number):
                new.activation = old.activation
        return changed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_wide": None, "_hidden": {}}

    @property
    def dtype(self) -> Any:
        return self.model.layers[0].weight.dtype

    def arrays(self, name: str) -> list[ag.Array]:
        """A copy of each layer's "weight" or "bias"."""
        return [getattr(layer, name).storage.copy() for layer in self.model.layers]

    def unit_values(self) -> dict[ag.Variable, ag.Array]:
        """What the activations themselves have learned, such as a PReLU's slope."""
        units = [x.activation for x in self.model.layers if isinstance(x.activation, Module)]
        return {v: v.value for unit in units for v in unit.parameters().values()}

    def adopt(self, name: str, arrays: list[Any]) -> None:
        """Set each layer's "weight" or "bias"."""
        if len(arrays) != len(self.model.layers):
            raise ValueError(f"expected {len(self.model.layers)} {name} arrays, not {len(arrays)}")
        for layer, array in zip(self.model.layers, arrays, strict=True):
            getattr(layer, name).value = array

    def outputs(self, x: Any) -> ag.Array:
        """The last layer's output, before its activation."""
        model = self._model_for(x)
        return np.concatenate([model.predict(block) for _, block in dense_blocks(x)])

    def hidden(self, x: Any) -> list[ag.Array]:
        """The output of each hidden layer."""
        model = self._model_for(x)
        if model not in self._hidden:
            rows = ag.placeholder((None, x.shape[1]), model.layers[0].weight.dtype, "x")
            nodes: list[ag.Node] = [rows]
            for layer in model.layers[:-1]:
                nodes.append(layer(nodes[-1], training=False))
            self._hidden[model] = ag.function([rows], nodes[1:])
        blocks = [self._hidden[model](block) for _, block in dense_blocks(x)]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]

    def _model_for(self, x: Any) -> MLP:
        if self.dtype == "float64" or x.dtype == "float32":
            return self.model
        # A local name, since another thread may put a twin in place that it has yet to fill.
        wide = self._wide = self._wide or self._build("float64")
        narrow = self.model.parameters()
        for path, variable in wide.parameters().items():
            variable.value = narrow[path].storage
        return wide


def _unit(activation: Any) -> Any:
    if activation == "rbf":
        raise ValueError("radial basis layers have no coefs_ and intercepts_: use nn.MLP for them")
    return _OTHER_NAMES.get(activation, activation) if isinstance(activation, str) else activation


def dense_blocks(x: Any) -> Iterator[tuple[slice, ag.Array]]:
    """An array whole, or a sparse matrix in dense runs of rows. Each comes with its span."""
    if not scipy.sparse.issparse(x):
        yield slice(None), x
        return
    rows = max(1, _BLOCK_ENTRIES // x.shape[1])
    for start in range(0, x.shape[0], rows):
        span = slice(start, start + rows)
        yield span, x[span].toarray()
