"""What a stretch of steps changes, kept so that it can be checked and undone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd as ag
from nn.data.finite import are_finite, is_finite

#: A variable with fewer entries is quicker to copy whole than to follow row by row.
_LARGE = 2**16

_SMALL = 1024  # entries: to join such arrays costs less than to check each on its own


_HUGE = 2**21  # entries: so many are worth compiling for, so that all threads copy and check them


class _OnThreads:
    def __init__(self, variables: list[ag.Variable]) -> None:
        self.copies = {ag.variable(x.storage, trainable=False): x for x in variables}
        self.copy = ag.function([], [], self.copies)
        self.is_finite = ag.function([], are_finite(variables))


class Undo:
    """A copy of each variable. Of the `tables`, only the rows that `keep_rows` is told of."""

    def __init__(self, changed: Iterable[ag.Variable], tables: Iterable[ag.Variable]) -> None:
        by_rows = dict.fromkeys(tables)
        whole = [variable for variable in changed if variable not in by_rows]
        large = [x for x in whole if x.storage.size >= _LARGE and x.dtype.kind == "f"]
        is_huge = sum(x.storage.size for x in large) >= _HUGE
        self._shared = _OnThreads(large) if is_huge else None
        on_threads = set(large if is_huge else ())
        self._whole = [variable.storage for variable in whole if variable not in on_threads]
        # Kept between stretches: fresh memory would cost more than the copy into it.
        self._before = [np.empty_like(array) for array in self._whole]
        floats = [array for array in self._whole if array.dtype.kind == "f"]
        self._small = [array for array in floats if array.size <= _SMALL]
        self._large = [array for array in floats if array.size > _SMALL]
        self._rows: list[tuple[ag.Array, Any, ag.Array]] = []  # of a table, and what they held

    def begin(self) -> None:
        for array, before in zip(self._whole, self._before, strict=True):
            before[...] = array
        if self._shared is not None:
            self._shared.copy()

    def keep_rows(self, ids: dict[ag.Variable, list[ag.Array]]) -> None:
        """The next steps will change these rows of the tables."""
        for table, parts in ids.items():
            array, rows = table.storage, np.concatenate(parts, axis=None)
            if 2 * len(rows) > len(array):
                self._rows.append((array, ..., array.copy()))
            else:
                self._rows.append((array, rows, _rows_of(array, rows)))

    def is_finite(self) -> bool:
        if self._small and not is_finite(np.concatenate(self._small, axis=None)):
            return False
        if self._shared is not None and not self._shared.is_finite():
            return False
        changed = (_rows_of(array, rows) for array, rows, _ in self._rows)
        return all(map(is_finite, self._large)) and all(map(is_finite, changed))

    def restore(self) -> None:
        for array, before in zip(self._whole, self._before, strict=True):
            array[...] = before
        for copy, variable in self._shared.copies.items() if self._shared else ():
            variable.storage[...] = copy.storage
        for array, rows, before in reversed(self._rows):
            array[rows] = before

    def end(self) -> None:
        self._rows = []


def _rows_of(array: ag.Array, rows: Any) -> ag.Array:
    # `take` is the faster, but would first copy an array whose rows are padded.
    quick = rows is not ... and array.flags.c_contiguous
    return np.asarray(array.take(rows, axis=0) if quick else array[rows])


def by_rows(updates: dict[ag.Variable, ag.Node]) -> tuple[Any, dict[ag.Variable, list[ag.Node]]]:
    """The updates, and for each large table of which a step changes only some rows, their ids.

    Those are the embeddings under plain gradient descent. Their updates are written anew, so that
    they leave the other rows alone whatever the rate is: an infinite one times 0 would be NaN.
    """
    updates, tables = dict(updates), {}
    for variable, value in updates.items():
        if variable.storage.size < _LARGE or not isinstance(value.op, ag.Subtract):
            continue
        start, descent = value.inputs
        if start is not variable or not isinstance(descent.op, ag.Multiply):
            continue
        rate, gradient = descent.inputs
        if not rate.shape and (scatters := _scatters(gradient, variable)):
            result: ag.Node = variable
            for values, ids in scatters:
                result = result.at[ids].add(-(rate * values))
            updates[variable], tables[variable] = result, [ids for _, ids in scatters]
    return updates, tables


def _scatters(gradient: Any, table: ag.Variable) -> list[tuple[ag.Node, ag.Node]] | None:
    """The values and ids that `gradient` adds up, if it does no more and the data has the ids."""
    terms, found = [gradient], []
    for term in terms:
        if isinstance(term.op, ag.Add):
            terms += term.inputs
        elif isinstance(term.op, ag.ScatterAdd) and term.shape == table.shape:
            values, *indices = term.op.operands(term.inputs)
            sources = ag.topological_order(indices)
            if len(indices) > 1 or any(isinstance(node, ag.Variable) for node in sources):
                return None
            found.append((values, indices[0]))
        else:
            return None
    return found
