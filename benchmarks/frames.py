"""What reading a frame and returning one costs: wide frames, small calls, and a left side read in parts."""

from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

import proxsql
from benchmarks.harness import THREADS, Case

K = 5


def _same_distances(ours, _, theirs):
    theirs = theirs if isinstance(theirs, np.ndarray) else theirs["dist"]
    return np.allclose(ours["dist"], np.ravel(theirs))


def _as_frames(rows):
    named = pd.DataFrame(rows).add_prefix("c")
    return {"pandas": named, "Polars": pl.from_pandas(named)}


def wide():
    rows = np.random.default_rng(0).random((100, 5000))
    for kind, frame in _as_frames(rows).items():
        ours = partial(proxsql.knn_join, frame, k=K)
        twin = {"proxsql on NumPy": partial(proxsql.knn_join, rows, k=K)}
        yield Case("Wide frames", f"{kind}, 100 × 5,000", ours, twin, 1 / 3, _same_distances)
        peer = {"scikit-learn": lambda frame=frame: NearestNeighbors(n_neighbors=K).fit(frame).kneighbors()[0]}
        yield Case("Wide frames, against a peer", f"{kind}, 100 × 5,000", ours, peer, 1, _same_distances)


def small():
    """The peer also starts from the frame and ends with one."""
    rows = np.random.default_rng(0).random((200, 3))

    def tree(frame):
        points = frame.to_numpy()
        dist, right = (each[:, 1:].ravel() for each in cKDTree(points).query(points, K + 1))
        left, rank = np.divmod(np.arange(len(dist)), K)
        return type(frame)({"left_id": left, "right_id": right, "dist": dist, "rank": rank + 1})

    for kind, frame in _as_frames(rows).items():
        peer = {"SciPy cKDTree": partial(tree, frame)}
        yield Case("kNN on a 200-row frame", kind, partial(proxsql.knn_join, frame, k=K), peer, 1, _same_distances)


def in_parts():
    random = np.random.default_rng(0)
    left, right = (pl.DataFrame(random.random((count, 3))).with_row_index("id") for count in (1_000_000, 50_000))
    con = duckdb.connect(config={"threads": THREADS})
    con.execute('CREATE TABLE rows AS FROM "left"')
    whole = {"proxsql, reading it whole": partial(proxsql.knn_join, left, right, k=K)}
    for kind, ours in {
        "LazyFrame": lambda: proxsql.knn_join(left.lazy(), right, k=K).collect(),
        "relation": lambda: proxsql.knn_join(con.table("rows"), right, k=K).pl(),
    }.items():
        yield Case("A left side read in parts", f"{kind}, 1 M × 50,000 rows", ours, whole, 1 / 3, _same_distances)
