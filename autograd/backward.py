"""The reverse sweep. Derivative rules return nodes, so the backward pass is a graph too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, overload

from autograd import trees
from autograd.core.collector import collector_paused
from autograd.core.provenance import on_behalf_of
from autograd.core.shapes import ShapeError, compatible
from autograd.core.walks import built_since, nodes_in, oldest, topological_order
from autograd.graph import Constant, Leaf, Node, as_node
from autograd.ops.control import Control, control_of
from autograd.ops.elementwise import cast, identity
from autograd.ops.joint import all_results, computed_together, joint_gradients
from autograd.ops.reduce import as_float
from autograd.ops.shape import BroadcastTo, ones_like, reshape, shape_of, zeros_like
from autograd.ops.signs import scalar_value
from autograd.sweep.doubts import doubted
from autograd.sweep.edges import Edges, fitted, leading_from
from autograd.sweep.kinks import DISTANCES, Conventions, irregular
from autograd.sweep.totals import Term, total
from autograd.sweep.zeros import NOTHING_AROUND, Mask, Surroundings, Zeros, within


class Sweep:
    """Backpropagates from each output's seed to the nodes `wrt`: one Jacobian product per edge.

    An element whose seed is 0 is unused, unless `used(output)` gives another mask. In forward
    mode, `wrt` are the seeds of an earlier sweep, whose own `wrt` are `transposing`.
    """

    def __init__(
        self,
        seeds: Mapping[Node, Node],
        wrt: Collection[Node],
        edges: Edges | None = None,
        used: Callable[[Node], Mask] | None = None,
        transposing: Collection[Node] = (),
        around: Surroundings = NOTHING_AROUND,
        doubting: bool = True,
    ) -> None:
        self.edges = edges = edges or Edges([*seeds], since=oldest([*wrt, *transposing]))
        order = built_since(edges.since, seeds, edges.parents)
        # A stable form may go around one of `wrt`. GradTable then needs that form's gradient.
        detours = [form for node in wrt for form in edges.bypassing.get(node, ())]
        wanted = leading_from([*wrt, *detours], order, edges)
        varying = leading_from([*wrt, *transposing], order, edges) if transposing else wanted

        terms = defaultdict(list, {y: [Term(seed, y, 0)] for y, seed in seeds.items()})
        used = used or (lambda output: _nonzero(seeds[output]))
        self.zeros = Zeros(order, edges, terms, varying, used, bool(transposing), around)
        together, self._wanted = computed_together(order), wanted
        kinks_within = any(within(op).kink for op in map(control_of, together) if op)
        self._conventions = Conventions(order, around.after_kink or kinks_within)

        self.grad_table: dict[Node, Node] = {}
        for node in reversed(order):
            if node in terms:
                self.grad_table[node] = total(terms[node])
            elif node not in together:
                continue
            with on_behalf_of(node, derivative=True):
                given = self._joint(node, together[node]) if node in together else self._own(node)
            for parent, term in given:
                terms[parent].append(term)
        if doubting and not transposing:  # transposing takes no further derivative
            found = {x: self.grad_table[x] for x in wrt if x in self.grad_table}
            self.grad_table |= doubted(found, seeds, order, edges, _irregular_tangents)

    def _own(self, node: Node) -> list[tuple[Node, Term]]:
        """What `node` hands to each of its parents."""
        grad, parents, given = self.grad_table[node], self.edges.parents(node), []
        for index, parent in enumerate(parents):
            if parent in self._wanted:
                product = self._product(node, grad, index) if parents is node.inputs else grad
                if product is not None:
                    given.append((parent, Term(product, node, index)))
        return given

    def _product(self, node: Node, grad: Node, index: int) -> Node | None:
        product = self.zeros.apply_rule(node, grad, index)
        is_distance = type(node.op) in DISTANCES
        if is_distance and (doubts := self._conventions.doubts(node, grad, self.zeros.used)):
            self.zeros.also_used[node], product = doubts[0], product + doubts[1]
        return fitted(product, node, index)

    def _joint(self, node: Node, results: list[Node]) -> list[tuple[Node, Term]]:
        """The same for all the results of a joint op, once the sweep is at the last of them."""
        reached = [(y, self.grad_table[y]) for y in results if y in self.grad_table]
        wanted = [x in self._wanted for x in node.inputs]
        if node is not results[0] or not reached or not any(wanted):
            return []
        products: Sequence[Node | None]
        if op := control_of(node):
            products = self._through_bodies(op, reached, wanted)
        else:
            products = joint_gradients(reached, wanted)
        return [
            # One result's term has the gradient. The others only tell that they use the input.
            (node.inputs[index], Term(None if place else fitted(product, y, index), y, index))
            for index, product in enumerate(products)
            if wanted[index] and product is not None
            for place, (y, _) in enumerate(reached)
        ]

    def _through_bodies(
        self, op: Control, reached: list[tuple[Node, Node]], wanted: list[bool]
    ) -> Sequence[Node | None]:
        results, grads = all_results(reached)
        flow = self.zeros.flow([y for y, _ in reached], grads, wanted)
        flow = flow._replace(after_kink=self._conventions.were_chosen())
        products, masks = op.pull_back(results, flow)
        self.zeros.of_operands |= {y: masks for y, _ in reached}
        return products


def pull_back(
    outputs: Sequence[Node], seeds: Sequence[Any], inputs: Sequence[Node], **options: Any
) -> list[Node]:
    """Vector-Jacobian products: for each input, its gradient given one seed for each output."""
    totals: dict[Node, Node] = {}
    for output, given in zip(outputs, seeds, strict=True):
        if output.dtype.kind == "f":
            seed = seed_for(output, given)
            totals[output] = totals[output] + seed if output in totals else seed
    table = Sweep(totals, inputs, **options).grad_table
    return [table[x] if x in table else zeros_like(x) for x in inputs]


def push_forward(
    outputs: Sequence[Node], inputs: Sequence[Node], tangents: Sequence[Any], doubting: bool = True
) -> list[Node]:
    """Jacobian-vector products. A pull-back is linear in its seeds, so its own is the transpose."""
    # Their values never reach the result, but they show what depends on a kink's convention.
    seeds = [identity(irregular(as_float(y), number)) for number, y in enumerate(outputs)]
    pulled = pull_back(outputs, seeds, inputs, used=lambda output: None, doubting=doubting)
    return pull_back(pulled, tangents, seeds, transposing=inputs)


def _irregular_tangents(outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    """Forward mode, along a direction in which no tangent is 0 by accident."""
    directions = [irregular(x, number) for number, x in enumerate(inputs)]
    return push_forward(outputs, inputs, directions, doubting=False)


def _nonzero(seed: Node) -> Mask:
    repeated = seed.inputs[0] if isinstance(seed.op, BroadcastTo) else seed
    return None if scalar_value(repeated) else seed != 0


class GradTable(Mapping[Node, Node]):
    """Maps nodes to the gradient of `output` with respect to them, in the order given."""

    def __init__(self, output: Node, seed: Node, nodes: Sequence[Node]) -> None:
        self._output, self._seed, self._nodes = output, seed, dict.fromkeys(nodes)
        with collector_paused():
            self._sweep = Sweep({output: seed}, self._nodes)
        self._entries: dict[Node, Node] = {}

    def __getitem__(self, node: Node) -> Node:
        if node not in self._nodes:
            raise KeyError(f"{node} is not a float node that the loss depends on")
        if node not in self._entries:
            terms = [Term(grad, node, 0) for grad in self._parts(node) if grad is not None]
            with on_behalf_of(node, derivative=True):
                self._entries[node] = total(terms) if terms else zeros_like(node)
        return self._entries[node]

    def _parts(self, node: Node) -> Iterator[Node | None]:
        """What the sweep brought to `node`, and what each stable form took around it."""
        main = self._sweep
        detours = [y for y in main.edges.bypassing.get(node, ()) if y in main.grad_table]
        if any(node in main.edges.operands(y) for y in detours):  # it was read in both ways
            edges = Edges([self._output], cut={node})
            yield Sweep({self._output: self._seed}, [node], edges).grad_table.get(node)
            return
        yield main.grad_table.get(node)
        for y in detours:
            edges = Edges((), {node}, main.edges.operands(y), since=node.serial)
            yield Sweep({y: main.grad_table[y]}, [node], edges, main.zeros.used).grad_table.get(
                node
            )

    def __contains__(self, node: object) -> bool:
        return node in self._nodes

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        return f"<grad_table of {self._output} with {len(self)} entries>"


def grad_table(loss: Node) -> GradTable:
    """Map every float node that the scalar `loss` depends on to its gradient, in sweep order."""
    seed = seed_for(loss)
    nodes = [
        node
        for node in reversed(topological_order(loss))
        if node.dtype.kind == "f" and not (isinstance(node, Constant) and node.literal)
    ]
    return GradTable(loss, seed, nodes)


@overload
def gradients(loss: Node, wrt: Node, seed: Any = None) -> Node: ...
@overload
def gradients(loss: Node, wrt: Any, seed: Any = None) -> Any: ...
def gradients(loss: Node, wrt: Any, seed: Any = None) -> Any:
    """The gradient of `loss` for a node, or for each node in nested containers.

    With a `seed` of its shape, `loss` need not be a scalar: this is the vector-Jacobian product.
    """
    seed, nodes = seed_for(loss, seed), nodes_in(wrt)
    for node in nodes:
        if node.dtype.kind != "f":
            raise TypeError(f"only float nodes have gradients, and {node} is not one")
    computed = [node for node in nodes if not isinstance(node, Leaf)]
    used = set(built_since(oldest(computed), [loss])) if computed else set()
    for node in computed:
        if node not in used:
            raise ValueError(
                f"the loss does not use {node}. Each expression builds a new node, so keep the "
                "one that the loss was built from, or take the gradient for its input"
            )
    return trees.map_leaves(GradTable(loss, seed, nodes).__getitem__, wrt)


def seed_for(loss: Node, given: Any = None) -> Node:
    """The gradient that a sweep from `loss` starts with: 1, or `given` made to fit."""
    if not isinstance(loss, Node) or loss.dtype.kind != "f":
        raise TypeError(f"the loss must be a float node, not {loss!r:.200}")
    if given is None:
        if any(size != 1 for size in loss.shape):
            raise ShapeError(f"the loss must be a scalar, not {loss}: use ag.sum or ag.mean")
        with on_behalf_of(loss, derivative=True):
            return ones_like(loss)
    seed = cast(as_node(given), loss.dtype)
    if not compatible(seed.shape, loss.shape):
        raise ShapeError(f"a seed of shape {seed.shape} does not fit {loss}")
    return seed if seed.shape == loss.shape else reshape(seed, shape_of(loss))
