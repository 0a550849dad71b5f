"""Conditions on Python objects, joined into one function that tells whether all still hold.

The function is generated, as `a.weight is b and len(c) == 2 and ...`. The interpreter specialises
each such term, which makes it several times cheaper than a turn of `map(operator.is_, ...)`.
"""

from __future__ import annotations

import collections
import functools
import mmap
import operator
import types
import weakref
from collections.abc import Callable, Collection
from typing import Any, cast

import numpy as np

from autograd.core.arrays import Array
from autograd.core.leaves import Placeholder, Variable
from autograd.core.walks import topological_order
from autograd.graph import Node

#: Types of which two objects are interchangeable if they have the same `repr`.
PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_SHORT_LIST = 16
#: A read-only array can still change, through a view that was taken while it was writable. Nothing
#: lists its views, so it is compared like any other, unless it is larger than this.
_TRUSTED_BYTES = 2**16


class Conditions:
    """Terms of Python source, and the objects that they name."""

    def __init__(self) -> None:
        self._terms: list[str] = []
        self._names: dict[int, str] = {}  # by number, so that like objects give the same source
        # By a container's id: the terms on its entries, each with the value that it expects.
        self._entries: dict[int, list[tuple[str, Any]]] = collections.defaultdict(list)
        self._compared: list[Any] = []
        self._objects: dict[str, Any] = {"same": _same, "same_items": _same_items}

    @property
    def is_empty(self) -> bool:
        return not (self._terms or self._compared or any(self._entries.values()))

    def name(self, value: Any) -> str:
        """What terms call `value`."""
        name = self._names.setdefault(id(value), f"_{len(self._names)}")
        self._objects[name] = value
        return name

    def add(self, term: str) -> None:
        self._terms.append(term)

    def stays(self, expression: str, value: Any, within: Any = None) -> None:
        """`expression` still gives this very object, or the same number or text.

        If it is an entry of a list or of a dict of attributes, `within` is that container.
        """
        if _Leftover.is_one(value):
            return self.add(f"{self.name(_Leftover(value).matches)}({expression})")
        name = self.name(value)
        term = f"{expression} is {name}" + f" or same({expression}, {name})" * _is_plain(value)
        if within is None:
            self.add(term)
        else:
            self._entries[id(within)].append((term, value))

    def length_stays(self, container: list[Any] | dict[str, Any]) -> None:
        """Nothing has been added. Call it after `stays` for the container's entries.

        If all of them are watched, one `==` in C stands for the terms that it can answer exactly.
        """
        entries = self._entries[id(container)]
        inexact = [entry for entry in entries if not _equals_only_itself(entry[1])]
        if len(entries) != len(container) or len(entries) == len(inexact):
            self.add(f"len({self.name(container)}) == {len(container)}")
            self._terms += [term for term, _ in self._entries.pop(id(container))]
            return
        # An attribute is read in any case, since an object can be given another `__dict__`.
        kept = inexact or (entries[:1] if isinstance(container, dict) else [])
        self._terms += [term for term, _ in kept]
        self._compared.append(container)
        del self._entries[id(container)]

    def items_stay(self, expression: str, items: Collection[Any]) -> None:
        """The collection that `expression` gives still has these items, in this order."""
        if type(items) is list and len(items) <= _SHORT_LIST:
            for place, item in enumerate(items):
                self.stays(f"{expression}[{place}]", item, within=items)
            self.length_stays(items)
        elif not items:
            self.add(f"not len({expression})")
        else:
            self.add(f"same_items({expression}, {self.name(list(items))})")

    def contents_stay(self, array: Array) -> None:
        """`array` still holds the same bits."""
        owner, writable = _memory_of(array)
        name = self.name(array)
        self.add(f"{name}.shape == {array.shape} and {name}.dtype is {self.name(array.dtype)}")
        if not writable and array.nbytes > _TRUSTED_BYTES:
            self.add(f"not {self.name(owner)}.flags.writeable")
            return
        # A broadcast or a sliding window can be far larger than the memory behind it.
        watched = owner if owner.nbytes < array.nbytes else array
        view = np.asarray(watched)
        view = view.T if view.flags.f_contiguous else view
        copy = _copies.get(id(watched))
        if copy is None or not copy.equals(view):
            copy = _copies[id(watched)] = _Copy(view)
        kept = self.name(copy)
        compare = self.name(copy.bits.startswith) if view.flags.c_contiguous else f"{kept}.equals"
        self.add(f"{compare}({self.name(view)})")  # startswith is a bare memcmp

    def joined(self) -> Callable[[], bool] | None:
        """The function, or None if there is nothing to check."""
        terms = self._terms + [term for some in self._entries.values() for term, _ in some]
        if self._compared:
            copies = [container.copy() for container in self._compared]
            terms.append(f"{self.name(copies)} == {self.name(self._compared)}")
        if not terms:
            return None
        code = _compiled(" and ".join(f"({term})" for term in terms))
        # A copy, since the interpreter specialises code for the objects that it meets.
        return types.FunctionType(code.replace(), self._objects)


class NoConditions(Conditions):
    """For a trace that is used once, and so cannot go stale. It copies and compiles nothing."""

    def stays(self, expression: str, value: Any, within: Any = None) -> None:
        pass

    def contents_stay(self, array: Array) -> None:
        pass

    def joined(self) -> None:
        return None


@functools.lru_cache(64)
def _compiled(terms: str) -> types.CodeType:
    module = compile(_FUNCTION.format(terms), "<snapshot>", "exec")
    return next(value for value in module.co_consts if isinstance(value, types.CodeType))


_FUNCTION = """
def holds():
    try:
        return {}
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return False  # something is gone, or is an array or a node, for which == has no one answer
"""


class _Leftover:
    """A node of an earlier trace, kept as in `self.attention = ...`. Each trace stores another."""

    def __init__(self, node: Node) -> None:
        self._node = node

    @staticmethod
    def is_one(value: Any) -> bool:
        order = topological_order(value) if isinstance(value, Node) else ()
        return any(isinstance(node, Placeholder) for node in order)

    def matches(self, new: Any) -> bool:
        old = self._node
        if new is not old and self.is_one(new) and (new.shape, new.dtype) == (old.shape, old.dtype):
            self._node = new
        return new is self._node


def _memory_of(array: Array) -> tuple[Array, bool]:
    """The last array behind this one, and whether anything on the way to its memory can write."""
    owner, writable, base = array, False, cast(Any, array)
    while True:
        if isinstance(base, np.ndarray):
            owner, writable = base, writable or base.flags.writeable
        further = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
        if further is None:
            break
        base = further
    # Another kind of owner, such as a bytearray or a tensor, can write whatever NumPy was told.
    is_fixed = isinstance(base, bytes | mmap.mmap) and memoryview(base).readonly
    return owner, writable or not (base is owner or is_fixed)


class _Copy:
    """The bits that an array held."""

    def __init__(self, array: Array) -> None:
        self.bits = array.tobytes()

    def equals(self, array: Array) -> bool:
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        contiguous: Any = ["readonly", "contig"]  # strided data passes through one small buffer
        done = 0
        piece: Any
        for piece in np.nditer(array, flags, contiguous, order="C"):
            if not self.bits.startswith(piece, done):
                return False
            done += piece.nbytes
        return done == len(self.bits)


#: The latest copy of each array, by its id, so that many traces that read it keep only one.
_copies: weakref.WeakValueDictionary[int, _Copy] = weakref.WeakValueDictionary()


def _is_plain(value: Any) -> bool:
    return type(value) in PLAIN or isinstance(value, np.number)


def _equals_only_itself(value: Any) -> bool:
    """Or, for text, only the same text. For a variable or an array, `==` has no truth."""
    kind: Any = type(value)
    if kind is np.ndarray:
        return bool(value.size > 1)
    return value is None or kind is str or kind.__eq__ is object.__eq__ or kind is Variable


def _same(new: Any, old: Any) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and 0.0 from -0.0, and finds NaN the same as NaN."""
    if new is old or type(new) is not type(old) or not _is_plain(old):
        return new is old
    return bool(new == old) if isinstance(old, int | str | bytes) else repr(new) == repr(old)


def _same_items(new: Collection[Any], old: list[Any]) -> bool:
    return len(new) == len(old) and (all(map(operator.is_, new, old)) or all(map(_same, new, old)))
