"""An ONNX graph under construction, with tensors that can be combined like arrays."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

_BOOLEAN_RESULTS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"}
_MOST_BYTES = 2**31 - 1  # of a protobuf message


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._names: set[str] = set()
        self._uses: collections.Counter[str] = collections.Counter()
        self._literals: dict[tuple[Any, ...], Tensor] = {}
        self._stored: dict[int, tuple[Tensor, Any]] = {}  # with the array, so that its id lasts
        self._bytes = 0

    def unique(self, wanted: str) -> str:
        """`wanted`, with a number added if it is taken."""
        name = wanted
        while name in self._names or not name:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._names.add(name)
        return name

    def reserve(self, wanted: Sequence[str]) -> list[str]:
        """Unique names for all at once, so that a repeat's number never takes another's name."""
        firsts = {name: self.unique(name) for name in dict.fromkeys(wanted)}
        return [firsts.pop(name, "") or self.unique(name) for name in wanted]

    def stored(self, value: Any, name: str) -> Tensor:
        """An array that is kept in the file. Equal constants share one."""
        if id(value) in self._stored:
            return self._stored[id(value)][0]
        self._bytes += value.nbytes
        if self._bytes > _MOST_BYTES:
            raise ValueError(f"an ONNX file holds at most 2 GiB, and {name} takes it past that")
        tensor = Tensor(self, self.unique(name), value.dtype)
        self.initializers.append(numpy_helper.from_array(value, tensor.name))
        self._stored[id(value)] = tensor, value
        return tensor

    def tensor(self, value: Any, dtype: DTypeLike = "int64") -> Tensor:
        """A tensor as it is. Numbers are stored, once each."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._literals:
            self._literals[key] = self.stored(array, "constant")
        return self._literals[key]

    def vector(self, sizes: Sequence[Any]) -> Tensor:
        """A shape, from numbers and scalar tensors."""
        if not any(isinstance(size, Tensor) for size in sizes):
            return self.tensor(sizes)
        first, *rest = [self.tensor(n).cast("int64").op("Unsqueeze", [0]) for n in sizes]
        return first.op("Concat", *rest, axis=0) if rest else first

    def add(
        self, kind: str, inputs: Sequence[Tensor], dtype: DTypeLike, name: str = "", **options: Any
    ) -> Tensor:
        """Append a node, and return its result."""
        return self.add_joint(kind, inputs, [dtype], name, **options)[0]

    def add_joint(
        self,
        kind: str,
        inputs: Sequence[Tensor],
        dtypes: Sequence[DTypeLike],
        name: str = "",
        **options: Any,
    ) -> list[Tensor]:
        """The same for a node with several results."""
        results = [Tensor(self, self.unique(name or kind), dtype) for dtype in dtypes]
        taken, given = [x.name for x in inputs], [y.name for y in results]
        self.nodes.append(helper.make_node(kind, taken, given, given[0], **options))
        return results

    @contextlib.contextmanager
    def apart(self) -> Iterator[list[onnx.NodeProto]]:
        """The nodes that this block appends go in a list of their own, for a subgraph."""
        outside, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outside

    def expose(self, outputs: Mapping[str, Tensor]) -> None:
        """Give tensors their public names. Renaming beats Identity, which optimisers trip over."""
        computed = {name for node in self.nodes for name in node.output}
        renamed: dict[str, str] = {}
        for name, tensor in outputs.items():
            if tensor.name in computed and tensor.name not in renamed:
                renamed[tensor.name] = name
            else:
                self.nodes.append(helper.make_node("Identity", [tensor.name], [name], name))
        _rename(self.nodes, renamed)


def _rename(nodes: Iterable[onnx.NodeProto], renamed: Mapping[str, str]) -> None:
    for node in nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        for attribute in node.attribute:
            _rename(attribute.g.node, renamed)


def _operator(kind: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda x, y: x.op(kind, x.like(y))


class Tensor:
    """A value in the graph. Its operators append nodes, and promote nothing."""

    def __init__(self, writer: Writer, name: str, dtype: DTypeLike) -> None:
        self.writer, self.name, self.dtype = writer, name, np.dtype(dtype)

    def op(self, kind: str, *others: Any, **options: Any) -> Tensor:
        """The ONNX op `kind` of this tensor and `others`, among which numbers are int64."""
        dtype = "bool" if kind in _BOOLEAN_RESULTS else self.dtype
        return self.writer.add(kind, [self, *map(self.writer.tensor, others)], dtype, **options)

    def like(self, value: Any) -> Tensor:
        """Numbers as a tensor of this one's dtype."""
        return self.writer.tensor(value, self.dtype)

    def cast(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        return self.writer.add("Cast", [self], dtype, to=element_type(dtype))

    def as_bfloat16(self) -> Tensor:
        """Rounded to that, in its own dtype."""
        rounded = self.op("Cast", to=onnx.TensorProto.BFLOAT16)
        return rounded.op("Cast", to=element_type(self.dtype))

    def widened(self, *, wrapping: bool = False) -> Tensor:
        """Booleans and rare integers as int64, since runtimes lack many kernels for them.

        uint64 fits too if the op is `wrapping`: if it does the same to the bits of both.
        """
        common = self.dtype.kind == "f" or self.dtype == "int32"
        return self if common or (self.dtype == "uint64" and not wrapping) else self.cast("int64")

    def choose(self, if_true: Any, if_false: Any) -> Tensor:
        """`where(self, if_true, if_false)`. One of the two may be a number."""
        like = if_true if isinstance(if_true, Tensor) else if_false
        choices = [like.like(x).widened(wrapping=True) for x in (if_true, if_false)]
        return self.writer.add("Where", [self, *choices], choices[0].dtype).cast(like.dtype)

    def shape(self, **span: Any) -> Tensor:
        return self.writer.add("Shape", [self], "int64", **span)

    def size(self, axis: int) -> Tensor:
        return self.shape().op("Gather", axis)

    def reshape(self, shape: Any) -> Tensor:
        return self.op("Reshape", shape, allowzero=1)

    def flat(self) -> Tensor:
        return self.op("Reshape", [-1])

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    def __invert__(self) -> Tensor:
        return self.op("Not" if self.dtype == "bool" else "BitwiseNot")

    __add__, __sub__ = _operator("Add"), _operator("Sub")
    __mul__, __truediv__ = _operator("Mul"), _operator("Div")
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    equals, maximum, minimum = _operator("Equal"), _operator("Max"), _operator("Min")
