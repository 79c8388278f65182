"""Classifying, clustering, outliers, matching, the metric check and explanations."""

import math

import numpy as np
import pyarrow as pa
import pytest
from engines import ERRORS, run, table
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import adjusted_rand_score, silhouette_samples
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import scale

import proxsql

WINE, WINE_CLASSES = scale(load_wine().data), load_wine().target
CANCER = scale(load_breast_cancer().data)


def column(rows, position=1):
    return [row[position] for row in sorted(rows, key=lambda row: row[0])]


def line(values, ids=None, **columns):
    return table([None if value is None else [float(value)] for value in values], ids, **columns)


@pytest.mark.parametrize("vote", ["uniform", "distance"])
def test_classify_agrees_with_scikit_learn(frames, vote):
    target = load_breast_cancer().target
    model = KNeighborsClassifier(7, weights=vote).fit(CANCER[100:], target[100:])
    found = run(
        frames, "knn_classify", table(CANCER[:100]), table(CANCER[100:], y=target[100:]), label="y", k=7, vote=vote
    )
    assert column(found) == model.predict(CANCER[:100]).tolist()
    assert column(found, 2) == approx(model.predict_proba(CANCER[:100]).max(axis=1))


def test_classify_rules(frames):
    data = line([0, 1, 3, 0.4, None], kind=["z", "b", "a", None, "a"])
    assert run(frames, "knn_classify", data, label="kind", k=2) == [
        *[(0, "b", 0.5), (1, "z", 0.5), (2, "b", 0.5), (3, "z", 0.5), (4, None, None)]
    ]
    known = line([0, 1, 1], kind=["exact", "near", "near"])
    assert run(frames, "knn_classify", line([0]), known, label="kind", k=3, vote="distance") == [(0, "exact", 1)]


def test_python_results_follow_the_input_and_take_arrays():
    data = line([0, 10, 1], ids=["c", "a", "b"])
    found = proxsql.knn_classify(data, id="id", label=np.array([7, 8, 9]), k=1)
    assert found.to_pydict() == {"id": ["c", "a", "b"], "label": [9, 9, 7], "share": [1, 1, 1]}


def test_outliers_agree_with_scikit_learn(frames):
    assert column(run(frames, "lof", table(CANCER))) == approx(
        -LocalOutlierFactor(20).fit(CANCER).negative_outlier_factor_
    )
    assert column(run(frames, "knn_outliers", table(WINE), k=5)) == approx(
        NearestNeighbors().fit(WINE).kneighbors()[0][:, -1]
    )


def test_lof_worked_example(frames):
    data = table([[0, 0], [0, 1], [1, 1], [3, 0], None])
    assert column(run(frames, "lof", data, k=2, measure="manhattan")) == approx([0.875, 4 / 3, 0.875, 2, None])


def test_duplicates_do_not_blow_lof_up(frames):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    rows[:30] = 0.1
    scores = np.array(column(run(frames, "lof", table(np.vstack([rows, [[9, 9]]])), k=5)))
    assert scores[:30] == approx(1) and scores[:-1].max() < 5 < scores[-1]
    assert column(run(frames, "lof", line([1] * 4), k=2)) == [1] * 4


def test_dbscan_agrees_with_scikit_learn(frames):
    digits = load_digits().data
    model, found = (
        DBSCAN(22.0, min_samples=6).fit(digits),
        run(frames, "dbscan", table(digits), radius=22.0, min_samples=6),
    )
    clusters, core = np.array([cluster or 0 for cluster in column(found)]), np.array(column(found, 2))
    assert np.flatnonzero(core).tolist() == model.core_sample_indices_.tolist()
    assert ((clusters == 0) == (model.labels_ == -1)).all()
    assert adjusted_rand_score(clusters[core], model.labels_[core]) == 1


def test_dbscan_rules(frames):
    data = line([50, 2.1, -1, -0.9, 0, 4, 4.9, 5, None])
    found = run(frames, "dbscan", data, radius=2.1, min_samples=4)
    assert column(found) == [None, 1, 2, 2, 2, 1, 1, 1, None]
    assert column(found, 2) == [False, False, False, False, True, True, False, False, False]
    assert column(run(frames, "dbscan", line([7, 3, 7, 5]), radius=0, min_samples=1)) == [1, 2, 1, 3]


def test_dbscan_counts_copies_without_pairing_them():
    rows = np.random.default_rng(3).geometric(0.3, (3000, 2)) * 1.0
    found, model = proxsql.dbscan(rows, radius=1, min_samples=30), DBSCAN(1.0, min_samples=30).fit(rows)
    assert found["is_core"].arg_true().to_list() == model.core_sample_indices_.tolist()
    assert found["cluster"].is_null().to_list() == (model.labels_ == -1).tolist()
    assert proxsql.dbscan(np.zeros((300_000, 2)), radius=0)["cluster"].unique().to_list() == [1]
    assert proxsql.dbscan(np.eye(2)[[0, 0]], radius=0, min_samples=2, measure="russellrao")["cluster"].null_count() == 2


@pytest.mark.parametrize("method", ["average", "single", "complete", "weighted", "ward"])
def test_hierarchical_agrees_with_scipy(frames, method):
    merges = linkage(WINE, method)
    height = merges[-6:-4, 2].mean()
    for options, expected in (
        ({"k": 4}, fcluster(merges, 4, "maxclust")),
        ({"height": height}, fcluster(merges, height, "distance")),
    ):
        found = column(run(frames, "hierarchical", table(WINE), method=method, **options))
        assert adjusted_rand_score(found, expected) == 1
        assert list(dict.fromkeys(found)) == list(range(1, max(found) + 1))


def test_clusters_with_ties_partitions_and_empty_rows(frames):
    assert len(set(column(run(frames, "hierarchical", line([1] * 5), k=3)))) == 3
    data = line([0, 1, 9, 0, 5, None, 3], key=["a", "a", "a", "b", "b", "b", None])
    for function in ("hierarchical", "kmedoids"):
        assert column(run(frames, function, data, k=2, partition_by="key")) == [1, 1, 2, 3, 4, None, None]
    assert column(run(frames, "kmedoids", line([1, 1, 1, 2]), k=3)) == [1, 1, 1, 2]


def test_kmedoids_cannot_be_improved_by_one_swap(frames):
    found, d = run(frames, "kmedoids", table(WINE), k=3), cdist(WINE, WINE)
    medoids = sorted(set(column(found, 2)))
    assert column(found, 3) == approx(d[:, medoids].min(axis=1))
    for leaving in medoids:
        others = d[:, [medoid for medoid in medoids if medoid != leaving]].min(axis=1)
        assert np.minimum(d, others[:, None]).sum(axis=0).min() >= sum(column(found, 3)) - 1e-9
    assert adjusted_rand_score(column(found), WINE_CLASSES) > 0.7


@pytest.mark.parametrize(
    ("function", "options"),
    [("kmedoids", {"k": 5}), ("hierarchical", {"k": 5}), ("lof", {}), ("dbscan", {"radius": 1, "min_samples": 9})],
)
def test_results_repeat_across_threads_and_row_orders(function, options):
    rng = np.random.default_rng(1)
    data = table(rng.integers(0, 6, (900, 4)))
    first = run("pyarrow", function, data, threads=1, **options)
    assert sorted(run("pyarrow", function, data.take(rng.permutation(900)), threads=3, **options)) == first


def test_silhouette(frames):
    found = run(frames, "silhouette", table(WINE, c=WINE_CLASSES), cluster="c", measure="manhattan")
    assert column(found) == approx(silhouette_samples(WINE, WINE_CLASSES, metric="manhattan"))
    assert column(run(frames, "silhouette", line([0, 1, 4, 9], c=[1, 1, 2, None]), cluster="c")) == [
        0.75,
        2 / 3,
        0,
        None,
    ]


@given(seed=st.integers(0, 2**32))
def test_match_is_greedy(seed):
    rng = np.random.default_rng(seed)
    spread, shift, k, radius = (
        rng.choice([2, 30]),
        rng.choice([0, 50]),
        int(rng.choice([1, 3])),
        rng.choice([None, 6.0]),
    )
    left, right = (rng.integers(0, spread, (rng.integers(1, 400), 2)) for _ in "lr")
    tables = table(left + shift, g=rng.integers(0, 2, len(left))), table(right, g=rng.integers(0, 3, len(right)))
    options = {"partition_by": rng.choice([None, "g"])}
    taken, partners = set(), {row: [] for row in range(len(left))}
    for dist, a, b in sorted((dist, a, b) for a, b, dist in run("pyarrow", "pairwise", *tables, **options)):
        if b not in taken and len(partners[a]) < k and dist <= (radius or math.inf):
            taken.add(b)
            partners[a].append((a, b, dist, len(partners[a]) + 1))
    expected = [row for a, rows in partners.items() for row in rows or [(a, None, None, None)]]
    assert run("pyarrow", "match", *tables, k=k, radius=radius, **options) == expected


def test_match(frames):
    assert run(frames, "match", line([0, 1, 50]), line([0.9, 5])) == [
        (0, 1, 5, 1),
        (1, 0, approx(0.1), 1),
        (2, None, None, None),
    ]


def test_check_metric_finds_the_cosine_triangle(frames):
    data = table([[1, 0], [1, 1], [0, 1], [2, 0]], ids=["x", "xy", "y", "z"])
    assert run(frames, "check_metric", data, measure="cosine") == [
        ("non_negativity", 10, 0, None, None, None, None),
        ("symmetry", 6, 0, None, None, None, None),
        ("identity", 10, 1, "x", "z", None, 0),
        ("triangle", 12, 2, "x", "xy", "y", approx(math.sqrt(2) - 1)),
    ]
    assert [row[2] for row in run(frames, "check_metric", table(np.vstack([WINE, WINE])), sample=60, seed=3)] == [0] * 4


def test_explain(frames):
    data = pa.table({"id": [1, 2], "age": [20, 23], "height": [170.5, 174.5], "gap": [1, None]})
    assert run(frames, "explain", data, on=["age", "height"], pairs=[(1, 2)]) == [
        (1, 2, "age", "20", "23", 9, 0.36),
        (1, 2, "height", "170.5", "174.5", 16, 0.64),
    ]
    found = run(
        frames, "explain", data, on=["age", "height", "gap"], pairs=[(2, 1)], measure="manhattan", missing="skip"
    )
    assert [row[5] for row in found] == [4.5, 6, None]
    assert run(frames, "explain", data, on="age", pairs=[(1, 2)], partition_by="height")[0][5:] == (None, None)


def test_explain_gower(frames):
    data = pa.table(
        {"id": ["a", "b", "c"], "age": [20, 30, 60], "city": ["Oslo", "Rome", None], "ill": ["N", "N", "Y"]}
    )
    found = run(
        frames,
        "explain",
        data,
        on=["age", "city", "ill"],
        pairs=[("a", "b")],
        measure=proxsql.Gower(asymmetric={"ill": "Y"}),
    )
    assert [row[2:] for row in found] == [
        ("age", "20", "30", 0.125, 0.2),
        ("city", "Oslo", "Rome", 0.5, 0.8),
        ("ill", "N", "N", None, None),
    ]


@pytest.mark.parametrize(
    ("measure", "power"),
    [
        ("sqeuclidean", 1),
        ("seuclidean", 2),
        ("canberra", 1),
        ("braycurtis", 1),
        ("hamming", 1),
        ("dot", 1),
        ("jaccard", 1),
        ("hellinger", 2),
        ("jensenshannon", 2),
    ],
)
def test_terms_add_up_to_the_distance(measure, power):
    rows = np.random.default_rng(2).integers(0, 2 if measure == "jaccard" else 9, (6, 12))
    pairs = proxsql.pairwise(rows, measure=measure)
    terms = proxsql.explain(rows, pairs=pairs, measure=measure)
    assert terms["term"].to_numpy().reshape(-1, 12).sum(axis=1) == approx(pairs["dist"].to_numpy() ** power)
    assert terms["share"].to_numpy().reshape(-1, 12).sum(axis=1) == approx(1)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("knn_classify", {"label": "c", "k": 4}, "k is 4, but there are only 3 labelled rows"),
        ("knn_classify", {"label": "c", "k": 1, "vote": "distanse"}, "did you mean 'distance'"),
        ("lof", {}, "k is 20, but there are only 3 rows"),
        ("knn_outliers", {"k": 9}, "only 3 rows"),
        ("kmedoids", {"k": 4}, "only 3 rows"),
        ("kmedoids", {"k": 2, "measure": "dot"}, "can be negative"),
        ("kmedoids", {"k": 2, "missing": "skip"}, "rows 0 and 1 have no finite distance"),
        ("hierarchical", {"k": 2, "missing": "skip"}, "rows 0 and 1 have no finite distance"),
        (
            "hierarchical",
            {"k": 2, "method": "ward", "measure": "cosine"},
            "'ward' needs Euclidean distances, not cosine",
        ),
        ("hierarchical", {}, "give either k"),
        ("dbscan", {"radius": 1, "min_samples": 0}, "min_samples is 0"),
        ("check_metric", {"sample": 10**6}, "limit is 1,000"),
        ("explain", {"pairs": [(0, 7)]}, "right_id 7, which is not an id"),
        ("explain", {"pairs": [(0, 1)], "measure": "cosine"}, "cosine is not a sum over attributes"),
    ],
)
def test_bad_arguments_are_named(frames, function, options, message):
    rows = [[1, None], [None, 2], [3, 4]] if "missing" in options else [[1, 1], [2, 2], [3, 4]]
    with pytest.raises(ERRORS, match=f"{function}(_dist)?: .*{message}"):
        run(frames, function, table(rows, c=[1, 2, 2]), **options)


def test_a_missing_label_column():
    with pytest.raises(proxsql.ProxsqlError, match="knn_classify: unknown column 'kind'"):
        proxsql.knn_classify(line([1, 2]), label="kind", k=1)


def test_matrix_methods_refuse_large_tables():
    for function in (proxsql.kmedoids, proxsql.hierarchical):
        with pytest.raises(proxsql.ProxsqlError, match="limit is 30,000 rows, not 30,001"):
            function(np.zeros((30_001, 1)), k=2)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("knn_classify", {"label": "c", "k": 1}),
        ("knn_outliers", {"k": 1}),
        ("lof", {}),
        ("dbscan", {"radius": 1}),
        ("kmedoids", {"k": 1}),
        ("hierarchical", {"k": 1}),
        ("silhouette", {"cluster": "c"}),
    ],
)
def test_empty_tables(frames, function, options):
    assert run(frames, function, line([1], c=[1]).slice(0, 0), **options) == []
