"""The reference back end: one NumPy call per primitive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograd import trees
from autograd.arrays import Array, read_only
from autograd.graph import Constant, Node, nodes_in, topological_order
from autograd.leaves import Placeholder, Variable
from autograd.ops.random import RandomState
from autograd.rewrite.lower import lower
from autograd.shapes import ShapeError


def evaluate(outputs: Any, feed: Mapping[Any, Any] | None = None) -> Any:
    """The values of a node, or of nested containers of nodes, computed with NumPy."""
    outputs = trees.map_leaves(lambda node: node, outputs)  # a lazy mapping is read once
    nodes, feed = nodes_in(outputs), feed or {}
    for key in feed:
        if not isinstance(key, Placeholder):
            raise TypeError(f"a feed's keys are placeholders, not {key!r:.200}")
    order = topological_order(nodes)
    arrays = {}
    for node in order:
        if isinstance(node, Placeholder):
            if node not in feed:
                raise ValueError(f"the feed has no value for {node}")
            arrays[node] = node.accept(feed[node])
    program = Interpreted(nodes, random_updates(order), {x: a.shape for x, a in arrays.items()})
    return trees.with_leaves(outputs, program.run([*arrays.values()]))


def random_updates(order: Sequence[Node]) -> dict[Variable, Node]:
    """The next state of each random stream among these nodes."""
    return {node: node.advanced() for node in order if isinstance(node, RandomState)}


def apply(node: Node, arrays: Sequence[Array]) -> Array:
    """The value of a primitive node, held to the shape and dtype that it declares."""
    if not type(node.op).__module__.startswith("autograd."):
        arrays = [read_only(array) for array in arrays]
    try:
        value = np.asarray(node.op.forward(*arrays))
    except Exception as error:
        error.add_note(f"while computing {node}")
        raise
    if value.shape != node.shape:
        raise ShapeError(f"{node.op.name}.forward returned shape {value.shape} for {node}")
    return value if value.dtype == node.dtype else value.astype(node.dtype, casting="same_kind")


class Interpreted:
    """A graph made ready to run on inputs of the given shapes."""

    def __init__(
        self,
        outputs: Sequence[Node],
        updates: Mapping[Variable, Node],
        shapes: Mapping[Placeholder, tuple[int, ...]],
    ) -> None:
        self._variables, self._output_count = list(updates), len(outputs)
        self._results, self._inputs = lower([*outputs, *updates.values()], shapes)
        self._order = topological_order(self._results)
        # Dropping each value after its last use bounds the memory of a long graph.
        self._last_reader = {parent: node for node in self._order for parent in node.inputs}
        for node in self._results:
            self._last_reader.pop(node, None)

    def compute(self, arrays: Sequence[Array]) -> list[Array]:
        """The outputs, then the variables' next values, as new arrays. Changes nothing."""
        values = dict(zip(self._inputs, arrays, strict=True))
        with np.errstate(all="ignore"):  # as in compiled code, NaN and infinity are values
            for node in self._order:
                if isinstance(node, Constant):
                    values[node] = node.value
                elif isinstance(node, Variable):
                    values[node] = node.storage
                elif node not in values:
                    values[node] = apply(node, [values[parent] for parent in node.inputs])
                    for parent in node.inputs:
                        if self._last_reader.get(parent) is node:
                            values.pop(parent, None)
        return [np.array(values[node], order="C") for node in self._results]

    def run(self, arrays: Sequence[Array]) -> list[Any]:
        """Compute the outputs, then update the variables."""
        results = self.compute(arrays)
        changes = list(zip(self._variables, results[self._output_count :], strict=True))
        try:
            _assign(changes)
        except KeyboardInterrupt:  # Ctrl-C must not leave half a step behind
            _assign(changes)
            raise
        return [value if value.ndim else value[()] for value in results[: self._output_count]]


def _assign(changes: list[tuple[Variable, Array]]) -> None:
    for variable, value in changes:
        variable.storage[...] = value
