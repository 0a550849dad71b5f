"""Less work for the compiler: shared subexpressions, folded constants and cheaper forms.

This runs on lowered graphs, so every op is a primitive and every size is known.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import CACHE_LINE, FLOAT32, FLOAT64
from autograd.core.provenance import on_behalf_of
from autograd.core.shapes import Fed, exact, stretches
from autograd.core.structure import op_key
from autograd.core.walks import ancestors_first
from autograd.graph import Constant, Leaf, Node, Op
from autograd.ops.arithmetic import Add, Multiply, Power, sqrt
from autograd.ops.axes import Transpose
from autograd.ops.cumulative import CumProd, Prod
from autograd.ops.elementwise import Chain, Elementwise, Require, cast, where
from autograd.ops.indexing import FEW_PARTS, WHOLE, Gather, ScatterAdd, Unslice, span_range
from autograd.ops.joining import Concatenate
from autograd.ops.products import MatMul
from autograd.ops.reduce import Reduction, Sum
from autograd.ops.shape import BroadcastTo, FedSize, Reshape
from autograd.ops.signs import scalar_value

SMALL_PRODUCT = 512  # multiply-adds; below this, setting up register tiles costs more than it saves
WIDE_PRODUCT = 4 * CACHE_LINE  # bytes; a product with shorter rows skips no zeros
LARGE_SPLIT = 1024  # elements
SMALL_POWER = 16  # whole powers up to this are multiplied out
LONG_SUM = 256  # terms; above this, float32 totals are kept in float64


def sizes(node: Node) -> tuple[int, ...]:
    """The shape of a lowered node, in which every size is known."""
    return node.shape  # type: ignore[return-value]


def _reshaped(x: Node, shape: Sequence[int | None]) -> Node:
    return Reshape(tuple(shape))(x)


def fold_scalars(node: Node) -> Node | None:
    if any(scalar_value(x) is None for x in node.inputs):
        return None
    with np.errstate(all="ignore"):
        return Constant(np.array(node.op.forward(*[x.value for x in node.inputs]), node.dtype))  # type: ignore[attr-defined]


def broadcast_last(node: Node) -> Node | None:
    """f(broadcast(x)) is broadcast(f(x)), which computes each value once."""
    if not any(type(x.op) is BroadcastTo for x in node.inputs):
        return None
    operands = [x.inputs[0] if type(x.op) is BroadcastTo else x for x in node.inputs]
    return BroadcastTo(node.shape)(Node(node.op, tuple(operands)))


def plain_chain(node: Node) -> Node | None:
    """With a nonzero gradient or a finite slope, a chain is a product."""
    grad, slope = map(scalar_value, node.inputs)
    plain = bool(grad) or (slope is not None and math.isfinite(slope))
    return node.inputs[0] * node.inputs[1] if plain else None


def times_one(node: Node) -> Node | None:
    first, second = node.inputs
    return second if scalar_value(first) == 1 else first if scalar_value(second) == 1 else None


def small_power(node: Node) -> Node | None:
    base = node.inputs[0]
    exponent: float | None = scalar_value(node.inputs[1])
    if exponent == 0:
        return where(True, 1, base)  # the base stays in the graph, for the checks that it holds
    if exponent is None or exponent == 1:
        return None if exponent is None else base
    if exponent == 0.5:
        return sqrt(base)
    if exponent % 1 == 0.5 and abs(exponent) < 4:
        size = abs(base)  # to a power, -0 is as 0 and -infinity is as infinity
        power = size ** (abs(exponent) // 1) * abs(sqrt(where(base == -math.inf, size, base)))
        return power if exponent > 0 else 1 / power
    is_small_and_whole = abs(exponent) <= SMALL_POWER and exponent % 1 == 0
    if not is_small_and_whole or (exponent < 0 and node.dtype.kind != "f"):
        return None
    if node.dtype == FLOAT32 and not -1 <= exponent <= 4:  # so that the roundings do not add up
        return cast(cast(base, FLOAT64) ** exponent, FLOAT32)
    if exponent < 0:
        return 1 / base**-exponent
    half = base ** (exponent // 2)
    return half * half * base if exponent % 2 else half * half


def one_view(node: Node) -> Node | None:
    """A reshape or broadcast of another is a single one, or none if the shape stays."""
    x = node.inputs[0]
    if exact(x.shape) == exact(node.shape):
        return x
    if type(x.op) is type(node.op) or len(node.inputs) > 1:
        return type(node.op)(node.shape)(x.inputs[0] if type(x.op) is type(node.op) else x)
    return None


def declared_ones(node: Node) -> Node | None:
    """A fed 1 that becomes a declared 1 is a reshape: other rules look through broadcasts."""
    x = node.inputs[0]
    pairs = zip(x.shape, node.shape[node.ndim - x.ndim :], strict=True)
    shape = [1 if stretches(target) else size for size, target in pairs]
    return None if exact(shape) == exact(x.shape) else BroadcastTo(node.shape)(_reshaped(x, shape))


def reshaped_scalar(node: Node) -> Node | None:
    x = node.inputs[0]
    scalar = x.inputs[0] if type(x.op) is BroadcastTo else x
    return None if scalar.shape else BroadcastTo(node.shape)(scalar)


def one_transpose(node: Node) -> Node | None:
    assert isinstance(node.op, Transpose)
    x, axes = node.inputs[0], node.op.axes
    if isinstance(x.op, Transpose):
        return Transpose(tuple([x.op.axes[axis] for axis in axes]))(x.inputs[0])
    return x if list(axes) == sorted(axes) else None


def nothing_to_reduce(node: Node) -> Node | None:
    assert isinstance(node.op, Reduction)
    x = node.inputs[0]
    return _reshaped(x, node.shape) if all(stretches(x.shape[i]) for i in node.op.axes) else None


def product_in_order(node: Node) -> Node | None:
    """Factors that balance each other could overflow, or vanish, if vector lanes parted them."""
    assert isinstance(node.op, Prod)
    x, axes = node.inputs[0], node.op.axes
    count = math.prod(sizes(x)[axis] for axis in axes)
    if node.dtype.kind != "f" or count < 3:
        return None
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    lines = _reshaped(Transpose((*axes, *kept))(x), (count, *node.shape))
    return Gather()(CumProd(0)(lines), Constant(np.array(count - 1, np.int64)))


def parts_side_by_side(node: Node) -> Node | None:
    """The gradients of the parts of a split are joined. As a sum, each is computed everywhere."""
    parts = _unsliced_terms(node) if math.prod(sizes(node)) >= LARGE_SPLIT else []
    axes = {axis for x in parts for axis, span in enumerate(x.op.spans) if span != WHOLE}
    if len(parts) < 3 or len(axes) != 1:
        return None
    (axis,), end = axes, 0
    size = sizes(node)[axis]
    parts.sort(key=lambda x: span_range(x.op.spans[axis], size).start)
    for x in parts:
        span = span_range(x.op.spans[axis], size)
        if span.start != end or span.step != 1 or not span:
            return None
        end = span.stop
    is_whole = end == size and not isinstance(size, Fed)
    return Concatenate(axis)(*[x.inputs[0] for x in parts]) if is_whole else None


def _unsliced_terms(total: Node) -> list[Any]:
    """The terms of a short sum, if each is zeros with something written over a part."""
    terms = [total]
    for term in terms:
        if type(term.op) is Add and len(terms) < 2 * FEW_PARTS:
            terms += term.inputs
        elif type(term.op) is not Unslice or exact(term.shape) != exact(total.shape):
            return []
    return [term for term in terms if type(term.op) is Unslice]


def always_holds(node: Node) -> Node | None:
    return node.inputs[0] if scalar_value(node.inputs[1]) else None


def long_scatter(node: Node) -> Node | None:
    assert isinstance(node.op, ScatterAdd)
    values, *indices = node.op.operands(node.inputs)
    count = math.prod(values.shape[: values.ndim - node.ndim + len(indices)])
    if node.dtype != FLOAT32 or count <= LONG_SUM:
        return None
    return cast(ScatterAdd(node.shape)(cast(values, FLOAT64), *indices), FLOAT32)


def vectors_as_matrices(node: Node) -> Node | None:
    left, right = node.inputs
    if left.ndim > 1 and right.ndim > 1:
        return None
    left = left if left.ndim > 1 else _reshaped(left, (1, *left.shape))
    right = right if right.ndim > 1 else _reshaped(right, (*right.shape, 1))
    return _reshaped(left @ right, node.shape)


def product_as_sum(node: Node) -> Node | None:
    """Thin and small products reuse too little for register tiles, and fuse better as sums."""
    left, right = node.inputs
    rows, depth, columns = (*left.shape[-2:], right.shape[-1])
    assert rows is not None and depth is not None and columns is not None
    # A tile of one short row would wait for each addition, where a sum keeps several totals.
    is_short = columns * node.dtype.itemsize <= 2 * CACHE_LINE and depth <= 2 * LONG_SUM
    thin = depth < 2 or columns < 2 or (rows < 2 and (is_short or isinstance(right.op, Transpose)))
    if node.dtype.kind == "f" and not thin and rows * depth * columns > SMALL_PRODUCT:
        return None
    right = _reshaped(right, (*right.shape[:-2], 1, depth, columns))
    terms = _reshaped(left, (*left.shape, 1)) * right
    return Sum((terms.ndim - 2,))(terms)


def narrow_product_transposed(node: Node) -> Node | None:
    """Vectors run along a product's columns, so with few of them x.T @ g goes as (g.T @ x).T."""
    left, right = node.inputs
    if node.ndim != 2 or not isinstance(left.op, Transpose) or sizes(left)[1] < LONG_SUM // 2:
        return None
    lanes = CACHE_LINE // node.dtype.itemsize
    rows, columns = (math.ceil(size / lanes) * lanes / max(size, 1) for size in sizes(node))
    return (right.T @ left.inputs[0]).T if columns > 1.5 * rows > 0 else None


def tall_products_transposed(node: Node) -> Node | None:
    """A stack of x.T @ g goes as (g.T @ x).T, if that has the longer rows.

    Then x is read along its rows, and the zeros that a ReLU or a pool leaves in g are skipped.
    """
    left, right = node.inputs
    if node.ndim < 3 or not isinstance(left.op, Transpose) or right.shape[:-2] != node.shape[:-2]:
        return None
    (rows, depth), columns = sizes(left)[-2:], sizes(node)[-1]
    swap = Transpose((*range(node.ndim - 2), node.ndim - 1, node.ndim - 2))
    is_tall = rows > columns and rows * node.dtype.itemsize >= WIDE_PRODUCT
    # The result will be read across its rows, which must cost little beside the product.
    pays = is_tall and depth >= max(columns, LONG_SUM // 2) and left.op.axes == swap.axes
    return swap(swap(right) @ left.inputs[0]) if pays else None


Rule = Callable[[Node], Node | None]

#: For each op class, the rules that it and its subclasses try, the subclass's first.
RULES: dict[type[Op], list[Rule]] = {
    Elementwise: [fold_scalars, broadcast_last],
    Chain: [plain_chain],
    Add: [parts_side_by_side],
    Multiply: [times_one],
    Power: [small_power],
    Reshape: [one_view, reshaped_scalar],
    BroadcastTo: [declared_ones, one_view],
    Transpose: [one_transpose],
    Reduction: [nothing_to_reduce],
    Prod: [product_in_order],
    Require: [always_holds],
    ScatterAdd: [long_scatter],
    MatMul: [
        vectors_as_matrices,
        product_as_sum,
        narrow_product_transposed,
        tall_products_transposed,
    ],
}


def simplify(outputs: Sequence[Node], but_for: type[Op] | None = None) -> list[Node]:
    """Nodes with the values of `outputs`, in a graph where no rule applies and nothing repeats."""
    return _Simplifier({op: rules for op, rules in RULES.items() if op is not but_for}).all(outputs)


class _Simplifier:
    def __init__(self, rules: dict[type[Op], list[Rule]]) -> None:
        self._rules = rules
        self._simplest: dict[Node, Node] = {}
        self._by_structure: dict[Any, Node] = {}

    def all(self, roots: Sequence[Node]) -> list[Node]:
        done = self._simplest
        for node in ancestors_first(roots, lambda node: () if node in done else node.inputs):
            if node not in done:
                done[node] = simplest = self._one(node)
                done[simplest] = simplest
        return [done[node] for node in roots]

    def _one(self, node: Node) -> Node:
        if isinstance(node, Leaf):
            if not isinstance(node, Constant) or node.shape:
                return node
            key: Any = isinstance(node, FedSize), node.dtype, node.value.tobytes()
            return self._by_structure.setdefault(key, node)
        node = over(node, tuple([self._simplest[parent] for parent in node.inputs]))
        if (op := op_key(node.op)) is None:  # of a user's op, nothing is assumed
            return node
        key = op, exact(node.shape), *map(id, node.inputs)
        if key not in self._by_structure:
            self._by_structure[key] = self._rewritten(node)
        return self._by_structure[key]

    def _rewritten(self, node: Node) -> Node:
        with on_behalf_of(node):
            for rule in [x for base in type(node.op).__mro__ for x in self._rules.get(base, ())]:
                if (replacement := rule(node)) is not None:
                    return self.all([replacement])[0]
        return node


def over(node: Node, inputs: tuple[Node, ...]) -> Node:
    """`node` over inputs of the same values. Its shape rule need not run again."""
    if all(new is old for new, old in zip(inputs, node.inputs, strict=True)):
        return node
    copy = Node.__new__(Node)
    for slot in Node.__slots__[1:]:
        setattr(copy, slot, getattr(node, slot))
    copy.inputs = inputs
    return copy
