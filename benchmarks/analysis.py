"""Classifying, outliers and clusters."""

from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import DBSCAN
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case


def analysis():
    for width in (8, 64):
        rows, labels = data.blobs(60_000, width)
        rows, queries, labels = rows[:50_000], rows[50_000:], labels[:50_000]
        radius = float(np.median(proxsql.knn_outliers(rows, k=10)["score"].to_numpy()))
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
            yield Case("Analysis on 50,000 rows", f"{name}, {width} wide", ours, {"scikit-learn": theirs}, 2)
    for count in (4000, 10_000):
        rows = data.blobs(count, 64)[0]
        peer = {"SciPy": lambda rows=rows: fcluster(linkage(pdist(rows), "average"), 40, "maxclust")}
        yield Case(
            "Hierarchical, 64 wide", f"{count:,} rows", partial(proxsql.hierarchical, rows, k=40, threads=1), peer, 2
        )
