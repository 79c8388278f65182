"""The table functions, as Python programs call them.

`data` is a Polars DataFrame or LazyFrame, a DuckDB relation, a PyArrow table, a pandas frame or a 2-D NumPy array, and
a result comes back as the same kind (Polars for NumPy). Without `other`, a table is joined with itself.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np

from proxsql.engines.frames import call
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import library_of
from proxsql.errors import blame
from proxsql.maths import registry
from proxsql.operations import joins
from proxsql.operations.operation import Operation
from proxsql.operations.registry import OPERATIONS

if TYPE_CHECKING:
    import polars as pl

    from proxsql.api.gower import Gower

Frame = Any


class Keywords(TypedDict, total=False):
    """The options that every table function takes; None means the default."""

    on: str | Sequence[str] | None  # one vector column or several plain ones; by default all without another role
    id: str | None  # a unique column; by default the 0-based row position
    other_on: str | Sequence[str] | None
    other_id: str | None
    partition_by: str | Sequence[str] | None  # compare only within equal keys
    measure: "str | Gower | None"  # "euclidean" by default
    p: float | None
    w: Sequence[float] | np.ndarray | None
    missing: Literal["null", "skip"] | None
    scale: Literal["minmax", "zscore"] | None  # fitted over both tables
    threads: int | None  # by default the engine's
    progress: bool | None  # by default a bar appears for long work in a terminal or notebook


def run(operation: Operation, data: Frame, other: Frame, keywords: Mapping[str, Any], **given: Any) -> Frame:
    if library_of(data) != "pyspark":
        return call.run(operation, data, other, keywords, **given)
    from proxsql.engines.spark.joins import run as run_on_spark

    with blame(operation.name):
        return run_on_spark(operation, data, other, keywords, given)


def measures() -> "pl.DataFrame":
    """Every measure, with its formula, input, range and whether it is a metric."""
    import polars as pl

    return pl.DataFrame(registry.catalogue())


def matrix(data: Frame, other: Frame = None, *, condensed: bool = False, **options: Unpack[Keywords]) -> np.ndarray:
    """All distances, rows in the input's order, NaN where undefined. `condensed` gives SciPy's `pdist` layout."""
    with blame("matrix"):
        return joins.matrix(Call("matrix", data, other, options).problem(), condensed)


def pairwise(data: Frame, other: Frame = None, **options: Unpack[Keywords]) -> Frame:
    """Every pair: left_id, right_id, dist. A self-join gives each once, left_id < right_id; a lazy result streams."""
    return run(OPERATIONS["pairwise"], data, other, options)


def knn_join(
    data: Frame, other: Frame = None, *, k: int, radius: float | None = None, **options: Unpack[Keywords]
) -> Frame:
    """Each row's k nearest rows: left_id, right_id, dist, rank. A row with none appears once, with NULLs."""
    return run(OPERATIONS["knn_join"], data, other, options, k=k, radius=radius)


def radius_join(data: Frame, other: Frame = None, *, radius: float, **options: Unpack[Keywords]) -> Frame:
    """The pairs at most `radius` apart: left_id, right_id, dist."""
    return run(OPERATIONS["radius_join"], data, other, options, radius=radius)


def explain(data: Frame, other: Frame = None, *, pairs: Any, **options: Unpack[Keywords]) -> Frame:
    """What each attribute adds to each pair's distance.

    `pairs` is a frame with left_id and right_id, such as a join's result, or a list of pairs of ids.
    """
    return run(OPERATIONS["explain"], data, other, options, pairs=pairs)
