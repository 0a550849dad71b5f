"""Many steps of one function: their arguments, their stacked outputs, and how far they got."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import Array, DType
from autograd.core.leaves import Placeholder
from autograd.core.shapes import ShapeError
from autograd.graph import Node


class Scan:
    """An input is `moving` if its array has a slice for each step."""

    def __init__(
        self,
        inputs: Sequence[Placeholder],
        arguments: Sequence[Any],
        over: Node | Iterable[Node],
        steps: int | None,
    ) -> None:
        stacked = {over} if isinstance(over, Node) else set(over)
        if strays := stacked.difference(inputs):
            raise ValueError(
                f"`over` must name inputs of the function, and {strays.pop()} is not one"
            )
        self.moving = [x in stacked for x in inputs]
        self.arrays = [x.accept(a, x in stacked) for x, a in zip(inputs, arguments, strict=True)]
        lengths = [len(a) for a, moves in zip(self.arrays, self.moving, strict=True) if moves]
        lengths += [] if steps is None else [operator.index(steps)]
        if not lengths or min(lengths) < 0:
            raise ValueError("scan needs inputs to go `over`, or a number of `steps` of 0 or more")
        if min(lengths) != max(lengths):
            names = [x.label for x in inputs if x in stacked] + ["steps"]
            counts = ", ".join(f"{n} from {name}" for n, name in zip(lengths, names, strict=False))
            raise ShapeError(f"the numbers of steps differ: {counts}")
        self.steps, self.done = lengths.pop(), 0
        self.outputs: list[Array] = []

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of one step's arguments."""
        return tuple([a.shape[moves:] for a, moves in zip(self.arrays, self.moving, strict=True)])

    def arguments(self, step: int) -> list[Array]:
        pairs = zip(self.arrays, self.moving, strict=True)
        return [array[step, ...] if moves else array for array, moves in pairs]

    def make_outputs(self, shapes: Sequence[tuple[int, ...]], dtypes: Sequence[DType]) -> None:
        self.outputs = [*map(np.empty, [(self.steps, *shape) for shape in shapes], dtypes)]

    def run_with(self, run: Callable[[Sequence[Array]], list[Any]]) -> None:
        """Make the steps one call at a time."""
        for step in range(self.steps):
            results = run(self.arguments(step))
            self.done = step + 1
            for output, result in zip(self.outputs, results, strict=True):
                output[step] = result
