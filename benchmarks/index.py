"""The Index against peers that are already built, and the estimators against scikit-learn's."""

import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case, Sampled, Seconds

K = 10


def one_by_one(search, queries):
    return lambda: [search(query) for query in queries]


def same_rows(ours, name, theirs):
    return [[id for id, _ in each] for each in ours] == [each[1].ravel().tolist() for each in theirs]


def few_columns():
    for width in (2, 4, 8):
        rows, queries = data.normal(1_000_000, width), data.normal(10_000, width, seed=1)
        label, build = f"1,000,000 × {width}", partial(proxsql.Index, rows)
        index, tree = build(), cKDTree(rows)
        peer = {"cKDTree": one_by_one(partial(tree.query, k=K), queries[:1000])}
        yield Case("Index, 1,000 single lookups", label, one_by_one(index.nearest, queries[:1000]), peer, 1, same_rows)
        yield Case(
            "Index, 10,000 queries",
            label,
            partial(proxsql.knn_join, queries, index, k=K),
            {"cKDTree": partial(tree.query, queries, K, workers=THREADS)},
            2,
            lambda ours, _, theirs: np.array_equal(ours["right_id"], theirs[1].ravel()),
        )
        peers = {"cKDTree": partial(cKDTree, rows, balanced_tree=False, compact_nodes=False)}
        yield Case("Index, building", label, build, peers, 1, lambda ours, _, theirs: len(ours) == theirs.n)
        with tempfile.TemporaryDirectory() as folder:
            index.save(path := Path(folder) / "rows.proxsql")
            yield Case(
                "Index, loading and a first answer",
                label,
                lambda path=path, row=queries[0]: proxsql.Index.load(path).nearest(row),
                {"proxsql, building again": lambda build=build, row=queries[0]: build().nearest(row)},
                1,
                lambda ours, _, theirs: ours == theirs,
            )
        add, added = mean_addition(index, width), data.normal(1, width, seed=2)[0]
        yield Case(
            "Index, adding 100 rows",
            label,
            add,
            {"proxsql, building again": build},
            100,
            lambda ours, _, theirs: ours == [(len(theirs), 0.0)],
            lambda index=index, added=added: index.nearest(added, k=1),
        )


def mean_addition(index, width):
    """The mean of many, so that the merges that some of them bring about count too."""
    seeds = itertools.count(2)

    def add():
        batches = np.split(data.normal(5000, width, seed=next(seeds)), 50)
        started = time.perf_counter()
        for batch in batches:
            index.add(batch)
        return Seconds((time.perf_counter() - started) / len(batches))

    return add


def wide_rows():
    import faiss

    for width, measure in ((128, "euclidean"), (384, "cosine"), (768, "euclidean")):
        rows, queries = np.split(data.blobs(100_020, width, np.float32)[0], [100_000])
        index, flat = proxsql.Index(rows, measure=measure), faiss.IndexFlatL2(width)
        flat.add(rows / np.linalg.norm(rows, axis=1, keepdims=True) if measure == "cosine" else rows)
        peer = {"FAISS flat": one_by_one(lambda row, flat=flat: flat.search(row[None], K), queries)}
        detail = f"{measure}, 100,000 × {width}"
        yield Case("Index, 20 single lookups", detail, one_by_one(index.nearest, queries), peer, 2, nearly_same_rows)


def nearly_same_rows(ours, name, theirs):
    """FAISS sums in float32, which swaps near ties."""
    return np.mean([id in each[1] for own, each in zip(ours, theirs, strict=True) for id, _ in own]) > 0.98


def estimators():
    from sklearn import impute, neighbors

    from proxsql import sklearn as ours

    def fit_and(method, model, rows, targets, new):
        return lambda: getattr(model.fit(rows, targets), method)(new)

    def close(ours, name, theirs):
        return abs(ours[: theirs.shape[0]] - theirs).max() < 1e-6

    for count, width in ((100_000, 4), (20_000, 15), (20_000, 128)):
        rows, labels = data.blobs(2 * count, width)
        (rows, new), labels = np.split(rows, 2), labels[:count]
        for name, method, targets in (
            ("KNeighborsClassifier", "predict", labels),
            ("KNeighborsRegressor", "predict", rows[:, 0]),
            ("KNeighborsTransformer", "transform", None),
        ):
            peers = {
                f"scikit-learn, {algorithm}": fit_and(
                    method, getattr(neighbors, name)(algorithm=algorithm, n_jobs=THREADS), rows, targets, new
                )
                for algorithm in {4: ["kd_tree"], 15: ["kd_tree", "brute"], 128: ["brute"]}[width]
            }
            own = fit_and(method, getattr(ours, name)(), rows, targets, new)
            yield Case("Estimators, fit and predict", f"{name}, {count:,} × {width}", own, peers, 3, close)

    rows = data.blobs(20_000, 15)[0]
    rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
    peer = Sampled(fit_and("transform", impute.KNNImputer(), rows, None, rows[:2000]), 0.1)
    own = fit_and("transform", ours.KNNImputer(), rows, None, rows)
    yield Case("Estimators, fit and predict", "KNNImputer, 20,000 × 15", own, {"scikit-learn": peer}, 3, close)
