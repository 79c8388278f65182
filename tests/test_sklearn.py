"""The estimators behave as scikit-learn's do, and also take mixed frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import impute, neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, trustworthiness
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import proxsql
from proxsql import sklearn as ours

RANDOM = np.random.default_rng(0)
ROWS, NEW = RANDOM.normal(size=(120, 5)), RANDOM.normal(size=(30, 5))


@pytest.mark.slow
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_own_checks(name):
    check_estimator(getattr(ours, name)(), on_skip=None)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_predictions_equal_scikit_learns(weights):
    labels, gaps = RANDOM.choice(["a", "A", "b "], len(ROWS)), np.where(np.eye(30, 5, dtype=bool), np.nan, NEW)
    for name, method, targets, new in [
        ("KNeighborsClassifier", "predict_proba", labels, NEW),
        ("KNeighborsClassifier", "predict", labels, NEW),
        ("KNeighborsRegressor", "predict", ROWS[:, :2] ** 2, NEW),
        ("KNeighborsRegressor", "predict", ROWS[:, 0], None),
        ("KNeighborsRegressor", "kneighbors", ROWS[:, 0], None),
        ("KNNImputer", "transform", None, gaps),
    ]:
        kinds = getattr(ours, name), getattr(impute if name == "KNNImputer" else neighbors, name)
        own, theirs = (getattr(kind(n_neighbors=4, weights=weights).fit(ROWS, targets), method)(new) for kind in kinds)
        assert np.array_equal(own, theirs) if targets is labels and method == "predict" else np.allclose(own, theirs)


@pytest.mark.slow
def test_the_graph_feeds_dbscan_and_tsne():
    for mode in ("distance", "connectivity"):
        own, theirs = (each.KNeighborsTransformer(mode=mode).fit_transform(ROWS) for each in (ours, neighbors))
        assert np.array_equal(own.indices, theirs.indices) and np.allclose(own.data, theirs.data)
    graph = ours.KNeighborsTransformer(n_neighbors=40, measure="manhattan")
    clusters = make_pipeline(graph, DBSCAN(2.5, metric="precomputed")).fit_predict(ROWS)
    assert np.array_equal(clusters, DBSCAN(2.5, metric="manhattan").fit_predict(ROWS)) and len(set(clusters)) > 1
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=300, random_state=0)
    assert trustworthiness(ROWS, make_pipeline(graph, tsne).fit_transform(ROWS), metric="manhattan") > 0.85


def people():
    kind = np.arange(60) % 3
    columns = {"id": kind * 20.0 + RANDOM.normal(size=60), "city": np.array(["Oslo", "Rome", "Lima"], object)[kind]}
    columns["id"][4], columns["city"][7], columns["city"][3] = np.nan, None, " oslo"
    return pd.DataFrame(columns, index=pd.Index([1, 2] * 30, name="who")), kind


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("predictor", [ours.KNeighborsClassifier, ours.KNeighborsRegressor])
def test_a_pipeline_under_grid_search_on_a_mixed_frame(library, predictor):
    frame, kind = people()
    frame = frame if library == "pandas" else pl.from_pandas(frame)
    pipeline = make_pipeline(ours.KNNImputer(n_neighbors=3), predictor())
    step = predictor.__name__.lower()
    grid = {f"{step}__n_neighbors": [3, 40], f"{step}__measure": [None, proxsql.Gower(weights={"city": 2})]}
    search = pickle.loads(pickle.dumps(GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(frame, kind)))
    assert search.best_params_[f"{step}__n_neighbors"] == 3 and search.best_score_ == 1
    assert np.allclose(search.predict(frame), kind)
    filled = search.best_estimator_[0].transform(frame)
    assert type(filled) is type(frame) and list(filled["city"])[7] == "Rome"


def test_kmedoids_assigns_new_rows_under_the_fit():
    model = ours.KMedoids(4, scale="minmax").fit(ROWS)
    dist = cdist(NEW, ROWS[model.medoid_indices_], "seuclidean", V=np.ptp(ROWS, axis=0) ** 2)
    assert np.allclose(model.transform(NEW), dist) and np.array_equal(model.predict(NEW), dist.argmin(axis=1))
    assert np.array_equal(model.predict(ROWS), model.labels_)
    assert model.inertia_ == pytest.approx(model.transform(ROWS).min(axis=1).sum())
    frame, kind = people()
    model = ours.KMedoids(3).fit(frame)
    assert len(set(zip(model.labels_, kind, strict=True))) == 3 and len(model.cluster_centers_) == 3


@pytest.mark.slow
def test_text_and_sparse_rows():
    names = ours.KNeighborsClassifier(1, measure="fuzzy").fit(pl.DataFrame({"name": ["Ann Lee", "Bo Ek"]}), [0, 1])
    assert names.predict(pl.DataFrame({"name": ["ek, bob"]})).tolist() == [1]
    rows, new = (sparse.csr_array(np.where(each > -0.8, each, 0)) for each in (ROWS, NEW))
    for measure in ("cosine", "euclidean"):
        own, theirs = ours.KNeighborsTransformer(measure=measure), neighbors.KNeighborsTransformer(metric=measure)
        assert np.allclose(own.fit(rows).transform(new).toarray(), theirs.fit(rows).transform(new).toarray())


@pytest.mark.filterwarnings("ignore:X (has|does not have).*feature names")
def test_arrays_and_frames_meet_by_position():
    expected = neighbors.KNeighborsRegressor().fit(ROWS, ROWS[:, 0]).predict(NEW)
    for fitted, asked in [(pd.DataFrame, np.asarray), (np.asarray, pl.DataFrame), (pd.DataFrame, pd.DataFrame)]:
        assert np.allclose(ours.KNeighborsRegressor().fit(fitted(ROWS), ROWS[:, 0]).predict(asked(NEW)), expected)
    gaps = np.where(np.eye(30, 5, dtype=bool), np.nan, NEW)
    imputer = ours.KNNImputer().set_output(transform="pandas").fit(pd.DataFrame(ROWS, columns=list("abcde")))
    assert np.allclose(imputer.transform(gaps)[list("abcde")], impute.KNNImputer().fit(ROWS).transform(gaps))


def test_a_gap_is_never_passed_over_in_silence():
    whole, gappy = pl.DataFrame({"x": [0.0, 1.0], "y": [0.0, 1.0]}), pl.DataFrame({"x": [0.0, None], "y": [0.0, 1.0]})
    with pytest.raises(proxsql.ProxsqlError, match="KNeighborsRegressor: row 1 of X has a missing value"):
        ours.KNeighborsRegressor(1).fit(gappy, [1, 2])
    with pytest.raises(proxsql.ProxsqlError, match="row 1 of X has no distance"):
        ours.KNeighborsRegressor(1).fit(whole, [1, 2]).predict(gappy)
    assert ours.KNeighborsRegressor(1, missing="skip").fit(whole, [1, 2]).predict(gappy).tolist() == [1, 2]
