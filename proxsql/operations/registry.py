"""Every table function, by name."""

from collections.abc import Iterator

import pyarrow as pa

from proxsql.encodings.gower.encoding import fitted_model
from proxsql.errors import ProxsqlError
from proxsql.operations.axioms import CHECK_METRIC
from proxsql.operations.classify import KNN_CLASSIFY
from proxsql.operations.clusters import HIERARCHICAL, KMEDOIDS, SILHOUETTE
from proxsql.operations.dbscan import DBSCAN
from proxsql.operations.explanation import EXPLAIN
from proxsql.operations.joins import KNN_JOIN, PAIRWISE, RADIUS_JOIN
from proxsql.operations.matching import MATCH
from proxsql.operations.operation import Batch, Operation
from proxsql.operations.outliers import KNN_OUTLIERS, LOF
from proxsql.operations.problem import Problem


def _gower_fit(problem: Problem) -> Iterator[Batch]:
    if not len(problem.left):
        raise ProxsqlError("the table has no rows to fit on")
    yield [pa.array([fitted_model([problem.left.rows], problem.options).to_json()])]


GOWER_FIT = Operation("gower_fit", _gower_fit, {"model": pa.string()})
JOINS = (PAIRWISE, KNN_JOIN, RADIUS_JOIN)
ANALYSES = (KNN_CLASSIFY, KNN_OUTLIERS, LOF, DBSCAN, KMEDOIDS, HIERARCHICAL, SILHOUETTE, MATCH, CHECK_METRIC, EXPLAIN)
OPERATIONS = {operation.name: operation for operation in (*JOINS, *ANALYSES, GOWER_FIT)}
