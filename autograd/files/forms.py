"""How an instance is stored, and what it must be like. Writer and reader ask the same questions."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from types import GenericAlias, UnionType
from typing import Any

from autograd.core.objects import slots_of
from autograd.graph import Op

#: Fields that a file may leave out. They then have the default of their class.
OPTIONAL = frozenset({"precision", "fresh_rows"})


@dataclasses.dataclass(frozen=True, eq=False)
class Form:
    """What a file holds of the instances of `kind`, beyond what the forms of its bases say."""

    kind: type
    #: Each field's name in the file, and its type.
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Raises ValueError for an instance whose fields do not fit each other.
    check: Callable[[Any], None] | None = None
    #: The attributes that are built again when needed, and so are not stored.
    derived: tuple[str, ...] = ()
    #: The attribute that holds a field, where that has another name.
    attributes: Mapping[str, str] = dataclasses.field(default_factory=dict)


class Layout:
    """The forms of one class and of its bases, joined.

    An instance's state maps its fields by their names, and any attributes that a user has added by
    theirs after a dot. A user's subclass may do as it likes with the fields, so is not checked.
    """

    def __init__(self, kind: type, forms: Mapping[type, Form]) -> None:
        self.kind, self.is_built_in = kind, kind in forms
        self.forms = [forms[base] for base in reversed(kind.__mro__) if base in forms]
        self.types = {name: x for form in self.forms for name, x in form.fields.items()}
        self.attributes = {x: form.attributes.get(x, x) for form in self.forms for x in form.fields}
        self._fields = {attribute: name for name, attribute in self.attributes.items()}
        self._nested = {name for name, kind in self.types.items() if "[" in str(kind)}
        self._defaults = [x for x in self._fields if self.is_built_in and hasattr(kind, x)]
        self._derived = {name for form in self.forms for name in form.derived}
        self._derived.add("__orig_class__")  # `typing` notes there what `Own[int]()` named
        self._slots = {k: x for k, x in slots_of(kind).items() if x.__objclass__ not in forms}

    def state_of(self, thing: Any) -> dict[str, Any]:
        held = {name: item for name, item in vars(thing).items() if name not in self._derived}
        for name, slot in self._slots.items():
            with contextlib.suppress(AttributeError):  # it was never set
                held[name] = slot.__get__(thing)
        for name in self._defaults:  # stored too, so that a default may change later
            held.setdefault(name, getattr(self.kind, name))
        state = {self._fields.get(name) or f".{name}": item for name, item in held.items()}
        self._check(thing, state)
        return state

    def instance(self, state: Mapping[str, Any]) -> Any:
        thing: Any = object.__new__(self.kind)
        if left_out := OPTIONAL.intersection(self._defaults).difference(state):
            state = {**state, **{name: getattr(self.kind, name) for name in left_out}}
        for name, item in state.items():
            attribute = self.attributes.get(name, name[1:])
            if attribute in self._slots:
                self._slots[attribute].__set__(thing, item)
            else:
                vars(thing)[attribute] = item
        self._check(thing, state)
        return thing

    def _check(self, thing: Any, state: Mapping[str, Any]) -> None:
        title = self.kind.__name__
        # Data may not replace the library's methods, some of which run as it is read.
        guarded = self.kind if self.is_built_in else Op if isinstance(thing, Op) else object
        for name in state.keys() - self.types.keys():
            if name[:1] != "." or name[1:] in self._fields:
                raise ValueError(f"{title} has no field {name!r:.80}")
            if name[1:3] == "__" or inspect.isfunction(getattr(guarded, name[1:], None)):
                raise ValueError(f"{name[1:]} is not an attribute that a saved {title} can have")
        if not self.is_built_in:
            return
        for name, kind in self.types.items():
            if name not in state:
                raise ValueError(f"{title} lacks its {name}")
            if not (_fits if name in self._nested else isinstance)(state[name], kind):
                raise ValueError(f"{title}'s {name} is {state[name]!r:.80}, not {type_name(kind)}")
        for form in self.forms:
            if form.check:
                form.check(thing)


def type_name(kind: Any) -> str:
    return kind.__name__ if type(kind) is type else re.sub(r"\w+\.|<class '|'>", "", str(kind))


def _fits(value: Any, kind: Any) -> bool:
    """`isinstance`, for types such as `dict[str, Sequence[int]] | None` too."""
    if type(kind) is UnionType:
        return any(_fits(value, option) for option in kind.__args__)
    if type(kind) is not GenericAlias:
        return isinstance(value, kind)
    if not _fits(value, kind.__origin__):
        return False
    groups: Any = (value.keys(), value.values()) if isinstance(value, dict) else (value,)
    return all(map(_all_fit, groups, kind.__args__))


def _all_fit(items: Collection[Any], kind: Any) -> bool:
    samples = dict(zip(map(type, items), items, strict=True)).values()  # a history can be long
    nested = any(isinstance(sample, list | tuple | dict) for sample in samples)
    return all(_fits(item, kind) for item in (items if nested else samples))
