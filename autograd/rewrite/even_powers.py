"""Even powers of distances, without the root: abs(t) has a kink at 0, and its square has none."""

from __future__ import annotations

from collections.abc import Callable

from autograd.core.structure import op_key
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.arithmetic import Abs, Divide, Multiply, Sqrt, square
from autograd.ops.elementwise import cast
from autograd.ops.signs import never_negative
from autograd.ops.statistics import Norm, Std, Var
from autograd.ops.trigonometric import Hypot
from autograd.rewrite.match import Match

DISTANCES = (Abs, Hypot, Norm, Std, Sqrt)


def even_power(match: Match, node: Node) -> Node | None:
    exponent = match.number(node.inputs[1]) if node.inputs[1:] else 2.0
    if exponent is None or exponent <= 0 or exponent % 2:
        return None
    return _power(match, node.inputs[0], exponent)


def times_itself(match: Match, node: Node) -> Node | None:
    """r * r, and c * r * r as Python groups it."""
    first, second = node.inputs
    if _are_alike(match, first, second):
        return _power(match, second, 2)
    factors = match.inputs(first, Multiply) if isinstance(second.op, DISTANCES) else ()
    if not factors or factors[0].shape or isinstance(factors[0].op, DISTANCES):
        return None
    alike = _are_alike(match, factors[1], second)
    return _power(match, second, 2, lambda x: factors[0] * x * x) if alike else None


def _are_alike(match: Match, first: Node, second: Node) -> bool:
    if first is second:
        return True
    kind = type(first.op)
    if kind not in DISTANCES or op_key(first.op) != op_key(second.op):
        return False
    return [*map(id, match.inputs(first, kind))] == [*map(id, second.inputs)]


def _power(
    match: Match, base: Node, exponent: float, squared: Callable[[Node], Node] = square
) -> Node | None:
    base, rearrange = match.beneath_rearranging(base)
    distance, factor = _unscaled(match, base)
    op = distance.op
    if not isinstance(op, DISTANCES) or not (inputs := match.inputs(distance, type(op))):
        return None
    scaled = inputs if factor is None else [base.op(x, factor) for x in inputs]
    if isinstance(op, Abs):
        total = squared(scaled[0])
    elif isinstance(op, Hypot):
        total = squared(scaled[0]) + squared(scaled[1])
    elif isinstance(op, Norm) and (factor is None or not factor.shape):
        if op.order <= 0 or op.order % 2 or exponent % op.order:
            return None
        powers = _raised(squared(scaled[0]), op.order / 2)
        total, exponent = reduce.sum(powers, op.axes, keepdims=op.keepdims), 2 * exponent / op.order
    elif factor is None and (isinstance(op, Std) or never_negative(inputs[0])):
        total = Var(**vars(op))(inputs[0]) if isinstance(op, Std) else inputs[0]
        total = total if squared is square else total * squared(cast(1, total.dtype))
    else:
        return None
    return rearrange(_raised(total, exponent / 2))


def _unscaled(match: Match, node: Node) -> tuple[Node, Node | None]:
    """r and c, if `node` is r * c, c * r or r / c for a distance r."""
    for kind, place in (Multiply, 0), (Multiply, 1), (Divide, 0):
        found = isinstance(node.op, kind) and isinstance(node.inputs[place].op, DISTANCES)
        if found and node.inputs[0] is not node.inputs[1] and match.inputs(node, kind):
            return node.inputs[place], node.inputs[1 - place]
    return node, None


def _raised(x: Node, exponent: float) -> Node:
    return x if exponent == 1 else square(x) if exponent == 2 else x**exponent
