"""Density clusters, medoids, hierarchies and silhouettes, against SciPy, scikit-learn and brute force."""

import importlib
import signal
import threading
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from analyses import column, line
from engines import ERRORS, run, table
from pytest import approx
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import adjusted_rand_score, silhouette_samples
from sklearn.preprocessing import scale

import proxsql

WINE, WINE_CLASSES = scale(load_wine().data), load_wine().target
slow = partial(pytest.param, marks=pytest.mark.slow)
METHODS = ["average", "single", "complete", "weighted", "ward"]


def blobs(count, width, centres=6, spread=4, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, centres, count)
    return rng.normal(size=(centres, width))[labels] * spread + rng.normal(size=(count, width)), labels


def labels_of(result):
    return result["cluster"].fill_null(0).to_numpy()


def same_clusters(found, expected):
    return len(set(zip(found, expected, strict=True))) == len(set(found)) == len(set(expected))


def module(name):
    return importlib.import_module(f"proxsql.operations.clusters.{name}")


def test_dbscan_agrees_with_scikit_learn(frames):
    digits = load_digits().data
    model, found = (
        DBSCAN(22.0, min_samples=6).fit(digits),
        run(frames, "dbscan", table(digits), radius=22.0, min_samples=6),
    )
    clusters, core = np.array([cluster or 0 for cluster in column(found)]), np.array(column(found, 2))
    assert np.flatnonzero(core).tolist() == model.core_sample_indices_.tolist()
    assert ((clusters == 0) == (model.labels_ == -1)).all()
    assert same_clusters(clusters[core], model.labels_[core])


def test_dbscan_rules(frames):
    data = line([50, 2.1, -1, -0.9, 0, 4, 4.9, 5, None])
    found = run(frames, "dbscan", data, radius=2.1, min_samples=4)
    assert column(found) == [None, 1, 2, 2, 2, 1, 1, 1, None]
    assert column(found, 2) == [False, False, False, False, True, True, False, False, None]
    assert column(run(frames, "dbscan", line([7, 3, 7, 5]), radius=0, min_samples=1)) == [1, 2, 1, 3]


def test_dbscan_counts_copies_without_pairing_them():
    rows = np.random.default_rng(3).geometric(0.3, (3000, 2)) * 1.0
    found, model = proxsql.dbscan(rows, radius=1, min_samples=30), DBSCAN(1.0, min_samples=30).fit(rows)
    assert found["is_core"].arg_true().to_list() == model.core_sample_indices_.tolist()
    assert found["cluster"].is_null().to_list() == (model.labels_ == -1).tolist()
    assert proxsql.dbscan(np.zeros((300_000, 2)), radius=0)["cluster"].unique().to_list() == [1]
    assert proxsql.dbscan(np.eye(2)[[0, 0]], radius=0, min_samples=2, measure="russellrao")["cluster"].null_count() == 2


def stand_ins(rows):
    """Whether each column has half of what each row knows."""
    known = ~np.isnan(rows) * 1.0
    return 2 * known @ known.T >= known.sum(axis=1)[:, None]


@pytest.mark.parametrize("crowd", [0, 50, 400])
@pytest.mark.parametrize(("width", "gaps", "radius"), [(2, 0, 0.45), (20, 0, 4.6), (4, 0.25, 0.7), (20, 0.3, 4.0)])
def test_dbscan_gives_the_definition_by_either_route(monkeypatch, crowd, width, gaps, radius):
    monkeypatch.setattr(module("dbscan"), "crowding", lambda *_: crowd)
    rng, rows = np.random.default_rng(1), blobs(900, width)[0]
    rows[:, 1:][rng.random((900, width - 1)) < gaps] = np.nan
    rows, key = rows[rng.integers(0, 900, 1200)], rng.integers(0, 2, 1200)
    d = np.where(stand_ins(rows) & (key[:, None] == key), proxsql.matrix(rows, missing="skip"), np.inf)
    links = (d <= radius) & (radius >= d.T)
    core = links.sum(axis=1) >= 5
    pieces = connected_components(links[core][:, core])[1]
    expected = np.where(d[:, core].min(axis=1) <= radius, pieces[d[:, core].argmin(axis=1)], -1)
    expected[core] = pieces
    found = proxsql.dbscan(table(rows, key=key), radius=radius, missing="skip", partition_by="key", on="v")
    assert found["is_core"].to_pylist() == core.tolist() and len(set(pieces)) > 4
    assert same_clusters(labels_of(found), expected)


def test_dbscan_with_billions_of_pairs_in_its_radius():
    rows = np.random.default_rng(0).random((60_000, 2)) + np.repeat([0, 1.4], 30_000)[:, None]
    assert labels_of(proxsql.dbscan(rows, radius=0.5)).tolist() == [1] * 30_000 + [2] * 30_000


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("dbscan", {"radius": 0.1, "min_samples": 3}),
        ("hdbscan", {"min_cluster_size": 8}),
        ("kmedoids", {"k": 2}),
        *(("hierarchical", {"k": 2, "method": method}) for method in METHODS[:-1]),
    ],
)
def test_a_row_that_knows_little_joins_a_cluster_and_links_none(function, options):
    step = np.arange(10.0)
    numbers = [None, *step, *(step + 100)]
    data = pa.table({"a": numbers, "b": numbers, "c": numbers, "sex": ["f"] * 21})
    found = getattr(proxsql, function)(data, measure="gower", **options)
    assert found["cluster"].to_pylist() == [1] * 11 + [2] * 10
    assert function != "kmedoids" or 0 not in found["medoid_id"].to_pylist()


def test_rows_with_nothing_in_common(frames):
    data = table([[1, None], [None, 2], [2, None], [None, 4], [3, None]])
    for function in ("hierarchical", "kmedoids"):
        assert column(run(frames, function, data, k=2, missing="skip")) == [1, 2, 1, 2, 1]
    assert column(run(frames, "kmedoids", data, k=1, missing="skip")) == [1, None, 1, None, 1]
    with pytest.raises(ERRORS, match=r"2 groups with too little in common.* 0 and 1, and k is 1"):
        run(frames, "hierarchical", data, k=1, missing="skip")


def assert_like_scikit_learn(found, model):
    """A row whose core distance ties two merges may go with either, in scikit-learn too."""
    assert adjusted_rand_score(labels_of(found), model.labels_) > 0.98
    assert np.isclose(found["strength"].to_numpy(), model.probabilities_).mean() > 0.95


def test_hdbscan_in_every_engine(frames):
    rows = blobs(200, 3)[0]
    found, model = run(frames, "hdbscan", table(rows), min_cluster_size=8), HDBSCAN(8, copy=True).fit(rows)
    assert same_clusters(column(found), model.labels_)
    assert column(found, 2) == approx(model.probabilities_)
    assert run(frames, "hdbscan", line([1, 2, None])) == [(0, None, 0), (1, None, 0), (2, None, None)]


@pytest.mark.parametrize(
    ("width", "measure"), [(2, "euclidean"), slow(5, "manhattan"), slow(3, "cosine"), (20, "euclidean")]
)
def test_hdbscan_agrees_with_scikit_learn(width, measure):
    rows = blobs(1000, width, spread=6)[0]
    rows = np.vstack([rows, rows[:100], rows[:30]])
    d = squareform(pdist(rows, {"manhattan": "cityblock"}.get(measure, measure)))
    for size, samples in ((40, None), (25, 7), (6, 1)):
        found = proxsql.hdbscan(rows, min_cluster_size=size, min_samples=samples, measure=measure)
        assert_like_scikit_learn(found, HDBSCAN(size, samples, metric="precomputed", copy=True).fit(d))


@pytest.mark.parametrize("min_samples", [1, 9])
@pytest.mark.parametrize(("width", "measure"), [(2, "euclidean"), slow(3, "chebyshev"), (20, "euclidean")])
def test_the_spanning_tree_is_the_shortest(monkeypatch, width, measure, min_samples):
    heights, stable_clusters = [], module("hdbscan").stable_clusters
    monkeypatch.setattr(module("core_distances"), "_FOUND_AT_ONCE", 5000)
    monkeypatch.setattr(
        module("hdbscan"), "stable_clusters", lambda m, *rest: heights.append(m[:, 2]) or stable_clusters(m, *rest)
    )
    rows = np.round(blobs(1500, width, centres=40, spread=10)[0] * 3)  # with ties and copies
    proxsql.hdbscan(rows, min_samples=min_samples, measure=measure)
    d = cdist(rows, rows, measure)
    cores = np.sort(d)[:, min_samples - 1]
    reach = squareform(np.maximum(d, np.maximum.outer(cores, cores)), checks=False)
    np.testing.assert_allclose(heights[0], linkage(reach, "single")[:, 2])


@pytest.mark.parametrize("seed", range(4))
def test_single_linkage_where_a_piece_has_several_shortest_edges(seed):
    rows = np.random.default_rng(seed).integers(0, 150, (1500, 2))
    merges = linkage(rows, "single", "cityblock")
    for height in np.unique(merges[:, 2]):
        found = proxsql.hierarchical(rows, height=height, method="single", measure="manhattan")
        assert same_clusters(labels_of(found), fcluster(merges, height, "distance"))


@pytest.mark.parametrize(
    ("measure", "w"), [("euclidean", None), slow("manhattan", [1, 1, 2, 2]), slow("canberra", None)]
)
def test_single_linkage_with_gaps_links_rows_that_stand_for_each_other(measure, w):
    rng, rows = np.random.default_rng(4), blobs(1500, 4, centres=30)[0]
    rows[np.arange(400), rng.integers(0, 4, 400)] = rows[np.arange(60), 0] = np.nan
    d = proxsql.matrix(rows, measure=measure, w=w, missing="skip")
    covers = stand_ins(np.repeat(rows, w or 1, axis=1))
    merges = linkage(squareform(np.where(covers & covers.T, d, 1e9), checks=False), "single")
    for height in (merges[1200:1202, 2].mean(), merges[-40:-38, 2].mean()):
        found = proxsql.hierarchical(rows, height=height, method="single", measure=measure, w=w, missing="skip")
        assert same_clusters(labels_of(found), fcluster(merges, height, "distance"))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("dbscan", {"radius": 1.5}),
        ("hdbscan", {"min_cluster_size": 20}),
        ("kmedoids", {"k": 6}),
        ("hierarchical", {"k": 9, "method": "single"}),
        ("hierarchical", {"k": 9, "method": "ward"}),
    ],
)
def test_precomputed_distances_give_the_same_clusters(function, options):
    rows, cluster = blobs(1100, 3)[0], getattr(proxsql, function)
    found = cluster(pdist(rows), measure="precomputed", **options)
    assert same_clusters(labels_of(found), labels_of(cluster(rows, **options)))


@pytest.mark.parametrize("method", METHODS)
def test_hierarchical_agrees_with_scipy(frames, method):
    merges = linkage(WINE, method)
    height = merges[-6:-4, 2].mean()
    for options, expected in (
        ({"k": 4}, fcluster(merges, 4, "maxclust")),
        ({"height": height}, fcluster(merges, height, "distance")),
    ):
        found = column(run(frames, "hierarchical", table(WINE), method=method, **options))
        assert same_clusters(found, expected)
        assert list(dict.fromkeys(found)) == list(range(1, max(found) + 1))


@pytest.mark.parametrize("method", ["single", "ward"])
@pytest.mark.parametrize("count", [60, 1500])
@pytest.mark.parametrize(("width", "unit", "offset"), [(2, 1, 1e9), (20, 1, 0), (3, 1e-170, 0), (3, 1e160, 0)])
def test_linkages_with_and_without_a_matrix_at_any_scale(method, count, width, unit, offset):
    rows = blobs(count, width)[0] + offset
    merges = linkage(rows, method)
    for height in (merges[count // 2 :][:2, 2].mean(), merges[-5:-3, 2].mean()):
        found = proxsql.hierarchical(rows * unit, height=height * unit, method=method)
        assert same_clusters(labels_of(found), fcluster(merges, height, "distance"))


def test_ward_takes_weights_and_partitions():
    rows, key, w = blobs(1500, 3)[0], np.arange(1500) < 200, np.array([4, 0, 0.25])
    found = labels_of(
        proxsql.hierarchical(table(rows, key=key), height=9, method="ward", w=w, partition_by="key", on="v")
    )
    for part in (key, ~key):
        assert same_clusters(found[part], fcluster(linkage(rows[part] * w**0.5, "ward"), 9, "distance"))


def test_only_the_linkages_that_need_a_matrix_have_a_limit():
    rows = np.repeat([[0.0], [1.0], [5.0]], 10_001, axis=0)
    for method in ("single", "ward"):
        assert labels_of(proxsql.hierarchical(rows, k=2, method=method)).tolist() == [1] * 20_002 + [2] * 10_001
    with pytest.raises(proxsql.ProxsqlError, match="limit is 30,000 rows, not 30,003"):
        proxsql.hierarchical(rows, k=2)


def test_a_merge_within_rounding_of_the_height_is_made(frames):
    assert column(run(frames, "hierarchical", line([0.1, 0.2, 0.3, 0.4]), height=0.1, method="single")) == [1] * 4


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


def test_small_tables_get_the_medoids_of_fasterpam():
    """As kmedoids 0.5.5 finds them from its greedy start."""
    assert sorted(set(proxsql.kmedoids(WINE, k=12)["medoid_id"])) == [
        12,
        35,
        53,
        56,
        78,
        88,
        97,
        116,
        120,
        131,
        148,
        162,
    ]


@pytest.mark.parametrize("k", [1, 3, 12, 150])
def test_kmedoids_by_samples_costs_what_the_matrix_gives(monkeypatch, k):
    rows = blobs(4000, 6, centres=10)[0]
    rows[:3] += 5000  # a uniform sample would miss them
    exact = proxsql.kmedoids(rows, k=k)["dist"].sum()
    monkeypatch.setattr(module("kmedoids"), "SMALL", 0)
    found = proxsql.kmedoids(rows, k=k)
    medoids = found["medoid_id"].unique().to_numpy()
    assert len(medoids) == k and found["dist"].sum() < 1.01 * exact
    np.testing.assert_allclose(found["dist"], cdist(rows, rows[medoids]).min(axis=1))


def test_kmedoids_on_a_large_table_of_few_distinct_rows():
    found = proxsql.kmedoids(np.arange(40_000).reshape(-1, 1) % 30, k=50)
    assert (labels_of(found) == np.arange(40_000) % 30 + 1).all() and found["dist"].sum() == 0


@pytest.mark.parametrize(
    ("function", "options", "count"),
    [
        ("kmedoids", {"k": 5}, 900),
        ("kmedoids", {"k": 5}, 6000),
        ("hierarchical", {"k": 5}, 900),
        ("hierarchical", {"k": 50, "method": "ward"}, 2000),
        ("hdbscan", {}, 9000),
        ("dbscan", {"radius": 1, "min_samples": 9}, 900),
    ],
)
def test_results_repeat_across_threads_and_row_orders(function, options, count):
    rng = np.random.default_rng(1)
    data = table(rng.integers(0, round(count**0.25) + 1, (count, 4)))
    first = run("pyarrow", function, data, threads=1, **options)
    assert sorted(run("pyarrow", function, data.take(rng.permutation(count)), threads=3, **options)) == first


def test_silhouette(frames):
    found = run(frames, "silhouette", table(WINE, c=WINE_CLASSES), cluster="c", measure="manhattan")
    assert column(found) == approx(silhouette_samples(WINE, WINE_CLASSES, metric="manhattan"))
    for clusters in ([1, 1, 2, None], ["Old", "old ", "new", " "]):
        found = run(frames, "silhouette", line([0, 1, 4, 9], c=clusters), cluster="c", sample=9)
        assert column(found) == [0.75, 2 / 3, 0, None]


def test_a_sampled_silhouette_scores_every_row_and_misses_no_small_cluster():
    rows, clusters = blobs(2000, 4, centres=3)
    rows[:3], clusters[:3] = rows[:3] / 100, 3
    found, exact = proxsql.silhouette(rows, cluster=clusters, sample=300)["score"], silhouette_samples(rows, clusters)
    assert 0 < abs(found.to_numpy() - exact).max() < 0.1 and found.mean() == approx(exact.mean(), abs=0.02)


def test_a_row_that_knows_little_counts_in_no_fuller_row_s_silhouette():
    rows = np.array([[0, 0, 0], [0, 1, 0], [0, 5, 0], [0, 6, 0], [0, np.nan, np.nan]])
    found = proxsql.silhouette(rows, cluster=[1, 1, 2, 2, 2], missing="skip")["score"]
    assert found.to_list()[:4] == approx(silhouette_samples(rows[:4], [1, 1, 2, 2]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "options", "count"),
    [
        ("kmedoids", {"k": 3000}, 200_000),
        ("hierarchical", {"k": 2, "method": "ward"}, 200_000),
        ("hierarchical", {"k": 2}, 20_000),
        ("hdbscan", {}, 200_000),
    ],
)
def test_ctrl_c_stops_the_work_and_its_threads(function, options, count):
    rows, threads = np.random.default_rng(0).normal(size=(count, 64)), threading.active_count()
    getattr(proxsql, function)(rows[:6000], **options)  # compiles
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(proxsql, function)(rows, **options)
    deadline = time.monotonic() + 20  # only against a hang
    while threading.active_count() > threads and time.monotonic() < deadline:
        time.sleep(0.05)
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("kmedoids", {"k": 4}, "only 3 rows"),
        ("kmedoids", {"k": 2, "measure": "dot"}, "can be negative"),
        ("hdbscan", {"measure": "dot"}, "can be negative"),
        ("hdbscan", {"min_cluster_size": 1}, "min_cluster_size is 1; it must be a whole number of 2 or more"),
        ("hierarchical", {"k": 2, "method": "ward", "measure": "cosine"}, "needs Euclidean distances, not cosine"),
        ("hierarchical", {}, "give either k"),
        ("dbscan", {"radius": 1, "min_samples": 0}, "min_samples is 0"),
        ("silhouette", {"cluster": "c", "sample": 0.5}, "sample is 0.5"),
    ],
)
def test_bad_arguments_are_named(frames, function, options, message):
    with pytest.raises(ERRORS, match=f"{function}: .*{message}"):
        run(frames, function, table([[1, 1], [2, 2], [3, 4]], c=[1, 2, 2]), **options)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("dbscan", {"radius": 1}),
        ("hdbscan", {}),
        ("kmedoids", {"k": 1}),
        ("hierarchical", {"k": 1}),
        ("silhouette", {"cluster": "c"}),
    ],
)
def test_tables_of_no_rows_and_of_one(frames, function, options):
    assert run(frames, function, line([1], c=[1]).slice(0, 0), **options) == []
    assert column(run(frames, function, line([1], c=[1]), **options)) == [1 if "k" in options else None]
