"""vmap: the graph for one example, rewritten by each op's `batch` rule for many at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd import trees
from autograd.core.arrays import Array, DType
from autograd.core.leaves import Placeholder
from autograd.core.provenance import on_behalf_of
from autograd.core.shapes import Shape, ShapeError
from autograd.core.walks import built_since, oldest, with_inputs
from autograd.graph import Node, Op
from autograd.ops import reduce
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.control import control_of
from autograd.ops.joint import computed_together
from autograd.ops.random import RandomState
from autograd.ops.shape import Extent, Shaped, broadcast_to, held_to, shape_of
from autograd.runtime.interpreter import apply
from autograd.sweep.edges import apply_rule, has_own_rule
from autograd.sweep.usage import reach, spread
from autograd.transforms.tracing import Trace, as_nodes
from autograd.transforms.watch.snapshot import refusing_draws


def batched(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """`outputs` for a batch. Each replacement and result has a new first axis, or is shared."""
    done = dict(replacements)

    def parents(node: Node) -> Sequence[Node]:
        if node in done:
            return ()
        expansion = _expansion_to_batch(node)
        return node.inputs if expansion is None else (*node.inputs, expansion)

    order = built_since(oldest(replacements), outputs, parents)
    together = computed_together(node for node in order if control_of(node) and node not in done)
    for node in order:
        if node in done:
            continue
        if node in together:
            done |= _batched_results(together[node], done)
        else:
            done[node] = _batched_node(node, done)
    return [done.get(node, node) for node in outputs]


def _expansion_to_batch(node: Node) -> Node | None:
    """A composite's expansion, unless it has a rule of its own for batches or for derivatives."""
    return node.expansion if type(node.op).batch is Op.batch and not has_own_rule(node.op) else None


def _inputs_of(node: Node, done: Mapping[Node, Node]) -> tuple[list[Node], list[bool]]:
    """What its inputs have become, and which of them are mapped."""
    inputs = [done.get(parent, parent) for parent in node.inputs]
    return inputs, [new.ndim > old.ndim for new, old in zip(inputs, node.inputs, strict=True)]


def _batched_results(results: Sequence[Any], done: Mapping[Node, Node]) -> dict[Node, Node]:
    """The results of a loop or a branch, which must go on sharing one."""
    inputs, mapped = _inputs_of(first := results[0], done)
    if not any(mapped):
        return {node: with_inputs(node, inputs) for node in results}
    with on_behalf_of(first):
        batch = first.op.op.batch(first, inputs, mapped)
    return {node: batch[node.op.place] for node in results}


def _batched_node(node: Node, done: Mapping[Node, Node]) -> Node:
    inputs, mapped = _inputs_of(node, done)
    if not any(mapped):
        return with_inputs(node, inputs)
    if isinstance(node.op, Shaped) and any(mapped[len(node.op.operands(inputs)) :]):
        raise ShapeError(f"vmap cannot give each example its own shape for {node}")
    if (expansion := _expansion_to_batch(node)) is not None:
        return done.get(expansion, expansion)
    with on_behalf_of(node):
        result = node.op.batch(node, inputs, mapped)
        if result is None:
            fallback = Looped if node.expansion is None else Expanded
            result = fallback(node.op, tuple(mapped))(*inputs)
    if result not in set(inputs):
        result.name = node.name
    return result


def with_batch_axis(result: Node, example: Node, count: Extent) -> Node:
    """What `example` became in a batch, repeated if all examples share it."""
    shared = result.ndim == example.ndim
    return broadcast_to(result, (count, *shape_of(result))) if shared else result


class Mapped(Op):
    """An op that has no batching rule, over a batch. Its derivative rule is batched in turn."""

    op: Op
    mapped: tuple[bool, ...]

    @property
    def name(self) -> str:
        return f"vmap({self.op.name})"

    def example(self, inputs: Sequence[Any]) -> Node:
        """The op on placeholders for one example of `inputs`, which are nodes or arrays."""
        pairs = zip(inputs, self.mapped, strict=True)
        return Node(self.op, tuple([Placeholder(x.shape[m:], x.dtype, None) for x, m in pairs]))

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        example = self.example(node.inputs)
        seed = Placeholder(example.shape, example.dtype, None)
        rule = apply_rule(example, seed, index)
        if rule is None:
            return None
        inputs = dict(zip(example.inputs, node.inputs, strict=True))
        (result,) = batched([rule], {**inputs, example: node, seed: grad})
        result = with_batch_axis(result, rule, shape_of(node)[0])
        return result if self.mapped[index] else reduce.sum(result, 0)


@reach.register
def _(op: Mapped, node: Node, used: Node, index: int) -> Node:
    """An example uses only its own part of an input that is mapped."""
    own, kept, inner = node.inputs[index], 0, op
    while isinstance(inner, Mapped) and inner.mapped[index]:
        kept, inner = kept + 1, inner.op  # type: ignore[assignment]
    examples = reduce.any(used, range(kept, node.ndim))
    return spread(expand_dims(examples, range(kept, own.ndim)), own)


class Looped(Mapped, built_in="Looped", operands=(0, None)):
    """A primitive, run once for each example."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        example = self.example(inputs)
        return (inputs[self.mapped.index(True)].shape[0], *example.shape), example.dtype

    def forward(self, *arrays: Array) -> Array:
        example = self.example(arrays)
        pairs = list(zip(arrays, self.mapped, strict=True))
        shape: Any = len(arrays[self.mapped.index(True)]), *example.shape
        result: Array = np.empty(shape, example.dtype)
        for row in range(len(result)):
            result[row] = apply(example, [x[row, ...] if m else x for x, m in pairs])
        return result


class Expanded(Mapped, built_in="Expanded", operands=(0, None)):
    """A composite, whose expansion is batched while its own derivative rule is kept."""

    def expand(self, *inputs: Node) -> Node:
        example = self.example(inputs)
        assert example.expansion is not None
        (result,) = batched([example.expansion], dict(zip(example.inputs, inputs, strict=True)))
        return with_batch_axis(result, example, shape_of(inputs[self.mapped.index(True)])[0])


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`f` applied to each slice of its arguments, with the results stacked, as one graph.

    `in_axes` gives the axis to map over, or None for an argument that all examples share: one
    value, or containers shaped like the arguments. Keyword arguments are mapped over axis 0.
    `out_axes` places the batch axis in the results.
    """

    @functools.wraps(f)
    def mapped(*arguments: Any, **options: Any) -> Any:
        trace, given = Trace(arguments, options), (arguments, options)
        axes = trees.leaves_at(given, (in_axes, 0), "vmap's in_axes", spread=True)
        batches: dict[Node, Node] = {}
        examples = trees.leaves(given)
        for place, axis in enumerate(axes):
            if axis is not None:
                batch = _batch_first(trace, examples[place], axis)
                examples[place] = Placeholder(batch.shape[1:], batch.dtype, None)
                batches[examples[place]] = batch
        count = _common_size(list(batches.values()))
        batches = {example: held_to(batch, 0, count) for example, batch in batches.items()}

        start = oldest()
        outputs = refusing_draws(
            lambda: as_nodes(trace.call(f, *trees.with_leaves(given, examples))), f
        )
        for node in built_since(start, trees.leaves(outputs)):
            if isinstance(node, RandomState):  # as in a loop, each example draws for itself
                batches[node] = node.branched(count)

        leaves = trees.leaves(outputs)
        places = trees.leaves_at(outputs, out_axes, "vmap's out_axes", spread=True)
        results = map(functools.partial(_placed, count), batched(leaves, batches), leaves, places)
        return trace.finish(trees.with_leaves(outputs, results), lambda results: results, "value")

    return mapped


def _batch_first(trace: Trace, argument: Any, axis: int) -> Node:
    # A node goes in as it is, so that log(softmax(z)) is stabilised across the function's edge.
    node = argument if isinstance(argument, Node) else trace.node_for(argument)
    if not node.ndim:
        raise ShapeError(
            f"vmap cannot map over the scalar {argument!r:.80}: give it None in in_axes. "
            "A list is a container of arguments, so pass a batch as an array"
        )
    return moveaxis(node, axis, 0)


def _common_size(batches: Sequence[Node]) -> Extent:
    if not batches:
        raise ValueError("vmap needs at least one argument to map over")
    known = {batch.shape[0] for batch in batches} - {None}
    if len(known) > 1:
        sizes = ", ".join(str(batch.shape[0]) for batch in batches)
        raise ShapeError(f"vmap's mapped axes must have equal sizes, not {sizes}")
    return known.pop() if known else shape_of(batches[0])[0]  # type: ignore[return-value]


def _placed(count: Extent, result: Node, example: Node, axis: int | None) -> Node:
    if axis is not None:
        return moveaxis(with_batch_axis(result, example, count), 0, axis)
    if result.ndim > example.ndim:
        raise ValueError(f"out_axes is None for {example}, which differs between examples")
    return result
