"""What a node gives when Python or NumPy asks for a truth value, a number, an array or a text.

It gives its value if it has one (`values.py`), and no gradient is lost by that.
"""

from __future__ import annotations

import operator
import sys
import types
from typing import Any

import numpy as np

from autograd import ops
from autograd.core.provenance import is_ours
from autograd.graph import Node
from autograd.transforms.values import value_of

OBJECTS_REMEDY = "If NumPy cannot work on np.array([a, b]) of nodes, pass that through ag.as_node"
_STORING = "For `d[i] = node`, write `d = ag.at(d)[i].set(node)`, or use np.stack"
_NO_VALUE = (
    "has no value until the graph runs (only the arguments of a derivative have one, outside jit, "
    "vmap and the body of a loop)"
)

_refused_index = -1  # the id of the node that has just failed to be an index


class NoValueError(TypeError):
    """Python or NumPy needs a node's value, and cannot have it."""


def to_bool(node: Node) -> bool:
    if (value := value_of(node)) is None:
        raise NoValueError(
            f"{node} {_NO_VALUE}, so it is neither true nor false. Choose between values with "
            "ag.where(condition, a, b) and between functions with ag.cond, loop with "
            "ag.while_loop, join conditions with & and |, and compare nodes themselves with `is`"
        )
    return bool(value)


def to_int(node: Node) -> int:
    return int(_whole_value(node))  # flat between its steps, so no gradient is lost


def to_index(node: Node) -> int:
    global _refused_index
    _refused_index = id(node)
    index = operator.index(_whole_value(node))
    _refused_index = -1
    return index


def _whole_value(node: Node) -> Any:
    if (value := value_of(node)) is None:
        raise NoValueError(
            f"{node} {_NO_VALUE}, so it cannot become a Python int. Loop with ag.fori_loop or "
            "ag.while_loop, and in ag.jit list an argument that is a count or a size in "
            "static_argnums. ag.evaluate computes a node's value"
        )
    return value


def to_float(node: Node) -> float:
    if (value := _value_without_gradient(node)) is None:
        raise _refusal(node, "a float", "Use np.* in place of math.*", _STORING, OBJECTS_REMEDY)
    return float(value)


def to_array(node: Node, dtype: Any = None, copy: Any = None) -> Any:
    """A scalar that has no value to give offers itself, so `np.array([a, b])` holds the nodes."""
    global _refused_index
    is_index, _refused_index = _refused_index == id(node), -1  # NumPy tries `to_index` first
    if (value := _value_without_gradient(node)) is not None:
        return np.array(value, dtype)
    if is_index:
        raise _refusal(node, "an index of NumPy's", "Index ag.constant(array) instead")
    if remedy := _in_place_of_scipy():
        raise _refusal(node, "an array for SciPy", remedy)
    if node.shape or not (dtype is None or np.dtype(dtype).hasobject):
        remedy = (
            "Use a node as it is, join nodes with ag.stack, and use ag.constant(array) for an "
            "array whose method is given a node"
        )
        raise _refusal(node, "an array of numbers", remedy, _STORING, OBJECTS_REMEDY)
    holder = np.empty(1, object)
    holder[0] = node
    return holder.reshape(())


def _value_without_gradient(node: Node) -> Any:
    has_gradient = node.dtype.kind == "f" and type(node.op) is not ops.StopGradient
    return None if has_gradient else value_of(node)


def _refusal(node: Node, what: str, *remedies: str) -> NoValueError:
    if value_of(node, decides=False) is None:
        why, last = "it has no value until the graph runs", "ag.evaluate computes its value"
    else:
        why, last = "no gradient could pass", "If none should pass, use ag.stop_gradient(node)"
    return NoValueError(". ".join([f"{node} cannot become {what}: {why}", *remedies, last]))


def _asker() -> Any:
    """The frame that asked: above the caller, its conversion, and the node's method."""
    return sys._getframe(3).f_back or sys._getframe(3)


#: Where our function of the same name would give another result, and raise nothing.
_UNLIKE_SCIPYS = {
    "cholesky": ", with upper=True for the factor that SciPy gives by default",
    "qr": ', with mode="complete" for the factors that SciPy gives by default',
    **dict.fromkeys(["softmax", "log_softmax"], ", with axis=None for SciPy's default"),
}


def _in_place_of_scipy() -> str | None:
    """What to write, if it is a function of SciPy's that asks."""
    frame, outermost = _asker(), None
    while frame and (module := str(frame.f_globals.get("__name__")))[:6] in ("numpy.", "scipy."):
        outermost, frame = frame if module.startswith("scipy") else outermost, frame.f_back
    if outermost is None:
        return None
    if outermost.f_globals["__name__"].startswith("scipy.sparse") and "self" in outermost.f_locals:
        return "For a product with a sparse matrix, use ag.matmul(matrix, node)"
    # A decorator's frame has a name of its own, but holds the function. A distribution is `self`.
    held, ours = outermost.f_locals, sys.modules["autograd"]
    wrapped = [x.__name__ for x in held.values() if isinstance(x, types.FunctionType)]
    owners: dict[str, Any] = {"ag": ours, "np.linalg": np.linalg}
    if "self" in held:
        # A frozen distribution keeps its family, which a call of the family is about to freeze.
        family = type(getattr(held["self"], "dist", held["self"])).__name__
        family = family.removesuffix("_gen").removesuffix("_frozen")
        owners = {f"ag.stats.{family}": getattr(getattr(ours, "stats", None), family, None)}
    for name in outermost.f_code.co_name, *wrapped:
        for prefix, owner in owners.items():
            if not name.startswith("_") and hasattr(owner, name):
                return f"Use {prefix}.{name}{_UNLIKE_SCIPYS.get(name, '')}"
            if name == "__call__" and owner is not None and "self" in held:
                return f"Use {prefix}"
    return "Build it from supported functions, or give it a subclass of ag.Op"


def with_known_shape(key: Any) -> Any:
    """An index with any values that there are for the nodes that decide the result's shape."""
    if isinstance(key, tuple):
        return tuple(map(with_known_shape, key))
    if isinstance(key, slice):
        return slice(*map(_value_or_itself, (key.start, key.stop, key.step)))
    return _value_or_itself(key) if isinstance(key, Node) and key.dtype == bool else key


def _value_or_itself(part: Any) -> Any:
    return value if isinstance(part, Node) and (value := value_of(part)) is not None else part


def to_repr(node: Node) -> str:
    value = _shown_value(node)
    return f"<{_description(node)}{'' if value is None else f' = {value}'}>"


def to_text(node: Node, specification: str = "") -> str:
    if (value := _shown_value(node)) is not None:
        return format(value[()], specification) if specification else str(value)
    if specification:
        raise NoValueError(f"{node} {_NO_VALUE}, so it cannot be formatted as a number")
    return f"<{_description(node)}>"


def _shown_value(node: Node) -> Any:
    """For a node that the user prints. The library's own messages only describe a node."""
    is_message = is_ours(_asker().f_code.co_filename)
    return None if is_message else value_of(node, decides=False)


def _description(node: Node) -> str:
    name = "" if node.name is None else f" {node.name!r}"
    return f"{node.op.name}{name} {node.shape} {node.dtype} from {node.source}"
