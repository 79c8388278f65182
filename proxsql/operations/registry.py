"""Every table function, by name."""

from proxsql.operations.axioms import CHECK_METRIC
from proxsql.operations.balance import BALANCE
from proxsql.operations.classify import KNN_CLASSIFY, KNN_REGRESS
from proxsql.operations.clusters import CLUSTERINGS
from proxsql.operations.explanation import EXPLAIN
from proxsql.operations.gower_fit import GOWER_FIT
from proxsql.operations.impute import KNN_IMPUTE
from proxsql.operations.joins import KNN_JOIN, PAIRWISE, RADIUS_JOIN
from proxsql.operations.matching.rounds import MATCH
from proxsql.operations.outliers import KNN_OUTLIERS, LOF

_JOINS = (PAIRWISE, KNN_JOIN, RADIUS_JOIN, MATCH)
_PREDICTIONS = (KNN_CLASSIFY, KNN_REGRESS, KNN_IMPUTE, KNN_OUTLIERS, LOF)
_REPORTS = (BALANCE, CHECK_METRIC, EXPLAIN, GOWER_FIT)
OPERATIONS = {operation.name: operation for operation in (*_JOINS, *_PREDICTIONS, *CLUSTERINGS, *_REPORTS)}
