"""Reading and writing the driver's records, in a way that is safe between threads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.values import POINTER, Value
from autograd.compiler.target import Target
from autograd.core.arrays import BOOL, INT64


class Records(Builder):
    """A function of integers, some of which are the addresses of records."""

    def __init__(self, target: Target, count: int) -> None:
        super().__init__(target, [INT64] * count)

    def pointer(self, address: Value) -> Value:
        return address.convert("inttoptr", POINTER)

    def field(self, record: Value, field: int) -> Value:
        return self.pointer(record + 8 * field)

    def get(self, record: Value, field: int) -> Value:
        return self.emit(f"load atomic i64, {self.field(record, field)} acquire, align 8", INT64)

    def set(self, record: Value, field: int, value: Value | int) -> None:
        self.do(f"store atomic {self.integer(value)}, {self.field(record, field)} release, align 8")

    def swap(self, record: Value, field: int, expected: int, new: int) -> Value:
        """Change a field if it is as expected, and say whether it was."""
        text = f"cmpxchg {self.field(record, field)}, i64 {expected}, i64 {new} acq_rel acquire"
        return self.emit(f"extractvalue {{i64, i1}} {self.emit(text, INT64).name}, 1", BOOL)

    def raise_to(self, record: Value, field: int, new: Value) -> Value:
        """Change a field if it is less than `new`, and say whether it was."""
        return self.emit(f"atomicrmw max {self.field(record, field)}, {new} acq_rel", INT64) < new

    @contextmanager
    def each(self, record: Value, start: int, kind: type[IntEnum]) -> Iterator[Value]:
        """Loop over the list that begins at field `start` and ends at the next field."""
        with self.loop(self.get(record, start), self.get(record, start + 1), 8 * len(kind)) as loop:
            yield loop.index
