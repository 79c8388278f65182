"""Whatever strategy proposes the pairs, a join's rows equal those of sorting every pair, ties included."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import reference
from brute_force import check_against_all_pairs
from engines import table
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import DENSE, MEASURES, SETS, SPARSE

import proxsql
from proxsql.search.strategies.registry import forced

slow = partial(pytest.param, marks=pytest.mark.slow)


def distort(shape, rows, rng):
    count = len(rows)
    if shape == "ties":
        return np.round(rows * 2)
    if shape == "copies":
        return rows[rng.integers(0, 12, count) * (rng.random(count) < 0.7)]
    if shape == "offset":
        return np.round(rows * 8) + 1e8
    if shape == "clusters":
        return rows + 1e7 * rng.integers(0, 3, (count, 1))
    if shape == "scales":
        return rows * 10.0 ** rng.choice([-200, -120, -3, 0, 0, 0, 50], (count, 1))
    if shape == "huge":
        return rows * 10.0 ** rng.choice([0, 150, 200], (count, 1))
    if shape == "zeros":
        return rows * (rng.random((count, 1)) < 0.8) * (rng.random(rows.shape) < 0.3)
    if shape == "gaps":
        return np.where(rng.random(rows.shape) < 0.3 / rows.shape[1], np.nan, rows)
    return rows.astype(np.float32) if shape == "single" else rows


def shapes_for(name):
    if MEASURES[name].family in ("binary", "geographic"):
        return ["plain", "copies", "zeros", "gaps"]
    if MEASURES[name].coefficients:
        return ["plain", "ties", "offset", "zeros", "gaps", "single"]
    return ["plain", "ties", "copies", "offset", "clusters", "scales", "huge", "zeros", "gaps", "single"]


def mostly_slow(names, *quick):
    """Each measure compiles kernels of its own."""
    return [name if name in quick else slow(name) for name in names]


@pytest.mark.parametrize("name", mostly_slow(DENSE, "euclidean", "cosine", "jaccard"))
@settings(max_examples=20)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_block_searches(name, data, seed):
    measure, rng = MEASURES[name], np.random.default_rng(seed)
    width, count = rng.choice([2, 7, 33, 130]), rng.choice([200, 333])
    rows = distort(data.draw(st.sampled_from(shapes_for(name))), reference.rows_for(name, rng, count, width), rng)
    options = {"measure": name, "missing": rng.choice(["null", "skip"])}
    if measure.weighted and rng.random() < 0.3:
        options["w"] = rng.integers(0, 4, width) + np.eye(width)[0]
    if measure.takes_p:
        options["p"] = rng.choice([0.5, 1, 2, 2.5, 3, 30, np.inf])
    if name == "mahalanobis":
        rows = rows[:, :20]
    whole = table(rows, rng.permutation(count))
    tables = (whole, None) if rng.random() < 0.5 else (whole[:70], whole[70:])
    check_against_all_pairs(*tables, int(rng.choice([1, 3, 10, 500])), **options)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("euclidean", "ties", {}),
        *[slow("euclidean", shape, {}) for shape in shapes_for("euclidean") if shape != "ties"],
        slow("euclidean", "ties", {"w": [2, 0, 1]}),
        slow("manhattan", "ties", {}),
        slow("supremum", "plain", {"w": [5, 0, 1]}),
        slow("minkowski", "plain", {"p": 0.7}),
        slow("cosine", "ties", {}),
        slow("correlation", "plain", {}),
        slow("angular", "zeros", {}),
        slow("hellinger", "plain", {}),
        slow("mahalanobis", "offset", {}),
        ("haversine", "plain", {}),
        slow("haversine", "copies", {}),
    ],
)
def test_tree_searches(name, shape, options):
    rng = np.random.default_rng(1)
    rows = distort(shape, reference.rows_for(name, rng, 3300, 3), rng)
    check_against_all_pairs(table(rows[:600]), table(rows[600:]), 4, measure=name, **options)
    if shape in ("plain", "ties", "copies"):
        check_against_all_pairs(table(rows[:2101]), None, 4, measure=name, **options)


@pytest.mark.parametrize("k", [3, 40, 300])
def test_the_tree_skips_by_a_key_that_follows_position(k):
    rng = np.random.default_rng(6)
    rows = rng.normal(size=(900, 2)).round(1)
    keys = pa.array(rows[:, 0] + rng.normal(0, 0.1, len(rows)) > 0.5, mask=rng.random(len(rows)) < 0.02)
    data = table(rows, key=keys.cast(pa.int64()))
    with forced("tree"):
        check_against_all_pairs(data, None, k, differ_by="key")
        check_against_all_pairs(data[:100], data[100:], k, differ_by="key", before="id")


def test_the_tree_holds_more_patterns_of_gaps_than_a_node_has_lanes():
    rng = np.random.default_rng(7)
    rows = np.where(rng.random((2000, 6)) < 0.5, np.nan, rng.normal(size=(2000, 6)))
    with forced("tree"):
        check_against_all_pairs(table(rows[:150]), table(rows), 3, missing="skip")


@pytest.mark.slow
@pytest.mark.parametrize("width", [3, 9])
def test_a_nearly_singular_covariance_keeps_its_ties(width):
    rows = np.random.default_rng(5).integers(0, 9, (2100, width)) * 1.0
    rows[:, 0] = rows[:, 1] + rows[:, 0] * 2.0**-16
    check_against_all_pairs(table(rows), None, 4, measure="mahalanobis")


@pytest.mark.parametrize(
    ("name", "width"), [("euclidean", 24), slow("manhattan", 40), slow("jaccard", 200), slow("canberra", 9)]
)
def test_many_blocks_on_several_threads(name, width):
    rows = reference.rows_for(name, np.random.default_rng(2), 1500, width)
    check_against_all_pairs(table(rows), None, 5, measure=name)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "jaccard"])
def test_thousands_of_tiny_partitions_beside_a_large_one(name):
    rng = np.random.default_rng(3)
    keys = np.append(rng.integers(1, 3000, 9000), np.zeros(2100, int))
    data = table(reference.rows_for(name, rng, len(keys), 3), key=pa.array(keys, mask=keys % 50 == 1))
    check_against_all_pairs(data, None, 3, measure=name, partition_by="key")
    check_against_all_pairs(data[::7], data[4000:], 3, measure=name, partition_by="key")


@pytest.mark.parametrize("name", mostly_slow([*SETS, *SPARSE], "set_jaccard", "cosine"))
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32))
def test_inverted_index(name, seed):
    rng = np.random.default_rng(seed)
    vocabulary, longest, signed = rng.choice([12, 300, 20000]), rng.choice([4, 30]), rng.random() < 0.5
    rows = [np.unique(rng.zipf(1.2, rng.integers(0, longest)) % vocabulary) for _ in range(300)]
    rows += [row[rng.random(len(row)) < 0.9] for row in rows[:100]] + [rows[0]] * 20
    options = {"measure": name, "partition_by": "key" if rng.random() < 0.3 else None}
    if name in SETS:
        column = pa.array([*rows, None], pa.list_(pa.int64()))
    else:
        values = np.round(rng.normal(size=vocabulary) * 2) if signed else rng.random(vocabulary)
        if rng.random() < 0.2:
            values[5], options["missing"] = np.nan, rng.choice(["null", "skip"])
        entries = [[(key, values[key] * rng.choice([1, 1, 1, 2])) for key in row] for row in rows]
        column = pa.array([*entries, None], pa.map_(pa.int64(), pa.float64()))
    whole = table(column, rng.permutation(len(column)), key=rng.integers(0, 3, len(column)))
    tables = (whole, None) if rng.random() < 0.5 else (whole[:90], whole[90:])
    check_against_all_pairs(*tables, int(rng.choice([1, 5, 40])), **options)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("spec", [{}, {"asymmetric": ["flag"], "weights": {"x": 3}}, {"min_compared": 3}])
def test_gower_searches(gaps, spec):
    rng, count = np.random.default_rng(4), 700
    columns = {"x": rng.integers(0, 30, count), "y": rng.normal(size=count).round(1), "flag": rng.random(count) < 0.3}
    columns["city"] = rng.choice(["a", "b", "c"], count)
    data = pa.table(
        {"id": np.arange(count)} | {k: pa.array(v, mask=rng.random(count) < gaps) for k, v in columns.items()}
    )
    check_against_all_pairs(data, None, 6, measure=proxsql.Gower(**spec), on=list(columns))
    check_against_all_pairs(data[:100], data[100:], 6, measure=proxsql.Gower(**spec), on=list(columns))
