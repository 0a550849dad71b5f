"""What the transforms share: arrays become nodes, and results become arrays where they can."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from autograd import trees
from autograd.core.arrays import FLOAT64, Array, as_array
from autograd.core.leaves import Placeholder, constant
from autograd.core.methods import holds_nodes
from autograd.core.overwrites import Overwrites, overwrites, returned
from autograd.core.taping import stop_taping
from autograd.core.walks import copy_onto, nodes_in, oldest, parents_since, topological_order
from autograd.graph import Node, as_node
from autograd.ops.elementwise import cast, identity
from autograd.ops.random import RandomState
from autograd.transforms.conversions import OBJECTS_REMEDY, NoValueError
from autograd.transforms.programs import Derive, program_for
from autograd.transforms.values import current, repeated

#: Whether a transform is calling its function at this moment.
tracing: ContextVar[bool] = ContextVar("tracing", default=False)

#: The inputs of the loop bodies that have been traced, by serial number. Nothing can feed those.
escaped: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()

#: NumPy's ways to say that a function does not work on an array of objects.
_ABOUT_OBJECTS = re.compile(r"dtype\('O'\)|has no callable|not supported for the input types")


class Trace:
    """One call of a transformed function, with these arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.values: dict[Placeholder, Array] = {}
        self.symbolic = any(map(holds_nodes, trees.leaves(arguments, trees.no_fields)))

    def node_for(self, value: Any, floating: bool = False) -> Node:
        """A new node for an argument, so that nested derivatives never share their variable."""
        if holds_nodes(value):
            value, self.symbolic = as_node(value), True
            widen = floating and value.dtype.kind != "f"
            return cast(value, FLOAT64) if widen else identity(value)
        array = as_argument(value)
        if floating and array.dtype.kind != "f":
            array = array.astype(FLOAT64)
        node = Placeholder(array.shape, array.dtype, None)
        self.values[node] = array
        return node

    def call(self, f: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Call `f` to build a graph that will serve many calls, examples or turns."""
        stop_taping()
        token = repeated.set(True)
        try:
            return call_traced(lambda: returned(f(*arguments, **options)))
        finally:
            repeated.reset(token)

    def order_if_closed(self, outputs: Any) -> list[Node] | None:
        """Their order. None if someone outside may yet feed or differentiate these nodes."""
        if self.symbolic:
            return None
        # At first the walk ends at older nodes: in a loop, they stand for all the turns before.
        start = oldest(self.values)
        order = topological_order(outputs, parents_since(start))
        ends = [node for node in order if not node.inputs or node.serial < start]
        if any(node.is_open and node not in self.values for node in ends):
            refuse_escaped(ends)
            return None
        if any(node.inputs for node in ends):
            order = topological_order(outputs)
        # An enclosing derivative's argument need not be open: it may be built from constants.
        if (enclosing := current.get()) and not enclosing.wrt.isdisjoint(order):
            return None
        # Within another transform, a draw made now would be shared by all its calls or examples.
        return None if tracing.get() and RandomState in map(type, order) else order

    def finish(self, traced: Any, derive: Derive, recipe: Hashable = None) -> Any:
        """`derive(traced)`, as nodes if the trace is open, and otherwise as arrays.

        A `recipe` says which `derive` this is. The program is then kept for equal graphs, and
        most calls cost only the trace and the arithmetic.
        """
        if (order := self.order_if_closed(traced)) is None:
            return self._as_graph(derive(traced), self.values.values())[0]
        program, inputs = program_for(traced, order, derive, recipe, fed=())
        return program.run(self._arrays_for(inputs))

    def _arrays_for(self, leaves: Sequence[Any]) -> list[Array]:
        return [self.values[x] if x.is_open else x.value for x in leaves]

    def _as_graph(self, results: Any, arguments: Iterable[Any]) -> tuple[Any, dict[Node, Node]]:
        """`results` over constants in place of the arguments, and the nodes copied for that."""
        copies: dict[Node, Node] = {
            x: value if isinstance(value, Node) else constant(value)
            for x, value in zip(self.values, arguments, strict=True)
        }
        if copies:
            results = trees.with_leaves(
                results, copy_onto(nodes_in(results), copies, oldest(copies))
            )
        return results, copies


def refuse_escaped(nodes: Iterable[Node]) -> None:
    for node in nodes if escaped else ():
        if node.serial in escaped:
            raise TypeError(
                f"the result uses {node} from within a loop's body, where it has a value for each "
                "turn. Return what you need from the body: as part of the state, or as scan's y"
            )


def call_traced(call: Callable[[], Any]) -> Any:
    tokens = tracing.set(True), overwrites.set(Overwrites())
    try:
        return call()
    except ValueError as error:
        # For `array[0] = node`, NumPy hides the reason behind "setting an element with a sequence".
        if isinstance(error.__cause__, NoValueError):
            raise NoValueError(*error.__cause__.args).with_traceback(error.__traceback__) from None
        raise
    except TypeError as error:
        if _ABOUT_OBJECTS.search(str(error)) and not hasattr(error, "__notes__"):
            error.add_note(OBJECTS_REMEDY)
        raise
    finally:
        tracing.reset(tokens[0])
        overwrites.reset(tokens[1])


def as_argument(value: Any) -> Array:
    """An argument as an array. A node stands in for it, so it must mean what an array means."""
    if type(value) is not np.ndarray and hasattr(value, "to_numpy"):
        raise TypeError(
            f"an argument is a {type(value).__name__}, but the function would get it without its "
            "labels, and with NumPy's meaning of mean, std and the like. Pass its .to_numpy()"
        )
    if isinstance(value, np.matrix):
        raise TypeError(
            "an argument is an np.matrix, but the function would get it with an array's meaning "
            "of * and **. Pass np.asarray(matrix), and multiply with @"
        )
    return as_array(value, what="an argument")


def as_nodes(tree: Any) -> Any:
    """What a function returned, with its numbers and arrays as constants."""
    return trees.map_leaves(as_node, tree)
