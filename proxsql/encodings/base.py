"""What every kind of input has: a fit, a way from a column to rows, and the options that it takes."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, broken_text, example, is_list, is_packed, is_text, vectors
from proxsql.encodings.gower.model import Model
from proxsql.errors import ProxsqlError
from proxsql.maths.model import DEFAULT_P, Measure
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers

T = TypeVar("T")
SAMPLE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Options:
    """How the user asked for rows to be compared. Nothing here depends on the data."""

    measure: Measure
    p: float = DEFAULT_P
    weights: np.ndarray | Mapping[str, float] | None = None  # by position, or by name
    skip: bool = False
    scale: str | None = None
    model: Model | None = None
    min_compared: int | None = None
    band: int | None = None
    recall: float | None = None

    @property
    def fits_on_values(self) -> bool:
        """Whether a pair's distance depends on the other rows, through a scale, a covariance or Gower's ranges."""
        return bool(self.scale or self.measure.coefficients or (self.model and not self.model.fitted))


class Batches(Protocol):
    """A table's rows as a fit sees them, whether they are in memory or spread over a cluster."""

    @property
    def name(self) -> str:
        """Its column's name for messages, if it is one column."""

    @property
    def sample(self) -> pa.Array:
        """A few rows that are not NULL, which show the type and the width; empty only if there is no such row."""

    def reduce(self, summarise: Callable[[pa.Array], T]) -> T:
        """The sum, by `+`, of the summaries of batches that hold each row once. It may not depend on their order."""


@dataclass(frozen=True)
class InMemory:
    """`Batches` for a column at hand."""

    column: pa.Array
    workers: Workers
    name: str = ""

    @cached_property
    def sample(self) -> pa.Array:
        if not self.column.null_count:
            return self.column[:SAMPLE_ROWS]
        return self.column.take(np.flatnonzero(self.column.is_valid().to_numpy(zero_copy_only=False))[:SAMPLE_ROWS])

    def reduce(self, summarise: Callable[[pa.Array], T]) -> T:
        parts = self.workers.by_rows(len(self.column), 8, lambda rows: summarise(self.column[rows]))
        return reduce(operator.add, parts) if parts else summarise(self.column)


@dataclass(frozen=True, eq=False)
class Encoding(ABC):
    """One kind of input. An instance is a fit: plain state by which any later rows are encoded."""

    options: Options

    name: ClassVar[str]  # the family of the measures that it serves, and its name in a stored fit
    wanted: ClassVar[str]  # completes "expected ..."
    takes: ClassVar[tuple[str, ...]] = ()  # of the options scale, min_compared and band
    always_skips: ClassVar[bool] = False
    holds_labels: ClassVar[bool] = False  # its numbers are only tested for equality, so large ones must stay distinct
    piece_bytes: ClassVar[int] = 1 << 22  # the least of a scalar function's argument that is worth a thread
    strings: ClassVar[tuple[str, ...]] = ()  # which of "text", "blob" and "bit" hold a whole row

    @classmethod
    def fit(cls, options: Options, tables: Sequence[Batches]) -> Self:
        """The fit over all rows of the tables. Columns are paired with the first one's."""
        for table in tables:
            if not len(table.sample) and table.reduce(len):
                raise no_values(table.name)
        return cls(options)

    @classmethod
    def for_scalars(cls, options: Options, columns: Sequence[pa.Array]) -> Self:
        """An encoding for one batch of a scalar function's arguments, whose answers may not depend on that batch."""
        return cls(options)

    @abstractmethod
    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        """A table's rows. Left rows are encoded `like` the right ones, whose numbering of labels they follow."""

    def compare(self, left: Rows, right: Rows) -> Comparison:
        options = self.options
        return Comparison(options.measure, left, right, options.p, skip=options.skip, min_compared=options.min_compared)

    def comparison_of(self, columns: Sequence[pa.Array], workers: Workers) -> Comparison:
        """Encode a left and a right column, or one column for a self-join."""
        right = self.encode(columns[-1], workers)
        return self.compare(self.encode(columns[0], workers, right) if len(columns) > 1 else right, right)

    def as_column(self, row: Any) -> pa.Array:
        """One plain Python value as a column of one row."""
        if isinstance(row, Mapping):
            return pa.StructArray.from_arrays(
                [pa.array([each], from_pandas=True) for each in row.values()], [*map(str, row)]
            )
        return pa.array([row if row is None or isinstance(row, str | bytes | np.ndarray) else list(row)])

    def encode_one(self, row: Any, like: Rows | None = None) -> Rows:
        try:
            column = self.as_column(row)
        except UnicodeEncodeError as error:
            raise broken_text(error) from None
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise ProxsqlError(f"expected a row of {self.wanted}, got {row!r} ({error})") from None
        return self.encode(column, Workers(), like)

    def plain_vector(self, row: Any) -> np.ndarray | None:
        """A short cut for `encode_one`: the encoded values of an ordinary, complete dense row; else None."""
        return None

    def stored_fit(self) -> dict[str, Any]:
        """The fit as JSON values. Users keep these in Index files, so every later release must read them."""
        return {}

    @classmethod
    def from_stored_fit(cls, options: Options, fit: Mapping[str, Any]) -> Self:
        return cls(options)

    @classmethod
    def whole_rows(cls, column: pa.Array) -> pa.Array | None:
        """The rows, if a lone column holds whole ones and is not just a single attribute."""
        kind = column.type
        is_string = "text" in cls.strings if is_text(kind) else is_packed(kind)
        return vectors(column) if is_string or is_list(kind) or pa.types.is_struct(kind) or kind == pa.null() else None

    @classmethod
    def as_argument(cls, column: Column) -> pa.Array:
        """The rows in an argument of a scalar function."""
        return vectors(column)

    @classmethod
    def names_as_written(cls, first: Sequence[str], second: Sequence[str]) -> Sequence[str]:
        """The names under which two lists of columns that the caller wrote out pair in the order written."""
        return first if len(first) == len(second) else second

    @classmethod
    def check_listed(cls, names: Sequence[str]) -> None:
        """Refuse a plain list that was made of these columns, if their names contradict its order."""
        return

    @classmethod
    def scalar_arguments(cls, measure: Measure) -> tuple[dict[str, str], dict[str, str]]:
        """What a scalar function requires after a and b, and what it allows: each name with its sort of value."""
        return {}, {"w": "other", "missing": "text"}

    @classmethod
    def reads_in_place(cls, element: str) -> bool:
        """Whether the row-wise loop for vectors can read rows of this element type where they lie."""
        return False

    @classmethod
    def remedy(cls, column: pa.Array, measure: Measure) -> str:
        return ""

    @classmethod
    def refusal(cls, column: pa.Array, measure: Measure) -> ProxsqlError:
        """The error for a column that holds some other kind of input."""
        remedy = cls.remedy(column, measure)
        return ProxsqlError(f"expected {cls.wanted}, got {example(column)}{'; ' * bool(remedy)}{remedy}")


def no_values(column: str) -> ProxsqlError:
    return ProxsqlError(f"{f'column {column!r}' if column else 'the compared column'} has no value at all")
