"""Stable forms for expressions that overflow or cancel when computed as written.

The user's graph is never rebuilt. A rule gives a replacement for one node, over the original
nodes; the sweep differentiates the replacement, and the back ends compute it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autograd.graph import Constant, Node, Op, with_inputs
from autograd.ops.activations import (
    Sigmoid,
    Softmax,
    log_softmax,
    logsumexp,
    sigmoid,
    softmax,
    softplus,
)
from autograd.ops.arithmetic import Add, Divide, Negative, Subtract
from autograd.ops.indexing import WHOLE, Index
from autograd.ops.reduce import Sum
from autograd.ops.shape import ExpandDims, Reshape
from autograd.ops.transcendental import Exp, Log, Log1p, expm1, log1p
from autograd.provenance import on_behalf_of


class Match:
    """One rule's look at the graph. It notes the nodes that the rule sees through."""

    def __init__(self, cut: Node | None) -> None:
        self.cut = cut
        self.opened: list[Node] = []

    def inputs(self, node: Node, kind: type[Op]) -> Sequence[Node]:
        """The inputs of `node` if its op is a `kind`; otherwise none."""
        if not isinstance(node.op, kind) or node is self.cut:
            return ()
        self.opened.append(node)
        return node.inputs

    def operand(self, node: Node | None, kind: type[Op]) -> Node | None:
        """`x` if `node` is `kind(x)`."""
        inputs = () if node is None else self.inputs(node, kind)
        return inputs[0] if inputs else None

    def is_number(self, node: Node, number: int) -> bool:
        if not isinstance(node, Constant) or node.shape or node is self.cut:
            return False
        self.opened.append(node)
        return bool(node.value == number)

    def added_to(self, number: int, node: Node) -> Node | None:
        """`x` if `node` is `number + x` or `x + number`."""
        terms = self.inputs(node, Add)
        for term, other in zip(terms, reversed(terms), strict=True):
            if self.is_number(term, number):
                return other
        return None

    def taken_from_one(self, node: Node) -> Node | None:
        """`x` if `node` is `1 - x`."""
        terms = self.inputs(node, Subtract)
        return terms[1] if terms and self.is_number(terms[0], 1) else None

    def beneath_rearranging(self, node: Node) -> tuple[Node, Callable[[Node], Node]]:
        """The node that `node` reshapes or indexes, and a function that does so to another."""
        steps = []
        while node.op.rearranges and self.inputs(node, Op):
            steps.append(node)
            node = node.inputs[0]

        def rearrange(other: Node) -> Node:
            for step in reversed(steps):
                other = with_inputs(step, (other, *step.inputs[1:]))
            return other

        return node, rearrange


def _sigmoid_logit(match: Match, node: Node) -> Node | None:
    """`z` if `node` is sigmoid(z), 1 / (1 + exp(-z)) or exp(z) / (1 + exp(z))."""
    quotient = match.inputs(node, Divide)
    if not quotient:
        return match.operand(node, Sigmoid)
    z = match.operand(match.added_to(1, quotient[1]), Exp)
    if z is None:
        return None
    if match.is_number(quotient[0], 1):
        return -z
    return z if match.operand(quotient[0], Exp) is z else None


def _softmax_logits(match: Match, node: Node) -> tuple[Node, tuple[int, ...]] | None:
    """`z` and the axes, if `node` is softmax(z) or exp(z) / sum(exp(z))."""
    if isinstance(node.op, Softmax) and match.inputs(node, Softmax):
        return node.inputs[0], node.op.axes
    quotient = match.inputs(node, Divide)
    z = match.operand(quotient[0], Exp) if quotient else None
    if z is None:
        return None
    divisor = total = quotient[1]
    while _only_adds_axes(total) and match.inputs(total, Op):
        total = total.inputs[0]
    if not isinstance(total.op, Sum) or match.operand(match.operand(total, Sum), Exp) is not z:
        return None
    # Each total must meet the elements that it came from, which equal sizes do not prove.
    lined_up = tuple([1 if axis in total.op.axes else n for axis, n in enumerate(z.shape)])
    aligned = (1,) * (z.ndim - divisor.ndim) + divisor.shape == lined_up
    return (z, total.op.axes) if aligned else None


def _only_adds_axes(node: Node) -> bool:
    if isinstance(node.op, Index):
        return all(part in (None, "...", WHOLE) for part in node.op.key)
    # With two unknown sizes, a reshape could swap them and leave the same declared shape.
    if isinstance(node.op, Reshape) and node.shape.count(None) < 2:
        return [n for n in node.shape if n != 1] == [n for n in node.inputs[0].shape if n != 1]
    return isinstance(node.op, ExpandDims)


def log_of_softmax(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    found = _softmax_logits(match, inner)
    return None if found is None else rearrange(log_softmax(*found))


def log_of_sigmoid(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    z = _sigmoid_logit(match, inner)
    return None if z is None else rearrange(-softplus(-z))


def _log_of_complement(match: Match, probability: Node | None) -> Node | None:
    if probability is None:
        return None
    inner, rearrange = match.beneath_rearranging(probability)
    z = _sigmoid_logit(match, inner)
    return None if z is None else rearrange(-softplus(z))


def log_of_one_minus_sigmoid(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    result = _log_of_complement(match, match.taken_from_one(inner))
    return None if result is None else rearrange(result)


def log1p_of_minus_sigmoid(match: Match, node: Node) -> Node | None:
    return _log_of_complement(match, match.operand(node.inputs[0], Negative))


def log_of_sum_of_exp(match: Match, node: Node) -> Node | None:
    total, rearrange = match.beneath_rearranging(node.inputs[0])
    if not isinstance(total.op, Sum) or not match.inputs(total, Sum):
        return None
    z = _exponent(match, total.inputs[0])
    return None if z is None else rearrange(logsumexp(z, total.op.axes, keepdims=total.op.keepdims))


def _exponent(match: Match, node: Node) -> Node | None:
    """`z` if `node` is exp(z), even if it was reshaped or indexed afterwards."""
    inner, rearrange = match.beneath_rearranging(node)
    z = match.operand(inner, Exp)
    return None if z is None else rearrange(z)


def log_of_one_plus(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    x = match.added_to(1, inner)
    if x is None:
        x = match.taken_from_one(inner)
        return None if x is None else rearrange(log1p(-x))
    z = _exponent(match, x)
    return rearrange(log1p(x) if z is None else softplus(z))


def log1p_of_exp(match: Match, node: Node) -> Node | None:
    z = _exponent(match, node.inputs[0])
    return None if z is None else softplus(z)


def exp_minus_one(match: Match, node: Node) -> Node | None:
    first, second = node.inputs
    for term, one, sign in ((first, second, 1), (second, first, -1)):
        z = _exponent(match, term) if match.is_number(one, 1) else None
        if z is not None:
            return expm1(z) if sign == 1 else -expm1(z)
    return None


def minus_one_plus_exp(match: Match, node: Node) -> Node | None:
    term = match.added_to(-1, node)
    z = None if term is None else _exponent(match, term)
    return None if z is None else expm1(z)


def spelled_out_sigmoid(match: Match, node: Node) -> Node | None:
    z = _sigmoid_logit(match, node)
    return None if z is None else sigmoid(z)


def spelled_out_softmax(match: Match, node: Node) -> Node | None:
    found = _softmax_logits(match, node)
    return None if found is None else softmax(*found)


#: For each op, its rules in the order in which they are tried.
RULES: dict[type[Op], list[Callable[[Match, Node], Node | None]]] = {
    Log: [
        log_of_softmax,
        log_of_sigmoid,
        log_of_one_minus_sigmoid,
        log_of_sum_of_exp,
        log_of_one_plus,
    ],
    Log1p: [log1p_of_exp, log1p_of_minus_sigmoid],
    Subtract: [exp_minus_one],
    Add: [minus_one_plus_exp],
    Divide: [spelled_out_sigmoid, spelled_out_softmax],
}


class Stabiliser:
    """Finds each node's stable form, once. No rule sees through the node `cut`."""

    def __init__(self, cut: Node | None = None) -> None:
        self.cut = cut
        self.bypassed: set[Node] = set()  # nodes that some replacement goes around
        self._forms: dict[Node, Node | None] = {}

    def stable_form(self, node: Node) -> Node | None:
        """A replacement for `node`, if it needs one."""
        # Expansions are stable already, and would otherwise turn back into their own op.
        if type(node.op) not in RULES or node.inner or node.dtype.kind != "f":
            return None
        if node not in self._forms:
            with on_behalf_of(node):
                self._forms[node] = self._first_match(node)
        return self._forms[node]

    def _first_match(self, node: Node) -> Node | None:
        for rule in RULES[type(node.op)]:
            match = Match(None if self.cut is node else self.cut)
            form = rule(match, node)
            if form is not None:
                self.bypassed.update(seen for seen in match.opened if seen is not node)
                return form
        return None
