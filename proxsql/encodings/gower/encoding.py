"""Mixed rows, encoded by a Gower model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, is_list, whole
from proxsql.columns.interleave import interleave
from proxsql.encodings.base import Batches, Encoding, Options
from proxsql.encodings.gower import fitting
from proxsql.encodings.gower.attribute import EMPTY, PARTS, about
from proxsql.encodings.gower.coders import Coder, coder_of
from proxsql.encodings.gower.columns import Columns, Tables, find_columns, own_columns, values_of
from proxsql.encodings.gower.model import Model
from proxsql.encodings.gower.parts import encode_part, span_of
from proxsql.encodings.weights import by_position
from proxsql.errors import ProxsqlError
from proxsql.maths import gower
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.rows.mixed import MixedRows, Part
from proxsql.runtime.workers import Workers


def attribute_tables(arrays: Sequence[pa.Array], needed: Sequence[str]) -> list[Columns]:
    """Each table's columns as they were given, under the first one's names; `needed` stands in if none has any."""
    names = list(next(filter(None, map(own_columns, arrays)), None) or needed or ["v1"])
    return [find_columns(array, names) for array in arrays]


def require_fitted(model: Model) -> Model:
    if not model.fitted:
        raise ProxsqlError("it needs a fitted model, whose ranges cover all rows; use gower_fit in SQL or Gower.fit")
    return model


@dataclass(frozen=True, eq=False)
class Mixed(Encoding):
    """The rows' `vocabulary` holds a `Coder` or a `Part` for each attribute."""

    model: Model
    first_table: tuple[str, ...] = ()  # the columns that other tables pair with; a user's own model goes by name alone

    name = "mixed"
    wanted = "attributes by name"
    takes = ("min_compared",)
    always_skips = True

    @classmethod
    def fit(cls, options: Options, tables: Sequence[Batches]) -> Self:
        model = options.model or Model()
        if model.fitted:
            return cls(options, model)
        opened = Tables(tables, model)
        return cls(options, fitting.fit(model, opened), tuple(opened.names))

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

    def attribute_values(self, rows: pa.Array) -> dict[str, pa.Array]:
        """Each attribute's values as they were given."""
        columns = find_columns(rows, self.first_table, self.model)
        return {each.name: values_of(each, columns) for each in self.model.attributes}

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        given, vocabulary, columns = self.attribute_values(column), list[Coder | Part](), []
        for position, each in enumerate(self.model.attributes):
            known = None if like is None else like.vocabulary[position]
            with about(each.name):
                if each.kind in PARTS:
                    known, codes = encode_part(each, position, given[each.name], workers, known)
                elif known is None or (each.kind == EMPTY and not self.first_table):
                    known = coder_of(each)
                    codes = known.learn(given[each.name])
                else:
                    codes = known.encode(given[each.name])
            vocabulary.append(known)
            columns.append(codes)
            workers.checkpoint()
        return _rows(interleave(columns), vocabulary)

    def as_column(self, row: Any) -> pa.Array:
        if isinstance(row, Mapping):  # a bin of pd.cut reads as it prints, as in a frame
            row = {name: str(value) if hasattr(value, "closed_left") else value for name, value in row.items()}
        return super().as_column(row)

    def encode_one(self, row: Any, like: Rows | None = None) -> Rows:
        if like is not None and type(row) is dict and self._has_only_coders:
            try:
                codes = [coder.one(row[coder.attribute.name]) for coder in like.vocabulary]
                return _rows(np.array([codes]), like.vocabulary)
            except (KeyError, TypeError, OverflowError, ProxsqlError, pa.ArrowException):
                pass  # the general way finds names in any case, and words the error
        return super().encode_one(row, like)

    @cached_property
    def _has_only_coders(self) -> bool:
        return not any(each.kind in (*PARTS, EMPTY) for each in self.model.attributes)

    @cached_property
    def _spans(self) -> np.ndarray:
        return np.array(
            [span_of(a) if a.kind in PARTS else coder_of(a).span for a in self.model.attributes], np.float64
        )

    @cached_property
    def _weights(self) -> np.ndarray | None:
        names, weights = zip(*((each.name, each.weight) for each in self.model.attributes), strict=True)
        given = by_position(self.options.weights, names, len(names), gower.GOWER)
        product = np.array(weights) * (1.0 if given is None else given)
        # Only the weights' ratios matter, and scaling by a power of two keeps their sum finite without changing them.
        return None if (product == 1).all() else np.ldexp(product, -np.frexp(product.max())[1])

    @property
    def _measure(self) -> Measure:
        return gower.ASYMMETRIC if any(each.kind == "asymmetric" for each in self.model.attributes) else gower.GOWER

    def compare(self, left: Rows, right: Rows) -> Comparison:
        return Comparison(
            self._measure,
            left,
            right,
            weights=self._weights,
            coefficients=self._spans,
            skip=True,
            min_compared=self.options.min_compared or self.model.min_compared,
            absent=gower.ABSENT,
        )

    def stored_fit(self) -> dict[str, Any]:
        return {"model": self.model.to_json(), "columns": list(self.first_table)}

    @classmethod
    def from_stored_fit(cls, options: Options, fit: Mapping[str, Any]) -> Self:
        return cls(options, require_fitted(Model.from_json(fit["model"])), tuple(fit.get("columns", ())))


def _rows(values: np.ndarray, vocabulary: Sequence[Coder | Part]) -> Rows:
    width, gaps = values.shape[1], np.isnan(values)
    missing = gaps.sum(axis=1) if gaps.any() else np.zeros(len(values), np.int64)
    usable = missing < width
    fields = {"usable": usable, "values": values, "width": width, "gaps": bool(missing[usable].any())}
    parts = tuple(each for each in vocabulary if isinstance(each, Part))
    return (
        MixedRows(**fields, vocabulary=vocabulary, parts=parts) if parts else DenseRows(**fields, vocabulary=vocabulary)
    )
