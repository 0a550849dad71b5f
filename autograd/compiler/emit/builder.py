"""Writes one function of LLVM IR as text, which is ten times faster than `llvmlite.ir`.

Values that change in a loop are carried explicitly, so the text is already in SSA form and goes
straight to LLVM's code generator with no optimisation passes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.emit.values import POINTER, Operand, Value, literal, type_name, type_suffix
from autograd.compiler.target import Target
from autograd.core.arrays import BOOL, CACHE_LINE, FLOAT32, INT64, DType

BYTE = np.dtype("uint8")
STREAM_AHEAD = 2048  # bytes


@dataclass
class Block:
    """The body of a loop or a branch. Assign to `carried` what the body hands on."""

    carried: list[Value]
    index: Value = field(init=False)  # of a counted loop
    again: Value = field(init=False)  # set by the body of `repeat`


class Code(NamedTuple):
    """A function's text, with `@NAME` for its name, and the declarations that it needs."""

    text: str
    declarations: Mapping[str, str]  # by the name of the function that is called


class Builder:
    """One function that returns nothing, or the value given to `finish`."""

    def __init__(self, target: Target, parameters: Sequence[DType]) -> None:
        self.target = target
        self.arguments = [Value(self, f"%a{i}", dtype) for i, dtype in enumerate(parameters)]
        self._lines: list[str] = []
        self._label = "entry"
        self._declarations: dict[str, str] = {}
        self._locals: list[str] = []

    def finish(self, result: Value | None = None) -> Code:
        self._lines.append("ret void" if result is None else f"ret {result}")
        returns = "void" if result is None else result.type
        head = f"define {returns} @NAME({_listed(self.arguments)})"
        # Without the last two, LLVM splits 512-bit vectors in half on some processors.
        attributes = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
        text = "\n".join([f"{head} {attributes} {{", "entry:", *self._locals, *self._lines, "}"])
        return Code(text, self._declarations)

    # Values

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def constant(self, number: Any, dtype: DType, lanes: int = 1) -> Value:
        return Value(self, literal(number, dtype), dtype).splat(lanes)

    def vector(self, numbers: Sequence[Any], dtype: DType) -> Value:
        """A constant with one number in each lane."""
        lanes = [self.constant(number, dtype) for number in numbers]
        name = lanes[0].name if len(lanes) == 1 else f"<{_listed(lanes)}>"
        return Value(self, name, dtype, len(lanes))

    def integer(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(number, INT64)

    def alike(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """The operands as values of one dtype and lane count."""
        values = [x for x in operands if isinstance(x, Value)]
        dtype, lanes = values[0].dtype, max(lanes, *[x.lanes for x in values])
        return [
            x.splat(lanes) if isinstance(x, Value) else self.constant(x, dtype, lanes)
            for x in operands
        ]

    def first_lanes(self, count: Value | int, lanes: int) -> Value:
        """A mask of the first `count` lanes; of all of them if `count` is larger."""
        if not isinstance(count, Value):
            return self.vector([lane < count for lane in range(lanes)], BOOL)
        narrow = np.dtype("int32")
        return self.vector(range(lanes), narrow) < self.smaller(count, lanes).cast(narrow)

    def smaller(self, first: Value | int, second: Value | int) -> Value:
        return self.intrinsic("smin", self.integer(first), second)

    def larger(self, first: Value | int, second: Value | int) -> Value:
        return self.intrinsic("smax", self.integer(first), second)

    # Calls

    def call(
        self, callee: str | Value, arguments: Sequence[Value], dtype: DType | None, lanes: int = 1
    ) -> Value:
        """Call a function by name or through a pointer. With no dtype, it returns nothing."""
        returns = "void" if dtype is None else type_name(dtype, lanes)
        if isinstance(callee, str):
            types = ", ".join(argument.type for argument in arguments)
            self._declarations[callee] = f"declare {returns} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        text = f"call {returns} {name}({_listed(arguments)})"
        if dtype is not None:
            return self.emit(text, dtype, lanes)
        self.do(text)
        return self.integer(0)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An LLVM intrinsic whose operands and result share one type, such as "sqrt"."""
        values = self.alike(*operands)
        dtype, lanes = values[0].dtype, values[0].lanes
        return self.call(f"llvm.{name}.{type_suffix(dtype, lanes)}", values, dtype, lanes)

    def libm(self, name: str, *operands: Operand) -> Value:
        """A function of the C maths library, by its float64 name, called on one lane at a time."""
        values = self.alike(*operands)
        dtype, lanes = values[0].dtype, values[0].lanes
        name += "f" * (dtype == FLOAT32)
        if lanes == 1:
            return self.call(name, values, dtype)
        with self.loop(0, lanes, carried=values[:1]) as loop:
            result = self.call(name, [value.lane(loop.index) for value in values], dtype)
            loop.carried = [loop.carried[0].with_lane(loop.index, result)]
        return loop.carried[0]

    # Memory. A boolean takes a byte, and a mask's false lanes touch no memory.

    def local(self, value: Value) -> Value:
        """The address of a copy of `value` on the stack."""
        self.store(address := self.room(value.dtype, value.lanes), value)
        return address

    def room(self, dtype: DType, count: int) -> Value:
        """The address of so many elements on the stack. It is taken once, even within a loop."""
        address = Value(self, f"%local{len(self._locals)}", POINTER)
        self._locals.append(f"{address.name} = alloca [{count * dtype.itemsize} x i8], align 16")
        return address

    def at(self, pointer: Value, offset: Value | int, dtype: DType = BYTE) -> Value:
        """The address `offset` elements on; for a vector of offsets, a vector of addresses."""
        offset = self.integer(offset)
        element = type_name(BYTE if dtype == BOOL else dtype)
        return self.emit(f"getelementptr {element}, {pointer}, {offset}", POINTER, offset.lanes)

    def load(
        self, address: Value, dtype: DType, lanes: int = 1, mask: Value | None = None
    ) -> Value:
        """Consecutive elements, or one from each of a vector of addresses. Masked lanes are 0."""
        if dtype == BOOL:
            return self.load(address, BYTE, lanes, mask).cast(BOOL)
        if mask is None and address.lanes == 1:
            return self.emit(f"load {type_name(dtype, lanes)}, {address}, align 1", dtype, lanes)
        if mask is not None and lanes == 1:
            with self.when(mask, [self.constant(0, dtype)]) as branch:
                branch.carried = [self.load(address, dtype)]
            return branch.carried[0]
        name, rest = self._masked("load", "gather", address, dtype, lanes, mask)
        return self.call(name, [address, *rest, self.constant(0, dtype, lanes)], dtype, lanes)

    def store(self, address: Value, value: Value, mask: Value | None = None) -> None:
        if value.dtype == BOOL:
            value = value.cast(BYTE)
        if mask is None and address.lanes == 1:
            self.do(f"store {value}, {address}, align 1")
        elif mask is not None and value.lanes == 1:
            with self.when(mask):
                self.store(address, value)
        else:
            name, rest = self._masked("store", "scatter", address, value.dtype, value.lanes, mask)
            self.call(name, [value, address, *rest], None)

    def prefetch(self, address: Value) -> None:
        """Have the memory brought near for reading. Any address is safe."""
        hints = [self.constant(hint, np.dtype("int32")) for hint in (0, 3, 1)]
        self.call("llvm.prefetch.p0", [address, *hints], None)

    def prefetch_stream(self, address: Value, span: int = CACHE_LINE) -> None:
        """For a loop that goes through memory under a mask, which some processors do not foresee.

        They would wait for each cache line in turn, and take up to ten times as long. An access
        covers `span` bytes, backwards if that is negative.
        """
        for distance in range(STREAM_AHEAD, STREAM_AHEAD + abs(span), CACHE_LINE):
            self.prefetch(self.at(address, distance if span > 0 else -distance))

    def load_every(
        self, stride: int, address: Value, dtype: DType, lanes: int, mask: Value | None
    ) -> Value:
        """Elements a small stride apart: the whole stretch is loaded, and they are picked out."""
        start, places, _, wanted = self._stretch(stride, address, dtype, lanes, mask)
        return self.load(start, dtype, wanted.lanes, wanted).shuffle(places)

    def store_every(self, stride: int, address: Value, value: Value, mask: Value | None) -> None:
        start, _, sources, wanted = self._stretch(stride, address, value.dtype, value.lanes, mask)
        self.store(start, value.shuffle(sources), wanted)

    def _stretch(
        self, stride: int, address: Value, dtype: DType, lanes: int, mask: Value | None
    ) -> tuple[Value, list[int], list[int], Value]:
        """Where the stretch starts, each lane's place in it, each place's lane, and its mask."""
        first = min(0, (lanes - 1) * stride)
        places = [lane * stride - first for lane in range(lanes)]
        width = lanes << (abs(stride) - 1).bit_length()
        sources = [places.index(place) if place in places else lanes for place in range(width)]
        mask = self.constant(True, BOOL) if mask is None else mask
        wanted = mask.splat(lanes).shuffle(sources, self.constant(False, BOOL, lanes))
        return self.at(address, first, dtype), places, sources, wanted

    def _masked(
        self, whole: str, apart: str, address: Value, dtype: DType, lanes: int, mask: Value | None
    ) -> tuple[str, list[Value]]:
        kind, pointer = (whole, "p0") if address.lanes == 1 else (apart, f"v{lanes}p0")
        mask = self.constant(True, BOOL) if mask is None else mask
        alignment = self.constant(dtype.itemsize, np.dtype("int32"))
        name = f"llvm.masked.{kind}.{type_suffix(dtype, lanes)}.{pointer}"
        return name, [alignment, mask.splat(lanes)]

    # Control flow

    @contextmanager
    def loop(
        self,
        start: Value | int,
        stop: Value | int,
        step: Value | int = 1,
        carried: Sequence[Value] = (),
    ) -> Iterator[Block]:
        """`for index in range(start, stop, step)`. Afterwards `carried` holds the last values."""
        start = self.integer(start)
        with self.when(start < stop, carried) as entered:
            with self.repeat([start, *carried]) as turn:
                body = Block(turn.carried[1:])
                body.index = turn.carried[0]
                yield body
                turn.carried = [body.index + step, *body.carried]
                turn.again = turn.carried[0] < stop
            entered.carried = turn.carried[1:]
        body.carried = entered.carried

    def vector_loop(
        self,
        start: Value | int,
        stop: Value | int,
        lanes: int,
        body: Callable[[Value, Value | None, list[Value]], list[Value] | None],
        carried: Sequence[Value] = (),
        compact: bool = False,
    ) -> list[Value]:
        """Emit `body(index, mask, carried)` for each `lanes` of a range; the mask may be None.

        Whole vectors go unmasked and a tail follows, unless `compact` asks for a single copy of a
        long body and masks cost nothing.
        """
        count, values = stop - start, list(carried)
        known = isinstance(count, int)
        if isinstance(count, int) and 0 < count <= lanes:
            mask = None if count == lanes else self.first_lanes(count, lanes)
            return body(self.integer(start), mask, values) or []
        exact = lanes == 1 or (known and count % lanes == 0)
        masked = not exact and compact and self.target.masks_are_free
        end = stop if exact or masked else stop - (count & (lanes - 1))
        with self.loop(start, end, lanes, values) as loop:
            mask = self.first_lanes(stop - loop.index, lanes) if masked else None
            loop.carried = body(loop.index, mask, loop.carried) or []
        if exact or masked:
            return loop.carried
        with self.when(self.integer(end) < stop, loop.carried) as tail:
            mask = self.first_lanes(stop - end, lanes)
            tail.carried = body(self.integer(end), mask, tail.carried) or []
        return tail.carried

    @contextmanager
    def repeat(self, carried: Sequence[Value] = ()) -> Iterator[Block]:
        """Run the body, and again for as long as the condition that it assigns to `again` holds."""
        before, head = self._label, self._new_label("loop")
        self._branch(f"br label %{head}", head)
        first_phi = len(self._lines)
        phis = [self.emit(f"phi {x.type} [{x.name}, %{before}]", x.dtype, x.lanes) for x in carried]
        body = Block(phis)
        yield body
        for line, value in enumerate(body.carried, first_phi):
            self._lines[line] += f", [{value.name}, %{self._label}]"
        self._branch(f"br {body.again}, label %{head}, label %{head}.end", f"{head}.end")

    @contextmanager
    def when(self, condition: Value, carried: Sequence[Value] = ()) -> Iterator[Block]:
        """`if condition`, for a scalar. Afterwards `carried` holds the values of the path taken."""
        before, then = self._label, self._new_label("then")
        self._branch(f"br {condition}, label %{then}, label %{then}.end", then)
        body = Block(list(carried))
        yield body
        last = self._label
        self._branch(f"br label %{then}.end", f"{then}.end")
        body.carried = [
            self.emit(f"phi {a.type} [{a.name}, %{before}], [{b.name}, %{last}]", a.dtype, a.lanes)
            for a, b in zip(carried, body.carried, strict=True)
        ]

    def _new_label(self, prefix: str) -> str:
        return f"{prefix}{len(self._lines)}"

    def _branch(self, instruction: str, next_label: str) -> None:
        self._lines += [instruction, f"{next_label}:"]
        self._label = next_label


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(map(str, values))
