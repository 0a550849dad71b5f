"""What the data can hold. Writer and reader ask the same rules, so all that is written reads."""

from __future__ import annotations

import collections
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MemberDescriptorType
from typing import Any

import numpy as np

from autograd import ops
from autograd.core.arrays import DType
from autograd.core.leaves import Placeholder, Variable
from autograd.graph import BUILT_IN_OPS, Constant, Input, Node, Op
from autograd.ops.random import RandomState

MAX_NESTING = 50  # of containers and objects within each other; graphs may have any depth
LEAF_KINDS = {
    "placeholder": Placeholder,
    "random_state": RandomState,
    "variable": Variable,
    "constant": Constant,
}
MAPPINGS = {"dict": dict, "ordered_dict": collections.OrderedDict, "counter": collections.Counter}
#: The dtypes that the table of arrays has. An array of any other goes there as its bytes.
TABLE_DTYPES = frozenset(map(np.dtype, "?bhiqBHIQefd"))


class Names:
    """The functions and classes that data can name: the library's are `known`, a user's custom."""

    def __init__(self, known: Mapping[str, Any] | None, custom: Any) -> None:
        given = _ops() | dict(known or {})
        #: Instances of these classes, and of their subclasses, are stored by their attributes.
        self.classes = tuple([thing for thing in given.values() if isinstance(thing, type)])
        self.known, self.custom = _value_types() | given, _by_name(custom)
        self.known_by_id = {id(thing): name for name, thing in self.known.items()}
        self.slots: Callable[[type], dict[str, MemberDescriptorType]] = functools.cache(self._slots)

    def _slots(self, kind: type) -> dict[str, MemberDescriptorType]:
        """The attributes that instances keep in `__slots__`.

        A known class with a `__getstate__` of its own uses its slots for what is not to be saved.
        """
        return {
            name: slot
            for base in reversed(kind.__mro__)
            if not (id(base) in self.known_by_id and "__getstate__" in vars(base))
            for name, slot in vars(base).items()
            if isinstance(slot, MemberDescriptorType)
        }

    def check_attribute(self, kind: type, name: str) -> None:
        """Data may not replace the library's methods, some of which run as it is read."""
        guarded = kind if id(kind) in self.known_by_id else Op if issubclass(kind, Op) else object
        if name.startswith("__") or inspect.isfunction(getattr(guarded, name, None)):
            raise ValueError(f"{name} is not an attribute that a saved {kind.__name__} can have")


def _ops() -> dict[str, Any]:
    """The library's ops and their functions, by names that do not depend on their modules."""
    own: dict[str, Any] = {"Input": Input, **BUILT_IN_OPS}
    own |= {base.__name__: base for op in BUILT_IN_OPS.values() for base in op.__mro__[1:-1]}
    return own | {name: value for name, value in vars(ops).items() if inspect.isfunction(value)}


def _value_types() -> dict[str, type]:
    """Types that are held as values: `np.float32` for a dtype, `list` by a defaultdict."""
    python = {f"python.{kind.__name__}": kind for kind in (bool, int, float, str, list, dict)}
    return python | {f"numpy.{dtype.name}": getattr(np, dtype.name) for dtype in TABLE_DTYPES}


def name_of(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__))


def _by_name(custom: Mapping[str, Any] | Iterable[Any] | None) -> dict[str, Any]:
    if isinstance(custom, Mapping):
        return dict(custom)
    named: dict[str, Any] = {}
    for thing in custom or ():
        claim_name(named, name_of(thing), thing)
    return named


def claim_name(named: dict[str, Any], name: str, thing: Any) -> None:
    """Enter `thing` under `name`. An instance may stand for its class."""
    taken = named.setdefault(name, thing)
    same = taken is thing or (inspect.ismethod(thing) and taken == thing)
    if not (same or type(taken) is thing or type(thing) is taken):
        raise ValueError(
            f"two different functions or classes are called {name!r}: "
            "give each a name of its own with custom={name: function}"
        )


def portable(dtype: DType) -> DType:
    """`dtype`, if its code alone tells every machine what its bytes mean."""
    if dtype.kind not in "biufcmMSU" or dtype.char in "gG":
        raise TypeError(f"a file cannot hold the dtype {dtype}: convert it with astype")
    return dtype


def check_labels(node: Node) -> None:
    if not all(isinstance(text, str) for text in (node.name or "", *node.scope)):
        raise TypeError(f"names and scopes are text, unlike those of {node}")


def check_placeholder_shape(shape: Sequence[int | None]) -> None:
    if len(shape) > 64 or math.prod(n or 1 for n in shape) > 2**48:
        raise ValueError(f"no array can have a shape that large: {shape!r:.80}")


@functools.lru_cache(256)
def named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """What stands in for a named tuple's class that has nothing but its name and its fields."""
    factory: Any = collections.namedtuple
    kind = factory(name, fields, rename=True)
    kind.__reduce__ = lambda self: (_named_tuple, (name, fields, tuple(self)))  # no module has it
    return kind


def _named_tuple(name: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return named_tuple_class(name, fields)._make(items)
