"""Gower's tree against a full matrix."""

import numpy as np
import pyarrow as pa
import pytest
from brute_force import check_against_all_pairs
from test_gower_parts import KINDS, people

import proxsql
from proxsql import Gower
from proxsql.search.gower import pair_classes
from proxsql.search.strategies.registry import forced, watched

PLAIN = {name: KINDS[name] for name in ("asymmetric", "ordinal")}
LONG = ["".join(letters) for letters in np.random.default_rng(0).choice(list("ab c漢ѡ"), (40, 90))]
CASES = {
    "plain": (["lat", "age", "city"], {}),
    "ties": (["city", "size", "age"], {"weights": {"age": 0}}),
    "asymmetric": (["lat", "age", "city", "pet", "size"], PLAIN | {"weights": {"pet": 5, "age": 0.1}}),
    "counted": (["lat", "age", "city", "pet", "size"], PLAIN | {"min_compared": 3}),
    "places": (["lon", "lat", "city"], {"places": KINDS["places"]}),
    "long text": (["name", "note"], {"text": ["name", "note"], "weights": {"note": 3}}),
    "every kind": (["name", "tags", "lon", "lat", "age", "city", "pet", "size"], KINDS | {"weights": "balanced"}),
}


def rows(count, seed, gaps):
    rng = np.random.default_rng(seed)
    notes = [LONG[rng.integers(len(LONG))][: rng.integers(58, 90)] for _ in range(count)]
    return people(count, seed, gaps).append_column("note", [notes]).append_column("part", [rng.integers(0, 3, count)])


def answers(left, right, **options):
    nearest = proxsql.knn_join(left, right, k=4, **options)
    radius = float(np.nanquantile(nearest["dist"].to_numpy(zero_copy_only=False), 0.7))
    found = [nearest, proxsql.radius_join(left, right, radius=radius, **options)]
    found = [table.sort_by([("left_id", "ascending"), ("right_id", "ascending")]) for table in found]
    return [*found, proxsql.dbscan(left, radius=radius, min_samples=3, **options)]


@pytest.mark.parametrize(
    ("case", "gaps"),
    [
        pytest.param(case, gaps, marks=() if gaps and case in ("asymmetric", "every kind") else pytest.mark.slow)
        for case in CASES
        for gaps in (0, 0.3)
    ],
)
def test_the_tree_finds_what_comparing_every_pair_does(case, gaps):
    (on, spec), left, right = CASES[case], rows(400, 1, gaps), rows(700, 2, gaps)
    for other, partition in (None, None), (right, None), (right, "part"):
        options = {"id": "id", "on": on, "measure": Gower(**spec), "partition_by": partition}
        with forced("gower_tree") as ran:
            found = answers(left, other, **options)
        assert set(ran) == {"gower_tree"}
        with forced("pair_by_pair"):
            assert found == answers(left, other, **options)


def test_large_tables_get_the_tree_and_the_formulas_neighbours():
    rng, count = np.random.default_rng(0), 5000
    x, label = np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)), rng.integers(0, 5, count)
    y = rng.lognormal(0, 3, count)
    with watched() as ran:
        found = proxsql.knn_join(pa.table({"x": x, "y": y, "label": label}), k=3, measure=Gower(nominal=["label"]))
    assert ran == ["gower_tree"]
    gaps = [abs(x[:99, None] - x) / (np.nanmax(x) - np.nanmin(x)), abs(y[:99, None] - y) / np.ptp(y)]
    expected = np.sort(np.nanmean([*gaps, label[:99, None] != label], axis=0), axis=1)[:, 1:4]
    np.testing.assert_allclose(found["dist"].to_numpy()[: 99 * 3], expected.ravel(), atol=1e-14)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_labels_with_many_values_get_trees_of_their_own(gaps, monkeypatch):
    monkeypatch.setattr(pair_classes, "_DIVIDED_FROM_ROWS", 8)
    rng, count = np.random.default_rng(1), 900
    columns = {
        "x": rng.integers(0, 40, count),
        "town": rng.integers(0, 300, count),
        "brand": rng.zipf(1.3, count) % 999,
    }
    data = pa.table({name: pa.array(each, mask=rng.random(count) < gaps) for name, each in columns.items()})
    data = data.take(rng.integers(0, count, count)).append_column("id", [np.arange(count)])
    data = data.append_column("side", [data["x"].fill_null(0).to_numpy() // 15])
    options = {"on": list(columns), "measure": Gower(nominal=["town", "brand"])}
    with forced("gower_tree"):
        for conditions in {}, {"differ_by": "side"}, {"within": {"id": 30}}:
            check_against_all_pairs(data, None, 4, **options, **conditions)
            check_against_all_pairs(data[:200], data[200:], 4, **options, **conditions)
        index, queries = proxsql.Index(data[200:], id="id", **options), data[:20]
        expected = proxsql.knn_join(queries, index, k=3).select(["right_id", "dist"]).drop_null().to_pylist()
        found = [pair for row in queries.select(list(columns)).to_pylist() for pair in index.nearest(row, k=3)]
    assert found == [tuple(row.values()) for row in expected]


@pytest.mark.parametrize("case", ["asymmetric", "every kind"])
def test_an_index_finds_one_rows_neighbours_in_the_tree(case):
    (on, spec), queries = CASES[case], rows(12, 1, 0.05)
    index = proxsql.Index(rows(700, 2, 0.2), id="id", on=on, measure=Gower(**spec))
    with forced("pair_by_pair"):
        expected = proxsql.knn_join(queries, index, k=3).select(["right_id", "dist"]).to_pylist()
    with forced("gower_tree") as ran:
        found = [pair for row in queries.select(on).to_pylist() for pair in index.nearest(row, k=3)]
    assert set(ran) == {"gower_tree"}
    assert found == [tuple(row.values()) for row in expected]
