"""Every table function, by name."""

from collections.abc import Iterator

import pyarrow as pa

from proxsql.analysis.axioms import CHECK_METRIC
from proxsql.analysis.classify import KNN_CLASSIFY
from proxsql.analysis.clusters import HIERARCHICAL, KMEDOIDS, SILHOUETTE
from proxsql.analysis.dbscan import DBSCAN
from proxsql.analysis.explanation import EXPLAIN
from proxsql.analysis.matching import MATCH
from proxsql.analysis.outliers import KNN_OUTLIERS, LOF
from proxsql.errors import ProxsqlError
from proxsql.tables.encode import fitted_model
from proxsql.tables.joins import KNN_JOIN, PAIRWISE, RADIUS_JOIN
from proxsql.tables.operation import Batch, Operation
from proxsql.tables.problem import Problem


def _gower_fit(problem: Problem) -> Iterator[Batch]:
    if not len(problem.left):
        raise ProxsqlError("the table has no rows to fit on")
    yield [pa.array([fitted_model([problem.left.rows], problem.options).to_json()])]


GOWER_FIT = Operation("gower_fit", _gower_fit, {"model": pa.string()})
JOINS = (PAIRWISE, KNN_JOIN, RADIUS_JOIN)
ANALYSES = (KNN_CLASSIFY, KNN_OUTLIERS, LOF, DBSCAN, KMEDOIDS, HIERARCHICAL, SILHOUETTE, MATCH, CHECK_METRIC, EXPLAIN)
OPERATIONS = {operation.name: operation for operation in (*JOINS, *ANALYSES, GOWER_FIT)}
