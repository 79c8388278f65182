"""A table function, declared once for every engine: its arguments, its result's columns and its computation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.errors import ProxsqlError, blame, raise_deferred
from proxsql.operations.problem import Problem
from proxsql.tables.keywords import KEYWORDS, PAIR_KEYWORDS, Keyword

NULL = -1  # in a column of row numbers or counts; NaN is NULL in a column of floats
Batch = Sequence[np.ndarray | pa.Array]
REQUIRED = object()


class Taken(Enum):
    """A result column that holds row numbers, which the engine replaces by its own values."""

    LEFT_ID = "left id"
    RIGHT_ID = "right id"
    LABEL = "right label"


@dataclass(frozen=True)
class Argument:
    read: Callable[[str, Any, Options], Any]  # (name, value, options); it is not given None
    default: Any = None


@dataclass(frozen=True)
class Operation:
    name: str
    run: Callable[..., Iterable[Batch]]  # (problem, **arguments)
    columns: Mapping[str, Taken | pa.DataType]
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    other: Literal["optional", "required", "never"] = "never"
    label: str | None = None  # the argument that names a column of the right table
    takes_pairs: bool = False
    per_row: bool = False  # one result row for each left row, which come back in the input's order
    sql_name: str | None = None
    fits_on_other: bool = False  # a prediction, in which a row's answer may not depend on the rest of its table
    takes_conditions: bool = False
    fills: bool = False  # the result is the left table itself, with its gaps filled
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where it differs from the shared options' defaults

    @property
    def keywords(self) -> Mapping[str, tuple[Any, Keyword]]:
        """The shared options that it takes."""
        return PAIR_KEYWORDS if self.takes_conditions else KEYWORDS

    def with_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {**given, **{name: value for name, value in self.defaults.items() if given.get(name) is None}}

    def read_arguments(self, given: Mapping[str, Any], options: Options) -> dict[str, Any]:
        read = {}
        for name, argument in self.arguments.items():
            value = argument.default if given.get(name) is None else given[name]
            if value is REQUIRED:
                raise ProxsqlError(f"{name} is missing, and has no default")
            read[name] = None if value is None else argument.read(name, value, options)
        return read

    def batches(self, problem: Problem, arguments: Mapping[str, Any]) -> Iterator[list[pa.Array]]:
        """The result's columns, batch by batch. `Taken` columns hold positions in the input tables."""
        with blame(problem.workers.label):
            if self.other == "required" and problem.other is None:
                raise ProxsqlError("it needs a second table, other")
            problem = problem.by_id(self.fits_on_other)
            for batch in self.run(problem, **arguments):
                raise_deferred()
                if self.per_row and problem.left.order is not None:
                    as_given = np.argsort(problem.left.order)
                    batch = [column.take(as_given) for column in batch]
                yield [_column(*each, problem) for each in zip(batch, self.columns.values(), strict=True)]


def _column(values: np.ndarray | pa.Array, kind: Taken | pa.DataType, problem: Problem) -> pa.Array:
    if not isinstance(values, np.ndarray):
        return values
    missing = np.isnan(values) if values.dtype.kind == "f" else values == NULL
    if isinstance(kind, Taken):
        order = (problem.left if kind is Taken.LEFT_ID else problem.right).order
        values = values if order is None or not len(order) else order[values]
    array = pa.array(values, mask=missing if np.count_nonzero(missing) else None)
    return array if isinstance(kind, Taken) or array.type == kind else array.cast(kind)
