"""Graphs as callables: arguments in, outputs back, variables updated."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd import trees
from autograd.graph import Node, as_node, nodes_in, topological_order
from autograd.interpreter import Interpreted, random_updates
from autograd.leaves import Placeholder, Variable
from autograd.ops.elementwise import cast


class Function:
    """A graph that can be called with one array for each of its `inputs`."""

    def __init__(
        self,
        inputs: Sequence[Placeholder],
        outputs: Any,
        updates: Mapping[Variable, Node],
        backend: str,
    ) -> None:
        self.inputs, self.outputs, self.backend = list(inputs), outputs, backend
        self.updates = {v: cast(as_node(n), v.dtype) for v, n in updates.items()}
        order = topological_order([outputs, [*self.updates.values()]])
        self._all_updates = {**random_updates(order), **self.updates}
        self._programs: dict[Any, Interpreted] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays = [x.accept(a) for x, a in zip(self.inputs, arguments, strict=True)]
        key = tuple(a.shape for a in arrays)
        if key not in self._programs:
            shapes = dict(zip(self.inputs, key, strict=True))
            self._programs[key] = Interpreted(nodes_in(self.outputs), self._all_updates, shapes)
        return trees.with_leaves(self.outputs, self._programs[key].run(arrays))

    def scan(self, *arguments: Any, over: Iterable[Node] = (), steps: int | None = None) -> Any:
        """Call the function many times, and return each output stacked along a new first axis.

        The arguments for the placeholders in `over` have one more axis in front, and give one
        slice to each step. The others are the same in every step. Without `over`, give `steps`.
        Each step is atomic. An exception (Ctrl-C too) carries `steps_done`, the number of steps
        whose updates were made.
        """
        moving = set(over)
        arrays = [x.accept(a, x in moving) for x, a in zip(self.inputs, arguments, strict=True)]
        pairs = [(a, x in moving) for x, a in zip(self.inputs, arrays, strict=True)]
        count = next(len(a) for a, m in pairs if m) if steps is None else steps
        results = []
        for step in range(count):
            try:
                results.append(trees.leaves(self(*[a[step] if m else a for a, m in pairs])))
            except BaseException as error:
                error.steps_done = step  # type: ignore[attr-defined]
                raise
        return trees.with_leaves(self.outputs, map(np.stack, zip(*results, strict=True)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.inputs, self.outputs, self.updates, self.backend)


def function(
    inputs: Sequence[Placeholder],
    outputs: Any,
    updates: Mapping[Variable, Node] | None = None,
    backend: str = "llvm",
) -> Function:
    """A callable that takes arrays for `inputs`, returns `outputs` and applies `updates`."""
    return Function(inputs, outputs, updates or {}, backend)
