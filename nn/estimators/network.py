"""An estimator's `MLP`: started as scikit-learn starts it, and run on dense or sparse rows."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

import autograd as ag
from nn.models import MLP

_OTHER_NAMES = {"identity": "linear", "logistic": "sigmoid"}
_BLOCK_ENTRIES = 2**22


class Network:
    def __init__(
        self,
        sizes: list[int],
        activation: Any,
        dropout: Any,
        dtype: Any,
        random: np.random.RandomState,
    ) -> None:
        per_layer = isinstance(activation, list | tuple)
        units = [_unit(unit) for unit in activation] if per_layer else _unit(activation)
        self._layout = sizes, units, dropout
        self.model = self._build(dtype, random.randint(2**31) if np.any(dropout) else 0)
        self._wide: MLP | None = None  # a float32 model's twin, for float64 rows
        self._hidden: dict[Any, ag.Function] = {}

        # Glorot's bounds. The draws come in scikit-learn's order, so equal seeds start equal.
        kinds = [*units, *units[-1:], None] if per_layer else [units] * len(sizes)
        for layer, kind in zip(self.model.layers, kinds, strict=False):
            bound = math.sqrt((2 if kind == "sigmoid" else 6) / sum(layer.weight.shape))
            for variable in (layer.weight, layer.bias):
                variable.value = random.uniform(-bound, bound, variable.shape)

    def _build(self, dtype: Any, seed: int) -> MLP:
        sizes, units, dropout = self._layout
        return MLP(sizes, copy.deepcopy(units), dropout, "zeros", seed, dtype)

    @property
    def dtype(self) -> Any:
        return self.model.layers[0].weight.dtype

    def arrays(self, name: str) -> list[ag.Array]:
        """A copy of each layer's "weight" or "bias"."""
        return [getattr(layer, name).storage.copy() for layer in self.model.layers]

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
        if model.dtype not in self._hidden:
            rows = ag.placeholder((None, x.shape[1]), model.layers[0].weight.dtype, "x")
            nodes: list[ag.Node] = [rows]
            for layer in model.layers[:-1]:
                nodes.append(layer(nodes[-1], training=False))
            self._hidden[model.dtype] = ag.function([rows], nodes[1:])
        blocks = [self._hidden[model.dtype](block) for _, block in dense_blocks(x)]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]

    def _model_for(self, x: Any) -> MLP:
        if self.dtype == "float64" or x.dtype == "float32":
            return self.model
        self._wide = self._wide or self._build("float64", 0)
        narrow = self.model.parameters()
        for path, variable in self._wide.parameters().items():
            variable.value = narrow[path].storage
        return self._wide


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
