"""What a `TableEncoder` has learned of each column, and how it turns that column into numbers.

The formulas take arrays or nodes, so an export computes just what `predict` does.
"""

from __future__ import annotations

import collections
import dataclasses
import datetime
import math
import re
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np

import autograd as ag
from nn.data.cells import GAP_WORDS, Cells, as_text, folded, is_gap, spaced
from nn.data.moments import mean_and_scale

#: Is told, in words, of a value that the table for training did not have.
Report: TypeAlias = Callable[[str], None]

_LEAST_NAMES = 30  # in a smaller table, even true categories may not repeat
_DAY = 86400.0
#: In seconds. The year is the calendar's mean one.
CYCLES = {"year": 365.2425 * _DAY, "week": 7 * _DAY, "day": _DAY}
_LIKE_A_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?[$€£¥%)]?")
_LIKE_A_DATE = re.compile(r"(\d{4}([-./])\d\d?\2\d\d?|\d\d?([-./])\d\d?\3(\d\d){1,2})([t ].*)?")


@dataclasses.dataclass(eq=False)
class NumberColumn:
    """Standardised. A gap becomes the mean, and is flagged if training `has_gaps`."""

    name: Any
    kind: str  # "number", "boolean" or "duration"
    mean: float
    scale: float
    has_gaps: bool

    def read(self, cells: Cells) -> ag.Array:
        """A number for each row, with NaN for a gap."""
        readers = {"number": cells.numbers, "boolean": cells.truths, "duration": cells.durations}
        return readers[self.kind]()

    def measured(self, values: ag.Array) -> Self:
        """The same column with the mean and the scale of `values`, unless those are all gaps."""
        gaps = np.isnan(values)
        if self.kind == "boolean" or gaps.all():
            return self
        present = values[~gaps] if gaps.any() else values
        mean, scale, _ = mean_and_scale(present, [present.dtype], f"column {self.name!r}")
        return dataclasses.replace(self, mean=float(mean), scale=float(scale))

    def outputs(self) -> list[str]:
        return [str(self.name), *[f"{self.name} is missing"] * self.has_gaps]

    def encoded(self, values: Any) -> list[Any]:
        """Each of the `outputs`, from float64 `values`."""
        gaps = np.isnan(values)
        return [np.where(gaps, 0, (values - self.mean) / self.scale), *[gaps] * self.has_gaps]

    def describe(self) -> str:
        text = f"mean {self.mean:.4g}, scale {self.scale:.4g}"
        text = {"boolean": "1 or -1", "duration": f"in seconds, {text}"}.get(self.kind, text)
        return text + "; gaps are flagged" * self.has_gaps


@dataclasses.dataclass(eq=False)
class DateColumn(NumberColumn):
    """The time as a number, and a sine and a cosine for its place in each of `cycles`."""

    cycles: tuple[str, ...]
    is_zoned: bool

    def read(self, cells: Cells) -> ag.Array:
        seconds, is_zoned = cells.moments()
        if is_zoned != self.is_zoned and not np.isnan(seconds).all():
            now, before = ("a", "none") if is_zoned else ("no", "one")
            raise ValueError(f"{cells.title} has {now} time zone, but had {before} in training")
        return seconds

    def outputs(self) -> list[str]:
        waves = [f"{self.name} {cycle} {wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return super().outputs() + waves

    def encoded(self, values: Any) -> list[Any]:
        turns = [values / CYCLES[cycle] for cycle in self.cycles]
        angles = [(turn - np.floor(turn)) * (2 * math.pi) for turn in turns]
        gaps = np.isnan(values)
        waves = [np.where(gaps, 0, wave(angle)) for angle in angles for wave in (np.sin, np.cos)]
        return super().encoded(values) + waves

    def describe(self) -> str:
        cycles = f", and its place in the {', '.join(self.cycles)}" if self.cycles else ""
        return f"the time{cycles}" + "; gaps are flagged" * self.has_gaps


@dataclasses.dataclass(eq=False)
class CategoryColumn:
    """A code for each row: its category's place, then one for gaps if any, then one for unseen."""

    name: Any
    kind: str  # "category", or "code" if letter case matters
    categories: tuple[str, ...]
    has_gaps: bool
    remark: str
    _codes: dict[str, int] | None = dataclasses.field(default=None, init=False, repr=False)

    @property
    def count(self) -> int:
        """Of the codes. The last is that of an unseen value."""
        return len(self.categories) + self.has_gaps + 1

    def key(self, text: str) -> str:
        """What is equal for all spellings of one category."""
        return spaced(text) if self.kind == "code" else folded(text)

    def codes(self) -> dict[str, int]:
        """The code for each key that is known."""
        if self._codes is None:
            known = {self.key(text): code for code, text in enumerate(self.categories)}
            # A spreadsheet saves 007 as 7, and beside a gap a whole number is printed as 7.0.
            numerals = {key: key.lstrip("0") or "0" for key in known if key.isdecimal()}
            uses = collections.Counter(numerals.values())  # beside 07 and 007, a 7 could be either
            whole = {n: known[key] for key, n in numerals.items() if uses[n] == 1 or key == n}
            whole |= {f"{key}.0": code for key, code in whole.items()}
            gaps = dict.fromkeys(["", *GAP_WORDS], len(self.categories))
            self._codes = gaps | whole | known
        return self._codes

    def read(self, cells: Cells, report: Report) -> ag.Array:
        """Each row's code."""
        cells, table, unseen = cells.distinct(), self.codes(), self.count - 1
        keys = ["" if is_gap(value) else self.key(as_text(value)) for value in cells.values]
        codes = np.array([table.get(key, unseen) for key in keys], np.int32)
        if (new := np.flatnonzero(codes == unseen)).size:
            entries = ", ".join([cells.entry(int(position)) for position in new[:3]])
            more = f" and {len(new) - 3:,} more values" if len(new) > 3 else ""
            report(
                f"{cells.title} holds {entries}{more}, unlike the table that the encoder was made "
                f"from, which had {_listed(self.categories)}"
            )
        return cells.for_rows(codes)

    def outputs(self) -> list[str]:
        others = [f"{self.name} is missing"] * self.has_gaps + [f"{self.name} is unseen"]
        return [f"{self.name} = {category}" for category in self.categories] + others

    def describe(self) -> str:
        others = "; a place for gaps, and one" if self.has_gaps else "; a place"
        return f"{_listed(self.categories)}{others} for unseen values{self.remark}"


Column: TypeAlias = NumberColumn | CategoryColumn


def learn(name: Any, cells: Cells, kind: str | None) -> Column | None:
    """How to encode these `cells`, as the user's `kind` or by what they hold. None if empty."""
    kind = kind or _kind_of(cells)
    if kind in ("category", "code"):
        return _learn_categories(name, kind, cells.distinct())
    if kind == "date":
        values, is_zoned = cells.moments()
    else:
        values = NumberColumn(name, kind, 0.0, 1.0, False).read(cells)
    gaps = np.isnan(values)
    has_gaps = bool(gaps.any())
    if not len(present := values[~gaps] if has_gaps else values):
        return None
    if kind == "date":
        column = DateColumn(name, kind, 0.0, 1.0, has_gaps, _cycles_in(present), is_zoned)
        return column.measured(present)
    return NumberColumn(name, kind, 0.5, 0.5, has_gaps).measured(present)  # a boolean's stay


def names_rows(column: Column, cells: Cells) -> bool:
    """Whether nearly every row has a text of its own, as with names, e-mail addresses and notes."""
    if not isinstance(column, CategoryColumn) or len(column.categories) < _LEAST_NAMES:
        return False
    counts = np.bincount(column.read(cells, lambda finding: None))[: len(column.categories)]
    return bool((counts == 1).sum() >= 0.9 * counts.sum())


def _kind_of(cells: Cells) -> str:
    if cells.is_categorical:
        return "category"
    if cells.places is None:
        return {"b": "boolean", "m": "duration", "M": "date"}.get(cells.values.dtype.kind, "number")
    kinds = [kind for value in cells.values if (kind := _kind_of_value(value))]
    if 2 * kinds.count("category") >= len(kinds) and not cells.is_empty():
        return "category"
    # Mostly numbers or dates. Reading it as such will name the cells that are something else.
    return max(dict.fromkeys(kinds), key=kinds.count, default="number")


def _kind_of_value(value: Any) -> str | None:
    if is_gap(value):
        return None
    if isinstance(value, str):
        text = folded(value)
        if text in GAP_WORDS:
            return None
        if _LIKE_A_DATE.fullmatch(text):
            return "date"
        return "number" if _LIKE_A_NUMBER.fullmatch(text) else "category"
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, datetime.date | np.datetime64):
        return "date"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration"
    return "number"


def _cycles_in(seconds: ag.Array) -> tuple[str, ...]:
    """Those that the times go round at least once, and at more than one point."""
    span, first = np.ptp(seconds), seconds[0]
    return tuple(
        cycle
        for cycle, period in CYCLES.items()
        if span >= 0.9 * period and ((turns := (seconds - first) / period) != np.rint(turns)).any()
    )


def _learn_categories(name: Any, kind: str, cells: Cells) -> CategoryColumn | None:
    column = CategoryColumn(name, kind, (), False, "")
    counts = np.bincount(cells.for_rows(np.arange(len(cells.values))), minlength=len(cells.values))
    spellings: dict[str, list[str]] = {}
    for position in np.argsort(-counts, kind="stable"):  # the commonest spelling names a category
        if is_gap(value := cells.values[position]):
            column.has_gaps = True
        else:
            spellings.setdefault(column.key(text := as_text(value)), []).append(text)
    column.categories = tuple([spaced(spellings[key][0]) for key in sorted(spellings)])
    if merged := next((texts for texts in spellings.values() if len(texts) > 1), None):
        column.remark = f"; spellings such as {merged[0]!r:.30} and {merged[1]!r:.30} count as one"
    elif counts.max(initial=0) == 1 and len(spellings) > 1:
        column.remark = "; no value repeats, so there may be nothing to learn from it"
    return column if spellings else None


def _listed(categories: tuple[str, ...]) -> str:
    shown = ", ".join([f"{category:.30}" for category in categories[:5]])
    return shown + (f" and {len(categories) - 5:,} more" if len(categories) > 5 else "")
