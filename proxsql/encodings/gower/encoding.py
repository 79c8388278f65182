"""Mixed rows, encoded by a Gower model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, fields, is_list, ragged, whole
from proxsql.columns.faults import Fault, fault_error
from proxsql.columns.interleave import interleave
from proxsql.encodings.base import Batches, Encoding, InMemory, Options
from proxsql.encodings.gower.model import Columns, Model
from proxsql.encodings.weights import by_position
from proxsql.errors import ProxsqlError
from proxsql.maths import gower
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers


def attribute_columns(array: pa.Array) -> Columns:
    """A struct's fields with their types untouched, or a list's positions."""
    if pa.types.is_null(array.type):
        return {}
    if pa.types.is_struct(array.type):
        columns = {}
        for name, field, column in zip(fields(array), array.type, array.flatten(), strict=True):
            is_polars_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
            columns[name] = (
                pa.DictionaryArray.from_arrays(column.indices, column.dictionary) if is_polars_enum else column
            )
        return columns
    if not is_list(array.type):
        raise ProxsqlError(f"expected rows or structs, got {array.type}")
    lists = ragged(array)
    lengths = np.unique(np.diff(lists.offsets)[lists.present])
    if len(lengths) > 1:
        raise fault_error(Fault.LENGTHS, gower.GOWER, *lengths[:2])
    starts = lists.offsets[:-1]
    return {f"v{i + 1}": lists.values.take(pa.array(starts + i, mask=~lists.present)) for i in range(lengths.sum())}


def attribute_tables(arrays: Sequence[pa.Array], needed: Sequence[str]) -> list[Columns]:
    """Each table's columns. One that lacks the first one's names, but has as many columns, is paired by position."""
    tables = [attribute_columns(array) for array in arrays]
    names = list(next(filter(None, tables), None) or needed or ["v1"])
    for side, (array, table) in enumerate(zip(arrays, tables, strict=True)):
        if not table:
            tables[side] = dict.fromkeys(names, pa.nulls(len(array)))
        elif len(table) == len(names) and not any(
            {*map(str.lower, each)} <= {*map(str.lower, table)} for each in (names, needed or names)
        ):
            tables[side] = dict(zip(names, table.values(), strict=True))
    return tables


def fitted_model(arrays: Sequence[pa.Array], options: Options) -> Model:
    model = options.model
    assert model is not None
    if model.fitted:
        return model
    if all(pa.types.is_null(array.type) for array in arrays):  # an empty table in SQL has no columns to go by
        return model.fit(attribute_tables(arrays, model.names))
    return model.fit(attribute_tables(arrays, ()))


def require_fitted(model: Model) -> Model:
    if not model.fitted:
        raise ProxsqlError("it needs a fitted model, whose ranges cover all rows; use gower_fit in SQL or Gower.fit")
    return model


@dataclass(frozen=True, eq=False)
class Mixed(Encoding):
    model: Model

    name = "mixed"
    wanted = "rows or structs"
    takes = ("min_compared",)
    always_skips = True

    @classmethod
    def fit(cls, options: Options, tables: Sequence[Batches]) -> Self:
        columns = [table.column if isinstance(table, InMemory) else table.sample for table in tables]
        return cls(options, fitted_model(columns, options))

    @classmethod
    def for_scalars(cls, options: Options, columns: Sequence[pa.Array]) -> Self:
        return cls(options, require_fitted(options.model or Model()))

    @classmethod
    def scalar_arguments(cls, measure: Measure) -> tuple[dict[str, str], dict[str, str]]:
        return {"model": "text"}, {}

    @classmethod
    def whole_rows(cls, column: pa.Array) -> pa.Array | None:
        return column if is_list(column.type) or pa.types.is_struct(column.type) else None

    @classmethod
    def as_argument(cls, column: Column) -> pa.Array:
        return whole(column)

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        # The right table's own columns stand in for its vocabulary: encoded first, its labels keep their numbers.
        arrays = [column] if like is None else [like.vocabulary[0], column]
        tables, spans = self.model.encode(attribute_tables(arrays, self.model.names))
        values = interleave(tables[-1])
        missing = np.isnan(values).sum(axis=1) if np.isnan(values).any() else np.zeros(len(values), np.int64)
        usable = missing < len(spans)
        return DenseRows(
            usable=usable, values=values, width=len(spans), gaps=bool(missing[usable].any()), vocabulary=(column, spans)
        )

    def compare(self, left: Rows, right: Rows) -> Comparison:
        model = self.model
        weights = by_position(self.options.weights, model.names, right.width, gower.GOWER)
        weights = np.array([each.weight for each in model.attributes]) if weights is None else weights
        # Only the weights' ratios matter, and scaling by a power of two keeps their sum finite without changing them.
        scaled = None if (weights == 1).all() else np.ldexp(weights, -np.frexp(weights.max())[1])
        least = self.options.min_compared or (model.min_compared if model.min_compared > 1 else None)
        measure = gower.ASYMMETRIC if any(each.kind == "asymmetric" for each in model.attributes) else gower.GOWER
        spans = right.vocabulary[1]
        return Comparison(
            measure, left, right, weights=scaled, coefficients=spans, skip=True, min_compared=least, absent=gower.ABSENT
        )

    def stored_fit(self) -> dict[str, Any]:
        return {"model": self.model.to_json()}

    @classmethod
    def from_stored_fit(cls, options: Options, fit: Mapping[str, Any]) -> Self:
        return cls(options, Model.from_json(fit["model"]))
