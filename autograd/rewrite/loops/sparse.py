"""Adding the gradient of a few elements to a large array, without a pass over all of it.

The gradient of `x[i]` is an array of zeros around one element. Where that is added to an array that
lives on, a state or a variable, the sum becomes an update, which can be made in place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from autograd.core.provenance import on_behalf_of
from autograd.core.structure import Body
from autograd.core.walks import topological_order
from autograd.graph import Node
from autograd.ops.arithmetic import Add, Multiply, Negative, Subtract
from autograd.ops.axes import Transpose, expand_dims
from autograd.ops.control import control_of
from autograd.ops.elementwise import Cast
from autograd.ops.indexing import ScatterAdd, Unslice
from autograd.ops.joint import computed_together
from autograd.ops.shape import BroadcastTo, Positions
from autograd.ops.signs import scalar_value
from autograd.ops.updates import Update
from autograd.rewrite.loops.walk import (
    changed_array,
    count,
    place_of,
    replaced,
    results_of,
)
from autograd.rewrite.lower import inline
from autograd.rewrite.simplify import over, sizes

#: An array of up to so many elements is added whole.
FEW = 16
DEEPEST = 24  # of the ops on such parts that are looked through
#: The values, and an index for each leading axis.
Part = tuple[Node, Sequence[Node]]


def added_in_place(roots: Sequence[Node], arrays: Collection[Node]) -> list[Node]:
    """`roots`, in a graph that adds what is mostly zeros to `arrays` as updates."""
    arrays = {x for x in arrays if count(x) > FEW and x.dtype.kind == "f"}
    if not arrays:
        return [*roots]
    new: dict[Node, Node] = {}
    order = topological_order(roots)
    for node in order:
        new[node] = copy = over(node, tuple([new[parent] for parent in node.inputs]))
        if type(node.op) not in (Add, Subtract) or count(node) <= FEW:
            continue
        for array, term in [copy.inputs, copy.inputs[::-1]][: 1 + (type(node.op) is Add)]:
            if changed_array(array) in arrays and array.shape == term.shape == node.shape:
                with on_behalf_of(node):
                    if (changed := _updated(array, term, type(node.op) is Subtract)) is not None:
                        new[node] = changed
                        break
    return _handed_to_loops([new[node] for node in roots], arrays)


def _updated(array: Node, term: Node, subtracted: bool) -> Node | None:
    if (parts := parts_of(term)) is None:
        return None
    result = array
    for values, indices in parts:
        result = Update(True, False)(result, -values if subtracted else values, *indices)
    ends = [array, *topological_order(term)]
    return inline(Body(tuple(ends), (result,)), ends)[0]


def parts_of(node: Node, depth: int = DEEPEST) -> list[Part] | None:
    """If `node` is zero but for few elements: what is added where."""
    op: Any = node.op
    if count(node) <= FEW:
        return None
    if type(op) is BroadcastTo:
        return [] if scalar_value(node.inputs[0]) == 0 else None
    if type(op) in (ScatterAdd, Unslice):
        values, *indices = op.operands(node.inputs)
        if 4 * count(values) > count(node):
            return None
        if type(op) is Unslice:
            pairs = zip(sizes(node), op.spans, strict=True)
            indices = _grid([], [Positions.to([n])[slice(*span)] for n, span in pairs])
        return [(values, indices)]
    arrays = [x for x in node.inputs if x.shape]
    is_sum = type(op) is Add and all(x.shape == node.shape for x in node.inputs)
    is_scaled = type(op) in (Multiply, Negative, Cast, Transpose) and len(arrays) == 1
    if not (is_sum or is_scaled) or not depth or arrays[0].dtype.kind != "f":
        return None
    parts: list[Part] = []
    for array in reversed(arrays):
        if (found := parts_of(array, depth - 1)) is None:
            return None
        parts[:0] = found
    if is_sum:
        return parts
    if type(op) is Transpose:
        return [_transposed(part, arrays[0], op.axes) for part in parts]
    return [(op(*[x if not x.shape else y for x in node.inputs]), where) for y, where in parts]


def _grid(indices: Sequence[Node], ranges: Sequence[Node]) -> list[Node]:
    """`indices`, followed by each of `ranges` along an axis of its own."""
    spread = [expand_dims(index, range(-len(ranges), 0)) for index in indices]
    return spread + [expand_dims(x, range(n + 1 - len(ranges), 0)) for n, x in enumerate(ranges)]


def _transposed(part: Part, whole: Node, axes: Sequence[int]) -> Part:
    values, indices = part
    every = _grid(indices, [Positions.to([n]) for n in sizes(whole)[len(indices) :]])
    return values, [every[axis] for axis in axes]


def _handed_to_loops(roots: list[Node], arrays: Collection[Node]) -> list[Node]:
    """An inner loop that adds up a total from zero, for it to be added here, starts from here."""
    order = topological_order(roots)
    uses = Counter([*roots, *[x for node in order for x in node.inputs]])
    together = computed_together(order)
    for node in order:
        for array, total in [node.inputs, node.inputs[::-1]] if type(node.op) is Add else ():
            if changed_array(array) not in arrays or not (chain := _from_zero(total, uses)):
                continue
            results = together[chain[-1]]
            if array.shape != total.shape or set(results) & set(topological_order(array)):
                continue
            op, place = control_of(results[0]), place_of(chain[-1])
            loop = op.wiring(results[0].inputs)
            loop.first[op.body.inputs[place]] = array
            started = results_of(op, loop)
            roots = replaced(roots, {node: total})
            return added_in_place(
                replaced(roots, {y: started[place_of(y)] for y in results}), arrays
            )
    return roots


def _from_zero(total: Node, uses: Counter[Node]) -> list[Node]:
    """The results through which `total` goes back to zeros, if its loops only add to it."""
    chain = []
    while (op := control_of(total)) and uses[total] == 1 and _only_adds(op, place_of(total)):
        chain.append(total)
        total = total.inputs[1 + place_of(total)]
    return chain if parts_of(total) == [] else []


def _only_adds(op: Any, place: int) -> bool:
    if place >= op.states:
        return False
    order = topological_order(op.body.outputs)
    loops = {y: group[0] for y, group in computed_together(order).items()}
    uses = Counter(
        [*op.body.outputs, *[x for y in order if loops.get(y, y) is y for x in y.inputs]]
    )
    node = op.body.outputs[place]
    while uses[node] == 1 and node is not op.body.inputs[place]:
        if type(node.op) is Update and node.op.adds:
            node = node.inputs[0]
        elif (inner := control_of(node)) and _only_adds(inner, place_of(node)):
            node = node.inputs[1 + place_of(node)]
        else:
            return False
    return uses[node] == 1
