"""What is kept only to save making it again, within one budget for the whole process.

Nothing here takes a lock, so a fork, a signal handler or the collector may come at any point.
Shared state is changed, and read, by single calls into C.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

BUDGET = 2**28  # bytes
_LEAST_SIZE = 2**14  # of an entry; this bounds their number, and with it the cost of adding one

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

#: The bytes of every entry, the least recently used first. Only its owner keeps an entry alive.
_sizes: OrderedDict[weakref.ref[_Entry], int] = OrderedDict()
_short_cuts: set[weakref.WeakMethod[Callable[[], None]]] = set()


class Kept(Generic[Key, Value]):
    """One owner's values. They go when it does, or when more recent ones need the room.

    An owner may use a value without asking for it each time. It then gives a method that drops
    such short cuts, and calls `note_short_cut` after making one.
    """

    def __init__(self, drop_short_cuts: Callable[[], None] | None = None) -> None:
        self._entries: dict[Key, _Entry] = {}
        self._drop_short_cuts = drop_short_cuts and weakref.WeakMethod(drop_short_cuts)

    def get(self, key: Key) -> Value | None:
        try:
            entry = self._entries[key]
            _sizes.move_to_end(entry.reference)
        except KeyError:
            return None
        value: Value = entry.value
        return value

    def put(self, key: Key, value: Value, size: int) -> None:
        """Keep `value`, which takes `size` bytes."""
        entry = _Entry(self, key, value)
        _sizes[entry.reference] = max(size, _LEAST_SIZE)
        self._entries[key] = entry
        _drop_all_short_cuts()
        _make_room()

    def drop(self, is_outdated: Callable[[Value], bool]) -> None:
        for key, entry in self._entries.copy().items():
            if is_outdated(entry.value):
                self._entries.pop(key, None)

    def note_short_cut(self) -> None:
        assert self._drop_short_cuts is not None
        _short_cuts.add(self._drop_short_cuts)


class _Entry:
    def __init__(self, owner: Kept[Any, Any], key: Hashable, value: Any) -> None:
        self.owner, self.key, self.value = weakref.ref(owner), key, value
        self.reference = weakref.ref(self, _stop_counting)


def _stop_counting(reference: weakref.ref[_Entry], sizes: Any = _sizes) -> None:
    sizes.pop(reference, None)  # by a name of its own: globals are cleared when Python exits


def _drop_all_short_cuts() -> None:
    """Whatever is still in use is then asked for once more, which is how it stays recent."""
    for method in [*_short_cuts]:
        _short_cuts.discard(method)
        if drop := method():
            drop()


def _make_room() -> None:
    excess = sum(_sizes.values()) - BUDGET
    if excess <= 0:
        return
    order = [*_sizes]
    # The last two large entries are not counted while they are in use. Otherwise a pair that
    # alternates would push each other out, and one that exceeds the budget would push out all.
    spared = [reference for reference in order[-8:] if _sizes.get(reference, 0) > BUDGET // 4][-2:]
    excess -= sum([_sizes.get(reference, 0) for reference in spared])
    for reference in order:
        if excess <= 0:
            break
        if reference not in spared:
            excess -= _sizes.get(reference, 0)
            if (entry := reference()) and (owner := entry.owner()):
                owner._entries.pop(entry.key, None)
