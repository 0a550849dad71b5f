"""A first layer that takes a table as it comes."""

from __future__ import annotations

import math
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from nn.data.cells import Cells, columns_of, folded
from nn.data.columns import CategoryColumn, Column, NumberColumn, Report, learn, names_rows
from nn.data.inputs import Encoded, Gather, TableReader
from nn.data.tables import as_names
from nn.layers.basic import float_dtype
from nn.layers.embedding import Embedding
from nn.layers.module import Module
from nn.support import checks

_KINDS = dict.fromkeys(["category", "code", "ignore"])
_POLICIES = dict.fromkeys(["warn", "allow", "error"])
_TELLING_GAPS = 10  # a shorter column may be empty by chance
_BLOCK_ROWS = 8192  # so that a block of every column stays in cache while it is turned into rows


class TableEncoder(Module, TableReader):
    """Turns the columns of a pandas or Polars DataFrame into `width` numbers for each row.

    It learns from `frame` what each column holds; print it to see. `kinds` overrules that for some
    columns, with "category", "code" (a category whose letter case matters) or "ignore". A column
    with more than `max_one_hot` categories gets an embedding. `unseen` says what a new category, or
    a gap in a column that had none, leads to: "warn", "allow" or "error".
    """

    def __init__(
        self,
        frame: Any,
        kinds: Mapping[Any, str] | None = None,
        *,
        max_one_hot: int = 16,
        embedding_size: int | None = None,
        unseen: str = "warn",
        seed: Any = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        checks.choice(unseen, _POLICIES, "policy for unseen values")
        checks.count(max_one_hot, "max_one_hot", least=0)
        self.unseen, self.precision = unseen, float_dtype(dtype)
        self._learn(_by_name(frame), kinds or {})
        rng = np.random.default_rng(seed)
        self.embeddings = {
            column.name: _embedding(column, embedding_size, rng, dtype)
            for column in self.categorical
            if len(column.categories) > max_one_hot
        }

    def _learn(self, columns: Mapping[Any, Any], kinds: Mapping[Any, str]) -> None:
        """Choose the columns to encode, and note for each of the others the reason."""
        if unknown := [name for name in kinds if name not in columns]:
            raise ValueError(f"kinds names {unknown}, but the columns are {[*columns]!r:.300}")
        features, left_out, longest_gaps = [], {}, {}
        for name, column in columns.items():
            if (kind := kinds.get(name)) is not None:
                checks.choice(kind, _KINDS, "kind of column")
            if kind == "ignore":
                left_out[name] = "as asked"
                continue
            try:
                cells = Cells.of(column, f"column {name!r}")
                learned = learn(name, cells, kind)
            except (TypeError, ValueError) as error:
                others = f'kinds={{{name!r}: "category"}}, or "ignore"'
                raise type(error)(f"{error}. To read it in another way, pass {others}") from None
            if learned is None:
                left_out[name] = "it is empty"
            elif kind is None and not cells.is_categorical and names_rows(learned, cells):
                # A model could only memorise these, and its saved files would list them.
                left_out[name] = "nearly every row has a text of its own"
                warnings.warn(
                    f"column {name!r} is left out, since {left_out[name]}. To settle it, pass "
                    f'kinds={{{name!r}: "ignore"}}, or "category"',
                    stacklevel=checks.depth_of_caller(),
                )
            else:
                features.append(learned)
                if learned.has_gaps:
                    longest_gaps[name] = cells.longest_gap()
        if not features:
            raise ValueError(
                f"the table has no values to learn from in its columns {[*columns]!r:.300}"
            )
        self.features, self.longest_gaps = tuple(features), longest_gaps
        self.left_out, self.fresh_rows = left_out, len(cells)

    @property
    def numeric(self) -> list[NumberColumn]:
        return [column for column in self.features if isinstance(column, NumberColumn)]

    @property
    def categorical(self) -> list[CategoryColumn]:
        return [column for column in self.features if isinstance(column, CategoryColumn)]

    @property
    def names(self) -> list[str]:
        """What each output stands for: numbers and dates, then one-hot columns, then embeddings."""
        ordered: list[Column] = [*self.numeric, *sorted(self.categorical, key=self._is_embedded)]
        return [name for column in ordered for name in self._outputs(column)]

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.names)

    def forward(self, x: Any, training: bool | None) -> ag.Node:
        if not (isinstance(x, dict) and self in x):
            raise TypeError(
                "a TableEncoder takes the DataFrame that the model is given, with the columns "
                f"{self.wanted()!r:.200}, but was given {x!r:.200}"
            )
        numbers, codes = x[self]
        parts = [] if numbers is None else [numbers]
        columns = [*enumerate(self.categorical)]
        parts += [
            ag.cast(codes[:, place, None], "int32") == np.arange(column.count, dtype="int32")
            for place, column in columns
            if not self._is_embedded(column)
        ]
        parts += [
            self.embeddings[column.name](codes[:, place], training)
            for place, column in columns
            if self._is_embedded(column)
        ]
        return ag.concatenate([ag.cast(part, self.precision) for part in parts], axis=1)

    def wanted(self) -> list[Any]:
        return [column.name for column in self.features]

    def checksum(self) -> int:
        return zlib.crc32(repr((self.features, self.fresh_rows)).encode(errors="replace"))

    def measure(self, tables: Sequence[Any], rows: Any, gather: Gather) -> None:
        parts = [*map(self._cells, tables)]

        def measured(column: NumberColumn) -> NumberColumn:
            own = [column.read(cells[column.name])[rows] for cells in parts]
            return column.measured(np.concatenate(gather(np.concatenate(own))))

        self.features = tuple(
            [measured(x) if isinstance(x, NumberColumn) else x for x in self.features]
        )

    def _cells(self, table: Any) -> dict[Any, Cells]:
        found = _matched(self.wanted(), _by_name(table))
        cells = {name: Cells.of(column, f"column {name!r}") for name, column in found.items()}
        if len({*map(len, cells.values())}) > 1:
            lengths = {name: len(column) for name, column in cells.items()}
            raise ValueError(f"the columns have different lengths: {lengths!r:.400}")
        return cells

    def read(self, table: Any) -> Encoded:
        cells = self._cells(table)
        for name, column in cells.items() if self.unseen != "allow" else ():
            too_long = len(column) >= max(_TELLING_GAPS, 2 * self.longest_gaps.get(name, 0) + 1)
            if too_long and column.is_empty():
                raise ValueError(
                    f"column {name!r} is empty in all {len(column):,} rows, unlike in the table "
                    "that the encoder was made from, so its values may have been lost. To read "
                    'them as gaps, set the encoder\'s unseen to "allow"'
                )
        findings: list[str] = []
        codes = [column.read(cells[column.name], findings.append) for column in self.categorical]
        numbers = self._numbers(cells, findings.append)
        self._report(findings, cells)
        return Encoded(numbers, np.stack(codes, axis=1) if codes else None)

    def _numbers(self, cells: Mapping[Any, Cells], report: Report) -> ag.Array | None:
        if not (columns := self.numeric):
            return None
        values = [column.read(cells[column.name]) for column in columns]
        for column, own in zip(columns, values, strict=True):
            if not column.has_gaps and (gaps := np.isnan(own)).any():
                report(
                    f"column {column.name!r} has a gap in row {gaps.argmax()}, unlike the table "
                    "that the encoder was made from"
                )
        owners = [place for place, column in enumerate(columns) for _ in column.outputs()]
        result = np.empty((len(values[0]), len(owners)), self.precision)
        for start in range(0, len(result), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            with np.errstate(over="ignore"):
                wide = [np.asarray(own[rows], np.float64) for own in values]
                parts = [part for x, c in zip(wide, columns, strict=True) for part in c.encoded(x)]
                block = np.array(parts, self.precision)
            if not np.isfinite(block).all():
                output, row = np.argwhere(~np.isfinite(block))[0]
                raise ValueError(
                    f"column {columns[owners[output]].name!r} holds {wide[owners[output]][row]} in "
                    f"row {start + row}, which is too far from its mean for {self.precision}"
                )
            result[rows] = block.T
        return result

    def _report(self, findings: list[str], cells: Mapping[Any, Cells]) -> None:
        if not findings or self.unseen == "allow":
            return
        checks.choice(self.unseen, _POLICIES, "policy")
        empty = np.logical_and.reduce([column.gaps() for column in cells.values()])
        if len(cells) > 1 and empty.any():  # the likely cause, so it comes first
            findings = [f"row {empty.argmax()} is empty: drop such rows", *findings]
        if self.unseen == "error":
            raise ValueError(findings[0])
        for finding in findings:
            remedy = 'If that is expected, set the encoder\'s unseen to "allow"'
            warnings.warn(f"{finding}. {remedy}", stacklevel=checks.depth_of_caller())

    def _is_embedded(self, column: Column) -> bool:
        return column.name in self.embeddings

    def _outputs(self, column: Column) -> list[str]:
        if not self._is_embedded(column):
            return column.outputs()
        size = self.embeddings[column.name].weight.storage.shape[1]
        return [f"{column.name} embedding {place}" for place in range(size)]

    def __repr__(self) -> str:
        rows = [("column", "read as", "outputs", "")]
        for column in self.features:
            kind = column.kind
            if isinstance(column, CategoryColumn):
                kind = "embedding" if self._is_embedded(column) else "one-hot"
            outputs = str(len(self._outputs(column)))
            rows.append((str(column.name), kind, outputs, column.describe()))
        rows += [(str(name), "left out", "0", reason) for name, reason in self.left_out.items()]
        longest = max(len(row[0]) for row in rows)
        lines = [f"  {a:{longest}}  {b:9}  {c:>7}  {d}".rstrip() for a, b, c, d in rows]
        return "\n".join(
            [f"TableEncoder({len(self.features)} columns, width={self.width})", *lines]
        )


def _by_name(table: Any) -> dict[Any, Any]:
    columns = columns_of(table)
    return dict(zip(as_names(columns), columns.values(), strict=True))


def _matched(wanted: Sequence[Any], columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """The column for each name: as it is spelled, or else in another case or with other spaces."""
    found = {name: columns[name] for name in wanted if name in columns}
    spare = [name for name in columns if name not in found]
    for name in [name for name in wanted if name not in found]:
        alike = [other for other in spare if folded(str(other)) == folded(str(name))]
        if len(alike) > 1:
            raise ValueError(f"the table has no column {name!r}, and several like it: {alike}")
        if alike:
            found[name] = columns[alike[0]]
            spare.remove(alike[0])
    if missing := [name for name in wanted if name not in found]:
        raise ValueError(
            f"the table lacks the column{'s' * (len(missing) > 1)} {repr(missing)[1:-1]:.300}. "
            f"It has {[*columns]!r:.300}"
        )
    return found


def _embedding(
    column: CategoryColumn, size: int | None, rng: np.random.Generator, dtype: DTypeLike
) -> Embedding:
    size = min(32, math.ceil(4 * column.count**0.25)) if size is None else size
    layer = Embedding(column.count, checks.count(size, "embedding_size"), rng, dtype)
    # Rows start about as long as a one-hot row. That of unseen values is never trained, so it is 0.
    weight = layer.weight.value / math.sqrt(size)
    weight[-1] = 0
    layer.weight.value = weight
    return layer
