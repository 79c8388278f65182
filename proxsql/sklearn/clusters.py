"""k-medoids, with new rows assigned to the nearest medoid."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import _safe_indexing

from proxsql.errors import ProxsqlError, blame, whole_number
from proxsql.operations.joins import matrix
from proxsql.operations.registry import OPERATIONS
from proxsql.sklearn.base import Indexed, is_frame, result_of


class KMedoids(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, Indexed):
    """Clusters around `n_clusters` of the rows. A row with no distances is labelled −1.

    >>> model = proxsql.sklearn.KMedoids(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
    >>> model.medoid_indices_.tolist(), model.predict([[3], [20]]).tolist()
    ([1, 4], [0, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        measure: Any = None,
        p: float | None = None,
        w: Any = None,
        missing: Literal["null", "skip"] | None = None,
        scale: Literal["minmax", "zscore"] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.n_jobs = n_clusters, n_jobs
        self.measure, self.p, self.w, self.missing, self.scale = measure, p, w, missing, scale

    def fit(self, X: Any, y: Any = None) -> Self:
        with blame(type(self).__name__):
            count, self.index_ = whole_number("n_clusters", self.n_clusters), self._index_of(X)
            if count > len(self.index_):
                raise ProxsqlError(f"n_clusters is {count}, but there are only n_samples = {len(self.index_)} rows")
            _, _, medoids, dist = result_of(OPERATIONS["kmedoids"], self._problem(None), k=count)
        own = medoids.fill_null(-1).to_numpy()
        self.medoid_indices_ = np.unique(own[own >= 0])
        self.labels_ = np.where(own >= 0, np.searchsorted(self.medoid_indices_, own), -1)
        self.inertia_ = float(dist.fill_null(0).to_numpy().sum())
        self.cluster_centers_ = _safe_indexing(X if is_frame(X) else self._read(X)[0], self.medoid_indices_)
        self.index_, self._n_features_out = self.index_.only(self.medoid_indices_), len(self.medoid_indices_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row's nearest medoid."""
        problem = self._problem(X)
        with blame(type(self).__name__):
            return problem.nearest(1).right

    def transform(self, X: Any) -> np.ndarray:
        """Each row's distance to each medoid."""
        problem = self._problem(X)
        with blame(type(self).__name__):
            return matrix(problem, False)
