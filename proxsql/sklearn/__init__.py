"""scikit-learn estimators that take any measure and mixed frames."""

from proxsql.errors import needs_extra

with needs_extra("sklearn"):
    from proxsql.sklearn.clusters import KMedoids
    from proxsql.sklearn.predictors import KNeighborsClassifier, KNeighborsRegressor
    from proxsql.sklearn.transformers import KNeighborsTransformer, KNNImputer

__all__ = ["KMedoids", "KNNImputer", "KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer"]
