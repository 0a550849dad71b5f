"""The base of every layer and model: a holder of variables that builds a graph when called."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

import autograd as ag


class Module:
    """Subclasses keep variables and other modules in attributes, and define `forward`."""

    # In a slot, so that compiled code is no part of what is compared, copied or saved.
    __slots__ = ("__dict__", "__weakref__", "_predictors")
    _predictors: tuple[Structure, dict[Any, ag.Function]]

    #: The column names of the table that the model was trained on, if it had any.
    columns: tuple[str, ...] | None = None

    def forward(self, x: ag.Node, training: bool | None) -> ag.Node:
        """The output node for the node `x`. Pass `training` on to inner modules."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(x, training)")

    def __call__(self, x: Any, training: bool | None = None) -> ag.Node:
        """The output node, before any sigmoid or softmax. `x` is cast to the module's dtype."""
        self.check_columns(x)
        x, dtype = ag.as_node(x), self.dtype
        return self.forward(x if dtype is None else ag.cast(x, dtype), training)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The dtype of the first float array that the module holds; None if it holds none."""
        leaves = (part for _, part in parts(self) if isinstance(part, ag.Leaf))
        return next((leaf.dtype for leaf in leaves if leaf.dtype.kind == "f"), None)

    def parameters(self) -> dict[str, ag.Variable]:
        """The float variables, frozen ones too, by attribute path and in layer order."""
        return {
            path: part
            for path, part in parts(self)
            if isinstance(part, ag.Variable) and part.dtype.kind == "f"
        }

    def freeze(self, frozen: bool = True) -> Self:
        """Keep optimisers away from these parameters; `freeze(False)` lets them back."""
        for parameter in self.parameters().values():
            parameter.trainable = not frozen
        return self

    def predict(self, x: Any) -> Any:
        """The output for an array of rows, computed by compiled code with dropout off."""
        return self._run(x, False)

    def predict_proba(self, x: Any) -> Any:
        """The output after softmax, or after sigmoid if there is one output unit."""
        return self._run(x, True)

    def check_columns(self, table: Any) -> None:
        """Raise if `table` names its columns, and not as the training data did."""
        names = column_names(table)
        if hasattr(table, "iloc") and table.ndim == 1 and {*table.index} == {*(self.columns or ())}:
            names = tuple(table.index)  # one row, whose labels are the columns
        if names and self.columns and names != self.columns:
            raise ValueError(
                f"the model was trained on the columns {list(self.columns)}, but these are "
                f"{list(names)}: select them in that order, or pass an array"
            )

    def _run(self, x: Any, probabilities: bool) -> Any:
        if type(x) is not np.ndarray:
            self.check_columns(x)
            x = ag.as_array(x, what="x")
        try:
            structure, functions = self._predictors
            function = functions[x.shape[1:], probabilities] if structure.holds() else None
        except (AttributeError, KeyError):
            function = None
        return (function or self._compile(x.shape[1:], probabilities))(x)

    def _compile(self, row_shape: tuple[int, ...], probabilities: bool) -> ag.Function:
        x = ag.placeholder((None, *row_shape), self.dtype or "float64", "x")
        output = self(x, training=False)
        if probabilities:
            output = as_probabilities(output)
        if not (hasattr(self, "_predictors") and self._predictors[0].holds()):
            self._predictors = Structure(self), {}
        function = self._predictors[1][row_shape, probabilities] = ag.function([x], output)
        return function

    def __setattr__(self, name: str, value: Any) -> None:
        is_array = isinstance(value, np.ndarray | np.number | list | float | int)
        if is_array and isinstance(vars(self).get(name), ag.Variable):
            raise TypeError(f"{name} is a variable: assign the array to {name}.value")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


def as_probabilities(output: ag.Node) -> ag.Node:
    """`output` after softmax, or after sigmoid if there is one output unit."""
    single = output.shape[-1:] in [(), (1,), (None,)]
    return ag.sigmoid(output) if single else ag.softmax(output)


def parts(root: Any) -> Iterator[tuple[str, Any]]:
    """Everything reached through modules, lists, tuples and dicts, once each, with its path."""
    seen, stack = set(), [("", root)]
    while stack:
        path, part = stack.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        yield path, part
        inside = vars(part) if isinstance(part, Module) else part
        if isinstance(inside, dict | list | tuple):
            items = inside.items() if isinstance(inside, dict) else enumerate(inside)
            stack += reversed([(f"{path}.{key}".removeprefix("."), item) for key, item in items])


class Structure:
    """Tells whether any attribute, list or dict under `root` has changed since this was made.

    Containers compare their items by identity first, so asking is one short loop in C.
    """

    def __init__(self, root: Any) -> None:
        found = [vars(part) if isinstance(part, Module) else part for _, part in parts(root)]
        self._containers = [part for part in found if isinstance(part, dict | list)]
        self._copies = [container.copy() for container in self._containers]

    def holds(self) -> bool:
        try:
            return self._containers == self._copies
        except (TypeError, ValueError):  # a node or an array was replaced: `==` has no one answer
            return False


def column_names(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, if they are all text."""
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
