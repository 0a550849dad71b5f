"""The reference back end: one NumPy call per primitive."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from autograd import trees
from autograd.core.arrays import Array, read_only
from autograd.core.leaves import Placeholder, Variable
from autograd.core.shapes import ShapeError
from autograd.core.walks import ancestors_first, nodes_in, topological_order
from autograd.graph import Constant, Leaf, Node, Op
from autograd.ops.control import control_of
from autograd.ops.elementwise import Chain, Elementwise, Where
from autograd.ops.joint import Result, computed_together
from autograd.ops.state import state_updates
from autograd.rewrite.loops.reuse import tightened
from autograd.rewrite.loops.totals import with_wide_totals
from autograd.rewrite.lower import lower
from autograd.rewrite.simplify import sizes
from autograd.runtime.backend import NODE_BYTES
from autograd.runtime.scan import Scan

#: Whether even a long loop is interpreted.
numpy_only: ContextVar[bool] = ContextVar("numpy_only", default=True)
#: Whether compiled code that fails has the interpreter find the cause. If not, it raises this:
explaining: ContextVar[bool] = ContextVar("explaining", default=True)


class CheckFailed(Exception):
    pass


def evaluate(outputs: Any, feed: Mapping[Any, Any] | None = None) -> Any:
    """The values of a node, or of nested containers of nodes, by NumPy, but for long loops."""
    outputs = trees.map_leaves(lambda node: node, outputs)  # a lazy mapping is read once
    nodes = nodes_in(outputs)
    order = topological_order(nodes)
    arrays = accepted(order, feed)
    shapes = {x: array.shape for x, array in arrays.items()}
    program = Interpreted(nodes, state_updates(order), shapes, compiles_loops=True)
    return trees.with_leaves(outputs, program.run([*arrays.values()]))


def accepted(order: Sequence[Node], feed: Mapping[Any, Any] | None) -> dict[Placeholder, Array]:
    """The array that `feed` gives to each placeholder among these nodes."""
    feed = {} if feed is None else feed
    if not isinstance(feed, Mapping):
        raise TypeError(f"a feed maps placeholders to arrays, unlike {feed!r:.200}")
    for key in feed:
        if not isinstance(key, Placeholder):
            raise TypeError(f"a feed's keys are placeholders, not {key!r:.200}")
    arrays = {}
    for node in order:
        if isinstance(node, Placeholder):
            if node not in feed:
                raise ValueError(f"the feed has no value for {node}")
            arrays[node] = node.accept(feed[node])
    return arrays


def apply(node: Node, arrays: Sequence[Array]) -> Array:
    """The value of a primitive node, held to the shape and dtype that it declares."""
    return _checked(node, _forward(node.op, node, arrays))


def apply_together(nodes: Sequence[Any], arrays: Sequence[Array]) -> list[Array]:
    """The same for one node, or for the results of one application of a joint op."""
    first = nodes[0]
    if type(first.op) is not Result:
        return [apply(first, arrays)]
    values = _forward(first.op.op, first, arrays)
    if control_of(first):  # its body's nodes were checked, and a tape has no length to check
        return [values[node.op.place] for node in nodes]
    return [_checked(node, node.op.chosen(values)) for node in nodes]


def _forward(op: Op, node: Node, arrays: Sequence[Array]) -> Any:
    try:
        return op.forward(*arrays if op.built_in else map(read_only, arrays))
    except Exception as error:
        error.add_note(f"while computing {node}")
        raise


def _checked(node: Node, result: Any) -> Array:
    value = np.asarray(result)
    if value.dtype is node.dtype and value.shape == node.shape:
        return value
    if value.dtype.kind not in "biuf":
        raise TypeError(f"{node.op.name}.forward returned {value!r:.80}, not real numbers")
    if value.shape != node.shape:
        raise ShapeError(f"{node.op.name}.forward returned shape {value.shape} for {node}")
    return value.astype(node.dtype, casting="same_kind", copy=False)


class _Step(NamedTuple):
    node: Node
    slot: int
    reads: list[int]
    siblings: dict[Node, int]  # for a joint op, the slot of each result
    ufunc: np.ufunc | None  # if calling it is all that `apply` would do
    spare: int | None  # an operand that nothing else needs, to be overwritten with the result
    finished: list[int]  # dropping values after their last use bounds a long graph's memory


def _steps(slots: Mapping[Node, int], results: Sequence[Node]) -> list[_Step]:
    together = computed_together(slots)
    computed = [x for x in slots if not isinstance(x, Leaf) and together.get(x, [x])[0] is x]
    ufuncs = {node: _plain_ufunc(node) if node.shape else None for node in computed}
    last_reader = {parent: node for node in computed for parent in node.inputs}
    for node in results:
        last_reader.pop(node, None)
    fresh = {node for node, ufunc in ufuncs.items() if ufunc or type(node.op) in (Chain, Where)}
    # Any other op may return a view of what it reads.
    viewed = {x for node in computed if node not in fresh for x in node.inputs}
    steps = []
    for node, ufunc in ufuncs.items():
        reads, dropped, spare = [], [], None
        for x in node.inputs:
            reads.append(slots[x])
            if last_reader.get(x) is node:
                dropped.append(slots[x])
                is_free = ufunc and x in fresh and x not in viewed
                if is_free and x.shape == node.shape and x.dtype == node.dtype:
                    spare = slots[x]
        siblings = {x: slots[x] for x in together[node]} if node in together else {}
        steps.append(_Step(node, slots[node], reads, siblings, ufunc, spare, dropped))
    return steps


def _plain_ufunc(node: Node) -> np.ufunc | None:
    op = node.op
    if not isinstance(op, Elementwise) or not op.built_in:
        return None
    if isinstance(op, Chain):  # a finite slope has no NaN to hide
        slope = node.inputs[1]
        finite = isinstance(slope, Constant) and not slope.shape and math.isfinite(slope.value)
        return np.multiply if finite else None
    return op.ufunc


def stored(node: Node) -> Array | None:
    """The memory of a variable or a constant."""
    if isinstance(node, Variable):
        return node.storage
    return node.value if isinstance(node, Constant) else None


class Steps:
    """A lowered graph, as NumPy calls."""

    def __init__(self, inputs: Sequence[Node], results: Sequence[Node]) -> None:
        order = ancestors_first([*inputs, *results], operator.attrgetter("inputs"))
        slots = {node: slot for slot, node in enumerate(order)}  # the inputs come first
        self._stored = [stored(node) for node in order[len(inputs) :]]
        self._results = [slots[node] for node in results]
        self._steps, self.nodes = _steps(slots, results), len(order)
        self.has_loops = any(control_of(step.node) for step in self._steps if step.siblings)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The results, which may be views of the inputs and of the leaves' arrays."""
        values: list[Any] = [*arrays, *self._stored]
        try:
            for node, slot, reads, siblings, ufunc, spare, finished in self._steps:
                operands = [values[read] for read in reads]
                if siblings:
                    found = apply_together([*siblings], operands)
                    for place, value in zip(siblings.values(), found, strict=True):
                        values[place] = value
                elif ufunc is None:
                    values[slot] = apply(node, operands)
                elif spare is None:
                    values[slot] = ufunc(*operands)
                else:
                    values[slot] = ufunc(*operands, out=values[spare])
                for read in finished:
                    values[read] = None
        except MemoryError as error:
            raise MemoryError(f"not enough memory for {node}: {error}") from None
        return [values[slot] for slot in self._results]


class Interpreted:
    """A `Program`: a graph made ready to run on inputs of the given shapes.

    If it `compiles_loops`, it leaves the long ones to the compiler.
    """

    is_native = False

    def __init__(
        self,
        outputs: Sequence[Node],
        updates: Mapping[Variable, Node],
        shapes: Mapping[Placeholder, tuple[int, ...]],
        compiles_loops: bool = False,
    ) -> None:
        self._output_count, self._runs = len(outputs), [0]
        self._targets: list[Any] = [*[variable.storage for variable in updates], self._runs]
        self._indices = [*[...] * len(updates), 0]
        results, inputs = lower([*outputs, *updates.values()], shapes)
        self._steps = Steps(inputs, results)
        if self._steps.has_loops:
            results = tightened(results)
            if not compiles_loops:  # the compiler sees to a long one
                results = with_wide_totals(results)
            self._steps = Steps(inputs, results)
        self._results, self._compiles_loops = results, compiles_loops

    def bytes_held(self) -> int:
        return NODE_BYTES * self._steps.nodes

    def attempt(self, arguments: Sequence[Any]) -> None:
        return None

    def compute(self, arrays: Sequence[Array]) -> list[Array]:
        """The outputs, then the variables' next values, as new arrays. Changes nothing."""
        token = numpy_only.set(not self._compiles_loops)
        try:
            with np.errstate(all="ignore"):  # as in compiled code, NaN and infinity are values
                values = self._steps.run(arrays)
        finally:
            numpy_only.reset(token)
        results = []
        for node, value in zip(self._results, values, strict=True):
            try:
                results.append(np.array(value, order="C"))
            except MemoryError as error:
                raise MemoryError(f"not enough memory for {node}: {error}") from None
        return results

    def run(self, arrays: Sequence[Array]) -> list[Any]:
        results = self.compute(arrays)
        # One call into C writes the variables and counts the run, so no signal comes in between.
        results.append(self._runs[0] + 1)  # type: ignore[arg-type]
        any(map(operator.setitem, self._targets, self._indices, results[self._output_count :]))
        return [value if value.ndim else value[()] for value in results[: self._output_count]]

    def scan(self, scan: Scan) -> None:
        outputs = self._results[: self._output_count]
        scan.make_outputs([*map(sizes, outputs)], [node.dtype for node in outputs])
        before = self._runs[0]
        try:
            scan.run_with(self.run)
        finally:  # Ctrl-C may have come between a step's updates and its return
            scan.done = self._runs[0] - before
