"""A column of a pandas or Polars frame, read as numbers, as moments in time or as text."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import itertools
import numbers
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import autograd as ag

#: How people and programs write a gap, as `folded` gives it.
GAP_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat")
_TRUTHS = {"true": 1.0, "false": 0.0}
_EPOCH = datetime.datetime(1970, 1, 1)


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns")


def is_records(value: Any) -> bool:
    """Whether this is a list with a dict for each row."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def columns_of(table: Any) -> dict[Any, Any]:
    """A frame's columns by name. Records, a mapping, or one row of a frame may stand for it."""
    if is_records(table):
        names = dict.fromkeys(name for row in table for name in row)
        return {name: [row.get(name) for row in table] for name in names}
    if is_frame(table):
        import narwhals

        frame = narwhals.from_native(table)
        if isinstance(frame, narwhals.LazyFrame):
            raise TypeError("this frame is lazy, and has no values yet: call its collect()")
        return dict(zip(frame.columns, frame.iter_columns(), strict=True))
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 1):
        return {name: cells if np.ndim(cells) else [cells] for name, cells in table.items()}
    raise TypeError(
        f"expected a pandas or Polars DataFrame, or a dict from names to columns, not {table!r:.80}"
    )


def spaced(text: str) -> str:
    """`text` with no space around it, single spaces within, and one way to write each accent."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """What is equal for texts that differ only in their spaces and letter case."""
    return spaced(text).casefold()


def is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    same = value == value  # NaN is unequal to itself, and pandas' NA answers with NA
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def as_text(value: Any) -> str:
    """A category's name. One gap turns a column's 7 into 7.0, which is still the same category."""
    is_float = isinstance(value, float | np.floating | decimal.Decimal)
    return str(int(value) if is_float and float(value).is_integer() else value)


@dataclasses.dataclass
class Cells:
    """A column. With `places`, `values` are its distinct values, and row i has `places[i]`."""

    title: str  # for errors, such as "column 'mass'"
    values: ag.Array
    places: ag.Array | None = None
    is_categorical: bool = False  # its dtype says so
    is_zoned: bool = False  # its times have a time zone

    @classmethod
    def of(cls, column: Any, title: str) -> Cells:
        """From a Series, an array or a list."""
        if isinstance(column, list | tuple):
            return cls._of_objects(column, title)
        if not isinstance(column, np.ndarray):
            return cls._of_series(column, title)
        if column.ndim != 1:
            raise ValueError(f"{title} must be a vector, but has the shape {column.shape}")
        if column.dtype.kind in "biufmM" and not np.ma.isMaskedArray(column):
            return cls(title, column)
        return cls._of_objects(column.tolist(), title)

    @classmethod
    def _of_series(cls, column: Any, title: str) -> Cells:
        import narwhals

        series = narwhals.from_native(column, series_only=True)
        dtype = series.dtype
        if dtype.is_numeric() or dtype.is_temporal() or dtype == narwhals.Boolean:
            array = series.to_numpy()
            # Beside a gap, whole numbers come as floats, which cannot hold every id.
            rounded = dtype.is_integer() and array.dtype.kind == "f" and (abs(array) >= 2**53).any()
            if not rounded:
                zoned = getattr(dtype, "time_zone", None) is not None
                return dataclasses.replace(cls.of(array, title), is_zoned=zoned)
        cells = cls._of_objects(series.to_list(), title)
        cells.is_categorical = dtype in (narwhals.Categorical, narwhals.Enum)
        return cells

    @classmethod
    def _of_objects(cls, listed: Any, title: str) -> Cells:
        seen: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        try:
            places = np.fromiter(map(seen.__getitem__, listed), np.intp, len(listed))
        except TypeError as error:
            raise TypeError(f"each cell of {title} must hold one value ({error})") from None
        return cls(title, np.fromiter(seen, object, len(seen)), places)

    def __len__(self) -> int:
        return len(self.values if self.places is None else self.places)

    def distinct(self) -> Cells:
        """The same column, with each value listed once."""
        if self.places is not None:
            return self
        values, places = np.unique(self.values, return_inverse=True)
        return dataclasses.replace(self, values=values, places=places)

    def for_rows(self, each: ag.Array) -> ag.Array:
        """From something for each of `values`, that for each row."""
        return each if self.places is None else each[self.places]

    def gaps(self) -> ag.Array:
        """Whether each row has a gap."""
        if self.places is None:
            return np.asarray(self.values != self.values)
        return self.for_rows(np.array([*map(is_gap, self.values)], bool))

    def is_empty(self) -> bool:
        return all(map(is_gap, self.values))

    def longest_gap(self) -> int:
        """The most gaps that follow each other."""
        rows = np.flatnonzero(self.gaps())
        starts = np.flatnonzero(np.diff(rows, prepend=-2) > 1)
        return int(np.diff(starts, append=len(rows)).max(initial=0))

    def entry(self, position: int) -> str:
        """One of `values`, as an error names it. Rows count from 0."""
        row = position if self.places is None else int(np.argmax(self.places == position))
        value = self.values[position]
        shown = f"{str(value)!r:.80}" if isinstance(value, str) else f"{value!s:.80}"
        return f"{shown} in row {row}"

    def numbers(self) -> ag.Array:
        """Each row's number, with NaN for a gap."""
        if self.values.dtype.kind not in "biuf":
            return self._converted(_number, "a number", self._oddest_text)
        if self.values.dtype.kind == "f" and (infinite := np.isinf(self.values)).any():
            raise self._refusal(int(infinite.argmax()), "a finite number")
        return self.values

    def truths(self) -> ag.Array:
        """1 or 0 for each row, with NaN for a gap."""
        if self.values.dtype.kind == "b":
            return self.values
        return self.distinct()._converted(_truth, "True or False")

    def durations(self) -> ag.Array:
        """Each row's seconds, with NaN for a gap."""
        if self.values.dtype.kind == "m":
            return np.asarray(self.values / np.timedelta64(1, "s"))
        return self._converted(_duration, "a duration")

    def moments(self) -> tuple[ag.Array, bool]:
        """Each row's seconds since 1970, with NaN for a gap, and whether they have a time zone."""
        if self.values.dtype.kind == "M":
            return (self.values - np.datetime64(0, "s")) / np.timedelta64(1, "s"), self.is_zoned
        zoned: set[bool] = set()

        def seconds(value: Any) -> float:
            moment = _moment(value)
            zoned.add(moment.tzinfo is not None)
            return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()

        result = self._converted(seconds, "a date, or text in the form 2024-01-31")
        if len(zoned) > 1:
            raise ValueError(f"{self.title} has times with a time zone and times without one")
        return result, True in zoned

    def _converted(
        self,
        convert: Callable[[Any], float],
        expected: str,
        culprit: Callable[[int], int] = lambda first: first,
    ) -> ag.Array:
        result = np.full(len(self.values), np.nan)
        for position, value in enumerate(self.values):
            try:
                if not is_gap(value):
                    result[position] = convert(value)
            except (TypeError, ValueError, OverflowError):
                raise self._refusal(culprit(position), expected) from None
        if (infinite := np.isinf(result)).any():
            raise self._refusal(int(infinite.argmax()), "a finite number")
        return self.for_rows(result)

    def _oddest_text(self, first: int) -> int:
        """One cell such as "n/a" makes a reader of CSV files keep its whole column as text."""
        for position, value in enumerate(self.values):
            try:
                if isinstance(value, str) and not is_gap(value):
                    float(value)
            except ValueError:
                return position
        return first

    def _refusal(self, position: int, expected: str) -> ValueError:
        entry, remedy = self.entry(position), "correct the cell, or convert the column"
        if isinstance(value := self.values[position], str):
            entry = f"the text {entry}"
            if folded(value) in GAP_WORDS or not any(map(str.isalnum, value)):
                remedy = "read such cells as gaps, by pandas' na_values or Polars' null_values"
        return ValueError(f"{self.title} holds {entry}, where {expected} is expected: {remedy}")


def _number(value: Any) -> float:
    if isinstance(value, np.timedelta64) or not isinstance(
        value, numbers.Real | decimal.Decimal | np.bool_
    ):
        raise TypeError
    return float(value)


def _truth(value: Any) -> float:
    number = _TRUTHS.get(folded(value)) if isinstance(value, str) else _number(value)
    if number not in (0, 1):
        raise ValueError
    return number or 0.0


def _duration(value: Any) -> float:
    if not isinstance(value, datetime.timedelta | np.timedelta64):
        raise TypeError
    return float(value / np.timedelta64(1, "s"))


def _moment(value: Any) -> datetime.datetime:
    if isinstance(value, str):
        return datetime.datetime.fromisoformat(value.strip())
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime.datetime):
        return value
    return datetime.datetime.combine(value, datetime.time())
