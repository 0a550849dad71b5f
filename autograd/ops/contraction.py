"""Sums of products over named axes. Each pair of operands becomes one matrix product."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.shapes import ShapeError, match_sizes, normalise_axes, stretches
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.axes import expand_dims, moveaxis, squeeze, transpose
from autograd.ops.elementwise import cast
from autograd.ops.joining import of_one_dtype, stack, unstack
from autograd.ops.selection import diagonal
from autograd.ops.shape import held_to, product_of, ravel, reshape, shape_of

__all__ = [
    "cross", "dot", "einsum", "inner", "kron", "matvec", "outer", "tensordot", "vdot", "vecdot",
    "vecmat",
]  # fmt: skip

#: An axis's name: a letter, or for the axes under "..." their place counted from the last.
Label = str | int


class Term(NamedTuple):
    """An operand, with a label for each axis."""

    node: Node
    labels: list[Label]

    def arranged(self, *groups: Sequence[Label]) -> Node:
        """The node with its axes in the order of `groups`, each group merged into one axis."""
        order = [self.labels.index(label) for group in groups for label in group]
        node = self.node if order == sorted(order) else transpose(self.node, order)
        if all(len(group) == 1 for group in groups):
            return node
        return reshape(node, [product_of(self.sizes(group)) for group in groups])

    def sizes(self, labels: Sequence[Label]) -> list[Any]:
        extents = shape_of(self.node)
        return [extents[self.labels.index(label)] for label in labels]

    def keeping(self, wanted: Collection[Label]) -> Term:
        """This term, summed over the axes that are not wanted."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        if not axes:
            return self
        total = cast(reduce.sum(self.node, axes), self.node.dtype)
        return Term(total, [label for label in self.labels if label in wanted])


def _contract(left: Term, right: Term, wanted: Collection[Label]) -> Term:
    """The product of two terms, summed over the axes that are not wanted."""
    left, right = left.keeping({*wanted, *right.labels}), right.keeping({*wanted, *left.labels})
    shared = [label for label in left.labels if label in right.labels]
    stacked = [label for label in shared if label in wanted]
    summed = [label for label in shared if label not in wanted]
    rows, columns = ([n for n in term.labels if n not in shared] for term in (left, right))
    if len(summed) > 1:
        right = _matched(right, left, summed)
    each = [[label] for label in stacked]
    first, second = left.arranged(*each, rows, summed), right.arranged(*each, summed, columns)
    product = first @ second if summed else first * second
    if not len(rows) == len(columns) == 1:
        product = reshape(product, left.sizes(stacked + rows) + right.sizes(columns))
    return Term(product, stacked + rows + columns)


def _matched(term: Term, other: Term, labels: Sequence[Label]) -> Term:
    """`term`, held to the sizes of `other` axis by axis: merged axes compare only products."""
    node = term.node
    for label, size in zip(labels, other.sizes(labels), strict=True):
        node = held_to(node, term.labels.index(label), size)
    return Term(node, term.labels)


def _sum_of_products(terms: list[Term], output: list[Label], what: str) -> Node:
    sizes: dict[Label, int | None] = {}
    for node, labels in terms:
        for label, size in zip(labels, node.shape, strict=True):
            try:
                sizes[label] = match_sizes(sizes.get(label), size)
            except ShapeError as error:
                operands = " and ".join(str(term.node) for term in terms)
                raise ShapeError(f"{what} of {operands}: {error}") from None
    terms = [_without_repeats(term) for term in terms]
    while len(terms) > 1:
        left, right = (terms.pop(i) for i in _cheapest_pair(terms, output, sizes))
        terms.append(_contract(right, left, {*output, *[n for t in terms for n in t.labels]}))
    return terms[0].keeping(output).arranged(*[[label] for label in output])


def _cheapest_pair(
    terms: list[Term], output: list[Label], sizes: dict[Label, int | None]
) -> tuple[int, int]:
    """The two terms whose product is smallest, the later one first."""
    uses = Counter(output + [label for term in terms for label in term.labels])

    def result_size(pair: tuple[int, int]) -> Any:
        own = Counter(terms[pair[0]].labels + terms[pair[1]].labels)
        kept = [sizes[label] for label in own if uses[label] > own[label]]
        return product_of([1000 if size is None else size for size in kept])  # a typical batch

    return min(((i, j) for i in range(len(terms)) for j in range(i)), key=result_size)


def _without_repeats(term: Term) -> Term:
    """The diagonal, wherever a term has one label twice."""
    for label in term.labels:
        axes = [axis for axis, other in enumerate(term.labels) if other == label]
        if len(axes) > 1:
            node = held_to(term.node, axes[1], shape_of(term.node)[axes[0]])
            rest = [other for axis, other in enumerate(term.labels) if axis not in axes[:2]]
            term = Term(diagonal(node, 0, *axes[:2]), [*rest, label])
    return term


def _labels(subscripts: str, ndim: int) -> list[Label]:
    before, dots, after = subscripts.partition("...")
    spare = ndim - len(before + after)
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError(f"einsum's subscripts are letters and one '...', not {subscripts!r}")
    if spare < 0 or (spare and not dots):
        raise ShapeError(f"the einsum subscripts {subscripts!r} do not fit {ndim} axes")
    return [*before, *range(-spare, 0), *after]


def _without_stretching(terms: list[Term]) -> list[Term]:
    """The terms without their axes of size 1 that broadcast against longer ones."""
    axes = [list(zip(labels, node.shape, strict=True)) for node, labels in terms]
    long = {label for pairs in axes for label, size in pairs if not stretches(size)}
    result = []
    for (node, labels), pairs in zip(terms, axes, strict=True):
        ones = [i for i, (n, size) in enumerate(pairs) if stretches(size) and n in long]
        ones = [i for i in ones if all(size == 1 for n, size in pairs if n == labels[i])]
        result.append(Term(squeeze(node, ones), [n for i, n in enumerate(labels) if i not in ones]))
    return result


def _spelled(axes: Iterable[Any]) -> str:
    """A list of axes, each a number or `...`, as subscripts."""
    letters = {...: "..."} | dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))
    if not np.iterable(axes) or isinstance(axes, Node) or not {*axes} <= {*letters}:
        raise TypeError(
            "einsum takes a string such as 'ij,jk->ik' and the operands, or each operand followed "
            f"by a list of numbers from 0 to 51; not {axes!r:.80}"
        )
    return "".join([letters[axis] for axis in axes])


def einsum(*operands: Any, dtype: DTypeLike | None = None, optimize: Any = None) -> Node:
    """NumPy's einsum. The order of contraction is always chosen by size, whatever `optimize` is."""
    if isinstance(operands[0], str):
        subscripts, operands = operands[0], operands[1:]
    else:
        subscripts = ",".join(map(_spelled, operands[1::2]))
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
        operands = operands[:-1:2]
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    parts, nodes = inputs.split(","), of_one_dtype(operands, dtype)
    if len(parts) != len(nodes):
        raise ValueError(f"einsum {subscripts!r} needs {len(parts)} operands, not {len(nodes)}")
    terms = [Term(x, _labels(part, x.ndim)) for part, x in zip(parts, nodes, strict=True)]
    uses = Counter(label for term in terms for label in term.labels)
    if not arrow:
        result = "..." + "".join(sorted(n for n in uses if isinstance(n, str) and uses[n] == 1))
    output = _labels(result, len(result.replace("...", "")) + sum(type(n) is int for n in uses))
    if len(set(output)) < len(output) or not set(output) <= set(uses):
        raise ValueError(f"einsum {subscripts!r}: each output label must be an input's, and unique")
    return _sum_of_products(_without_stretching(terms), output, f"einsum {subscripts!r}")


def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    """The sum of products over the last `axes` of `a` and the first of `b`, or over two lists."""
    a, b = of_one_dtype([a, b])
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalise_axes(first, a.ndim), normalise_axes(second, b.ndim)
    if len(first) != len(second):
        raise ShapeError(f"tensordot needs as many axes of {a} as of {b}, not {axes}")
    left: list[Label] = list(range(a.ndim))
    right: list[Label] = [first[second.index(i)] if i in second else ~i for i in range(b.ndim)]
    output = [label for label in left + right if label not in first]
    return _sum_of_products([Term(a, left), Term(b, right)], output, "tensordot")


def dot(a: Any, b: Any) -> Node:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    left, right = as_node(a), as_node(b)
    if not left.ndim or not right.ndim:
        return left * right
    return tensordot(left, right, (-1, -2)) if right.ndim > 2 else left @ right


def inner(a: Any, b: Any) -> Node:
    """The sum of products over the last axis of each."""
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


def outer(a: Any, b: Any) -> Node:
    """Every element of `a` times every element of `b`, as a matrix."""
    return expand_dims(ravel(a), 1) * expand_dims(ravel(b), 0)


def vdot(a: Any, b: Any) -> Node:
    """The sum of products of all elements, in row-major order."""
    return ravel(a) @ ravel(b)


def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Node:
    """The sums of products along one axis. The other axes broadcast."""
    first, second = (moveaxis(x, axis, -1) for x in of_one_dtype([x1, x2]))
    return reduce.sum(first * held_to(second, -1, shape_of(first)[-1]), -1, first.dtype)


def matvec(x1: Any, x2: Any) -> Node:
    """Matrices times vectors, whose leading axes broadcast."""
    return squeeze(as_node(x1) @ expand_dims(x2, -1), -1)


def vecmat(x1: Any, x2: Any) -> Node:
    """Vectors times matrices, whose leading axes broadcast."""
    return squeeze(expand_dims(x1, -2) @ x2, -2)


def kron(a: Any, b: Any) -> Node:
    """Each element of `a`, replaced by its product with all of `b`."""
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = (expand_dims(x, range(ndim - np.ndim(x))) for x in (a, b))
    product = expand_dims(a, range(1, 2 * ndim, 2)) * expand_dims(b, range(0, 2 * ndim, 2))
    return reshape(product, [n * m for n, m in zip(shape_of(a), shape_of(b), strict=True)])


def _components(x: Any, axis: int) -> list[Node]:
    vectors = moveaxis(x, axis, -1)
    if vectors.shape[-1] not in (3, None):
        raise ShapeError(f"cross takes vectors of 3 elements, unlike axis {axis} of {as_node(x)}")
    return unstack(held_to(vectors, -1, 3), -1)


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Node:
    """The cross products of vectors of three. `axis` stands for all three of the other axes."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = _components(a, axisa), _components(b, axisb)
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)
