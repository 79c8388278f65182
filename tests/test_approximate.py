"""A stated recall is met, with true distances, on rows and queries of many kinds."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import proxsql
from proxsql.compiler.cache import TARGET_FEATURES
from proxsql.compiler.simd import rounded
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.search.approximate import searcher as approximate
from proxsql.search.approximate.cell_search import CellSearch

K, CHECKED = 10, 1000


def slow(*cases):
    return [pytest.param(*each if isinstance(each, tuple) else [each], marks=pytest.mark.slow) for each in cases]


def rows_of(count, seed=0, width=24):
    """Clusters of unequal spread on a subspace, with some noise."""
    shape, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    centres, spreads, axes = shape.normal(size=(30, 6)), shape.uniform(0.2, 1, 30), shape.normal(size=(6, width))
    own = random.integers(0, 30, count)
    inner = centres[own] + spreads[own, None] * random.normal(size=(count, 6))
    return inner @ axes + 0.1 * random.normal(size=(count, width))


@pytest.fixture
def approximated(monkeypatch):
    """How many queries each approximate search had."""
    sizes, search = [], CellSearch.search
    monkeypatch.setattr(CellSearch, "search", lambda *args: sizes.append(len(args[2])) or search(*args))
    return sizes


def true_distances(queries, rows, measure="euclidean"):
    return -queries[:CHECKED] @ rows.T if measure == "dot" else cdist(queries[:CHECKED], rows, measure)


def recall_of(result, dist, k=K):
    """`dist` is infinite for pairs that are not allowed."""
    found = result.filter(pl.col("left_id") < len(dist)).drop_nulls()
    left, right = found["left_id"].to_numpy(), found["right_id"].to_numpy()
    np.testing.assert_allclose(found["dist"], dist[left, right], 1e-9, 1e-12)
    wanted = np.minimum(np.isfinite(dist).sum(axis=1), k)
    assert np.array_equal(np.bincount(left, minlength=len(dist)), wanted)
    assert found.equals(found.sort("left_id", "dist", "right_id")) and found.n_unique(["left_id", "right_id"]) == len(
        found
    )
    return np.mean(dist[left, right] <= np.partition(dist, k - 1)[:, k - 1][left])


@pytest.mark.parametrize(
    ("measure", "recall", "k"),
    [("euclidean", 0.95, K), *slow(("cosine", 0.99, K), ("dot", 0.9, K), ("euclidean", 0.8, 1))],
)
def test_a_self_join(measure, recall, k, approximated):
    rows = rows_of(15_000)
    result, dist = proxsql.knn_join(rows, k=k, measure=measure, recall=recall), true_distances(rows, rows, measure)
    np.fill_diagonal(dist, np.inf)
    assert recall_of(result, dist, k) >= recall and len(rows) in approximated
    assert result.equals(proxsql.knn_join(rows, k=k, measure=measure, recall=recall, threads=3))


UNLIKE = {
    "alike": lambda queries: queries,
    "noise": lambda queries: np.random.default_rng(0).normal(size=queries.shape) * queries.std(),
    "shifted": lambda queries: queries + 3,
    "between": lambda queries: (queries + queries[::-1]) / 2,
    "blurred": lambda queries: (queries + np.roll(queries, 1, axis=1)) / 2,
    "stretched": lambda queries: queries * 3,
}


@pytest.mark.parametrize("change", ["between", *slow("alike", "noise", "shifted", "blurred", "stretched")])
def test_queries_unlike_the_rows(change, approximated):
    rows, queries = rows_of(12_000), UNLIKE[change](rows_of(6000, 1))
    index, dist = proxsql.Index(rows, recall=0.95), true_distances(queries, rows)
    assert recall_of(proxsql.knn_join(queries, rows, k=K, recall=0.95), dist) >= 0.95
    assert recall_of(proxsql.knn_join(queries, index, k=K), dist) >= 0.95
    few = proxsql.knn_join(queries[:CHECKED], index, k=K)
    assert recall_of(few, dist) >= 0.95
    assert change != "alike" or approximated.count(len(queries)) == 2
    assert [each for row in queries[:20] for each in index.nearest(row)] == few[: 20 * K, 1:3].rows()
    assert recall_of(proxsql.knn_join(queries[:CHECKED], index, k=K, recall=1), dist) == 1


@pytest.mark.slow
def test_partitions_conditions_and_rows_without_distances(approximated):
    rows, random = rows_of(26_000), np.random.default_rng(0)
    shop, day, home = random.choice(3, len(rows), p=[0.96, 0.03, 0.01]), random.permutation(len(rows)), rows[:, 0] // 4
    rows[5] = np.nan
    table = pl.DataFrame({"v": rows, "shop": shop, "day": day, "home": home})
    result = proxsql.knn_join(table, k=K, partition_by="shop", before="day", recall=0.9, on="v")
    dist = np.nan_to_num(true_distances(rows, rows), nan=np.inf)
    dist[shop[:CHECKED, None] != shop] = np.inf
    assert recall_of(result, np.where(day < day[:CHECKED, None], dist, np.inf)) >= 0.9
    result = proxsql.knn_join(table, k=K, partition_by="shop", differ_by="home", recall=0.9, on="v")
    assert recall_of(result, np.where(home != home[:CHECKED, None], dist, np.inf)) >= 0.9
    assert approximated.count((shop == 0).sum() - (shop[5] == 0)) == 2


@pytest.mark.parametrize("change", ["alike", *slow("noise", "between")])
def test_single_lookups_on_sketches(change, monkeypatch):
    monkeypatch.setattr(approximate, "_SKETCHES_FROM_BYTES", 0)
    monkeypatch.setattr(approximate, "_SKETCH_WORK", 4)  # on so few rows, a long shortlist is most of the work
    rows, queries = rows_of(12_000, width=64), UNLIKE[change](rows_of(CHECKED, 1, 64))
    index = proxsql.Index(rows, recall=0.95)
    found = [(row, *each) for row, query in enumerate(queries) for each in index.nearest(query)]
    result = pl.DataFrame(found, ["left_id", "right_id", "dist"], orient="row")
    assert recall_of(result, true_distances(queries, rows)) >= 0.95
    assert index.snapshot.whole.approximate.one_row(0, K, 0.95, None, 1)._effort.sketches


def test_an_index_that_changes():
    rows, queries = rows_of(12_000), rows_of(CHECKED, 1)
    index, dist = proxsql.Index(rows[:11_500], recall=0.95), true_distances(queries, rows)
    index.add(rows[11_500:])
    index.remove(gone := np.flatnonzero(rows[:, 0] > np.quantile(rows[:, 0], 0.8)))
    dist[:, gone] = np.inf
    assert recall_of(proxsql.knn_join(queries, index, k=K), dist) >= 0.95
    assert {id % 50 for id, _ in index.nearest(queries[0], where="id % 50 = 7")} == {7}
    radius = np.sort(dist[0])[3]
    assert 0 < len(found := index.nearest(queries[0], radius=radius)) <= 4 and found[-1][1] <= radius * (1 + 1e-9)


AWKWARD = {
    "no structure": lambda rows: np.random.default_rng(0).normal(size=rows.shape),
    "piles of near copies": lambda rows: rows[np.arange(len(rows)) % 300] + 1e-5 * rows,
    "copies": lambda rows: rows[np.arange(len(rows)) % 3],
    "one wild row": lambda rows: np.vstack([rows[:-1], rows[-1:] * 1e40]),
    "tiny": lambda rows: rows * 1e-60,
    "one column dominates": lambda rows: rows * np.append(1e6, np.ones(rows.shape[1] - 1)),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", AWKWARD)
def test_awkward_rows(change):
    rows = AWKWARD[change](rows_of(10_000))
    dist = true_distances(rows, rows)
    np.fill_diagonal(dist, np.inf)
    assert recall_of(proxsql.knn_join(rows, k=K, recall=0.95), dist) >= 0.95


def test_small_tables_and_other_measures_stay_exact(approximated):
    for rows, options in [(rows_of(500), {}), (rows_of(9000, width=10), {"measure": "manhattan"})]:
        assert proxsql.knn_join(rows, k=3, recall=0.5, **options).equals(proxsql.knn_join(rows, k=3, **options))
    assert not approximated


@pytest.mark.slow
@pytest.mark.parametrize("bits", [2, 8, 16])
def test_a_tile_multiplies_exactly(bits):
    random, width, packed = np.random.default_rng(0), 32, max(8 // bits, 1)
    top, kind = (500, np.int16) if bits == 16 else (128, np.int8)
    queries = random.integers(1 - top, top, (STRIP, width))
    stored = random.integers(0, min(top, 2**bits), (PANEL, width))
    parts = stored.reshape(PANEL, -1, packed, 4) << (bits * np.arange(packed))[:, None]

    def with_terms(integers, square, total):
        terms = np.tile(np.array([1, square, 0, np.inf], np.float32), (len(integers), 1))
        terms[:, rounded.Term.SUM] = total
        return np.hstack([integers.reshape(len(integers), -1).astype(kind).view(np.int32), terms.view(np.int32)])

    strip, panel = with_terms(queries, 2**23, queries.sum(axis=1)), with_terms(parts.sum(axis=2), 0, 0).T.copy()
    for rows in (1, STRIP):
        values, hits = np.zeros((rows, PANEL), np.float32), np.zeros(rows, np.int64)
        tile = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(rounded.estimate_tile(bits, rows))
        tile(
            strip.ctypes.data,
            panel.ctypes.data,
            1,
            strip.shape[1] - rounded.TERMS,
            values.ctypes.data,
            hits.ctypes.data,
        )
        assert np.array_equal(values, 2**23 - 2 * queries[:rows] @ (stored - rounded.OFFSETS[bits]).T)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx2,+fma", "+avx2,+fma,+avxvnni", "+avx2,+fma,+avx512f,+avx512bw"])
def test_tiles_on_other_processors(features):
    if not all(each in TARGET_FEATURES for each in features.split(",")):
        pytest.skip("this processor cannot run them")
    settings = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    test = f"{__file__}::test_a_tile_multiplies_exactly"
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "slow", test], env=settings, check=True)
