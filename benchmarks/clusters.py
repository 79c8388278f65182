"""Clustering against its fastest peers, and on awkward rows against ordinary ones."""

from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_samples

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case


def _alike(least):
    return lambda ours, _, labels: adjusted_rand_score(ours["cluster"].fill_null(0), labels) >= least


def _fasterpam(rows, k):
    """Its quickest way: a float32 matrix from BLAS, in the order that it reads, and a random start."""
    from kmedoids import fasterpam

    single = rows.astype(np.float32)
    squares = np.einsum("ij,ij->i", single, single)
    matrix = np.column_stack([-2 * single, squares, np.ones_like(squares)]) @ np.vstack(
        [single.T, np.ones_like(squares), squares]
    )
    np.sqrt(np.abs(matrix, out=matrix), out=matrix)
    medoids = fasterpam(matrix.T, k, n_cpu=THREADS, random_state=0).medoids
    return pairwise_distances(rows, rows[medoids]).min(axis=1).sum()


def medoids():
    for width, k in ((2, 10), (8, 10), (64, 10), (8, 100), (64, 100), (8, 1000)):
        rows = data.blobs(20_000, width, seed=1)[0]
        yield Case(
            "kmedoids on 20,000 rows",
            f"{width} wide, k={k}",
            partial(proxsql.kmedoids, rows, k=k),
            {"FasterPAM": partial(_fasterpam, rows, k)},
            5,
            lambda ours, _, cost: ours["dist"].sum() <= 1.01 * cost,
        )


def density():
    import fast_hdbscan

    for width in (2, 4, 8):
        rows = data.blobs(100_000, width, seed=1)[0]
        peer = fast_hdbscan.HDBSCAN(min_cluster_size=50, min_samples=9)  # it does not count the row itself
        peer.fit(rows[:1000])
        ours = partial(proxsql.hdbscan, rows, min_cluster_size=50, min_samples=10)
        peers = {"fast_hdbscan": partial(peer.fit_predict, rows)}
        yield Case("hdbscan", f"100,000 rows, {width} wide", ours, peers, 2, _alike(0.95))
    rows = data.blobs(10_000, 64, seed=1)[0]
    peers = {"scikit-learn": partial(HDBSCAN(algorithm="brute", n_jobs=THREADS, copy=False).fit_predict, rows)}
    yield Case("hdbscan", "10,000 rows, 64 wide", partial(proxsql.hdbscan, rows), peers, 10, _alike(0.95))


def hierarchies():
    import fastcluster

    def clusters(link, rows, method):
        return fcluster(link(rows, method), 40, "maxclust")

    def by_matrix(rows, method):
        return fastcluster.linkage(proxsql.matrix(rows, condensed=True), method, preserve_input=False)

    for method, count, width in (
        *(("average", 4000, 64), ("average", 10_000, 64), ("complete", 10_000, 8)),
        *(("single", 10_000, 64), ("ward", 10_000, 64), ("single", 20_000, 4), ("ward", 20_000, 4)),
    ):
        rows = data.blobs(count, width, seed=1)[0]
        peers = {"fastcluster on proxsql's matrix": partial(clusters, by_matrix, rows, method)}
        if width < 8:
            peers = {"fastcluster": partial(clusters, fastcluster.linkage_vector, rows, method)}
        ours = partial(proxsql.hierarchical, rows, k=40, method=method)
        yield Case("hierarchical", f"{method}, {count:,} rows, {width} wide", ours, peers, 1, _alike(1))
    rows, labels = data.blobs(20_000, 8, seed=1)
    yield Case(
        "silhouette",
        "20,000 rows, 8 wide",
        partial(proxsql.silhouette, rows, cluster=labels),
        {"scikit-learn": partial(silhouette_samples, rows, labels)},
        2,
        lambda ours, _, scores: np.allclose(ours["score"], scores),
    )


def growth():
    import fast_hdbscan

    peer = fast_hdbscan.HDBSCAN(min_cluster_size=50, min_samples=9)
    for count in (10_000, 100_000, 1_000_000):
        # Blobs that overlap leave the choice of clusters to rounding and ties, so these are moved apart.
        rows, labels = data.blobs(count, 4, seed=2)
        rows += 10 * data.normal(40, 4)[labels]
        ours = partial(proxsql.hdbscan, rows, min_cluster_size=50, min_samples=10)
        peers = {"fast_hdbscan": partial(peer.fit_predict, rows)}
        yield Case("hdbscan, 4 wide", f"{count:,} rows", ours, peers, 2, _alike(0.95))


def _awkward_rows(rows):
    random, count = np.random.default_rng(1), len(rows)
    yield "whole numbers", np.round(rows)
    yield "half the rows copies of one", np.where(np.arange(count)[:, None] % 2, rows, rows[0])
    yield "tight groups of 20", rows[random.integers(0, count // 20, count)] + 1e-4 * random.normal(size=rows.shape)
    yield "skewed", np.exp(rows)
    yield "one gap", np.where(np.arange(rows.size).reshape(rows.shape) == 5, np.nan, rows)
    yield "a tenth gaps", np.where(random.random(rows.shape) < 0.1, np.nan, rows)


def awkward():
    """The peer is the same call on ordinary rows, so there is no answer to agree on."""

    def case(name, detail, ours, twin):
        return Case(f"{name} on awkward rows", detail, ours, {"proxsql on ordinary rows": twin}, 1 / 3, lambda *_: True)

    rows = data.blobs(50_000, 4, seed=3)[0]
    calls = {
        "kmedoids": partial(proxsql.kmedoids, k=20, missing="skip"),
        "hdbscan": partial(proxsql.hdbscan, missing="skip"),
        "dbscan": partial(proxsql.dbscan, radius=0.7, missing="skip"),
        "Ward": partial(proxsql.hierarchical, k=20, method="ward"),
    }
    for name, call in calls.items():
        for detail, odd in _awkward_rows(rows):
            if name != "Ward" or not np.isnan(odd).any():
                yield case(name, detail, partial(call, odd), partial(call, rows))
    for detail, even, narrow, wide in (
        ("2 wide", np.random.default_rng(0).random((100_000, 2)), 0.006, 0.5),
        ("64 wide", data.blobs(30_000, 64, seed=3)[0], 9, 14),
    ):
        call = partial(proxsql.dbscan, even)
        yield case("dbscan", f"a dense radius, {detail}", partial(call, radius=wide), partial(call, radius=narrow))
