"""Clustering against its fastest peers, and on awkward rows against ordinary ones."""

from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_samples

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case

TWIN = "proxsql on ordinary rows"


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
