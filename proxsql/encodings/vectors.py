"""Vectors of numbers, all of one width. Places, bits and compared positions are variations on these."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, fields, is_list, is_packed, is_text, present
from proxsql.columns.buffers import BYTE_STRINGS
from proxsql.columns.describe import as_list, holds_numbers, is_numeric
from proxsql.columns.faults import Fault, fault_error
from proxsql.columns.names import field_names, paired, rearranged
from proxsql.encodings import matrices
from proxsql.encodings.base import Batches, Encoding, Options, no_values
from proxsql.encodings.statistics import Reduce, Scaling, fit_coefficients, fit_scaling
from proxsql.encodings.weights import by_position
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Domain, Measure, Rescale
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class Vectors(Encoding):
    names: tuple[str, ...] = ()  # of the positions, if they were plain columns
    width: int | None = None  # None if the tables had no row to go by
    scaling: Scaling | None = None
    coefficients: np.ndarray | None = None

    name = "numeric"
    wanted = "lists of numbers"
    takes: ClassVar[tuple[str, ...]] = ("scale", "min_compared")
    for_text_column: ClassVar[str] = "leave it out, or use measure='gower' for mixed rows and 'fuzzy' for names"

    @classmethod
    def scalar_arguments(cls, measure: Measure) -> tuple[dict[str, str], dict[str, str]]:
        allowed = ({"p": "number"} if measure.takes_p else {}) | super().scalar_arguments(measure)[1]
        return {"spread": "other"} if measure.coefficients else {}, allowed

    @classmethod
    def reads_in_place(cls, element: str) -> bool:
        return element not in BYTE_STRINGS or element in cls.strings

    @classmethod
    def remedy(cls, column: pa.Array, measure: Measure) -> str:
        if is_text(column.type):
            counts = ", and documents need term_counts" * measure.sparse
            return f"names and titles need fuzzy{counts}; a column name in SQL takes no single quotes"
        return f"{measure.name} also takes maps of key to number" * measure.sparse

    @classmethod
    def for_scalars(cls, options: Options, columns: Sequence[pa.Array]) -> Self:
        return cls(options, next(filter(None, (field_names(column.type) for column in columns)), ()))

    def arranged(self, column: pa.Array) -> pa.Array:
        """A struct with its columns in the fit's order."""
        names = field_names(column.type)
        return rearranged(column, paired(names, self.names)) if names and self.names else column

    def readable(self, column: pa.Array) -> pa.Array:
        """The column as lists of numbers in the fit's order, or as strings that this kind of input reads."""
        kind = column.type
        if pa.types.is_struct(kind):
            columns = fields(self.arranged(column))
            for name, values in columns.items():
                if not is_numeric(values.type):
                    raise ProxsqlError(f"column {name!r} holds {example(values)}, not numbers; {self.for_text_column}")
            return as_list(list(columns.values()), column)
        is_string = "text" in self.strings if is_text(kind) else is_packed(kind) and "blob" in self.strings
        if not (is_string or kind == pa.null() or (is_list(kind) and holds_numbers(column))):
            raise self.refusal(column, self.options.measure)
        return column

    def readable_pair(self, a: pa.Array, b: pa.Array, *, exact: bool = False) -> tuple[pa.Array, pa.Array]:
        """The arguments of a scalar function. `exact` follows a first try in which floats merged large integers."""
        return self.readable(a), self.readable(b)

    @classmethod
    def fit(cls, options: Options, tables: Sequence[Batches]) -> Self:
        fitted = cls.for_scalars(options, [table.sample for table in tables])
        for table in tables:
            sample = fitted._matrix(table.sample, Workers())[0]
            fitted = replace(fitted, width=sample.shape[1]) if len(sample) else fitted
            fitted._require_values(table, sample)
        if options.scale and fitted.width:
            fitted = replace(fitted, scaling=fit_scaling(options.scale, fitted._over(tables)))
        if options.measure.coefficients and fitted.width:
            fitted = replace(fitted, coefficients=fit_coefficients(options.measure.coefficients, fitted._over(tables)))
        return fitted

    def _require_values(self, table: Batches, sample: np.ndarray) -> None:
        """Refuse a column with no value at all, if it leaves the table without a single distance."""
        skips = self.options.skip and not self.options.measure.domain.width
        is_fatal = np.all if skips else np.any
        if len(sample) and not (sample.size and is_fatal(np.isnan(sample).all(axis=0))):
            return
        rows, *known = table.reduce(self._count_known)
        if rows and not len(sample):
            raise no_values(table.name)
        if rows and is_fatal(empty := np.array(known) == 0):
            names = field_names(self.arranged(table.sample).type)
            position = int(empty.argmax())
            name = f"column {names[position]!r}" if names else f"position {position + 1}"
            remedy = "" if skips or self.options.measure.domain.width else "; leave it out, or use missing='skip'"
            raise ProxsqlError(f"{name} has no value at all, so no pair has a distance{remedy}")

    def _count_known(self, column: pa.Array) -> np.ndarray:
        return np.append(len(column), (~np.isnan(self._matrix(column, Workers())[0])).sum(axis=0))

    def _over(self, tables: Sequence[Batches]) -> Reduce:
        def apply(summarise: Callable[[np.ndarray], Any]) -> Any:
            return reduce(operator.add, [table.reduce(partial(self._summary, summarise)) for table in tables])

        return apply

    def _summary(self, summarise: Callable[[np.ndarray], Any], column: pa.Array) -> Any:
        return summarise(self._scaled(self._matrix(column, Workers())[0], Workers()))

    def _matrix(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> tuple[np.ndarray, Any]:
        """The values before scaling, and the vocabulary by which labels became numbers."""
        return matrices.load(self.readable(column), self.options.measure, self.width, workers), None

    def _scaled(self, values: np.ndarray, workers: Workers) -> np.ndarray:
        if self.options.scale:
            matrices.survey(values, self.options.measure, workers, domain=False)
        return self.scaling(values) if self.scaling else values

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        measure = self.options.measure
        values, vocabulary = self._matrix(column, workers, like)
        values, width = self._scaled(values, workers), values.shape[1]
        gaps, magnitudes = matrices.survey(values, measure, workers)
        most_gaps = max(width - 1, 0) if self.options.skip and not measure.domain.width else 0
        usable = present(column) & (gaps <= most_gaps) & (width > 0 or self.holds_labels)
        rows = DenseRows(
            usable=usable,
            values=values,
            width=width,
            gaps=bool(most_gaps and gaps[usable].any()),
            magnitudes=magnitudes,
            vocabulary=vocabulary,
            prepared=matrices.prepared(values, measure, self._weights(width), workers),
        )
        if measure.rescale == Rescale.EACH_ROW and measure.degree == 0 and usable.any():
            # A row with no direction (all zero, say) is no distance from any row, itself included.
            alone, every_row = self.compare(rows, rows), np.arange(len(rows))
            parts = workers.by_rows(len(rows), width, lambda part: alone.distances(every_row[part], every_row[part]))
            usable[:] = ~np.isnan(np.concatenate(parts))
        return rows

    def _weights(self, width: int) -> np.ndarray | None:
        return by_position(self.options.weights, self.names, width, self.options.measure) if width else None

    def compare(self, left: Rows, right: Rows) -> Comparison:
        if left.width != right.width:  # the fit saw no row, so a side without one has no width of its own
            if left.usable.any() and right.usable.any():
                raise fault_error(Fault.LENGTHS, self.options.measure, left.width, right.width)
            left, right = (_unusable(len(side)) for side in (left, right))
        return replace(super().compare(left, right), weights=self._weights(right.width), coefficients=self.coefficients)

    def plain_vector(self, row: Any) -> np.ndarray | None:
        measure = self.options.measure
        if measure.prepare or measure.domain != Domain():
            return None
        if type(row) is dict and len(row) == len(self.names):
            row = [row.get(name) for name in self.names]
        try:
            vector = np.asarray(row)
        except ValueError:
            return None
        if vector.shape != (self.width,) or vector.dtype.kind not in "fiu":
            return None
        vector = self.scaling(vector) if self.scaling else np.ascontiguousarray(vector, np.float64)
        return vector if 1e-60 < vector.dot(vector) < 1e60 else None

    def stored_fit(self) -> dict[str, Any]:
        scaling = self.scaling and {name: np.asarray(part).tolist() for name, part in asdict(self.scaling).items()}
        coefficients = None if self.coefficients is None else self.coefficients.tolist()
        return {"columns": list(self.names), "width": self.width, "scaling": scaling, "coefficients": coefficients}

    @classmethod
    def from_stored_fit(cls, options: Options, fit: Mapping[str, Any]) -> Self:
        scaling = fit["scaling"] and Scaling(**{name: np.array(part) for name, part in fit["scaling"].items()})
        coefficients = fit["coefficients"] and np.array(fit["coefficients"], np.float64)
        return cls(options, tuple(fit["columns"]), fit["width"], scaling, coefficients)


class Distributions(Vectors):
    name = "distribution"
    takes = ("min_compared",)


def _unusable(count: int) -> DenseRows:
    return DenseRows(usable=np.zeros(count, bool), values=np.empty((count, 0)), width=0)
