"""Classifying, outliers and clusters."""

from functools import partial

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case, same_numbers


def _same_cores(ours, peer, model):
    cores = model.core_sample_indices_
    same_rows = np.array_equal(np.flatnonzero(ours["is_core"]), cores)
    return same_rows and adjusted_rand_score(ours["cluster"].to_numpy()[cores], model.labels_[cores]) == 1


_AGREE = {
    "knn_classify": lambda ours, peer, labels: (ours["label"].to_numpy() == labels)[ours["share"] > 0.5].all(),
    "lof": lambda ours, peer, model: same_numbers(ours, peer, -model.negative_outlier_factor_),
    "dbscan": _same_cores,
}


def analysis():
    for width in (8, 64):
        rows, labels = data.blobs(60_000, width)
        rows, queries, labels = rows[:50_000], rows[50_000:], labels[:50_000]
        radius = float(np.median(proxsql.knn_outliers(rows, k=10)["score"].to_numpy())) * 1.0001
        model = KNeighborsClassifier(10, n_jobs=THREADS)
        pairs = {
            "knn_classify": (
                partial(proxsql.knn_classify, queries, rows, label=labels, k=10),
                lambda model=model, rows=rows, labels=labels, queries=queries: model.fit(rows, labels).predict(queries),
            ),
            "lof": (partial(proxsql.lof, rows), partial(LocalOutlierFactor(20, n_jobs=THREADS).fit, rows)),
            "dbscan": (partial(proxsql.dbscan, rows, radius=radius), partial(DBSCAN(radius, n_jobs=THREADS).fit, rows)),
        }
        for name, (ours, theirs) in pairs.items():
            yield Case(
                "Analysis on 50,000 rows", f"{name}, {width} wide", ours, {"scikit-learn": theirs}, 2, _AGREE[name]
            )
