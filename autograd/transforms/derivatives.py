"""Derivatives of Python functions. All come from the one reverse sweep."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from autograd import trees
from autograd.backward import pull_back, push_forward, seed_for
from autograd.core.leaves import Placeholder
from autograd.core.methods import holds_nodes
from autograd.core.overwrites import returned
from autograd.core.shapes import ShapeError, compatible, element_count
from autograd.graph import Node, as_node
from autograd.ops.axes import moveaxis
from autograd.ops.elementwise import cast
from autograd.ops.reduce import as_float
from autograd.ops.shape import Positions, product_of, reshape, shape_of
from autograd.ops.state import without_updates
from autograd.transforms.batching import batched, with_batch_axis
from autograd.transforms.eager import EagerTrace
from autograd.transforms.replay import likeness
from autograd.transforms.tracing import as_argument, as_nodes

Function: TypeAlias = Callable[..., Any]
ArgNums: TypeAlias = int | Sequence[int]


def _traced(
    trace: EagerTrace,
    f: Function,
    argnums: Any,
    has_aux: bool,
    arguments: Any,
    options: Any,
    *more: Any,
) -> Any:
    """The nodes for the chosen arguments, for the result and its auxiliary part, and `more`."""
    is_one = type(argnums) is int or not isinstance(argnums, Iterable)
    given, places = list(arguments), [argnums] if is_one else argnums
    count, argument = len(given), functools.partial(trace.node_for, floating=True)
    for place in places:
        if not -count <= place < count:
            raise TypeError(f"argnums is {argnums}, but there are {count} positional arguments")
    for place in {place % count for place in places}:
        given[place] = trees.map_leaves(argument, given[place], _independent_fields)
    inputs = given[argnums] if is_one else tuple([given[place] for place in places])
    # f gets containers of its own, because it may change them.
    for place in places:
        given[place] = trees.map_leaves(as_node, given[place])

    def as_graph() -> Any:
        result, aux = returned(f(*given, **options)), None
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    f"with has_aux, the function must return a pair, not {result!r:.200}"
                )
            result, aux = result[0], as_nodes(result[1])
        return inputs, trees.map_leaves(_as_output, result), aux, *more

    return trace.call_once(as_graph)


def _as_output(value: Any) -> Node:
    return value if isinstance(value, Node) else as_float(value)


def _independent_fields(instance: Any) -> Sequence[str]:
    """Those of a dataclass that are differentiated. None may have been computed from another."""
    names = trees.numeric_fields(instance)
    if derived := set(names) - {field.name for field in dataclasses.fields(instance) if field.init}:
        raise TypeError(
            f"{type(instance).__name__}.{min(derived)} is not given to the constructor, so no "
            "gradient could reach the fields that it was computed from. Make it a property, or "
            'mark a constant with field(init=False, metadata={"static": True})'
        )
    return names


def _transform(
    f: Function, argnums: ArgNums, has_aux: bool, derive: Callable[[Any, Any], Any]
) -> Function:
    """A function that returns `derive(inputs, outputs)` for a trace of `f`, and its aux."""
    alike = derive, likeness(f)

    def derive_with_aux(traced: Any) -> Any:
        return derive(*traced[:2]), traced[2]

    @functools.wraps(f)
    def transformed(*arguments: Any, **options: Any) -> Any:
        trace = EagerTrace(arguments, options, likeness=alike)
        traced = _traced(trace, f, argnums, has_aux, arguments, options)
        result, aux = trace.finish(traced, derive_with_aux, recipe=derive)
        return (result, aux) if has_aux else result

    return transformed


def _gradient(inputs: Any, loss: Any) -> Any:
    if not isinstance(loss, Node):
        raise TypeError(
            f"the function must return one scalar, not {loss!r:.200}: "
            "pass has_aux=True for a pair (loss, aux), or use ag.jacobian"
        )
    return trees.with_leaves(inputs, pull_back([loss], [seed_for(loss)], trees.leaves(inputs)))


def _value_and_gradient(inputs: Any, loss: Any) -> Any:
    return loss, _gradient(inputs, loss)


def grad(f: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """The gradient of the scalar function `f`, for the argument or arguments at `argnums`.

    With `has_aux`, `f` returns `(loss, aux)` and the result is `(gradient, aux)`.
    """
    return _transform(f, argnums, has_aux, _gradient)


def value_and_grad(f: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, giving `(value, gradient)`; with `has_aux`, `((value, aux), gradient)`."""
    both = _transform(f, argnums, has_aux, _value_and_gradient)

    @functools.wraps(f)
    def regrouped(*arguments: Any, **options: Any) -> Any:
        (value, gradient), aux = both(*arguments, **options)
        return (value, aux), gradient

    return regrouped if has_aux else both


def _along_each_element(x: Node, products: Callable[[Node], list[Node]]) -> list[Node]:
    """`products` of every unit vector shaped like `x`, along a new first axis."""
    direction, sizes = Placeholder(x.shape, as_float(x).dtype, None), shape_of(x)
    count, results = product_of(sizes), products(direction)
    units = Positions.to([count] + [1] * x.ndim) == Positions.to([1, *sizes])
    stacks = batched(results, {direction: cast(units, direction.dtype)})
    return [with_batch_axis(*pair, count) for pair in zip(stacks, results, strict=True)]


def _by_rows(xs: list[Node], ys: list[Node]) -> list[list[Node]]:
    """The Jacobian's blocks for each output, with one batched reverse sweep apiece."""
    return [_along_each_element(y, lambda seed, y=y: pull_back([y], [seed], xs)) for y in ys]  # type: ignore[misc]


def _by_columns(xs: list[Node], ys: list[Node]) -> list[list[Node]]:
    """The same blocks, with one batched forward product for each input."""
    columns = [_along_each_element(x, lambda v, x=x: push_forward(ys, [x], [v])) for x in xs]  # type: ignore[misc]
    return [[moveaxis(column[i], 0, -1) for column in columns] for i in range(len(ys))]


def _total_size(nodes: list[Node]) -> int:
    # An unknown size is usually a batch, and so larger than the others.
    return sum(element_count(1000 if n is None else n for n in x.shape) or 0 for x in nodes)


def _jacobian(inputs: Any, outputs: Any) -> Any:
    xs, ys = trees.leaves(inputs), trees.leaves(outputs)
    try:
        blocks = (_by_columns if _total_size(xs) < _total_size(ys) else _by_rows)(xs, ys)
    except NotImplementedError:  # forward mode differentiates the rules, which a user's may forbid
        blocks = _by_rows(xs, ys)
    rows = [
        [
            cast(reshape(block, shape_of(y) + shape_of(x)), np.promote_types(x.dtype, y.dtype))
            for x, block in zip(xs, row, strict=True)
        ]
        for y, row in zip(ys, blocks, strict=True)
    ]
    return trees.with_leaves(outputs, [trees.with_leaves(inputs, row) for row in rows])


def _hessian(inputs: Any, outputs: Any) -> Any:
    scalar = isinstance(outputs, Node) and not outputs.shape
    return _jacobian(inputs, (_gradient if scalar else _jacobian)(inputs, outputs))


def jacobian(f: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """All first derivatives of `f`, shaped as its result followed by its argument."""
    return _transform(f, argnums, has_aux, _jacobian)


def hessian(f: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """All second derivatives of `f`, shaped as its result followed by its argument twice."""
    return _transform(f, argnums, has_aux, _hessian)


def _value_and_tangent(traced: Any) -> Any:
    inputs, outputs, aux, tangents = traced
    pushed = push_forward(trees.leaves(outputs), trees.leaves(inputs), tangents)
    return outputs, trees.with_leaves(outputs, pushed), aux


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`f(*primals)` and its derivative along `tangents`; with `has_aux`, the aux as well."""
    if not isinstance(primals, tuple | list):
        raise TypeError("jvp takes tuples of arguments and of tangents, as in jvp(f, (x,), (v,))")
    trace = EagerTrace(primals, tangents, likeness=("jvp", likeness(f)))
    directions = [trace.node_for(v) for v in trees.leaves_at(primals, tangents, "jvp's tangents")]
    traced = _traced(trace, f, range(len(primals)), has_aux, primals, {}, directions)
    for x, direction in zip(trees.leaves(traced[0]), directions, strict=True):
        if not compatible(x.shape, direction.shape):
            raise ShapeError(f"a tangent has shape {direction.shape}, but its primal has {x.shape}")
    return trace.finish(traced, _value_and_tangent, "jvp")[: 2 + has_aux]


def _pulled(traced: Any) -> Any:
    inputs, outputs, seeds = traced
    return trees.with_leaves(inputs, pull_back(trees.leaves(outputs), seeds, trees.leaves(inputs)))


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`f(*primals)`, and a function from a cotangent of that to a tuple of the primals' gradients.

    With `has_aux`, the aux comes third.
    """
    # The pull-back runs later, and must still see this call's arguments and random draws.
    primals = trees.map_leaves(lambda x: x if holds_nodes(x) else as_argument(x).copy(), primals)
    trace = EagerTrace(primals)
    inputs, outputs, aux = _traced(trace, f, range(len(primals)), has_aux, primals, {})
    trace.symbolic = trace.order_if_closed((outputs, aux)) is None
    frozen = outputs if trace.symbolic else without_updates(outputs)

    def pullback(cotangent: Any) -> Any:
        later = EagerTrace(cotangent)
        later.continue_from(trace)
        seeds = [later.node_for(v) for v in trees.leaves_at(frozen, cotangent, "the cotangent")]
        return later.finish((inputs, frozen, seeds), _pulled, "vjp")

    value, aux = trace.finish((outputs, aux), lambda results: results, "value")
    return (value, pullback, aux) if has_aux else (value, pullback)
