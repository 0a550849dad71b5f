"""Zero times infinity, at a pole: an op whose slope is infinite somewhere, as sqrt's is at 0.

The gradient that arrives there may be 0 for two reasons. If a selection or a weight of 0 left the
element unused, the result is 0. If arithmetic made the zero, as in cos(sqrt(t)), the two factors
do not tell the result, and it is NaN. So a pole, and no other op, asks which elements are used.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from autograd.core.provenance import on_behalf_of
from autograd.core.walks import ancestors_first, topological_order
from autograd.graph import Node, Op
from autograd.ops.arithmetic import Divide, Multiply, Power, Sqrt, minimum
from autograd.ops.control import Control, Flow, control_of
from autograd.ops.elementwise import Chain, Elementwise, MaskedProduct, cast, chain, where
from autograd.ops.exponential import Log, Log1mExp, Log1p, Log2, Log10
from autograd.ops.products import MatMul
from autograd.ops.signs import always_positive, never_negative, scalar_value
from autograd.ops.slopes import KinkSlope, Singular, StrictChain, finite, strict_chain
from autograd.ops.trigonometric import ArcCos, ArcCosh, ArcSin, ArcTanh
from autograd.sweep.edges import Edges
from autograd.sweep.totals import Term, total
from autograd.sweep.usage import SELECTIONS, uses

Mask = Node | None


_AT_ZERO = (Sqrt, Log, Log2, Log10)
_ANYWHERE = (ArcSin, ArcCos, ArcCosh, ArcTanh, Log1mExp, StrictChain, Singular)
_WITH_POLES = {*_AT_ZERO, *_ANYWHERE, Divide, Power, Log1p}


def may_have_pole(kind: type[Op]) -> bool:
    if kind.built_in:
        return kind in _WITH_POLES or (issubclass(kind, Elementwise) and kind.has_poles)
    return kind.backward is Elementwise.backward


def is_pole(node: Node, index: int) -> bool:
    """Whether the slope along an input may be infinite. An overflow is not a pole: it is flat."""
    kind, x = type(node.op), node.inputs[index]
    if kind in (*_AT_ZERO, Divide):
        return index == len(node.inputs) - 1 and not always_positive(x)
    if kind is Power:
        exponent = scalar_value(node.inputs[1])
        return index == 0 and (exponent is None or exponent < 1) and not always_positive(x)
    if kind is Log1p:
        return not never_negative(x)
    return index == 0 or kind not in _ANYWHERE


def _other_factor(node: Node, index: int) -> Node | None:
    """What the slope along an input is in proportion to, unless that cannot be 0."""
    kind = type(node.op)
    is_product = kind in (Multiply, MatMul, MaskedProduct)
    if not (is_product or (kind, index) in [(Divide, 1), (Chain, 1)]):
        return None
    other = node.inputs[1 - index]
    return None if other is node.inputs[index] or scalar_value(other) else other


class Surroundings(NamedTuple):
    """For the sweep of a body: what lies outside it. See `Flow`."""

    over_pole: Collection[Node] = ()  # of its inputs
    under_pole: bool = False
    under_derivative: bool = False
    after_kink: bool = False


NOTHING_AROUND = Surroundings()


class Within(NamedTuple):
    """What the bodies of a control op hold, at any depth."""

    pole: bool
    derivative: bool  # through a pole
    kink: bool  # a slope that is a convention


_within: weakref.WeakKeyDictionary[Control, Within] = weakref.WeakKeyDictionary()


def within(op: Control) -> Within:
    if op not in _within:
        edges = Edges([body.outputs for body in op.bodies.values()])
        order = topological_order(edges.outputs, edges.parents)
        kinds = {type(node.op) for node in order}
        pole = any(
            parent.is_open and parent.dtype.kind == "f" and is_pole(node, index)
            for node in order
            if may_have_pole(type(node.op)) and not edges.has_stand_in(node)
            for index, parent in enumerate(node.inputs)
        )
        inner = [within(other) for node in order if (other := control_of(node))]
        own = pole, StrictChain in kinds, KinkSlope in kinds
        _within[op] = Within(*map(any, zip(own, *inner, strict=True)))
    return _within[op]


class Zeros:
    """One sweep's Jacobian products. Masks are built on demand, from the `terms` so far.

    `seeded(output)` is the mask that the sweep starts with. All that is not `varying` stays the
    same along the derivative. A `transposed` sweep runs over a backward pass, for its seeds.
    """

    def __init__(
        self,
        order: Sequence[Node],
        edges: Edges,
        terms: Mapping[Node, Sequence[Term]],
        varying: Collection[Node],
        seeded: Callable[[Node], Mask],
        transposed: bool,
        around: Surroundings = NOTHING_AROUND,
    ) -> None:
        self._edges, self._terms, self._varying = edges, terms, varying
        self._seeded, self._transposed = seeded, transposed
        #: Elements that count as used whatever the node's children make of them.
        self.also_used: dict[Node, Node] = {}
        #: For the results of a control op: the masks that its rule gave for its operands.
        self.of_operands: dict[Node, Sequence[Mask]] = {}
        self._partial: dict[Node, bool] = {}
        self._masks: dict[Node, Node] = {}
        self._poles = {
            (node, index)
            for node in order
            if may_have_pole(type(node.op)) and node in varying and not edges.has_stand_in(node)
            for index, parent in enumerate(node.inputs)
            if parent in varying and is_pole(node, index)
        }
        controls = {y: within(op) for y in order if y in varying and (op := control_of(y))}
        self._poles |= {(y, n) for y in controls if controls[y].pole for n in range(len(y.inputs))}
        #: Nodes whose own slope may be infinite; then, those whose gradient may be.
        self._over_pole = {node for node, _ in self._poles}.union(around.over_pole)
        for node in order if self._over_pole else ():
            if node in varying and not self._over_pole.isdisjoint(edges.parents(node)):
                self._over_pole.add(node)
        self._under_pole = set(order) if around.under_pole else self._beneath(self._poles)
        #: There, 0 times infinity may have made the derivative NaN, whatever the weights are.
        earlier = [edge for edge in self._poles if type(edge[0].op) is StrictChain]
        earlier += [(y, n) for y, n in self._poles if y in controls and controls[y].derivative]
        self._under_derivative = set(order) if around.under_derivative else self._beneath(earlier)
        self._is_plain = not (self._over_pole or self._under_pole)

    def flow(self, reached: Sequence[Any], grads: Sequence[Mask], wanted: Sequence[bool]) -> Flow:
        """What the rule of a control op must know, of which these results have gradients."""

        def used(place: int) -> Mask:
            masks = [self.used(y) for y in reached if y.op.place == place]
            if any(mask is None for mask in masks):
                return None
            return functools.reduce(lambda x, y: cast(x, bool) | cast(y, bool), masks)

        operands = reached[0].inputs
        return Flow(
            grads,
            used,
            wanted,
            varying=[x in self._varying for x in operands],
            over_pole=[x in self._over_pole for x in operands],
            under_pole=not self._under_pole.isdisjoint(reached),
            under_derivative=not self._under_derivative.isdisjoint(reached),
            transposed=self._transposed,
        )

    def _beneath(self, poles: Collection[tuple[Node, int]]) -> set[Node]:
        def parents(node: Node) -> Sequence[Node]:
            return self._edges.parents(node) if node in self._varying else ()

        return set(ancestors_first([node.inputs[index] for node, index in poles], parents))

    def apply_rule(self, node: Node, grad: Node, index: int) -> Any:
        """The op's gradient for one input, before it is fitted to that input."""
        op: Any = node.op
        if self._is_plain:
            return op.backward(node, grad, index)
        other = _other_factor(node, index)
        # A weight of 0 silences an infinite gradient too, and in forward mode an infinite tangent.
        weighted = other is not None and self._meets_infinity(node, index)
        if weighted and type(op) is Multiply and other not in self._varying:
            return MaskedProduct()(grad, other)
        if weighted and type(op) is Divide:  # where a numerator of 0 varies, its own path tells
            numerator, divisor = node.inputs
            # Over an infinite divisor the quotient is 0 too, but that is no weight of 0.
            weight = where(abs(divisor) == math.inf, numerator, node)
            # A later sweep trusts the zeros of the second factor, as an unused branch's must be.
            if numerator.is_open or numerator in self._varying:
                grad = MaskedProduct()(weight, grad)
            else:
                grad = MaskedProduct()(chain(grad, weight), cast(numerator != 0, node.dtype))
            slope = -1 / divisor
        elif (node, index) not in self._poles:
            return op.backward(node, grad, index)
        elif (slope := op.derivative(node, index)) is None:
            return None
        elif type(op) in (Divide, Power) and scalar_value(node.inputs[0]) is None:
            # What is infinite because its operand is, is at no pole: as after an overflow.
            slope = finite(slope, minimum(abs(node.inputs[0]), abs(node)))
        used = self.used(node) if (node, index) in self._poles else None
        return strict_chain(grad, slope, *[] if used is None else [cast(used, bool)])

    def _meets_infinity(self, node: Node, index: int) -> bool:
        """Whether a pole lies above or below this edge, and no earlier sweep has met it."""
        beside_pole = node in self._under_pole or node.inputs[index] in self._over_pole
        return beside_pole and node not in self._under_derivative

    def used(self, node: Node) -> Mask:
        """The elements of `node` that the outputs use. Its children must have been swept."""
        partial, masks = self._partial, self._masks
        for other in ancestors_first([node], lambda n: () if n in partial else self._children(n)):
            if other not in partial:
                partial[other] = all(self._is_partial(other, term) for term in self._terms[other])
        if not partial[node]:
            return None

        def done(other: Node) -> bool:
            return other in masks or not partial[other]

        for other in ancestors_first([node], lambda n: () if done(n) else self._children(n)):
            if not done(other):
                masks[other] = self._mask(other)
        return masks[node]

    def _children(self, node: Node) -> list[Node]:
        children = [term.child for term in self._terms[node] if term.child is not node]
        return [child for child in children if child not in self.of_operands]

    def _is_partial(self, node: Node, term: Term) -> bool:
        """Whether this use of `node` may leave some of its elements out."""
        _, child, index = term
        if child is node:
            return self._seeded(node) is not None
        if child in self.of_operands:
            return self.of_operands[child][index] is not None
        if self._partial[child] or self._edges.has_stand_in(child):
            return self._partial[child]
        return isinstance(child.op, SELECTIONS) or self._weight(child, index) is not None

    def _mask(self, node: Node) -> Node:
        terms = [term._replace(grad=self._use(node, term)) for term in self._terms[node]]
        with on_behalf_of(node, derivative=True):
            if len(terms) > 1:
                terms = [term._replace(grad=cast(term.grad, node.dtype)) for term in terms]
            mask = total(terms)
            return cast(mask, bool) | self.also_used[node] if node in self.also_used else mask

    def _use(self, node: Node, term: Term) -> Any:
        _, child, index = term
        if child is node:
            return self._seeded(node)
        if child in self.of_operands:
            return self.of_operands[child][index]
        used = self._masks.get(child)
        if self._edges.has_stand_in(child):
            return used
        with on_behalf_of(child, derivative=True):
            weight = self._weight(child, index)
            return uses(child, used, index, None if weight is None else weight())

    def _weight(self, node: Node, index: int) -> Callable[[], Node] | None:
        """For one factor of a product, what builds the mask of where the other lets it through.

        Where a = 0, the slope of a * b is a' * b, however steep b is. That must not be said of
        both factors at once: sqrt(t) * sqrt(t) has the slope 1.
        """
        op, own, other = node.op, node.inputs[index], _other_factor(node, index)
        if isinstance(op, StrictChain) and index == 1:
            return lambda: op.derivative(node, index) != 0
        if other is None:
            return None
        # In the sweep's own products, one factor is known to be the weight.
        is_gradient = isinstance(op, Chain) or (isinstance(op, MaskedProduct) and index == 0)
        if is_gradient or other not in self._varying:
            return lambda: other != 0
        if self._transposed or node in self._under_derivative:  # its gradient may be infinite
            return None
        if other not in self._over_pole and not isinstance(op, MaskedProduct):
            return lambda: other != 0
        return None if isinstance(op, MatMul) else lambda: (other != 0) | (own == 0)
