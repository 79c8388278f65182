"""Matrices and neighbour joins."""

from functools import partial

import faiss
import numpy as np
import pyarrow as pa
import simsimd
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import BallTree, NearestNeighbors

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case, Converted, Sampled
from benchmarks.scalar import connect, load, total
from proxsql.maths import registry

IN_SCIPY = {"manhattan": "cityblock", "supremum": "chebyshev", "matching": "hamming"} | {
    name: name
    for name in (
        *("euclidean", "sqeuclidean", "minkowski", "cosine", "correlation", "canberra", "braycurtis", "hamming"),
        *("seuclidean", "mahalanobis", "jensenshannon", "jaccard", "dice", "rogerstanimoto", "russellrao"),
        *("sokalsneath", "yule"),
    )
}
FAISS_METRICS = {
    "euclidean": faiss.METRIC_L2,
    "cosine": faiss.METRIC_INNER_PRODUCT,
    "dot": faiss.METRIC_INNER_PRODUCT,
    "manhattan": faiss.METRIC_L1,
    "supremum": faiss.METRIC_Linf,
}
K = 10


def condensed():
    """pdist has one thread, so proxsql gets one."""
    for name, theirs in IN_SCIPY.items():
        measure, options = registry.lookup(name), {"p": 3} if name == "minkowski" else {}
        binary = measure.family == "binary"
        for width in (16, 128, 512):
            count = (4000 if width < 512 else 2500) // (4 if name == "jensenshannon" else 1)
            rows = data.for_measure(measure, count, width)
            slowness = width if name == "mahalanobis" else 16 if name in ("minkowski", "jensenshannon") else 1
            some = min(int((2e8 / width / slowness) ** 0.5), len(rows))
            fitted = {"seuclidean": {"V": rows.var(axis=0, ddof=1)}}.get(name, options)
            extra = {"VI": np.linalg.inv(np.cov(rows.T))} if name == "mahalanobis" else fitted
            timed = Sampled(partial(pdist, rows[:some], theirs, **extra), (some / len(rows)) ** 2)
            peer = Converted(
                timed, lambda found, last=some - 1, unit=width if name == "hamming" else 1: found[:last] * unit
            )
            ours = partial(proxsql.matrix, rows, measure=name, condensed=True, threads=1, **options)
            group = f"Condensed matrix, {'binary' if binary else 'numeric'} measures"
            yield Case(group, f"{name}, {width} wide", ours, {"SciPy pdist": peer}, 50 if binary else 5)


def square():
    for dtype in (np.float32, np.float64):
        for width in (4, 16, 64, 256, 768):
            rows = data.normal(4000, width, dtype)
            for name, theirs in (("euclidean", "sqeuclidean"), ("cosine", "cosine")):
                peers = {
                    "scikit-learn": partial(pairwise_distances, rows, metric=name),
                    "SimSIMD": Converted(
                        partial(simsimd.cdist, rows, rows, theirs, threads=THREADS),
                        np.sqrt if name == "euclidean" else np.asarray,
                    ),
                }
                group = f"Square matrix, {'up to' if width <= 64 else 'over'} 64 wide"
                detail = f"{name}, {np.dtype(dtype)}, {width} wide"
                yield Case(group, detail, partial(proxsql.matrix, rows, measure=name), peers, 2 if width <= 64 else 1)


def faiss_flat(queries, rows, name, k=K):
    def search():
        left, right = (each.astype(np.float32, copy=name == "cosine") for each in (queries, rows))
        if name == "cosine":
            faiss.normalize_L2(left), faiss.normalize_L2(right)
        index = faiss.IndexFlat(rows.shape[1], FAISS_METRICS[name])
        index.add(right)
        return index.search(left, k + (queries is rows))[0][:, int(queries is rows) :]

    return Converted(
        search, {"euclidean": np.sqrt, "cosine": lambda sim: 1 - sim, "dot": np.negative}.get(name, np.asarray)
    )


def scikit_learn(queries, rows, name, **options):
    model = NearestNeighbors(n_neighbors=K, metric=IN_SCIPY[name], n_jobs=THREADS, **options)
    return lambda: model.fit(rows).kneighbors(None if queries is rows else queries)[0]


def in_sql(con, join):
    """The join with its distances summed, and with them in order."""
    return total(con, "dist", join), lambda: con.execute(
        f"SELECT dist FROM {join} ORDER BY left_id, rank"
    ).to_arrow_table()


def _without_itself(found):
    return found[0][:, 1:]


def _wide_inputs():
    yield "normal, 128 wide", data.normal(40_000, 128, np.float32)
    yield "clustered, 256 wide", data.blobs(40_000, 256, np.float32)[0]
    yield "MiniLM embeddings, 384 wide", data.embeddings(40_000)
    yield "normal, 768 wide", data.normal(30_000, 768, np.float32)


def neighbours():
    con = connect()
    for label, rows in _wide_inputs():
        left, right = np.split(rows, 2)
        load(con, a=left, b=right)
        for name in ("euclidean", "cosine"):
            peer = {"FAISS flat": faiss_flat(left, left, name)}
            yield Case("kNN self-join", f"{name}, {label}", partial(proxsql.knn_join, left, k=K, measure=name), peer, 2)
            timed, answer = in_sql(con, f"knn_join('t', id, a, k := {K}, measure := '{name}')")
            yield Case("kNN self-join, in SQL", f"{name}, {label}", timed, peer, 2, answer=answer)
            ours = partial(proxsql.knn_join, left, right, k=K, measure=name)
            yield Case(
                "kNN between two tables", f"{name}, {label}", ours, {"FAISS flat": faiss_flat(left, right, name)}, 1.3
            )
    for label, rows in (
        ("digits, 64 wide", load_digits().data),
        ("normal, 32 wide", data.normal(15_000, 32, np.float32)),
        ("MiniLM embeddings, 384 wide", data.embeddings(40_000)[:6000]),
    ):
        for name in ("manhattan", "supremum"):
            peers = {
                "FAISS flat": faiss_flat(rows, rows, name),
                "scikit-learn": scikit_learn(rows, rows, name, algorithm="brute"),
            }
            yield Case(
                "kNN, manhattan and supremum",
                f"{name}, {label}",
                partial(proxsql.knn_join, rows, k=K, measure=name),
                peers,
                2,
            )

    load(con, v=data.normal(20_000, 128, np.float32))
    nearest = f"""
        SELECT array_distance(q.v, t.v) AS dist FROM (FROM t WHERE id <= 100) q
        JOIN t NEAREST {K + 1} BY DISTANCE array_distance(q.v, t.v) WHERE q.id <> t.id ORDER BY q.id, dist"""
    timed, answer = in_sql(con, f"knn_join('t', id, v, k := {K})")
    peers = {"NEAREST join": Sampled(lambda: con.execute(nearest).fetchall(), 100 / 20_000)}
    yield Case("knn_join in SQL", "20,000 rows, 128 wide", timed, peers, 100, answer=answer)


def awkward():
    """The peer is an ordinary table of the same size."""
    rng, twin = np.random.default_rng(0), data.normal(20_000, 64)

    def case(detail, rows, twin, **options):
        ours, theirs = (partial(proxsql.knn_join, each, k=K, **options) for each in (rows, twin))
        peers = {"proxsql on ordinary rows": theirs}
        return Case("Wide or sparse kNN on awkward data", detail, ours, peers, 1 / 3, lambda a, _, b: len(a) == len(b))

    yield case("dot, one huge row", np.vstack([twin[1:], twin[:1] * 1e9]), twin, measure="dot")
    yield case("dot, far from the origin", twin + 1e6, twin, measure="dot")
    yield case("0.6% of rows with a gap", np.where(rng.random(twin.shape) < 1e-4, np.nan, twin), twin, missing="skip")
    members = rng.integers(0, 300_000, (20_000, 110))
    shared = np.hstack([members[:, :10], np.broadcast_to(-1 - np.arange(100), (len(members), 100))])
    sets = (pa.table({"v": data.vectors(each)}) for each in (shared, members))
    yield case("sets that share 100 members", *sets, measure="set_jaccard")


def few_columns():
    for width in (2, 4, 8):
        rows = np.random.default_rng(0).random((1_000_000, width))
        share = 1 if width < 8 else 0.1

        def tree(rows=rows, share=share):
            return cKDTree(rows).query(rows[: int(share * len(rows))], K + 1, workers=THREADS)

        if share < 1:  # the tree is built once, however many rows are asked about
            tree = Sampled(partial(cKDTree(rows).query, rows[: int(share * len(rows))], K + 1, workers=THREADS), share)
        yield Case(
            "kNN on 1 M rows, few columns",
            f"{width} wide",
            partial(proxsql.knn_join, rows, k=K),
            {"SciPy cKDTree": Converted(tree, _without_itself)},
        )

    places = data.places(1_000_000)
    ball = BallTree(np.radians(places), metric="haversine")
    timed = Sampled(partial(ball.query, np.radians(places[:20_000]), K + 1), 0.02)
    peer = Converted(timed, lambda found: _without_itself(found) * 6371.0088)
    ours = partial(proxsql.knn_join, places, k=K, measure="haversine", threads=1)
    yield Case("Haversine kNN, 1 M points", "one thread", ours, {"scikit-learn BallTree": peer}, 5)
