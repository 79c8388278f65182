"""The table functions, as Python programs call them.

`data` is a Polars DataFrame or LazyFrame, a DuckDB relation, a PyArrow table, a pandas frame, a 2-D NumPy array or a
SciPy sparse matrix, and a result comes back as the same kind (Polars for arrays).
Without `other`, a table is joined with itself.
"""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from proxsql.api.running import Frame, run
from proxsql.api.signatures import with_options
from proxsql.engines.frames.call import Call
from proxsql.errors import ProxsqlError, blame
from proxsql.maths import registry
from proxsql.operations import joins
from proxsql.operations.registry import OPERATIONS
from proxsql.tables.keywords import Keywords, PairKeywords

if TYPE_CHECKING:
    import polars as pl


def measures() -> "pl.DataFrame":
    """Every measure, with its formula, input, range and whether it is a metric.

    >>> proxsql.measures().filter(name="cosine").select("min_dist", "max_dist", "is_metric").row(0)
    (0.0, 2.0, False)
    """
    import polars as pl

    return pl.DataFrame(registry.catalogue())


@with_options(without=("keep", "recall"))
def matrix(data: Frame, other: Frame = None, *, condensed: bool = False, **options: Unpack[Keywords]) -> np.ndarray:
    """All distances, rows in the input's order, NaN where undefined. `condensed` gives SciPy's `pdist` layout.

    >>> proxsql.matrix(pl.DataFrame({"x": [0, 3], "y": [0, 4]}))
    array([[0., 5.],
           [5., 0.]])
    """
    with blame("matrix"):
        if options.get("keep") is not None:
            raise ProxsqlError("a matrix has no columns to add to; use pairwise, or leave out keep")
        call = Call("matrix", data, other, options)
        return joins.matrix(call.problem(tables=call.tables(by_name=False)), condensed)


@with_options(without=("recall",))
def pairwise(data: Frame, other: Frame = None, **options: Unpack[PairKeywords]) -> Frame:
    """Every pair: left_id, right_id, dist. A self-join gives each once, left_id < right_id; a lazy result streams.

    >>> proxsql.pairwise(pl.DataFrame({"id": ["a", "b", "c"], "x": [0, 3, 4]})).rows()
    [('a', 'b', 3.0), ('a', 'c', 4.0), ('b', 'c', 1.0)]
    """
    return run(OPERATIONS["pairwise"], data, other, options)


@with_options
def knn_join(
    data: Frame, other: Frame = None, *, k: int, radius: float | None = None, **options: Unpack[PairKeywords]
) -> Frame:
    """Each row's k nearest rows: left_id, right_id, dist, rank. A row with none appears once, with NULLs.

    `other` is a second table or an `Index`. `radius` leaves out neighbours that are further away.

    >>> homes = pl.DataFrame({"id": [1, 2], "x": [0, 4], "y": [2, 0]})
    >>> stores = pl.DataFrame({"id": ["north", "south"], "x": [0, 4], "y": [3, -2]})
    >>> proxsql.knn_join(homes, stores, k=1).rows()
    [(1, 'north', 1.0, 1), (2, 'south', 2.0, 1)]
    """
    return run(OPERATIONS["knn_join"], data, other, options, k=k, radius=radius)


@with_options(without=("recall",))
def radius_join(data: Frame, other: Frame = None, *, radius: float, **options: Unpack[PairKeywords]) -> Frame:
    """The pairs at most `radius` apart: left_id, right_id, dist. A self-join gives each pair once.

    >>> people = pl.DataFrame({"name": ["Ann", "Bo", "Cy"], "age": [30, 31, 50]})
    >>> proxsql.radius_join(people, radius=2, keep="name").rows()
    [(0, 1, 1.0, 'Ann', 'Bo')]
    """
    return run(OPERATIONS["radius_join"], data, other, options, radius=radius)


@with_options(without=("recall",))
def explain(data: Frame, other: Frame = None, *, pairs: Any, **options: Unpack[Keywords]) -> Frame:
    """What each attribute adds to each pair's distance.

    `pairs` is a frame with left_id and right_id, such as a join's result, or a list of pairs of ids.

    >>> points = pl.DataFrame({"x": [0, 1], "y": [0, 3]})
    >>> proxsql.explain(points, pairs=[(0, 1)], measure="manhattan").select("attribute", "term", "share").rows()
    [('x', 1.0, 0.25), ('y', 3.0, 0.75)]
    """
    return run(OPERATIONS["explain"], data, other, options, pairs=pairs)
