"""What the analysis functions ask of their arguments."""

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.columns.labels import codes
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Measure
from proxsql.operations.operation import NULL
from proxsql.operations.problem import Problem
from proxsql.tables.table import Table


def require_rows(k: int, rows: int, what: str = "rows") -> None:
    if k > rows:
        raise ProxsqlError(f"k is {k}, but there are only {rows} {what}; lower k")


def require_non_negative(problem: Problem, what: str) -> None:
    require_distances(problem.options.measure, what)


def require_distances(measure: Measure, what: str) -> None:
    if measure.low < 0 and measure.built_in:
        raise ProxsqlError(f"{what} needs distances of 0 or more, and {measure.name}'s can be negative; try cosine")


def rows_of(ids: pa.Array, table: Table, side: str) -> np.ndarray:
    """The row that each id of `pairs` names; NULL for a NULL id."""
    ids = whole(ids)
    (known, asked), count = codes([whole(table.ids), ids], "ids")
    rows = np.full(count + 1, NULL)
    rows[known] = np.arange(len(known))
    for at in np.flatnonzero((rows[asked] == NULL) & (asked != NULL)):
        raise ProxsqlError(f"pairs has the {side} {ids[int(at)].as_py()!r}, which is not an id of the table")
    return rows[asked]
