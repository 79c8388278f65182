"""What the analysis functions ask of their arguments."""

import numpy as np
import pyarrow as pa

from proxsql.columns.labels import codes, without_blanks
from proxsql.errors import ProxsqlError
from proxsql.operations.problem import Problem


def require_rows(k: int, rows: int, what: str = "rows") -> None:
    if k > rows:
        raise ProxsqlError(f"k is {k}, but there are only {rows} {what}; lower k")


def require_non_negative(problem: Problem, what: str) -> None:
    measure = problem.options.measure
    if measure.low < 0 and measure.built_in:
        raise ProxsqlError(f"{what} needs distances of 0 or more, and {measure.name}'s can be negative; try cosine")


def label_codes(labels: pa.Array | None) -> np.ndarray:
    """A number for each label; `NO_LABEL` for NULL, NaN and blank text."""
    assert labels is not None
    return codes([without_blanks(labels)], "labels")[0][0]
