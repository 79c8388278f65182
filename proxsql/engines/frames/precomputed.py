"""measure="precomputed", where the data is the matrix of distances itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.encodings.precomputed import PRECOMPUTED, Needs, Precomputed, as_matrix, row_count
from proxsql.errors import ProxsqlError
from proxsql.operations.problem import Problem

_STRICT = Needs(symmetric=True, non_negative=True, zero_diagonal=True)
_NEEDS = {
    **dict.fromkeys(("check_metric", "matrix"), Needs(symmetric=False, non_negative=False, zero_diagonal=False)),
    **dict.fromkeys(("pairwise", "radius_join"), _STRICT._replace(non_negative=False)),
    **dict.fromkeys(("knn_classify", "knn_regress", "knn_outliers"), _STRICT._replace(symmetric=False)),
    "knn_join": _STRICT._replace(symmetric=False, non_negative=False),
}
_NEED_ATTRIBUTES = ("explain", "plot.explain", "knn_impute", "balance", "Index", "distance")


def is_asked_for(keywords: Mapping[str, Any]) -> bool:
    measure = keywords.get("measure")
    return isinstance(measure, str) and measure.strip().lower() == PRECOMPUTED.name


def checked(keywords: Mapping[str, Any], function: str, other: Any) -> dict[str, Any]:
    """The keywords as `read_options` takes them."""
    if function in _NEED_ATTRIBUTES:
        raise ProxsqlError("it needs the rows themselves, and measure='precomputed' gives only their distances")
    if other is not None:
        raise ProxsqlError("a precomputed matrix is of one table with itself; leave out other")
    return {**keywords, "measure": PRECOMPUTED}


def row_numbers(matrix: np.ndarray) -> pa.Table:
    """What stands for an array's rows until `posed`, since a condensed matrix has none."""
    return pa.table({"v": np.arange(row_count(matrix))})


def posed(problem: Problem, data: Any) -> Problem:
    """The problem over row numbers, which look their distances up."""
    matrix = data if isinstance(data, np.ndarray) else as_matrix(problem.left.rows, problem.workers)
    encoding = Precomputed.of(matrix, problem.options, _NEEDS.get(problem.workers.label, _STRICT), problem.workers)
    left = replace(problem.left, rows=pa.array(np.arange(len(problem.left))))
    return replace(problem, left=left, options=encoding.options, fitted=encoding)
