"""What the data can hold. Writer and reader ask the same rules, so all that is written reads."""

from __future__ import annotations

import collections
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from autograd.core.arrays import DType
from autograd.core.leaves import Placeholder, Variable
from autograd.files import schema
from autograd.files.forms import Form, Layout
from autograd.graph import Constant, Node
from autograd.ops.random import RandomState

MAX_NESTING = 50  # of containers and objects within each other; graphs may have any depth
LEAF_KINDS = {
    "placeholder": Placeholder,
    "random_state": RandomState,
    "variable": Variable,
    "constant": Constant,
}
MAPPINGS = {"dict": dict, "ordered_dict": collections.OrderedDict, "counter": collections.Counter}


class Names:
    """The functions and classes that data can name: the library's are `known`, a user's custom."""

    def __init__(self, known: Mapping[str, Any] | None, custom: Any) -> None:
        self.known, self.known_by_id, self.classes, self.layout = _tables(*(known or {}).items())
        self.custom = _by_name(custom)


@functools.lru_cache(4)
def _tables(
    *added: tuple[str, Any],
) -> tuple[dict[str, Any], dict[int, str], tuple[type, ...], Callable[[type], Layout]]:
    given = schema.KNOWN | {k: Form(x) if isinstance(x, type) else x for k, x in added}
    forms = {x.kind: x for x in given.values() if type(x) is Form}
    known = {name: x.kind if type(x) is Form else x for name, x in given.items()}
    bases = tuple([kind for kind in forms if forms.keys().isdisjoint(kind.__mro__[1:])])
    layout = functools.lru_cache(512)(lambda kind: Layout(kind, forms))
    return known, {id(thing): name for name, thing in known.items()}, bases, layout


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
