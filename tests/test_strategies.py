"""Each strategy, forced, gives the answers of brute force: once, kept, under conditions and masks, and row by row."""

import os
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
import pyarrow as pa
import pytest
import reference
from brute_force import check_against_all_pairs
from engines import table, vectors

import proxsql
from proxsql.compiler.cache import TARGET_FEATURES
from proxsql.encodings.base import InMemory
from proxsql.encodings.options import read_options
from proxsql.encodings.registry import fit
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.groups import Groups
from proxsql.runtime.workers import Workers
from proxsql.search.search import within
from proxsql.search.searcher import Searcher
from proxsql.search.strategies.registry import forced, watched

CASES = {
    "pair_by_pair": ("euclidean", 3),
    "tree": ("euclidean", 3),
    "norm_tiles": ("euclidean", 3),
    "shortlist": ("euclidean", 9),
    "scan": ("euclidean", 9),
    "single_tiles": ("manhattan", 9),
    "tiles": ("euclidean", 3),
    "popcount": ("jaccard", 70),
    "inverted": ("cosine", "maps"),
    "set_classes": ("set_jaccard", "sets"),
    "shared_keys": ("euclidean", "maps"),
}
OTHER_CASES = {"gower_tree": ("gower", "structs"), "signatures": ("levenshtein", "texts"), "warping": ("dtw", 5)}
slow = partial(pytest.param, marks=pytest.mark.slow)
STRATEGIES = [slow(name) if name in ("single_tiles", "norm_tiles", "tiles") else name for name in CASES]
MISSING = {"shared_keys": {"missing": "skip"}}
CONDITIONS = [
    {},
    {"before": "day"},
    {"within": {"day": 3}},
    {"within": {"day": (-9, -2), "age": 20}, "differ_by": "house", "partition_by": "key"},
    {"within": {"age": (None, 5)}, "differ_by": "house"},
]


def column_for(measure, width, rng, count, copies=False):
    if width in ("structs", "texts"):
        rows = rng.integers(0, 9, (count, 4))[rng.integers(0, 25, count) if copies else slice(None)]
        return pa.array(
            [dict(zip("wxyz", row, strict=True)) if width == "structs" else str(row) for row in rows.tolist()]
        )
    if isinstance(width, int):
        column = vectors(reference.rows_for(measure, rng, count, width))
    else:
        keys = [np.unique(rng.zipf(1.3, rng.integers(0, 12)) % 200) for _ in range(count)]
        maps = pa.array([[(key, rng.integers(1, 6)) for key in row] for row in keys], pa.map_(pa.int64(), pa.float64()))
        column = maps if width == "maps" else pa.array(keys, pa.list_(pa.int64()))
    return column.take(np.arange(count) // rng.choice([1, 3, 100], count)) if copies else column


def encoded(right, left=None, **given):
    encoding = fit(read_options(given), [InMemory(right, Workers(), "v")])
    rows = encoding.encode(right, Workers())
    return encoding.compare(rows if left is None else encoding.encode(left, Workers(), like=rows), rows)


def by_sorting(comparison, row, k, radius=np.inf, allowed=True):
    every = np.arange(len(comparison.right))
    dist = comparison.distances(np.full(len(every), row), every)
    order, covers = np.lexsort((every, dist)), comparison.covers(np.full(len(every), row), every) & RIGHT_COVERS > 0
    best = order[(allowed & covers & (dist <= radius))[order]][:k]
    return best.tolist(), dist[best].tolist()


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("strategy", [*STRATEGIES, "gower_tree", slow("signatures"), slow("warping")])
def test_conditions_and_copies(strategy, copies):
    rng, count, (measure, width) = np.random.default_rng(1), 620, (CASES | OTHER_CASES)[strategy]
    columns = {"day": 100, "age": 60, "house": 4, "key": 2}
    columns = {name: rng.integers(0, most, count) for name, most in columns.items()}
    columns = {name: pa.array(values, mask=rng.random(count) < 0.02) for name, values in columns.items()}
    data = table(column_for(measure, width, rng, count, copies), rng.permutation(count), **columns)
    with forced(strategy) as ran:
        for at, conditions in enumerate(CONDITIONS):
            conditions = conditions | MISSING.get(strategy, {})
            check_against_all_pairs(data, None, 4, measure=measure, **conditions)
            if at % 2 == copies and strategy != "scan":
                check_against_all_pairs(data[:300], data[300:], 40, measure=measure, **conditions)
    assert set(ran) == {strategy} | ({"inverted"} if strategy == "set_classes" else set())  # that one takes a radius


@pytest.mark.parametrize("share", [0.002, 0.25])
@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("tree", {}),
        slow("tree", {"w": [3, 0, 1, 1]}),
        ("tree", {"min_compared": 1}),
        slow("tree", {"measure": "cosine"}),
        ("shortlist", {}),
        slow("norm_tiles", {"measure": "supremum"}),
        ("tiles", {"min_compared": 3}),
    ],
)
def test_rows_with_gaps(strategy, options, share):
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(700, 4)).round(1)
    data = table(np.where(rng.random(rows.shape) < share, np.nan, rows))
    with forced(strategy) as ran:
        check_against_all_pairs(data, None, 3, missing="skip", **options)
        check_against_all_pairs(data[:200], table(rows), 3, missing="skip", **options)
    assert set(ran) == {strategy}


@pytest.mark.parametrize("strategy", ["tree", "shortlist"])
def test_ties_at_zero_go_to_the_lowest_rows(strategy):
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(3, 3))[rng.integers(0, 3, 900)] * rng.random((900, 1))
    with forced(strategy):
        check_against_all_pairs(table(rows), None, 5, measure="cosine")


@pytest.mark.parametrize("kind", ["ties", "near ties", "sizes"])
@pytest.mark.parametrize(
    ("strategy", "measure"),
    [("shortlist", "euclidean"), ("shortlist", "cosine"), slow("shortlist", "dot"), ("single_tiles", "manhattan")],
)
def test_bounds_too_close_to_rank_are_all_confirmed(strategy, measure, kind):
    rng = np.random.default_rng(10)
    rows = rng.integers(1, 4, (700, 7)).astype(float)
    if kind != "ties":
        rows *= 1 + 1e-7 * rng.random(rows.shape) if kind == "near ties" else rng.integers(1, 30, (700, 1))
    comparison, groups = encoded(vectors(rows), measure=measure), Groups(*[np.zeros(700, np.int64)] * 2)
    for k in (1, 12, 40):
        with forced(strategy) as ran:
            found = Searcher(comparison.right, groups.right).nearest(comparison, groups, k, np.inf, Workers(2))
        assert ran == [strategy]
        for row in range(0, 700, 7):
            own = slice(row * k, (row + 1) * k)
            expected = by_sorting(comparison, row, k, allowed=np.arange(700) != row)
            assert (found.right[own].tolist(), found.dist[own].tolist()) == expected


def test_sets_with_more_common_members_than_a_word_has_bits():
    rng = np.random.default_rng(12)
    members = [[*np.flatnonzero(rng.random(150) < 0.9), *rng.integers(150, 3000, 4)] for _ in range(300)]
    comparison = encoded(pa.array(members), measure="set_jaccard")
    groups = Groups(*[np.zeros(300, np.int64)] * 2)
    with watched() as ran:
        found = Searcher(comparison.right, groups.right).nearest(comparison, groups, 3, np.inf, Workers())
    assert ran == ["set_classes"]
    expected = [by_sorting(comparison, row, 3, allowed=np.arange(300) != row)[0] for row in range(300)]
    assert found.right.reshape(-1, 3).tolist() == expected


def test_a_row_is_not_counted_among_the_neighbours_of_its_copy():
    rng = np.random.default_rng(11)
    comparison = encoded(vectors(np.tile(rng.normal(size=(300, 9)), (20, 1))))
    groups, mask = Groups(*[np.zeros(6000, np.int64)] * 2), np.arange(6000) >= 5700
    with forced("shortlist"):
        found = Searcher(comparison.right, groups.right).nearest(comparison, groups, 1, np.inf, Workers(), mask)
    for row in range(5690, 5750):
        assert [found.right[row]] == by_sorting(comparison, row, 1, allowed=mask & (np.arange(6000) != row))[0]


@pytest.mark.parametrize(
    ("measure", "shape", "expected"),
    [
        ("euclidean", (20, 3), "pair_by_pair"),
        ("euclidean", (200, 3), "norm_tiles"),
        ("euclidean", (3000, 3), "tree"),
        ("cosine", (1000, 40), "shortlist"),
        ("manhattan", (300, 40), "single_tiles"),
        ("canberra", (300, 4), "tiles"),
        ("jaccard", (300, 70), "popcount"),
    ],
)
def test_the_choice_follows_the_measure_and_shape(measure, shape, expected):
    with watched() as ran:
        proxsql.knn_join(reference.rows_for(measure, np.random.default_rng(4), *shape), k=2, measure=measure)
    assert ran == [expected]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_kept_searcher_takes_masks_from_many_threads(strategy):
    rng, (measure, width) = np.random.default_rng(5), CASES[strategy]
    column = column_for(measure, width, rng, 1020, copies=True)
    comparison = encoded(column[:1000], column[1000:], measure=measure, **MISSING.get(strategy, {}))
    groups = Groups(np.zeros(20, np.int64), np.zeros(1000, np.int64))
    searcher, masks = Searcher(comparison.right, groups.right), [rng.random(1000) < each for each in (1, 0.5, 0.03)]
    with forced(strategy) as ran, ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda mask: searcher.nearest(comparison, groups, 7, np.inf, Workers(), mask), masks))
    assert set(ran) == {strategy}
    for mask, nearest in zip(masks, found, strict=True):
        for row in range(20):
            own = (nearest.left == row) & (nearest.right >= 0)
            assert (nearest.right[own].tolist(), nearest.dist[own].tolist()) == by_sorting(
                comparison, row, 7, allowed=mask
            )


@pytest.mark.parametrize(
    ("measure", "width", "expected"),
    [
        ("euclidean", 3, "tree"),
        slow("haversine", 2, "tree"),
        ("euclidean", 33, "scan"),
        slow("correlation", 20, "scan"),
        slow("dot", 20, "scan"),
        ("canberra", 4, "pair_by_pair"),
    ],
)
def test_lookups_of_one_row(measure, width, expected):
    rng = np.random.default_rng(6)
    rows, keys = reference.rows_for(measure, rng, 2500, width), (rng.random(2500) < 0.02).astype(np.int64)
    rows[1000:1400], queries = rows[7], np.vstack([rows[5:9], reference.rows_for(measure, rng, 6, width)])
    comparison, mask = encoded(vectors(rows), vectors(queries), measure=measure), rng.random(2500) < 0.5
    with watched() as ran:
        look_up = Searcher(comparison.right, keys).lookup(comparison, Workers())
    assert ran == [expected]
    for row, query in enumerate(queries):
        nearest = by_sorting(comparison, row, 100, allowed=keys == 0)
        assert look_up(query, 100, np.inf) == nearest
        assert look_up(query, 9, nearest[1][3]) == by_sorting(comparison, row, 9, nearest[1][3], keys == 0)
        assert look_up(query, 5, np.inf, row % 2, mask) == by_sorting(
            comparison, row, 5, np.inf, mask & (keys == row % 2)
        )
    assert look_up(queries[0], 3, np.inf, -1) == ([], [])
    assert look_up(queries[0] * np.nan, 3, np.inf) is None


def test_no_hint_changes_an_answer():
    rng = np.random.default_rng(7)
    comparison = encoded(vectors(rng.random((3000, 2))))
    groups = Groups(*[rng.integers(0, 2, 3000)] * 2)
    first = Searcher(comparison.right, groups.right)
    expected, hint = first.nearest(comparison, groups, 3, np.inf, Workers()), first.hint()
    shuffled = np.concatenate([rng.permutation(part) for part in np.split(hint, [(groups.right == 0).sum()])])
    for given, taken in [(hint, 1), (shuffled, 1), (hint[::-1], 0), (hint[1:], 0), (hint + 1, 0), (hint // 2 * 2, 0)]:
        searcher = Searcher(comparison.right, groups.right, given)
        np.testing.assert_array_equal(searcher.nearest(comparison, groups, 3, np.inf, Workers()).right, expected.right)
        assert np.array_equal(searcher.hint(), given) == taken


def test_a_radius_search_streams_in_bounded_memory_and_can_be_abandoned():
    comparison, groups = (
        encoded(vectors(np.random.default_rng(8).random((4000, 2)))),
        Groups(*[np.zeros(4000, int)] * 2),
    )
    threads, workers = threading.active_count(), Workers(2)
    batches = within(comparison, groups, 2.0, workers)
    next(batches), batches.close()
    tracemalloc.start()
    try:
        assert sum(map(len, within(comparison, groups, 2.0, workers))) == 4000 * 3999 // 2
        assert tracemalloc.get_traced_memory()[1] < 40e6  # the pairs take 192 MB
    finally:
        tracemalloc.stop()
    deadline = time.monotonic() + 10
    while threading.active_count() > threads and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= threads


def test_either_way_pairs_a_sparse_row_with_a_full_one():
    rows = vectors(np.array([[0, 0, 0], [0, np.nan, np.nan], [0, 0, 0.1]]))
    comparison, groups = encoded(rows, missing="skip"), Groups(*[np.zeros(3, int)] * 2)
    for either_way, expected in ((False, [(0, 2)]), (True, [(0, 1), (0, 2), (1, 2)])):
        pairs = np.concatenate(list(within(comparison, groups, 1.0, Workers(), either_way)))
        assert sorted(pairs[["left", "right"]].tolist()) == expected


def test_a_radius_allows_for_rounding():
    assert len(proxsql.radius_join(np.array([[0.1], [0.2], [0.3], [0.4]]), radius=0.1)) == 3
    assert len(proxsql.radius_join(np.array([[0.0], [0.2], [0.4000001]]), radius=1 - 0.8)) == 1


@pytest.mark.parametrize("join", [proxsql.pairwise, lambda data: proxsql.radius_join(data, radius=9)])
def test_long_ids_count_against_memory(join, monkeypatch):
    little = psutil.virtual_memory()._replace(available=10**8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: little)
    rows = np.random.default_rng(9).random((500, 2))
    assert len(join(table(rows))) == 500 * 499 // 2
    with pytest.raises(proxsql.ProxsqlError, match="of memory"):
        join(table(rows, [f"{row:01000}" for row in range(500)]))


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["generic", "haswell"])
def test_every_panel_width(processor):
    features = {"generic": "", "haswell": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"}[processor]
    if processor == "haswell" and "+avx2" not in TARGET_FEATURES:
        pytest.skip("this processor has no AVX2")
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    chosen = "(copies or gaps or lookups or ties or close) and not panel"
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", __file__, "-m", "", "-k", chosen], env=environment, check=True
    )
