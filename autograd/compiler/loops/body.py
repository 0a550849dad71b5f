"""The nodes of a small body, as straight code over values in registers."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from autograd.compiler.emit.elementwise import CAST, SCALAR_OPS
from autograd.compiler.emit.values import Value
from autograd.compiler.ir.expressions import Apply, Expr, Expressions, Number, ScalarOp, strides_for
from autograd.compiler.loops.lanes import (
    MOST_ELEMENTS,
    Lane,
    Registers,
    TooLarge,
    as_elements,
    halves,
    is_number,
    lanes_of,
)
from autograd.compiler.loops.memory import InMemory
from autograd.compiler.plan.buffering import scalar_name
from autograd.compiler.plan.small_matrices import can_unroll, unrolled
from autograd.core.arrays import BOOL, INT64, Array, DType
from autograd.core.shapes import Fed
from autograd.core.walks import ancestors_first
from autograd.graph import Constant, Node
from autograd.ops.arithmetic import Multiply
from autograd.ops.axes import Transpose
from autograd.ops.cumulative import CumProd, CumSum
from autograd.ops.elementwise import Require
from autograd.ops.indexing import Gather, ScatterAdd, Slice, Unslice, span_range
from autograd.ops.joining import Concatenate
from autograd.ops.products import MatMul
from autograd.ops.reduce import Reduction, Sum
from autograd.ops.shape import BroadcastTo, FedSize, Positions, Reshape, Shaped
from autograd.ops.updates import Update
from autograd.rewrite.loops.walk import count
from autograd.rewrite.simplify import sizes

#: An array of lanes and numbers; an array of numbers alone, of any size; or one in memory.
Held: TypeAlias = Array | InMemory

_SHORTCUTS: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: y if is_number(x, 0) else x if is_number(y, 0) else None,
    "subtract": lambda x, y: x if is_number(y, 0) else None,
    "multiply": lambda x, y: y if is_number(x, 1) else x if is_number(y, 1) else None,
    "chain": lambda grad, slope: grad if is_number(grad, 0) or is_number(slope, 1) else None,
    "where": lambda test, x, y: None if type(test) is Lane else x if test else y,
}


def _chain(grad: Value, slope: Value) -> Value:
    """For scalars, with a branch that is never taken: a choice would hold up the next op."""
    b, chain = grad.builder, SCALAR_OPS["chain"].emit
    if grad.lanes > 1:
        return chain(grad, slope)
    product = grad * slope
    with b.when(b.emit(f"fcmp uno {product}, {product.name}", BOOL), [product]) as not_a_number:
        not_a_number.carried = [chain(grad, slope)]
    return not_a_number.carried[0]


class _Given(Expr):
    """A value that the body has already, as an operand of `small_matrices`."""

    def __init__(self, value: Value) -> None:
        self.value, self.dtype, self.cost = value, value.dtype, 0


class BodyWriter:
    """Emits nodes. `ok` says whether every check so far has passed; None if there was none."""

    def __init__(self, registers: Registers, number: Callable[[int], Value | int]) -> None:
        self.registers, self.builder, self.number = registers, registers.builder, number
        self.ok: Value | None = None
        self._expressions = Expressions(SCALAR_OPS)

    def elements(self, held: Held) -> Array:
        if isinstance(held, InMemory):
            return held.load(self.registers)
        if held.size > MOST_ELEMENTS:
            raise TooLarge
        return held if held.dtype == object else held.astype(object)

    def require(self, condition: Value) -> None:
        self.ok = condition if self.ok is None else self.ok & condition

    def constant(self, node: Constant) -> Held:
        if isinstance(node, FedSize) and node.dtype == INT64:
            return as_elements([Lane(self.builder.integer(self.number(Fed(node.value))), 0)], ())
        return np.asarray(node.value)

    def node(self, node: Node, operands: Sequence[Held]) -> Held:
        """The value of a node that has one result and changes no memory."""
        op: Any = node.op
        if isinstance(op, Shaped):
            op, operands = op.replace(shape=sizes(node)), op.operands(operands)
        if not op.built_in:
            raise TooLarge
        if not count(node) and type(op) is not Require:
            return np.zeros(sizes(node), node.dtype)
        scalar_op = SCALAR_OPS.get(scalar_name(op))
        if scalar_op is not None and node.inputs[-1].dtype.kind in scalar_op.kinds:
            dtypes = [x.dtype for x in node.inputs]
            return self.apply(scalar_op, node.dtype, *zip(operands, dtypes, strict=True))
        rule = _RULES.get(Reduction if isinstance(op, Reduction) else type(op))
        if rule is None or (count(node) > MOST_ELEMENTS and rule not in _OF_ANY_SIZE):
            raise TooLarge
        return rule(self, node, op, *operands)

    def apply(self, op: ScalarOp, dtype: DType, *operands: tuple[Held, DType]) -> Array:
        emit = functools.partial(op.emit, dtype=dtype) if op is CAST else op.emit
        emit = _chain if op.name == "chain" else emit
        arrays = [(self.elements(held), kind) for held, kind in operands]
        if math.prod(np.broadcast_shapes(*[x.shape for x, _ in arrays])) > MOST_ELEMENTS:
            raise TooLarge
        shortcut = _SHORTCUTS.get(op.name, lambda *elements: None)
        return self.registers.each(emit, op.cost, arrays, shortcut)

    def _combining(self, name: str, dtype: DType) -> Callable[[Held, Held], Array]:
        return lambda x, y: self.apply(SCALAR_OPS[name], dtype, (x, dtype), (y, dtype))

    # Rearranging

    def _moved(self, node: Node, op: Any, *operands: Held) -> Held:
        if isinstance(operands[0], InMemory) and (view := _view(node, op, operands[0])):
            return view
        is_numbers = all(isinstance(x, np.ndarray) and x.dtype != object for x in operands)
        if count(node) > MOST_ELEMENTS and type(op) in (Unslice, Concatenate):
            raise TooLarge
        return np.asarray(op.forward(*operands if is_numbers else map(self.elements, operands)))

    def _positions(self, node: Node, op: Any) -> Held:
        return np.asarray(op.forward())

    def _require(self, node: Node, op: Any, x: Held, holds: Held, *details: Held) -> Held:
        if (conditions := self.elements(holds).ravel()).size:
            (verdict,) = self.registers.folded(self._combining("bitwise_and", BOOL), conditions, 0)
            self.require(self.registers.scalar(verdict, BOOL))
        return x

    # Sums

    def _reduction(self, node: Node, op: Any, x: Held) -> Held:
        combine = self._combining(op.combine.ufunc.__name__, node.dtype)
        if not count(node.inputs[0]):
            return np.full(sizes(node), op.start(node.dtype), node.dtype)
        terms = self.elements(x)
        for axis in op.axes:
            terms = self.registers.folded(combine, terms, axis)
        return terms.reshape(sizes(node))

    def sum_of_products(self, node: Node, left: Held, right: Held, axes: Sequence[int]) -> Array:
        """Half of the products are fused with the first additions."""
        factors = np.broadcast_arrays(self.elements(left), self.elements(right))
        if factors[0].size > 2 * MOST_ELEMENTS:
            raise TooLarge
        dtype, axis = node.dtype, max(axes, key=factors[0].shape.__getitem__)
        (x, more_x, odd_x), (y, more_y, odd_y) = (halves(factor, axis) for factor in factors)
        multiply = self._combining("multiply", dtype)
        fused = [(more_x, dtype), (more_y, dtype), (multiply(x, y), dtype)]
        terms = [self.registers.each(Value.times_plus, 1, fused), multiply(odd_x, odd_y)]
        total = np.concatenate(terms, axis)
        for axis in axes:
            total = self.registers.folded(self._combining("add", dtype), total, axis)
        return total.reshape(sizes(node))

    def _product(self, node: Node, op: Any, left: Held, right: Held) -> Held:
        left, right = self.elements(left)[..., None], self.elements(right)[..., None, :, :]
        return self.sum_of_products(node, left, right, [-2])

    def _running(self, node: Node, op: Any, x: Held) -> Held:
        combine = self._combining("add" if type(op) is CumSum else "multiply", node.dtype)
        totals = np.split(self.elements(x), sizes(node)[op.axis], op.axis)
        for place in range(1, len(totals)):
            totals[place] = combine(totals[place - 1], totals[place])
        return np.concatenate(totals, op.axis)

    # Indices

    def in_memory(self, held: Held, dtype: DType, copy: bool = False) -> InMemory:
        """`held` where an index can pick from it. If it is not in memory, it goes on the stack."""
        if isinstance(held, InMemory) and not copy:
            return held
        elements = self.elements(held)
        room = self.builder.room(dtype, elements.size)
        memory = InMemory(room, dtype, elements.shape, strides_for(elements.shape))
        memory.store(self.registers, elements)
        return memory

    def _parts(self, memory: InMemory, indices: Sequence[Held]) -> tuple[list[InMemory], Any]:
        """The part of `memory` that each index picks, and the shape that the indices have."""
        spread, parts = np.broadcast_arrays(*map(self.elements, indices)), []
        self.registers.spend(2 * len(spread) * spread[0].size)
        for position in zip(*[index.flat for index in spread], strict=True):
            index = [self.registers.scalar(element, INT64) for element in position]
            # Read as unsigned, a negative index is too large.
            last = [self.number(size) - 1 for size in memory.shape]
            safe = [*map(functools.partial(self.builder.intrinsic, "umin"), index, last)]
            parts.append(memory.part(safe, self.number))
        return parts, spread[0].shape

    def _gather(self, node: Node, op: Any, x: Held, *indices: Held) -> Held:
        if not count(node.inputs[0]):  # the index has failed its check
            return np.zeros(sizes(node), node.dtype)
        known: Any = tuple([index for index in indices if _is_numbers(index)])
        if len(known) == len(indices) and not isinstance(x, InMemory):
            return np.asarray(x[tuple(known)], x.dtype)
        parts, _ = self._parts(self.in_memory(x, node.dtype), indices)
        return np.stack([part.load(self.registers) for part in parts]).reshape(sizes(node))

    def update(
        self, memory: InMemory, adds: bool, values: Held, indices: Sequence[Held]
    ) -> InMemory:
        """Write or add `values` in place."""
        rows, _ = self.elements(values), [*map(self.elements, indices)]
        memory = memory.changed()
        if rows.size and math.prod(memory.shape):
            parts, _ = self._parts(memory, indices)
            add, rows = self._combining("add", memory.dtype), rows.reshape(-1, *parts[0].shape)
            for number, part in enumerate(parts):
                part.store(
                    self.registers, add(part, rows[number, ...]) if adds else rows[number, ...]
                )
        return memory

    def _updated(self, node: Node, op: Any, x: Held, values: Held, *indices: Held) -> Held:
        if not all(map(_is_numbers, indices)):
            return self.update(self.in_memory(x, node.dtype, copy=True), op.adds, values, indices)
        result, spread = np.array(self.elements(x)), np.broadcast_arrays(*indices)  # type: ignore[arg-type]
        rows = self.elements(values).reshape(spread[0].size, *result.shape[len(indices) :])
        add = self._combining("add", node.dtype)
        for number, position in enumerate(zip(*[index.flat for index in spread], strict=True)):
            place, row = (*position, ...), rows[number, ...]
            result[place] = add(result[place], row) if op.adds else row
        return result

    def _scatter(self, node: Node, op: Any, values: Held, *indices: Held) -> Held:
        zeros = np.zeros(sizes(node), node.dtype)
        return self._updated(node, Update(True, False), zeros, values, *indices)

    # Factorisations

    def factorised(self, node: Node, operands: Sequence[Held]) -> list[Array]:
        """Every result of the node's op."""
        if not can_unroll(node) or any(x.ndim != 2 for x in node.inputs):
            raise TooLarge
        matrix, *others = map(self.elements, operands)
        given = [as_elements([self._given([x], node.dtype) for x in matrix.flat], matrix.shape)]
        # All right-hand sides go through the same steps, so each row of them is one vector.
        given += [as_elements([self._given(row, node.dtype) for row in x], (-1, 1)) for x in others]
        results, ok = unrolled(self._expressions, node, given)
        if ok is not None:
            self.require(self._value(ok))
        columns = others[0].shape[1] if others else 1
        found = [
            [self._value(x).splat(1 << (columns - 1).bit_length()) for x in y.flat] for y in results
        ]
        shapes = [others[0].shape] if others else [y.shape for y in results]
        return [
            as_elements([lane for value in values for lane in lanes_of(value, columns)], shape)
            for values, shape in zip(found, shapes, strict=True)
        ]

    def _given(self, elements: Any, dtype: DType) -> Expr:
        return self._expressions.make(_Given, self.registers.vector([*elements], dtype))

    def _value(self, root: Expr) -> Value:
        known = self.registers.known
        for expr in ancestors_first([root], lambda expr: () if expr in known else expr.args):
            if isinstance(expr, _Given):
                known[expr] = expr.value
            elif isinstance(expr, Number):
                known[expr] = self.builder.constant(
                    np.frombuffer(expr.bits, expr.dtype)[0], expr.dtype
                )
            elif isinstance(expr, Apply) and expr not in known:
                self.registers.spend(expr.cost)
                operands = [known[x] for x in expr.args]
                known[expr] = expr.op.emit(*operands, *[expr.dtype] * (expr.op is CAST))
        return known[root]  # type: ignore[no-any-return]


def _is_numbers(held: Held) -> bool:
    return isinstance(held, np.ndarray) and held.dtype != object


def _view(node: Node, op: Any, x: InMemory) -> InMemory | None:
    """The same memory with other strides, if there are some that give `node`."""
    shape, strides = sizes(node), x.strides
    if type(op) is Transpose:
        return x.view(0, shape, [strides[axis] for axis in op.axes])
    if type(op) is Slice:
        spans = [*map(span_range, op.spans, x.shape)]
        start = sum([span.start * int(stride) for span, stride in zip(spans, strides, strict=True)])
        return x.view(
            start, shape, [s.step * stride for s, stride in zip(spans, strides, strict=True)]
        )
    if type(op) is Reshape and [n for n in shape if n != 1] == [n for n in x.shape if n != 1]:
        kept = iter([stride for n, stride in zip(x.shape, strides, strict=True) if n != 1])
        return x.view(0, shape, [0 if n == 1 else next(kept) for n in shape])
    if type(op) is Reshape and strides == strides_for(x.shape):
        return x.view(0, shape, strides_for(shape))
    return None


def summed_products(order: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """The products of floats that only a sum uses. They need not be rounded, nor held."""
    uses = Counter([*outputs, *[x for node in order for x in node.inputs]])
    sums = [node.inputs[0] for node in order if type(node.op) is Sum and node.op.axes]
    products = [x for x in sums if type(x.op) is Multiply and x.dtype.kind == "f"]
    return {x for x in products if uses[x] == 1 and count(x)}


_RULES: dict[type, Callable[..., Held]] = {
    **dict.fromkeys(
        [Transpose, Slice, Reshape, BroadcastTo, Unslice, Concatenate], BodyWriter._moved
    ),
    Positions: BodyWriter._positions,
    Require: BodyWriter._require,
    Reduction: BodyWriter._reduction,
    MatMul: BodyWriter._product,
    CumSum: BodyWriter._running,
    CumProd: BodyWriter._running,
    Gather: BodyWriter._gather,
    ScatterAdd: BodyWriter._scatter,
    Update: BodyWriter._updated,
}
_OF_ANY_SIZE = (BodyWriter._moved, BodyWriter._positions, BodyWriter._require)
