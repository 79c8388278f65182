"""Joins, matrices and analysis on text, against comparing every pair with the reference."""

import runpy
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from engines import TABLE_ENGINES, run
from rapidfuzz import distance, process
from text_reference import DISTANCES, expected_matrix, families

import proxsql
from proxsql.encodings.base import Options
from proxsql.encodings.text import Text
from proxsql.maths import registry
from proxsql.rows.groups import Groups
from proxsql.runtime.workers import Stopped, Workers
from proxsql.search.all_pairs import Matrices
from proxsql.search.search import nearest
from proxsql.search.strategies.registry import forced, watched

SHORT = (1, 3, 8, 12, 15)
EVERY_LANE = (*SHORT, 16, 17, 31, 32, 33, 63, 64, 65, 128, 129)


def table(texts, **columns):
    return pa.table({"id": range(len(texts)), "v": pa.array(texts, pa.string()), **columns})


@cache
def case(measure, lengths, count=200):
    texts = families(count, lengths)
    return texts, expected_matrix(measure, texts, texts)


def check_nearest(rows, matrix, k):
    for left, distances in enumerate(np.round(matrix, 12)):
        order = [right for right in np.argsort(distances, kind="stable")[:k] if not np.isnan(distances[right])]
        found = [row for row in rows if row[0] == left]
        assert [row[1] for row in found] == (order or [None])
        assert [row[2] for row in found] == pytest.approx(distances[order].tolist() or [None], abs=1e-9)


def check_within(rows, matrix, radius):
    assert sorted(row[:2] for row in rows) == [tuple(pair) for pair in np.argwhere(matrix <= radius + 1e-9).tolist()]
    assert [row[2] for row in rows] == pytest.approx([matrix[row[:2]] for row in rows], abs=1e-9)


def check_joins(measure, texts, matrix):
    radii = (0, 2) if registry.lookup(measure).high > 1 else (0.1, 0.45)
    left, right, between = table(texts[:70]), table(texts[70:]), matrix[:70, 70:]
    with forced("inverted" if measure == "trigram" else "signatures") as ran:
        for k in (1, 7):
            others = np.where(np.eye(len(texts)), np.nan, matrix)
            check_nearest(run("pyarrow", "knn_join", table(texts), k=k, measure=measure), others, k)
            check_nearest(run("pyarrow", "knn_join", left, right, k=k, measure=measure), between, k)
        for radius in radii:
            upper = np.where(np.tri(len(texts)), np.nan, matrix)
            check_within(run("pyarrow", "radius_join", table(texts), radius=radius, measure=measure), upper, radius)
            check_within(run("pyarrow", "radius_join", left, right, radius=radius, measure=measure), between, radius)
    assert set(ran) in ({"signatures"}, {"inverted"})


@pytest.mark.parametrize("measure", DISTANCES)
def test_joins_on_short_texts(measure):
    check_joins(measure, *case(measure, SHORT))


@pytest.mark.parametrize(
    "measure",
    [pytest.param(name, marks=[] if name in ("damerau", "jaro_winkler") else pytest.mark.slow) for name in DISTANCES],
)
def test_every_width_of_lane(measure):
    texts = families(150, EVERY_LANE) + families(10, (4096, 4100))
    texts = texts[::2] + texts[1::2]
    matrix = expected_matrix(measure, texts, texts)
    check_joins(measure, texts, matrix)
    np.testing.assert_allclose(proxsql.matrix(table(texts), measure=measure), matrix, atol=1e-12)
    condensed = proxsql.matrix(table(texts), measure=measure, condensed=True)
    np.testing.assert_allclose(condensed, matrix[np.triu_indices(len(texts), 1)], atol=1e-12)


def test_more_rows_than_a_block_or_a_chunk():
    texts = [text for text in families(2600, (12,)) if text is not None]
    matrix = process.cdist(texts, texts, scorer=distance.Levenshtein.distance)
    np.testing.assert_array_equal(proxsql.matrix(table(texts), measure="levenshtein"), matrix)
    with watched() as ran:
        pairs = proxsql.radius_join(table(texts), radius=2, measure="levenshtein")
        best = proxsql.knn_join(table(texts), k=2, measure="levenshtein")
    assert ran == ["signatures"] * 2
    found = sorted(zip(pairs["left_id"].to_pylist(), pairs["right_id"].to_pylist(), strict=True))
    np.testing.assert_array_equal(found, np.argwhere(np.triu(matrix <= 2, 1)))
    np.fill_diagonal(matrix, 99)
    np.testing.assert_array_equal(best["right_id"], np.argsort(matrix, kind="stable")[:, :2].ravel())


@pytest.mark.parametrize("engine", TABLE_ENGINES)
def test_partitions_in_every_engine(engine):
    texts, matrix = case("fuzzy", SHORT)
    groups = np.arange(len(texts)) ** 2 % 7
    allowed = np.where((groups[:, None] == groups) & ~np.eye(len(texts), dtype=bool), matrix, np.nan)
    with forced("signatures"):
        rows = run(engine, "knn_join", table(texts, g=groups), k=3, measure="fuzzy", partition_by="g")
    check_nearest(rows, allowed, 3)


def test_a_radius_leaves_the_score_alone():
    countries = table(["South Korea", "North Korea"])
    for radius in (2 / 11, 0.5, 1):
        with forced("signatures"):
            assert run("pyarrow", "radius_join", countries, radius=radius, measure="indel") == [(0, 1, 2 / 11)]


def test_an_index_of_names():
    index = proxsql.Index(table(["Bäckerei Müller", "Acme Tools", None]), measure="fuzzy")
    index.add(pa.table({"id": [7], "v": ["東京 Optics"]}))
    assert index.nearest("MULLER, Backerei", k=1) == [(0, 0)]
    assert index.nearest("optics 東京", k=5, radius=0.3) == [(7, 0)]
    assert index.nearest(" - ") == []


@pytest.mark.parametrize("length", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("work", ["search", "matrix"])
def test_long_work_can_be_stopped(work, length):
    letters = np.random.default_rng(0).integers(97, 123, (20_000_000 // length, length), np.uint8)
    texts, workers = pa.array([row.tobytes().decode() for row in letters]), Workers(2)
    comparison = Text(Options(registry.lookup("damerau"))).comparison_of([texts], workers)
    groups = np.zeros(len(texts), np.int64)
    stopper = threading.Timer(1, lambda: workers.stop.fill(1))
    stopper.start()
    with pytest.raises(Stopped):
        if work == "search":
            nearest(comparison, Groups(groups, groups), 1, np.inf, workers)
        else:
            Matrices(comparison, workers).block(np.arange(1000))


def test_the_example():
    found = runpy.run_path(str(Path(__file__).parents[1] / "examples/messy_names.py"))
    assert found["matches"]["right_id"].to_list() == [0, 1, 2, 3, 4, None, None, None]
    assert found["groups"]["cluster"].rank("dense").to_list() == [1, 1, 1, 2, 2, 3, 4]
