"""What the estimators share: reading X, an Index of the training rows, and running an operation against it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from proxsql.api.index import Index
from proxsql.columns.arrow import is_list
from proxsql.columns.describe import is_numeric
from proxsql.encodings.options import read_options
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import library_of, open_source
from proxsql.errors import ProxsqlError, blame, whole_number
from proxsql.operations.operation import Operation
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.results import Nearest

_MEASURE_OPTIONS = ("measure", "p", "w", "missing", "scale", "recall")


def is_frame(X: Any) -> bool:
    return isinstance(X, pa.Table) or (library_of(X) in ("pandas", "polars") and hasattr(X, "columns"))


class Indexed(BaseEstimator):
    """Every column of X is a feature, and rows are known by their positions."""

    measure: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self._skips_gaps(), True
        return tags

    def _options(self) -> dict[str, Any]:
        options = {name: getattr(self, name, None) for name in _MEASURE_OPTIONS}
        if self.measure is None and options["p"] is not None:
            options["measure"] = "minkowski"
        return options

    def _skips_gaps(self) -> bool:
        try:
            return read_options(self._options()).skip
        except ProxsqlError:  # fit reports it
            return False

    def _threads(self) -> int:
        return pa.cpu_count() if self.n_jobs is None else effective_n_jobs(self.n_jobs)

    def _read(self, X: Any, *, reset: bool = False) -> tuple[Any, dict[str, Any]]:
        """X as the table functions take it, and the keywords that go with it."""
        keywords: dict[str, Any] = {"threads": self._threads()}
        if is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            X = X.reset_index(drop=True) if library_of(X) == "pandas" else X
            return X, keywords | {"on": open_source(X).names}
        is_plain = self.measure is None or getattr(X, "dtype", np.dtype(object)).kind in "biufc"
        if not is_plain and not hasattr(X, "dtype"):
            X = np.array(X, object)  # NumPy would turn the numbers of a mixed list into text
        checks = {
            "dtype": "numeric" if is_plain else None,
            "accept_sparse": self.__sklearn_tags__().input_tags.sparse and "csr",
        }
        finite = "allow-nan" if self._skips_gaps() else True
        return validate_data(self, X, reset=reset, ensure_all_finite=finite, **checks), keywords

    def _index_of(self, X: Any) -> Index:
        X, keywords = self._read(X, reset=True)
        options = self._options()
        if options["measure"] is None and is_frame(X) and _is_mixed(X):
            options["measure"] = "gower"
        with blame(type(self).__name__):
            index = Index(X, **keywords, **options)
            rows = index.snapshot.whole.rows
            if rows.values.ndim == 2 and not index.snapshot.encoding.options.skip and not rows.usable.all():
                for row in np.flatnonzero(np.isnan(rows.values).any(axis=1)):
                    raise ProxsqlError(f"row {row} of X has a missing value (NaN); fill it in, or use missing='skip'")
        return index

    def _problem(self, X: Any) -> Problem:
        """X against the index; without X, the index's rows against each other."""
        check_is_fitted(self, "index_")
        name, snapshot = type(self).__name__, self.index_.snapshot
        with blame(name):
            if X is not None:
                X, keywords = self._read(X)
                return Call(name, X, self.index_, keywords).problem()
            table, workers = snapshot.table(), Workers(self._threads(), None, name)
            return Problem(table, None, snapshot.encoding.options, workers, fitted=snapshot.encoding)


class Neighbours(Indexed):
    """An estimator that keeps all its training rows."""

    n_neighbors: int

    def _fit_rows(self, X: Any) -> None:
        with blame(type(self).__name__):
            whole_number("n_neighbors", self.n_neighbors)
        self.index_ = self._index_of(X)
        self.n_samples_fit_ = len(self.index_)

    def _count(self, n_neighbors: Any, problem: Problem) -> int:
        k, rows = whole_number("n_neighbors", n_neighbors), self.n_samples_fit_ - (problem.other is None)
        if k > rows:
            raise ProxsqlError(f"n_neighbors is {k}, but there are only n_samples = {rows} rows to choose from")
        return k

    def _nearest(self, X: Any, n_neighbors: int) -> Nearest:
        problem = self._problem(X)
        with blame(type(self).__name__):
            return problem.nearest(self._count(n_neighbors, problem))

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Each row's distances to its nearest training rows, and their positions; NaN and −1 where it has too few.

        Without X, each training row is asked about and left out of its own answer.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = self._nearest(X, k)
        shape, listed = (len(found.starts) - 1, int(k)), found.right != NO_NEIGHBOUR
        rows, dist, at = (
            np.full(shape, NO_NEIGHBOUR),
            np.full(shape, np.nan),
            (found.left[listed], found.rank[listed] - 1),
        )
        rows[at], dist[at] = found.right[listed], found.dist[listed]
        return (dist, rows) if return_distance else rows


def result_of(operation: Operation, problem: Problem, label: pa.Array | None = None, **given: Any) -> list[pa.Array]:
    """The operation's columns, with positions for ids and labels. `label` has a value for each training row."""
    if label is not None:
        labelled = replace(problem.right, label=label)
        problem = replace(problem, left=labelled) if problem.other is None else replace(problem, other=labelled)
    with blame(problem.workers.label):
        batches = list(operation.batches(problem, operation.read_arguments(given, problem.options)))
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]


def _is_mixed(frame: Any) -> bool:
    source = open_source(frame)
    return not all(is_numeric(kind := source.field(name).type) or is_list(kind) for name in source.names)
