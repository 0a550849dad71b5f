"""Targets that are text: their classes, and each row's class number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd as ag
from nn.data import nested
from nn.data.cells import GAP_WORDS, Cells, as_text, folded, is_frame, is_gap, spaced

_NO_LABEL = {*GAP_WORDS, "?"} - {"none", "nat"}  # those two are words as well


def text_cells(y: Any, what: str) -> Cells | None:
    """The one column of `y`, if it holds any text."""
    if _is_numbers(y):
        return None
    if isinstance(y, list | tuple) and y and np.ndim(y[0]) and np.size(y[0]) != 1:
        return None
    if is_frame(y) and y.shape[1] != 1:
        return None
    array = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if array.dtype.kind not in "OUT" or not array.ndim or array.shape[1:] not in [(), (1,)]:
        return None
    listed = array.ravel().tolist()
    return Cells.of(listed, what) if any(issubclass(x, str) for x in {*map(type, listed)}) else None


def _is_numbers(y: Any) -> bool:
    return getattr(getattr(y, "dtype", None), "kind", "O") in "biuf"


def has_text(y: Any) -> bool:
    if _is_numbers(y):
        return False
    return any(text_cells(part, name) for name, part in nested.named_parts(y, "y").items())


def names_in(classes: Any) -> list[str] | None:
    """A model's `classes` as text. None if they are only numbered, or are something else."""
    is_listed = hasattr(classes, "__len__") and not isinstance(classes, str | dict)
    return [*map(str, classes)] if is_listed and any(isinstance(x, str) for x in classes) else None


def classes_for(y: Any, known: Any, gather: Callable[[Any], list[Any]]) -> Any:
    """The `known` classes, or new ones where they name none and `y`, or a part of it, is text.

    `gather` gives the value of each process that has some of the rows.
    """
    if nested.is_several(y):
        keys = nested.keys(y)
        before = {key: nested.part_at(known, [key]) for key in keys}
        after = {key: classes_for(y[key], before[key], gather) for key in keys}
        if all(after[key] is before[key] for key in keys):
            return known
        return nested.like(y, [*after.values()])
    cells = text_cells(y, "y")
    own = [] if cells is None else [spaced(as_text(x)) for x in cells.values if not is_gap(x)]
    found = sorted(set().union(*gather(own)))
    if not found:
        return known
    if names := names_in(known):
        return known if isinstance(known, np.ndarray) else np.array(names)
    if not isinstance(known, np.ndarray | None):
        raise ValueError(f"text labels are kept in model.classes, but that holds {known!r:.80}")
    refuse_slips(found, "list all the classes in model.classes")
    return np.array(found)


def refuse_slips(names: list[str], remedy: str) -> None:
    """Raise for a label that would make a class by accident. The `remedy` keeps it on purpose."""
    first: dict[str, str] = {}
    for name in names:
        if folded(name) in _NO_LABEL:
            raise ValueError(
                f"y holds the label {name!r}, which is a way to write a gap: drop the rows that "
                f"have no label. If it is a class, {remedy}"
            )
        if (other := first.setdefault(folded(name), name)) != name:
            slip = "spaces" if spaced(other) == spaced(name) else "letter case"
            raise ValueError(
                f"y holds the labels {other!r:.80} and {name!r:.80}, which differ only in {slip}: "
                f"correct one. To keep both, {remedy}"
            )


def numbered(cells: Cells, classes: Any) -> ag.Array:
    """Each row's place in `classes`. Letter case is overlooked where that leaves one choice."""
    if (names := names_in(classes)) is None:
        raise TypeError(
            f"{cells.title} must hold real numbers, but holds {cells.entry(0)}: the model was not "
            "trained on text labels"
        )
    exact = {spaced(name): place for place, name in enumerate(names)}
    if len(exact) < len(names):
        raise ValueError(f"model.classes has a label twice, in {names!r:.200}")
    loose: dict[str, int | None] = {}
    for name, place in exact.items():
        loose[folded(name)] = None if folded(name) in loose else place
    refuse_gaps(cells)
    places = []
    for position, value in enumerate(cells.values):
        text = spaced(as_text(value))
        places.append(exact.get(text, loose.get(folded(text))))
        if places[-1] is None:
            refuse_slips([text], "list it in model.classes")
            raise ValueError(
                f"{cells.title} holds {cells.entry(position)}, which is not among the model's "
                f"classes {names!r:.200}. For another task, set model.classes = None first"
            )
    return cells.for_rows(np.array(places, np.int64))


def refuse_gaps(cells: Cells) -> None:
    for position, value in enumerate(cells.values):
        if is_gap(value):
            raise ValueError(
                f"{cells.title} holds {cells.entry(position)}, which is no label: drop the rows "
                "that are empty or have no label"
            )


def check_count(names: list[str], outputs: int | None) -> None:
    """Raise unless so many outputs can stand for these classes. Two may share one."""
    if outputs is None or len(names) == max(outputs, 2):
        return
    advice = "give it one for each class"
    if len(names) < outputs:
        advice += (
            ", or list all of them in model.classes if some are yet to come. Labels that differ "
            "only in their spaces are one class"
        )
    raise ValueError(
        f"there are {len(names)} classes, {names!r:.200}, but the model has {outputs} outputs: "
        + advice
    )
