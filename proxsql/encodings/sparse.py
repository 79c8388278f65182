"""Sets, and sparse maps of key to number. They become sorted keys, and never dense rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_list, is_sparse, is_text, ragged, whole
from proxsql.columns.describe import as_floats, is_numeric
from proxsql.columns.faults import Fault, fault_error, refuse_weights
from proxsql.columns.labels import NO_LABEL, label_rows, refuse_infinite
from proxsql.encodings.base import Encoding
from proxsql.encodings.reshape import sort_entries
from proxsql.encodings.vocabulary import Vocabulary
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.sparse import MapRows, SetRows
from proxsql.runtime.workers import Workers

_NO_VALUES = np.empty(0)


class Sets(Encoding):
    """Several plain columns are read as one set."""

    name = "set"
    wanted = "lists"
    always_skips = True

    @classmethod
    def whole_rows(cls, column: pa.Array) -> pa.Array:
        return column

    @classmethod
    def remedy(cls, column: pa.Array, measure: Measure) -> str:
        if is_text(column.type):
            return "split the text into a list, with string_split in SQL or str.split in Polars, or use fuzzy"
        return "a single value is no set; collect the values into lists"

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        if pa.types.is_struct(column.type) and column.type.num_fields == 1:
            column = whole(column.flatten()[0])
        if not (is_list(column.type) or pa.types.is_struct(column.type) or column.type == pa.null()):
            raise self.refusal(column, self.options.measure)
        lists = label_rows(column)
        refuse_infinite(lists.values)
        if like is None:
            vocabulary, members = Vocabulary.of(lists.values, "sets")
        else:
            vocabulary, members = like.vocabulary, like.vocabulary.numbers(lists.values)
        count = max(len(vocabulary), int(members.max(initial=-1)) + 1)
        if len(column) == 1:  # sorting by filing takes time for every key of the vocabulary
            keys = np.unique(members[members != NO_LABEL]).astype(np.int32)
            offsets = np.array([0, len(keys)])
        else:
            offsets, keys, _, _ = sort_entries(lists.offsets, members, _NO_VALUES, count)
        return SetRows(
            usable=lists.present, values=_NO_VALUES, width=count, vocabulary=vocabulary, offsets=offsets, keys=keys
        )


@dataclass(frozen=True, eq=False)
class Maps(Encoding):
    """Keys are numbered in their sort order, so a pair's sums do not depend on other rows."""

    name = "sparse"
    wanted = "lists of numbers or maps of key to number"
    takes = ("min_compared",)

    def __post_init__(self) -> None:
        options = self.options
        if options.weights is not None:
            raise refuse_weights(options.measure)
        if options.scale:
            raise ProxsqlError("sparse maps cannot be scaled; weight them with tf_idf, or leave scale out")
        if not options.measure.sparse and not (options.skip and options.measure.coefficients is None):
            remedy = "" if options.measure.coefficients else "; use missing='skip' to compare the keys that rows share"
            raise ProxsqlError(f"{options.measure.name} does not read an absent key of a map as 0{remedy}")

    @staticmethod
    def is_among(columns: Sequence[pa.Array]) -> bool:
        return any(is_sparse(column.type) for column in columns)

    def as_column(self, row: Any) -> pa.Array:
        if not isinstance(row, Mapping):
            return super().as_column(row)
        return pa.MapArray.from_arrays(
            [0, len(row)], list(row) or pa.array([], pa.string()), pa.array(row.values(), pa.float64())
        )

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        if not (is_sparse(column.type) or column.type == pa.null()):
            raise ProxsqlError(f"cannot compare a map with {example(column)}")
        maps = ragged(column)
        named, values = map(whole, maps.values.flatten()) if len(maps.values) else [pa.nulls(0)] * 2
        if not is_numeric(values.type):
            raise self.refusal(column, self.options.measure)
        refuse_infinite(values)
        own, numbers = Vocabulary.of(named, "map keys", ordered=True)
        if (numbers == NO_LABEL).any():
            raise ProxsqlError("a map has a NULL key")
        offsets, keys, amounts, repeated = sort_entries(maps.offsets, numbers, as_floats(values), len(own))
        if repeated != NO_LABEL:
            raise ProxsqlError(f"a map has the key {own.labels[repeated].as_py()!r} twice")
        vocabulary = own if like is None else like.vocabulary
        keys = 2 * keys + 1 if like is None else vocabulary.places(own.labels).astype(np.int32)[keys]
        rows = MapRows(
            usable=maps.present,
            values=amounts,
            width=2 * len(vocabulary) + 1,
            vocabulary=vocabulary,
            offsets=offsets,
            keys=keys,
        )
        return self._surveyed(rows, offsets)

    def _surveyed(self, rows: MapRows, offsets: np.ndarray) -> MapRows:
        measure, sizes = self.options.measure, abs(rows.values)

        def any_in_row(flags: np.ndarray) -> np.ndarray:
            return np.diff(np.append(0, np.cumsum(flags))[offsets]) > 0

        for value in rows.values[rows.values < measure.domain.low]:
            raise fault_error(Fault.VALUE, measure, value)
        usable = rows.usable & (any_in_row(sizes >= 0) if self.options.skip else ~any_in_row(np.isnan(sizes)))
        if measure.norm and measure.norm.unit:
            usable &= any_in_row(sizes > 0)
        magnitudes = sizes.min(initial=1.0, where=sizes > 0), np.fmax.reduce(sizes, initial=1.0)
        return replace(rows, usable=usable, gaps=self.options.skip, magnitudes=magnitudes)
