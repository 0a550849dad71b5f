"""Format 2: the classes and functions that data can name, and the fields of each class.

An op goes by the name and the parameters that it declares, and a function by its public name.
tests/fixtures/format-2/schema.txt pins them all: a change to one is a change of the format.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from autograd import loops, ops  # noqa: F401 (it declares ops too)
from autograd.core.leaves import Placeholder, Variable
from autograd.core.structure import Body
from autograd.core.walks import topological_order
from autograd.files.forms import Form
from autograd.graph import BUILT_IN_OPS, Node, Op
from autograd.ops.shape import Shaped
from autograd.transforms.batching import Mapped

VERSION = 2
#: The dtypes that the table of arrays has. An array of any other goes there as its bytes.
TABLE_DTYPES = frozenset(map(np.dtype, "?bhiqBHIQefd"))

#: A parameter has the same type in every op that has it.
_PARAMETERS: dict[str, Any] = {
    "axis": Integral,
    "axes": Sequence[Integral],
    "keepdims": Integral | np.bool_,
    "shape": Sequence[Integral | None],
    "spans": Sequence[Sequence[Integral | None]],
    "key": Sequence[Integral | str | Sequence[Integral | None] | None],
    "dtype": str | np.dtype | type,
    "order": Real,
    "error": str,
    "precision": str | None,
    "op": Op,
    "mapped": Sequence[bool],
}
_PLAIN: dict[str, Any] = {"bool": bool, "int": Integral, "float": Real, "str": str, "Body": Body}
_PLAIN["int | None"] = Integral | None


def _type_of(op: type[Op], parameter: str) -> Any:
    """The listed type, or else the plain one that the op's annotation names."""
    annotated = {
        k: x for base in op.__mro__[::-1] for k, x in inspect.get_annotations(base).items()
    }
    return _PARAMETERS.get(parameter) or _PLAIN[annotated[parameter]]


def operand_limits(op: type[Op]) -> tuple[int, float]:
    count = op.operand_count
    count = getattr(getattr(op, "ufunc", None), "nin", 1) if count is None else count
    return (count, count) if isinstance(count, int) else (count[0], count[1] or math.inf)


def _closed(body: Body) -> None:
    inputs = {x for x in body.inputs if type(x) is Placeholder}
    leaves = {x for x in topological_order(body.outputs) if isinstance(x, Placeholder | Variable)}
    if len(inputs) != len(body.inputs) or not leaves <= inputs:
        raise ValueError("a body's inputs must be distinct placeholders, and all that it reads")


KNOWN: dict[str, Any] = {
    "Op": Form(Op),
    "Body": Form(Body, dict.fromkeys(["inputs", "outputs"], Sequence[Node]), _closed, ("_key",)),
    **{
        name: Form(op, {parameter: _type_of(op, parameter) for parameter in op.parameter_names})
        for name, op in BUILT_IN_OPS.items()
    },
    **{name: value for name, value in vars(ops).items() if inspect.isfunction(value)},
    # Types that are held as values: `np.float32` for a dtype, `list` by a defaultdict.
    **{f"python.{kind.__name__}": kind for kind in (bool, int, float, str, list, dict)},
    **{f"numpy.{dtype.name}": getattr(np, dtype.name) for dtype in TABLE_DTYPES},
}


def check_inputs(op: Any, inputs: Sequence[Node]) -> None:
    """Raise unless a built-in op, with its parameters, can take these. Shapes are for `infer`."""
    name = op.built_in
    if name is None:
        return
    least, most = operand_limits(type(op))
    if name == "Result":
        check_inputs(op.op, inputs)
    elif name == "Index":
        least = most = 1 + op.key.count("array")
    elif isinstance(op, Mapped):
        least = most = len(op.mapped)
    sizes = op.shape.count(None) if isinstance(op, Shaped) else 0
    if not least <= len(inputs) - sizes <= most:
        raise ValueError(f"{op!r:.200} cannot take {len(inputs)} inputs")
    if "axis" in op.parameter_names or "axes" in op.parameter_names:
        axes = op.axes if "axes" in op.parameter_names else [op.axis]
        rank = inputs[0].ndim + len(axes) * (name in ("ExpandDims", "Stack"))
        distinct = {axis for axis in axes if 0 <= axis < rank}
        if len(distinct) != len(axes) or (name == "Transpose" and len(axes) != rank):
            raise ValueError(f"the axes of {op!r:.200} do not fit the shape {inputs[0].shape}")
