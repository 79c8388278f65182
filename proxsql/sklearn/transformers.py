"""The graph of nearest neighbours, and filling gaps from them."""

from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from proxsql.api.predictions import knn_impute
from proxsql.encodings.options import choice
from proxsql.engines.frames.inputs import library_of
from proxsql.errors import blame
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.sklearn.base import Neighbours, is_frame


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Neighbours):
    """A sparse graph of each row's nearest training rows, for estimators that take `metric="precomputed"`.

    As in scikit-learn, a graph of distances has one neighbour more, since a training row is its own nearest.

    >>> proxsql.sklearn.KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [9]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 8.0, 0.0]]
    """

    def __init__(
        self,
        *,
        mode: Literal["distance", "connectivity"] = "distance",
        n_neighbors: int = 5,
        measure: Any = None,
        p: float | None = None,
        w: Any = None,
        missing: Literal["null", "skip"] | None = None,
        scale: Literal["minmax", "zscore"] | None = None,
        recall: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.n_jobs = mode, n_neighbors, n_jobs
        self.measure, self.p, self.w, self.missing, self.scale, self.recall = measure, p, w, missing, scale, recall

    def _has_distances(self) -> bool:
        with blame(type(self).__name__):
            return choice("mode", self.mode, ("distance", "connectivity")) == "distance"

    def fit(self, X: Any, y: Any = None) -> Self:
        self._has_distances()
        self._fit_rows(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        found = self._nearest(X, self.n_neighbors + self._has_distances())
        listed = found.right != NO_NEIGHBOUR
        values = found.dist[listed] if self._has_distances() else np.ones(listed.sum())
        starts = np.append(0, np.cumsum(listed))[found.starts]
        kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
        return kind((values, found.right[listed], starts), shape=(len(starts) - 1, self.n_samples_fit_))


class KNNImputer(OneToOneFeatureMixin, TransformerMixin, Neighbours):
    """Fills each gap from the nearest training rows that have the value. A frame comes back as a frame.

    >>> imputer = proxsql.sklearn.KNNImputer(n_neighbors=2, weights="distance").fit([[1, 10], [3, 30]])
    >>> imputer.transform([[0, np.nan]]).round(9).tolist()
    [[0.0, 15.0]]
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        weights: Literal["uniform", "distance"] | None = "uniform",
        measure: Any = None,
        p: float | None = None,
        w: Any = None,
        scale: Literal["minmax", "zscore"] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.n_jobs = n_neighbors, weights, n_jobs
        self.measure, self.p, self.w, self.scale = measure, p, w, scale

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"missing": "skip"}

    def fit(self, X: Any, y: Any = None) -> Self:
        with blame(type(self).__name__):
            choice("weights", self.weights, ("uniform", "distance"))
        self._fit_rows(X)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "index_")
        rows, keywords = self._read(X)
        with blame(type(self).__name__):
            filled = knn_impute(rows, self.index_, k=self.n_neighbors, vote=self.weights or "uniform", **keywords)
        if library_of(X) == "pandas":
            return filled.set_axis(X.index)
        return filled if is_frame(X) else np.array(filled.to_numpy(), rows.dtype if rows.dtype.kind == "f" else None)
