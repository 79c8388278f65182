"""Classifying and regressing by the nearest training rows."""

from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from proxsql.encodings.options import choice
from proxsql.errors import ProxsqlError, blame
from proxsql.operations.classify import CLASS_SHARES
from proxsql.operations.operation import Operation
from proxsql.operations.problem import Problem
from proxsql.operations.registry import OPERATIONS
from proxsql.sklearn.base import Neighbours, result_of


class _Predictor(Neighbours):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Literal["uniform", "distance"] | None = "uniform",
        measure: Any = None,
        p: float | None = None,
        w: Any = None,
        missing: Literal["null", "skip"] | None = None,
        scale: Literal["minmax", "zscore"] | None = None,
        recall: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.n_jobs = n_neighbors, weights, n_jobs
        self.measure, self.p, self.w, self.missing, self.scale, self.recall = measure, p, w, missing, scale, recall

    def _fit_with(self, X: Any, y: Any, dtype: Any) -> np.ndarray:
        """Fit on the rows, and return the checked targets."""
        with blame(type(self).__name__):
            choice("weights", self.weights, ("uniform", "distance"))
            if y is None:
                raise ProxsqlError("it requires y to be passed, but the target y is None")
        self._fit_rows(X)
        y = check_array(y, ensure_2d=False, dtype=dtype, copy=True, input_name="y", estimator=self)
        check_consistent_length(range(self.n_samples_fit_), y)
        return y

    def _votes(self, operation: Operation, problem: Problem, targets: pa.Array) -> list[np.ndarray]:
        with blame(type(self).__name__):
            columns = result_of(
                operation, problem, targets, k=self._count(self.n_neighbors, problem), vote=self.weights
            )
            if columns[1].null_count:
                row = columns[0].filter(columns[1].is_null())[0].as_py()
                raise ProxsqlError(
                    f"row {row} of X has no distance to any training row; if it has missing values (NaN), "
                    "fill them in or use missing='skip'"
                )
        return [pa.Array.to_numpy(column, zero_copy_only=False, writable=True) for column in columns]


class KNeighborsClassifier(ClassifierMixin, _Predictor):
    """The class that a row's nearest training rows vote for. A tied vote goes to the first of `classes_`.

    >>> people = pl.DataFrame({"age": [21, 25, 60, 64], "city": ["Oslo", "Oslo", "Rome", "Oslo"]})
    >>> model = proxsql.sklearn.KNeighborsClassifier(n_neighbors=1).fit(people, ["no", "no", "yes", "yes"])
    >>> model.predict(pl.DataFrame({"age": [55], "city": ["Rome"]})).tolist()
    ['yes']
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(self._fit_with(X, y, None), warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._codes = pa.array(codes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of each row's vote."""
        problem = self._problem(X)
        rows, voters, shares = self._votes(CLASS_SHARES, problem, self._codes)
        table = np.zeros((len(problem.left), len(self.classes_)))
        table[rows, self._codes.to_numpy()[voters]] = shares
        return table

    def predict(self, X: Any) -> np.ndarray:
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """The mean target of a row's nearest training rows.

    >>> model = proxsql.sklearn.KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [9]], [10, 20, 90])
    >>> model.predict([[0.4]]).tolist()
    [15.0]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        y = self._fit_with(X, y, np.float64)
        self._targets, self._is_flat = list(map(pa.array, np.atleast_2d(y.T))), y.ndim == 1
        return self

    def predict(self, X: Any) -> np.ndarray:
        problem = self._problem(X)
        means = [self._votes(OPERATIONS["knn_regress"], problem, each)[1] for each in self._targets]
        return means[0] if self._is_flat else np.column_stack(means)
