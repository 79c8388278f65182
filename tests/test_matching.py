"""Matching in rounds, and balance."""

import math

import numpy as np
import pyarrow as pa
import pytest
from analyses import allowed_distances, line, with_gaps
from engines import ERRORS, run, table
from pytest import approx

import proxsql
from proxsql.operations.matching import rounds


def greedy_rounds(dist, k):
    """NaN is a pair that is not allowed."""
    pairs = sorted((dist[a, b], a, b) for a, b in np.argwhere(~np.isnan(dist)).tolist())
    taken, partners = set(), {row: [] for row in range(len(dist))}
    for rank in range(1, k + 1):
        for apart, a, b in pairs:
            if b not in taken and len(partners[a]) == rank - 1:
                taken.add(b)
                partners[a].append((a, b, approx(apart), rank))
    return [row for a, rows in partners.items() for row in rows or [(a, None, None, None)]]


@pytest.mark.parametrize("trees_from", [0, 10**9])
@pytest.mark.parametrize("seed", range(30))
def test_match_is_greedy_in_each_round(seed, trees_from, monkeypatch):
    monkeypatch.setattr(rounds, "_TREES_FROM_QUEUES", trees_from)
    monkeypatch.setattr(rounds, "_FEW_ENTRIES", 0)
    rng = np.random.default_rng(seed)
    spread, shift, width = rng.choice([2, 6, 30]), rng.choice([0, 0, 50]), rng.choice([2, 4, 6])
    k, radius, gaps = int(rng.choice([1, 3, 9])), rng.choice([None, None, 6.0]), rng.choice([0, 0, 0.3])
    left, right = (with_gaps(rng.integers(0, spread, (rng.integers(1, n), width)), gaps, rng) for n in (100, 300))
    keys = [rng.integers(0, 2, len(each)) for each in (left, right)]
    days = [rng.integers(0, 9, len(each)) for each in (left, right)]
    dist, options = allowed_distances(left + shift, right), {"measure": "manhattan", "missing": "skip", "k": k}
    if seed % 3 == 1:
        dist[keys[0][:, None] != keys[1]], options["partition_by"] = np.nan, "key"
    if seed % 4 == 2:
        dist[days[0][:, None] <= days[1]], options["before"] = np.nan, "day"
    dist[dist > (radius or math.inf)] = np.nan
    tables = (table(v, key=key, day=day) for v, key, day in zip((left + shift, right), keys, days, strict=True))
    assert run("pyarrow", "match", *tables, radius=radius, **options) == greedy_rounds(dist, k)


@pytest.mark.parametrize(("width", "options"), [(2, {"w": [1, 9]}), (3, {"measure": "cosine"}), (20, {})])
def test_trees_match_tables_that_lie_apart(width, options, monkeypatch):
    monkeypatch.setattr(rounds, "_TREES_FROM_QUEUES", 0)
    monkeypatch.setattr(rounds, "_FEW_ENTRIES", 0)
    rng = np.random.default_rng(width)
    left, right = rng.normal(size=(100, width)) + 30, rng.normal(size=(250, width))
    found = proxsql.match(left, right, k=2, **options).rows()
    assert found == greedy_rounds(proxsql.matrix(left, right, **options), 2)


@pytest.mark.parametrize(("gaps", "spec"), [(0, {}), (0.2, {"asymmetric": ["flag"]})])
def test_trees_match_under_gower(gaps, spec, monkeypatch):
    monkeypatch.setattr(rounds, "_TREES_FROM_QUEUES", 0)
    monkeypatch.setattr(rounds, "_FEW_ENTRIES", 0)
    rng = np.random.default_rng(1)

    def people(count, shift):
        x, y, z = rng.normal(size=(3, count)) + shift
        columns = {"x": x, "y": y, "z": -z, "city": rng.choice(list("abc"), count), "flag": rng.random(count) < 0.3}
        return pa.table({name: pa.array(each, mask=rng.random(count) < gaps) for name, each in columns.items()})

    left, right = people(100, 4), people(250, 0)
    measure = proxsql.Gower(**spec).fit(pa.concat_tables([left[:5], right]))  # so that some differences pass 1
    own, other = (np.column_stack([each.is_valid() for each in side.columns]) * 1 for side in (left, right))
    dist = np.where(2 * own @ other.T >= own.sum(axis=1)[:, None], proxsql.matrix(left, right, measure=measure), np.nan)
    found = proxsql.match(left, right, k=2, measure=measure).to_pylist()
    assert [tuple(row.values()) for row in found] == greedy_rounds(dist, 2)


def test_tiny_partitions_are_matched_beside_one_that_needs_trees(monkeypatch):
    monkeypatch.setattr(rounds, "_TREES_FROM_QUEUES", 0)
    monkeypatch.setattr(rounds, "_FEW_ENTRIES", 0)
    rng = np.random.default_rng(2)
    left, right = rng.normal(size=(2, 400, 2)) + np.array([30, 0])[:, None, None]
    keys = rng.integers(1, 60, (2, 400)) * (rng.random((2, 400)) < 0.3)
    dist = np.where(keys[0][:, None] == keys[1], proxsql.matrix(left, right), np.nan)
    found = run("pyarrow", "match", table(left, key=keys[0]), table(right, key=keys[1]), partition_by="key")
    assert found == greedy_rounds(dist, 1)


def test_match_rules(frames):
    assert sorted(run(frames, "match", line([0, 1, 50]), line([0.9, 5]))) == [
        (0, 1, 5, 1),
        (1, 0, approx(0.1), 1),
        (2, None, None, None),
    ]
    assert sorted(run(frames, "match", line([0, 10]), line([1, 2]), k=2)) == [(0, 0, 1, 1), (1, 1, 8, 1)]
    assert run(frames, "match", line([0.3]), line([0.4]), radius=0.1) == [(0, 0, approx(0.1), 1)]
    assert run(frames, "match", line([0]), line([3, 1]), k=10**15) == [(0, 1, 1, 1), (0, 0, 3, 2)]


def test_a_caliper_on_age(frames):
    cases, controls = line([0, 5], age=[40, 60]), line([0, 1, 5], age=[43, 42, None])
    found = run(frames, "match", cases, controls, within={"age": 2})
    assert sorted(found) == [(0, 1, 1, 1), (1, None, None, None)]


def test_copies_are_matched_in_order():
    found = proxsql.match(np.zeros((30_000, 1)), np.ones((70_000, 1)), k=3).sort("rank", "left_id")
    assert found["right_id"].to_list() == list(range(70_000))


def test_balance(frames):
    cases = pa.table({"id": [1, 2, 3], "age": [40, 50, 90], "sex": ["F", "f ", "M"]})
    controls = pa.table({"id": [1, 2, 3, 4], "age": [38, 44, 50, None], "sex": ["F", "M", "F", "M"]})
    pairs = [(1, 1), (1, 2), (2, 3), (3, None)]
    age, sex = math.sqrt((700 + 36) / 2), math.sqrt((2 / 9 + 1 / 4) / 2)
    assert sorted(run(frames, "balance", cases, controls, on=["age", "sex"], pairs=pairs), key=str) == [
        ("age", None, approx((60 - 44) / age), approx((45 - 45.5) / age)),
        ("sex", "F", approx((2 / 3 - 1 / 2) / sex), approx((1 - 3 / 4) / sex)),
        ("sex", "M", approx((1 / 3 - 1 / 2) / sex), approx((0 - 1 / 4) / sex)),
    ]
    with pytest.raises(ERRORS, match="right_id 9, which is not an id"):
        run(frames, "balance", cases, controls, on=["age", "sex"], pairs=[(1, 9)])


def test_balance_of_constants_codes_and_no_pairs():
    cases, controls = pa.table({"same": [0.1] * 3, "zip": [1, 1, 7]}), pa.table({"same": [0.1] * 2, "zip": [1, 7]})
    found = proxsql.balance(cases, controls, pairs=[(0, None)], measure=proxsql.Gower(nominal=["zip"]))
    assert found.select(["level", "after"]).to_pydict() == {"level": [None, "1", "7"], "after": [None] * 3}
    assert found["before"][0].as_py() == 0
