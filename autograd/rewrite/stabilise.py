"""Stable forms for expressions that overflow or cancel when computed as written.

The user's graph is never rebuilt. A rule gives a replacement for one node, over the original
nodes; the sweep differentiates the replacement, and the back ends compute it.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

from autograd.core.provenance import on_behalf_of
from autograd.core.walks import ancestors_first, built_since, nodes_in, topological_order
from autograd.graph import Node, Op
from autograd.ops.activations import (
    Sigmoid,
    Softmax,
    log_softmax,
    logaddexp,
    logsumexp,
    sigmoid,
    softmax,
    softplus,
)
from autograd.ops.arithmetic import Add, Divide, Multiply, Negative, Power, Square, Subtract
from autograd.ops.axes import ExpandDims
from autograd.ops.exponential import (
    Exp,
    Expm1,
    Log,
    Log1mExp,
    Log1p,
    Log2,
    Log10,
    expm1,
    log,
    log1p,
)
from autograd.ops.indexing import WHOLE, Index
from autograd.ops.reduce import Mean, Sum
from autograd.ops.shape import Reshape
from autograd.ops.trigonometric import Cosh, LogCosh, Sinh
from autograd.rewrite.compensation import relied_on
from autograd.rewrite.even_powers import DISTANCES, even_power, times_itself
from autograd.rewrite.match import Match

T = TypeVar("T")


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


def _log_of_probability(match: Match, p: Node | None, complement: bool) -> Node | None:
    """log(p), or log(1 - p), if `p` is a sigmoid."""
    if p is None:
        return None
    inner, rearrange = match.beneath_rearranging(p)
    z = _sigmoid_logit(match, inner)
    return None if z is None else rearrange(-softplus(z if complement else -z))


def log_of_sigmoid(match: Match, node: Node) -> Node | None:
    return _log_of_probability(match, node.inputs[0], complement=False)


def log_of_one_minus_sigmoid(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    result = _log_of_probability(match, match.taken_from_one(inner), complement=True)
    return None if result is None else rearrange(result)


def log1p_of_minus_sigmoid(match: Match, node: Node) -> Node | None:
    return _log_of_probability(match, match.operand(node.inputs[0], Negative), complement=True)


def _exponent(match: Match, node: Node | None, near_one: bool = False) -> Node | None:
    """`z` if `node` is exp(z), even if it was reshaped or indexed afterwards.

    A rule for the digits that are lost `near_one` does not get one whose loss is relied on.
    """
    if node is None:
        return None
    inner, rearrange = match.beneath_rearranging(node)
    z = match.operand(inner, Exp)
    return None if z is None or (near_one and match.is_relied_on(inner)) else rearrange(z)


def log_of_exp(match: Match, node: Node) -> Node | None:
    return _exponent(match, node.inputs[0], near_one=True)


def other_log_of_exp(match: Match, node: Node) -> Node | None:
    z = log_of_exp(match, node)
    return None if z is None else z * float(node.op.forward(math.e))  # type: ignore[arg-type]


def log_of_sum_of_exp(match: Match, node: Node) -> Node | None:
    total, rearrange = match.beneath_rearranging(node.inputs[0])
    op = total.op
    if not isinstance(op, Sum | Mean) or not match.inputs(total, Op):
        return None
    if (z := _exponent(match, total.inputs[0])) is None:
        return None
    result = logsumexp(z, op.axes, keepdims=op.keepdims)
    return rearrange(result - log(op.count(z)) if isinstance(op, Mean) else result)


def log_of_two_exps(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    exponents = [_exponent(match, term) for term in match.inputs(inner, Add)]
    found = exponents and all(z is not None for z in exponents)
    return rearrange(logaddexp(*exponents)) if found else None


def log_of_exp_minus_one(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    z = match.operand(inner, Expm1)
    if z is None:
        z = _exponent(match, match.less_one(inner), near_one=True)
    return None if z is None else rearrange(z + Log1mExp()(-z))


def log_of_hyperbolic(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    if (z := match.operand(inner, Cosh)) is not None:
        return rearrange(LogCosh()(z))
    z = match.operand(inner, Sinh)
    return None if z is None else rearrange(z + Log1mExp()(-2 * z) - math.log(2))


def log_of_one_plus(match: Match, node: Node) -> Node | None:
    inner, rearrange = match.beneath_rearranging(node.inputs[0])
    added, taken = match.added_to(1, inner), match.taken_from_one(inner)
    if (added is None and taken is None) or match.is_relied_on(inner):
        return None
    return rearrange(log1p(added if taken is None else -taken))


def log1p_of_exp(match: Match, node: Node) -> Node | None:
    z = _exponent(match, node.inputs[0])
    return None if z is None else softplus(z)


def log1p_of_minus_exp(match: Match, node: Node) -> Node | None:
    z = _exponent(match, match.operand(node.inputs[0], Negative), near_one=True)
    return None if z is None else Log1mExp()(z)


def exp_minus_one(match: Match, node: Node) -> Node | None:
    z = _exponent(match, match.less_one(node), near_one=True)
    return None if z is None else expm1(z)


def one_minus_exp(match: Match, node: Node) -> Node | None:
    z = _exponent(match, match.taken_from_one(node), near_one=True)
    return None if z is None else -expm1(z)


def complement_beside_log(match: Match, node: Node) -> Node | None:
    """1 - p or p - 1 for a sigmoid, which must keep its digits if log(p) does."""
    taken = match.taken_from_one(node)
    p = match.less_one(node) if taken is None else taken
    if p is None or node.origin is not None:
        return None
    inner, rearrange = match.beneath_rearranging(p)
    if (z := _sigmoid_logit(match, inner)) is None or not match.has_logarithm(inner):
        return None
    return rearrange(-sigmoid(-z) if taken is None else sigmoid(-z))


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
        log_of_exp,
        log_of_sum_of_exp,
        log_of_two_exps,
        log_of_exp_minus_one,
        log_of_hyperbolic,
        log_of_one_plus,
    ],
    Log2: [other_log_of_exp],
    Log10: [other_log_of_exp],
    Log1p: [log1p_of_exp, log1p_of_minus_exp, log1p_of_minus_sigmoid],
    Subtract: [exp_minus_one, one_minus_exp, complement_beside_log],
    Add: [exp_minus_one, complement_beside_log],
    Divide: [spelled_out_sigmoid, spelled_out_softmax],
    Power: [even_power],
    Square: [even_power],
    Multiply: [times_itself],
}


def _may_match(node: Node) -> bool:
    """Sums and products are most of a graph, and one look rules out nearly all of them."""
    kind = type(node.op)
    if kind is Multiply:
        return node.inputs[0] is node.inputs[1] or type(node.inputs[1].op) in DISTANCES
    return kind not in (Add, Subtract) or not (node.inputs[0].inputs and node.inputs[1].inputs)


class Stabiliser:
    """The graph of `outputs` as it is computed, differentiated or exported.

    A node gives way to its stable form; or else to its expansion, unless `keeps(op)`. That stand-in
    is its only parent, and may have one in turn. No rule sees through a node of `cut`.
    """

    since = 0  # the graph holds no node that was built before this serial number

    def __init__(
        self,
        outputs: Any = (),
        keeps: Callable[[Op], bool] = lambda op: False,
        cut: Collection[Node] = (),
    ) -> None:
        self.outputs, self.keeps, self.cut = outputs, keeps, cut
        #: For a node that some forms go around, the nodes that those forms replace.
        self.bypassing: dict[Node, list[Node]] = defaultdict(list)
        self._forms: dict[Node, Node | None] = {}
        self._parents: dict[Node, Sequence[Node]] = {}

    def parents(self, node: Node) -> Sequence[Node]:
        if (parents := self._parents.get(node)) is None:
            stand_in = self.stable_form(node)
            if stand_in is None and node.expansion is not None and not self.keeps(node.op):
                stand_in = self.expansion(node)
            parents = self._parents[node] = node.inputs if stand_in is None else (stand_in,)
        return parents

    def expansion(self, node: Node) -> Node | None:
        return node.expansion

    def has_stand_in(self, node: Node) -> bool:
        return self.parents(node) is not node.inputs

    def translate(self, rule: Callable[[Node, list[T]], T], done: dict[Node, T]) -> list[T]:
        """What the outputs become if each node becomes `rule(node, what its inputs became)`.

        The rule is not asked about the nodes in `done`, nor about those that have a stand-in.
        """
        for node in topological_order(self.outputs, self.parents):
            if node not in done:
                parents = self._parents[node]
                operands = [done[parent] for parent in parents]
                done[node] = rule(node, operands) if parents is node.inputs else operands[0]
        return [done[node] for node in nodes_in(self.outputs)]

    def stable_form(self, node: Node) -> Node | None:
        """A replacement for `node`, if it needs one."""
        # Expansions are stable already, and would otherwise turn back into their own op.
        if type(node.op) not in RULES or node.inner or node.dtype.kind != "f":
            return None
        if node not in self._forms:
            if not _may_match(node):
                return None
            with on_behalf_of(node):
                self._forms[node] = self._first_match(node)
        return self._forms[node]

    def operands(self, node: Node) -> set[Node]:
        """The float nodes of the original graph over which the form of `node` is built."""

        def parents(part: Node) -> tuple[Node, ...]:
            return part.inputs if part.serial > node.serial and part.dtype.kind == "f" else ()

        return {x for x in ancestors_first([self._forms[node]], parents) if x.serial < node.serial}

    def _first_match(self, node: Node) -> Node | None:
        for rule in RULES[type(node.op)]:
            match = Match(node, self.cut, lambda key: key in self._relied_on)
            form = rule(match, node)
            if form is not None:
                for seen in dict.fromkeys(match.opened):
                    self.bypassing[seen].append(node)
                return form
        return None

    @functools.cached_property
    def _relied_on(self) -> set[Hashable]:
        return relied_on(built_since(self.since, nodes_in(self.outputs)))
