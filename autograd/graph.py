"""The graph: a node is an op applied to other nodes."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from autograd.core import provenance
from autograd.core.arrays import Array, DType, as_array, as_dtype
from autograd.core.frozen import frozen
from autograd.core.methods import ArrayMethods, holds_nodes, stacked
from autograd.core.overwrites import overwrites
from autograd.core.shapes import Shape, ShapeError
from autograd.core.taping import taped

serials = itertools.count()
#: The library's op classes, by the names that they declare.
BUILT_IN_OPS: dict[str, type[Op]] = {}


class Op:
    """An operation. Calling an instance on nodes or arrays builds a node.

    A primitive defines `infer`, `forward` and `backward`. A composite defines `expand` instead,
    and `backward` only if it has a better rule than differentiating the expansion. An op's
    instance attributes are its parameters, and do not change.

    The library's ops declare themselves, as in `class Slice(Op, built_in="Slice")`, and list their
    parameters as annotations. Rules, caches, files and exports go by that name and that list.
    """

    #: The name under which this very class is declared. None for a user's op, even a subclass.
    built_in: ClassVar[str | None] = None
    parameter_names: ClassVar[tuple[str, ...]] = ()
    #: How many it takes, or the least and the most. Undeclared: as many as its ufunc, or else one.
    operand_count: ClassVar[Any] = None
    #: `backward` may return a gradient of the broadcast shape; the sweep sums it down.
    broadcasts: ClassVar[bool] = False
    #: Every element of the result is an element of the first input.
    rearranges: ClassVar[bool] = False

    def __init_subclass__(cls, built_in: Any = None, operands: Any = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.built_in, cls.operand_count = built_in, operands
        if "__call__" in vars(cls):
            cls.__call__ = taped(cls.__call__)  # type: ignore[method-assign]
        if built_in is not None:
            declared = [inspect.get_annotations(base) for base in reversed(cls.__mro__)]
            names = [
                name for some in declared for name in some if "ClassVar" not in str(some[name])
            ]
            cls.parameter_names, BUILT_IN_OPS[built_in] = tuple(names), cls
        elif "forward" in vars(cls) and "expand" not in vars(cls):
            cls.expand = Op.expand  # type: ignore[method-assign]  # a parent's would hide `forward`

    def __init__(self, *values: Any, **named: Any) -> None:
        if not (names := self.parameter_names):  # a user's op may have other bases
            return super().__init__(*values, **named)
        self.__dict__.update(zip(names, values))  # noqa: B905  # a keyword triples its cost
        if named or len(values) != len(names):
            rest = names[len(values) :]
            if len(values) > len(names) or not named.keys() <= {*rest}:
                raise TypeError(f"the parameters of {type(self).__name__} are {list(names)}")
            for name in rest:
                setattr(self, name, named[name] if name in named else getattr(self, name))

    @taped
    def __call__(self, *inputs: Any) -> Node:
        return Node(self, tuple([as_node(value) for value in inputs]))

    def infer(self, *inputs: Node) -> tuple[Shape, Any]:
        """The result's shape and dtype, from those of the inputs. Raises ShapeError."""
        raise NotImplementedError(f"{self.name} must define infer or expand")

    def forward(self, *arrays: Array) -> Any:
        """The result, on NumPy arrays."""
        raise NotImplementedError(f"{self.name} must define forward or expand")

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        """The gradient for `node.inputs[index]`, given `grad` for `node`. None means zero."""
        raise NotImplementedError(f"{node} has no derivative: {self.name} must define backward")

    def expand(self, *inputs: Node) -> Node:
        """The same result, built from other ops."""
        raise NotImplementedError

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        """`node` for many examples at once, along a new first axis. Optional: see `vmap`.

        The `inputs` that are `mapped` have that axis too; all examples share the others.
        """
        return None

    def replace(self, **parameters: Any) -> Self:
        """The same op with some parameters changed."""
        changed = copy.copy(self)
        vars(changed).update(parameters)
        return changed

    @property
    def name(self) -> str:
        return self.built_in or type(self).__name__

    def __repr__(self) -> str:
        parameters = ", ".join(f"{key}={value!r}" for key, value in vars(self).items())
        return f"{self.name}({parameters})"


class Node(ArrayMethods):
    """An array that has a shape and a dtype now, and a value when the graph runs."""

    __slots__ = (
        "__weakref__",
        "_shape",
        "dtype",
        "expansion",
        "inner",
        "inputs",
        "is_open",
        "name",
        "op",
        "origin",
        "scope",
        "serial",
        "source",
        "weak",
    )

    op: Op
    inputs: tuple[Node, ...]
    _shape: Shape
    dtype: DType
    name: str | None
    scope: tuple[str, ...]
    source: provenance.Source  # the user's line that built this node
    origin: Node | None  # for a node of a backward pass, the node whose rule built it
    expansion: Node | None  # for a composite op, the same value in simpler ops
    serial: int  # counts nodes as they are built, so it is larger than any ancestor's
    is_open: bool  # whether it depends on a placeholder or a variable, random streams aside
    inner: bool  # whether this node is part of an expansion
    weak: bool  # whether, like a Python number, it never widens float32: sizes are weak

    def __init__(self, op: Op, inputs: tuple[Node, ...], like: Node | None = None) -> None:
        """A node that takes the place of another is labelled `like` that one."""
        self.op, self.inputs, self.expansion, self.is_open = op, inputs, None, False
        for parent in inputs:
            if parent.is_open:
                self.is_open = True
                break
        if like is None:
            self.scope, source, self.origin, self.inner = provenance.context.get()
            self.name, self.weak = None, False
        else:
            self.scope, source, self.origin = like.scope, like.source, like.origin
            self.inner, self.name, self.weak = like.inner, like.name, like.weak
        self.source = source or provenance.calling_line()
        try:
            if type(op).expand is Op.expand:
                self._infer()
            else:
                self._expand()
        except ShapeError as error:
            raise self._shape_error(error) from None
        self.serial = next(serials)
        if source is None and (noted := overwrites.get()):
            noted.check(inputs, self)

    def _infer(self) -> None:
        inferred = self.op.infer(*self.inputs)
        try:
            shape, dtype = inferred
            self._shape = tuple(shape)
        except (TypeError, ValueError):
            raise TypeError(
                f"{self.op.name}.infer must return (shape, dtype), not {inferred!r:.80}"
            ) from None
        is_checked = self.inputs and dtype is self.inputs[-1].dtype
        self.dtype = dtype if is_checked else as_dtype(dtype)

    def _expand(self) -> None:
        inside = provenance.Context(self.scope, self.source, self.origin, inner=True)
        token = provenance.context.set(inside)
        try:
            self.expansion = as_node(self.op.expand(*self.inputs))
        finally:
            provenance.context.reset(token)
        self._shape, self.dtype = self.expansion.shape, self.expansion.dtype

    def _shape_error(self, error: ShapeError) -> ShapeError:
        # An error from within an expansion is retold for the op that the user wrote.
        cause = getattr(error, "cause", str(error))
        operands = " and ".join(f"{node.label} {node.shape}" for node in self.inputs[:6])
        operands += " and more" * (len(self.inputs) > 6)
        retold = ShapeError(f"{self.op.name} of {operands}, built at {self.source}: {cause}")
        retold.cause = cause  # type: ignore[attr-defined]
        return retold

    def _set_shape(self, shape: Shape) -> None:
        # NumPy code reshapes by assignment. Here that would misdescribe the value.
        if shape != self._shape:
            raise AttributeError(f"{self} cannot be changed: node.reshape(shape) builds a new one")
        self._shape = shape  # equal, but with sizes marked as fed

    # Every pass reads it, so its getter is no Python code.
    shape: Shape = property(operator.attrgetter("_shape"), _set_shape)  # type: ignore[assignment]

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def named(self, name: str) -> Self:
        """Relabel this node, under the scopes that are open now, and return it."""
        if not isinstance(name, str):
            raise TypeError(f"a node's name is a string, not {name!r}")
        self.name = "/".join((*provenance.context.get().scope, name))
        return self

    @property
    def label(self) -> str:
        """The node's name in quotes, or else its op's name."""
        return self.op.name if self.name is None else repr(self.name)

    def _labels(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", "scope", "source", "inner", "weak")}


class Input(Op):
    """The op of a leaf, which computes nothing."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    @property
    def name(self) -> str:
        return self.kind


_input = functools.cache(Input)


class Leaf(Node):
    """A node with no inputs: a placeholder, a variable or a constant."""

    __slots__ = ()
    opens: ClassVar[bool] = True  # its `is_open`

    def __init__(self, shape: Shape, dtype: Any = "float64", name: str | None = None) -> None:
        self.op, self.inputs = _input(type(self).__name__), ()
        self._shape, self.dtype = tuple(shape), as_dtype(dtype)
        self.scope, source, self.origin, self.inner = provenance.context.get()
        self.source = source or provenance.calling_line()
        self.name, self.expansion, self.weak = None, None, False
        self.serial, self.is_open = next(serials), self.opens
        if name is not None:
            self.named(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments(), (None, self._labels())

    def _arguments(self) -> tuple[Any, ...]:
        """What the constructor needs to make this leaf again."""
        return self.shape, self.dtype, None


class Constant(Leaf):
    """A fixed array. It is `literal` if it was written bare in an expression, like the 2 in x*2."""

    __slots__ = ("literal", "value")
    opens = False

    def __init__(self, value: Any, name: str | None = None, literal: bool = False) -> None:
        value = frozen(as_array(value, None, "an operand" if literal else "a constant's value"))
        super().__init__(value.shape, value.dtype, name)
        self.value, self.literal = value, literal

    def _arguments(self) -> tuple[Any, ...]:
        return self.value, None, self.literal


def as_node(value: Any) -> Node:
    """A node as it is; a number or an array as a literal constant, which copies it.

    Nested lists that hold nodes are stacked, and so is the array that `np.array` makes of them.
    """
    if isinstance(value, Node):
        return value
    return stacked(value) if holds_nodes(value) else Constant(value, literal=True)
