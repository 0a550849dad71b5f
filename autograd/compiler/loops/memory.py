"""Arrays in memory, as a small body sees them: it reads and changes a few elements at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from autograd.compiler.emit.values import Value
from autograd.compiler.loops.lanes import (
    MOST_ELEMENTS,
    Registers,
    TooLarge,
    as_elements,
    lanes_of,
    pieces,
)
from autograd.core.arrays import Array, DType


@dataclass(frozen=True, eq=False)
class InMemory:
    """An array as it is while its memory has had so many `changes`. Strides count elements."""

    pointer: Value
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    changes: int = 0
    latest: list[int] = field(default_factory=lambda: [0])  # shared by all views of the memory

    def changed(self) -> Self:
        """The array after it is written to. From here on, this one cannot be read."""
        self._check()
        self.latest[0] += 1
        return replace(self, changes=self.latest[0])

    def _check(self) -> None:
        if self.changes != self.latest[0]:
            raise TooLarge  # the old values are still needed, so the array must be copied

    def view(self, offset: Value | int, shape: Sequence[int], strides: Sequence[int]) -> Self:
        pointer = self.pointer.builder.at(self.pointer, offset, self.dtype)
        return replace(self, pointer=pointer, shape=tuple(shape), strides=tuple(strides))

    def part(self, index: Sequence[Value], number: Callable[[int], Value | int]) -> Self:
        """`self[index]`, for leading axes. `number` gives a size or a stride to the code."""
        pairs, count = zip(index, self.strides, strict=False), len(index)
        offset = sum([position * number(stride) for position, stride in pairs])
        return self.view(offset, self.shape[count:], self.strides[count:])

    def _runs(self, registers: Registers) -> tuple[Array, list[tuple[int, int]]]:
        """Each element's offset; and the starts and lengths of vectors that cover them all."""
        self._check()
        if math.prod(self.shape) > MOST_ELEMENTS:
            raise TooLarge
        steps = map(np.multiply, np.indices(self.shape, sparse=True), map(int, self.strides))
        offsets = sum(steps, np.zeros(self.shape, np.int64))
        runs, width = [], registers.width(self.dtype)
        distinct = sorted({*offsets.ravel().tolist()})  # np.unique would import numpy.ma
        for _, group in itertools.groupby(enumerate(distinct), lambda x: x[1] - x[0]):
            run = [offset for _, offset in group]
            runs += [(run[start], length) for start, length in pieces(len(run), width)]
        return offsets, runs

    def load(self, registers: Registers) -> Array:
        if (self, "loaded") not in registers.known:
            b, (offsets, runs), found = registers.builder, self._runs(registers), dict[int, Any]()
            registers.spend(len(runs))
            for start, length in runs:
                # A few elements are more often used one by one, and a scalar needs no extracting.
                for first in range(start, start + length, lanes := length if length > 2 else 1):
                    vector = b.load(b.at(self.pointer, first, self.dtype), self.dtype, lanes)
                    found |= dict(enumerate(lanes_of(vector), first))
            loaded = as_elements([found[offset] for offset in offsets.flat], self.shape)
            registers.known[self, "loaded"] = loaded
        return registers.known[self, "loaded"]  # type: ignore[no-any-return]

    def store(self, registers: Registers, elements: Array) -> None:
        b, (offsets, runs) = registers.builder, self._runs(registers)
        placed: dict[int, Any] = dict(zip(offsets.ravel().tolist(), elements.flat, strict=True))
        for start, length in runs:
            run = [placed[offset] for offset in range(start, start + length)]
            lanes = length if 2 * registers.gathering(run, self.dtype) <= length else 1
            registers.spend(length // lanes)
            for first in range(0, length, lanes):
                vector = registers.vector(run[first : first + lanes], self.dtype)
                b.store(b.at(self.pointer, start + first, self.dtype), vector)
