"""The attributes of objects, classes and modules that a trace could read."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from autograd.core.leaves import Variable
from autograd.core.objects import (
    EMPTY_SLOT,
    code_of,
    in_slot,
    instance_dict,
    is_direct,
    is_special,
    own_dict,
    slots_of,
)
from autograd.graph import Op
from autograd.transforms.watch.conditions import Conditions
from autograd.transforms.watch.owners import (
    has_library_base,
    has_readable_methods,
    module_of,
    package_of,
)
from autograd.transforms.watch.reads import Reads, calls_append, reads_of

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_FEW_ATTRIBUTES = 6  # so many lookups cost what one comparison of sets does
_PREDICTIONS = {"predict", "predict_proba", "predict_classes"}
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}
_RULES_OF_AN_OP = {"infer", "expand", "backward", "derivative", "gradients", "batch"}


class Attributes:
    """Calls `watch(expression, value, within)` for each attribute that the user's code `reads`.

    Which object an attribute is read from is not known before the code runs. So a name that any
    of the code reads counts for every object. A library's methods are not followed any further
    than to learn which attributes they name, and those count only for its kind of object.
    """

    def __init__(
        self,
        reads: Reads,
        records: Collection[tuple[int, str]],
        conditions: Conditions,
        watch: Callable[..., None],
        is_users: Callable[[str], bool],
    ) -> None:
        self.reads, self._records, self.conditions = reads, records, conditions
        self._watch, self._is_users = watch, is_users
        self.named_by_libraries: set[str] = set()
        self.constructed: set[type] = set()  # the classes that the code could call
        self._classes: set[type] = set()
        self._slots: dict[type, dict[str, Any]] = {}  # for this walk only: a class can change
        self._holders: list[tuple[Any, set[str]]] = []  # each with the attributes dealt with

    def read_again(self) -> None:
        """New code names new attributes of earlier objects."""
        for holder, done in self._holders:
            self._read_attributes(holder, done)

    def finish(self) -> None:
        for holder, done in self._holders:
            self._forbid_new_attributes(holder, done)

    def add_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if base not in self._classes:
                self._classes.add(base)
                if self._is_users(module_of(base)) or has_readable_methods(base):
                    self.add(base)

    def add(self, holder: Any) -> None:
        self._holders.append((holder, set()))
        self._read_attributes(*self._holders[-1])

    def _is_named(self, name: str, value: Any, by_library: bool) -> bool:
        if name in self.reads.attributes or (by_library and name in self.named_by_libraries):
            return True
        if self.reads.appended and calls_append(self.reads.appended, name, value):
            return True
        return self.reads.any_attribute and not name.startswith("__")

    def _read_attributes(self, holder: Any, done: set[str]) -> None:
        if isinstance(holder, type):
            return self._read_class_attributes(holder, done)
        kind: Any = type(holder)
        by_library = has_library_base(type(holder))
        if kind not in self._slots:
            self._slots[kind] = slots_of(kind)
        stored, slots = instance_dict(holder), self._slots[kind]
        for name in [*stored, *slots]:
            if name in done or not isinstance(name, str):
                continue
            if (id(holder), name) in self._records and name not in self.reads.attributes:
                continue
            if name not in stored and package_of(module_of(slots[name].__objclass__)) == "nn":
                # The functions that `predict` has compiled. They are no input, but give numbers.
                predicts = not self.reads.attributes.isdisjoint(_PREDICTIONS)
                self.reads.variable_values |= predicts
                continue
            value = stored[name] if name in stored else in_slot(slots[name], holder)
            # `Module.parameters` finds variables whatever they are called.
            found_anyway = (
                by_library
                and name in stored
                and ("parameters" in self.reads.attributes or _holds_parts(value))
            )
            if not (self._is_named(name, value, by_library) or found_anyway):
                continue
            done.add(name)
            owner, within = self.conditions.name(holder), own_dict(holder)
            if name not in stored:
                read = functools.partial(in_slot, slots[name], holder)
                direct = value is not EMPTY_SLOT and getattr(kind, name) is slots[name]
                self._watch(
                    f"{owner}.{name}" if direct else f"{self.conditions.name(read)}()", value
                )
            elif isinstance(value, GENERATORS) and _seeds_streams(kind, name):
                self.conditions.stays(f"{owner}.{name}", value, within)
            elif is_direct(kind, name):
                self._watch(f"{owner}.{name}", value, within)
            else:
                self._watch(f"{owner}.__dict__[{name!r}]", value, within)

    def _read_class_attributes(self, kind: Any, done: set[str]) -> None:
        users, by_library = self._is_users(module_of(kind)), has_library_base(kind)
        if not users:  # its methods are not watched: they only name attributes
            for name, (value, attributes) in _methods_of(kind).items():
                if name not in done and self._is_called(kind, name, value, by_library):
                    done.add(name)
                    self.named_by_libraries |= attributes
            return
        for name, value in [*vars(kind).items()]:
            if name not in done and self._is_called(kind, name, value, by_library):
                done.add(name)
                self._watch(f"{self.conditions.name(vars(kind))}[{name!r}]", value)

    def _is_called(self, kind: type, name: str, value: Any, by_library: bool) -> bool:
        if name[:2] == "__" and (
            is_special(name, value, self.reads.compares)
            or (name in _CONSTRUCTORS and kind in self.constructed)
        ):
            return True
        is_rule = name in _RULES_OF_AN_OP and issubclass(kind, Op)
        return is_rule or self._is_named(name, value, by_library)

    def _forbid_new_attributes(self, holder: Any, done: set[str]) -> None:
        """A new attribute matters if it hides an inherited one, or if code found it missing."""
        is_class = isinstance(holder, type)
        kind = holder if is_class else type(holder)
        if not (self._is_users(module_of(kind)) if is_class else kind.__dictoffset__):
            return
        stored = vars(holder) if is_class else own_dict(holder)
        if stored is None:  # some types written in C, such as `TypeVar`, do not show theirs
            return
        name, now = self.conditions.name, self.conditions.name(stored)
        if self.reads.any_attribute or has_library_base(kind):
            for key in () if is_class else [key for key in stored if key not in done]:
                # A library's own records, such as a model's classes, change seldom. To watch them
                # too lets one comparison stand for all attributes.
                if self._is_declared(kind, key) and (id(holder), key) not in self._records:
                    self.conditions.stays(f"{name(holder)}.__dict__[{key!r}]", stored[key], stored)
                else:
                    self.conditions.add(f"{name(key)} in {now}")
            self.conditions.length_stays(stored)
            return
        absent = self.reads.attributes - stored.keys()
        if not (self.reads.probes or hasattr(kind, "__getattr__")):
            bases = kind.__mro__[is_class:-1]
            absent = {key for base in bases for key in vars(base) if key in absent}
        if is_class and kind.__bases__ != (object,):  # it may override a special method
            self.conditions.add(f"len({now}) == {len(stored)}")
        elif len(absent) > _FEW_ATTRIBUTES:
            self.conditions.add(f"{now}.keys().isdisjoint({name(absent)})")
        else:
            for key in sorted(absent):
                self.conditions.add(f"{key!r} not in {now}")

    def _is_declared(self, kind: type, key: Any) -> bool:
        """Whether a library's class gives this attribute a default."""
        return any(key in vars(x) and not self._is_users(module_of(x)) for x in kind.__mro__)


@functools.lru_cache(256)
def _methods_of(kind: Any) -> dict[str, tuple[Any, set[str]]]:
    """A library class's methods, each with the attributes that it names."""
    codes = {name: (value, code_of(value)) for name, value in vars(kind).items()}
    return {name: (x, reads_of(code).attributes) for name, (x, code) in codes.items() if code}


def _holds_parts(value: Any) -> bool:
    """Whether `value` is a variable or, as a layer is, a callable object; or contains one."""
    seen, pending = set(), [value]
    while pending:
        item = pending.pop()
        kind = type(item)
        if isinstance(item, Variable) or (callable(item) and has_library_base(kind)):
            return True
        if isinstance(item, dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item
    return False


@functools.lru_cache(256)
def _seeds_streams(kind: Any, name: str) -> bool:
    """Whether a layer of `nn` owns this generator. Those draw nothing but seeds for streams."""
    methods = [
        value
        for base in kind.__mro__
        if package_of(module_of(base)) == "nn"
        for value in vars(base).values()
    ]
    return any(name in reads_of(code).attributes for code in map(code_of, methods) if code)
