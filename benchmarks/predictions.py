"""Regression, filling gaps, and matching on awkward tables."""

from functools import partial

import numpy as np
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsRegressor

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case, Sampled


def regression():
    for count, width in ((50_000, 4), (50_000, 8), (50_000, 64), (2000, 16)):
        rows = data.blobs(count + count // 5, width)[0]
        rows, queries, values = rows[:count], rows[count:], data.normal(count, 1, seed=1)[:, 0]

        def theirs(algorithm, rows=rows, queries=queries, values=values):
            return KNeighborsRegressor(10, algorithm=algorithm, n_jobs=THREADS).fit(rows, values).predict(queries)

        algorithms = ("brute", "kd_tree") if width <= 16 else ("brute",)
        yield Case(
            "knn_regress, fit and predict",
            f"{count:,} × {width}",
            partial(proxsql.knn_regress, queries, rows, value=values, k=10),
            {f"scikit-learn, {algorithm}": partial(theirs, algorithm) for algorithm in algorithms},
            3,
        )


def imputation():
    for count, width, gaps in ((20_000, 15, 0.1), (20_000, 15, 0.01), (5000, 100, 0.2)):
        rows = data.blobs(count, width)[0]
        rows[np.random.default_rng(1).random(rows.shape) < gaps] = np.nan
        model, sample = KNNImputer().fit(rows), count // 5

        def agree(ours, _, theirs, sample=sample):
            return np.allclose(np.asarray(ours)[:sample], theirs)

        yield Case(
            "knn_impute",
            f"{count:,} × {width}, {gaps:.0%} missing",
            partial(proxsql.knn_impute, rows, measure="euclidean", min_compared=1),
            {"KNNImputer": Sampled(partial(model.transform, rows[:sample]), sample / count)},
            10,
            agree,
        )


def matching():
    """Each against the same call on overlapping tables with no ties."""
    rng = np.random.default_rng(0)
    sizes = (30_000, 90_000)
    awkward = {
        "whole-number ages": [rng.integers(18, 90, (size, 1)) * 1.0 for size in sizes],
        "all copies": [np.ones((size, 1)) for size in sizes],
        "propensity scores": [rng.beta(*shape, (size, 1)) for shape, size in zip(((5, 2), (2, 5)), sizes, strict=True)],
    }
    awkward = {name: (tables, {}) for name, tables in awkward.items()}
    for name, width, options in (
        *((f"{width} wide", width, {}) for width in (2, 8, 32)),
        ("8 wide, manhattan", 8, {"measure": "manhattan"}),
        ("8 wide, Gower", 8, {"measure": "gower"}),
        ("4 wide, a tenth gaps", 4, {"missing": "skip"}),
    ):
        tables = [rng.normal(shift, size=(size, width)) for shift, size in zip((50, 0), sizes, strict=True)]
        for rows in tables if "missing" in options else ():
            rows[:, 1:][rng.random((len(rows), width - 1)) < 0.1 * width / (width - 1)] = np.nan
        awkward[f"far apart, {name}"] = tables, options
    for name, (tables, options) in awkward.items():
        twins = (np.where(np.isnan(each), np.nan, rng.normal(size=each.shape)) for each in tables)
        twin, ours = partial(proxsql.match, *twins, **options), partial(proxsql.match, *tables, **options)
        yield Case(
            "Awkward match, 30,000 × 90,000", name, ours, {"proxsql on ordinary rows": twin}, 1 / 3, _all_matched
        )


def _all_matched(ours, _, theirs):
    return ours["right_id"].n_unique() == theirs["right_id"].n_unique() == len(ours)
