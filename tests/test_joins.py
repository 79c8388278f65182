"""matrix, pairwise, knn_join and radius_join through every engine."""

import math
import uuid

import numpy as np
import pyarrow as pa
import pytest
import reference
from engines import ERRORS, as_frame, run, scalar, table
from pytest import approx
from reference import DENSE
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import DBSCAN
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import proxsql

POINTS = table([[0.0, 0.0], [3.0, 4.0], [0.0, 0.0], None, [6.0, 8.0]], ids=["d", "b", "a", "e", "c"])


def test_pairwise_keeps_undefined_pairs(frames):
    assert run(frames, "pairwise", POINTS.slice(1, 3)) == [("a", "b", 5), ("a", "e", None), ("b", "e", None)]


def test_knn_join_keeps_every_row_and_breaks_ties_by_id(frames):
    assert run(frames, "knn_join", POINTS, k=2) == [
        *[("a", "d", 0, 1), ("a", "b", 5, 2), ("b", "a", 5, 1), ("b", "c", 5, 2)],
        *[("c", "b", 5, 1), ("c", "a", 10, 2), ("d", "a", 0, 1), ("d", "b", 5, 2), ("e", None, None, None)],
    ]


def test_radius_is_inclusive(frames):
    assert run(frames, "radius_join", POINTS, radius=5) == [("a", "b", 5), ("a", "d", 0), ("b", "c", 5), ("b", "d", 5)]
    assert run(frames, "knn_join", POINTS, k=9, radius=4.9)[1] == ("b", None, None, None)


def test_one_feature(frames):
    data = pa.table({"id": ["A", "B", "C"], "x": [0.5, 1, 30]})
    assert run(frames, "knn_join", data, on="x", k=1) == [("A", "B", 0.5, 1), ("B", "A", 0.5, 1), ("C", "B", 29, 1)]


def test_zero_vector_is_nobodys_neighbour_by_cosine(frames):
    found = run(frames, "knn_join", table([[1, 2]]), table([[0, 0], [1, 2]]), k=2, measure="cosine")
    assert found == [(0, 1, 0, 1)]


def test_a_second_table_with_other_names(frames):
    left, right = (
        pa.table({"id": [7], "x": [0], "y": [0]}),
        pa.table({"key": ["far", "near"], "p": [9, 3], "w": [9, 4]}),
    )
    assert run(frames, "knn_join", left, right, on=["x", "y"], other_on=["p", "w"], other_id="key", k=1) == [
        (7, "near", 5, 1)
    ]
    right = right.rename_columns(["key", "x", "y"])
    assert run(frames, "radius_join", left, right, on=["x", "y"], other_id="key", radius=6) == [(7, "near", 5)]
    right = right.rename_columns(["id", "k", "v"])
    assert run(frames, "pairwise", left, right, on=["x", "y"], other_on=["k", "v"])[1] == (7, "near", 5)


def test_empty_tables(frames):
    empty = POINTS.slice(0, 0)
    for function, options in {"pairwise": {}, "knn_join": {"k": 1}, "radius_join": {"radius": 1}}.items():
        assert run(frames, function, empty, **options) == run(frames, function, empty, POINTS, **options) == []
    assert run(frames, "knn_join", POINTS.slice(0, 1), empty, k=3) == [("d", None, None, None)]
    assert run(frames, "knn_join", POINTS.slice(0, 1), k=3, scale="zscore", w=[1, 2]) == [("d", None, None, None)]


def test_empty_vectors_have_no_distance(frames):
    assert run(frames, "pairwise", table([[], []])) == [(0, 1, None)]


def test_partitions(frames):
    data = table(np.arange(6.0)[:, None], shop=["a", "b", "a", None, None, "b"], day=[1, 1, 1, 1, 1, 2])
    assert run(frames, "pairwise", data, partition_by="shop") == [(0, 2, 2), (1, 5, 4)]
    assert run(frames, "radius_join", data, radius=9, partition_by=["shop", "day"]) == [(0, 2, 2)]
    assert [row[1] for row in run(frames, "knn_join", data, k=3, partition_by="shop")] == [2, 5, 0, None, None, 1]
    other = table([[10.0], [20.0]], shop=["b", None], day=[1, 1])
    assert run(frames, "pairwise", data, other, partition_by="shop") == [(1, 0, 9), (5, 0, 5)]


@pytest.mark.parametrize(("scale", "scaler"), [("minmax", MinMaxScaler), ("zscore", StandardScaler)])
def test_scale_is_fitted_over_both_tables(frames, scale, scaler):
    rows = np.random.default_rng(0).normal(size=(30, 4)) * [1, 100, 1e-3, 0] + [0, 5, 0, 7]
    scaled = scaler().fit_transform(rows)
    found = run(frames, "pairwise", table(rows[:10]), table(rows[10:]), scale=scale)
    assert [row[2] for row in found] == approx(cdist(scaled[:10], scaled[10:]).ravel(), rel=1e-9)


def test_options_reach_the_measure(frames):
    data = table([[1, None, 3], [4, 5, 7]])
    assert run(frames, "pairwise", data, missing="skip") == [(0, 1, math.sqrt(37.5))]
    assert run(frames, "pairwise", data, measure=" Minkowski", p=1, w=[1, 2, 1], missing="skip") == [(0, 1, 14)]


def test_any_column_name_works(frames):
    names = ['a "b"', "^c.*$", "é.ü", "*", "k"]
    data = pa.table([[1, 2], [0, 3], [0, 4], ["g", "g"], [0, 0]], names=names)
    assert run(frames, "pairwise", data, id=names[0], on=[*names[1:3], "k"], partition_by="*") == [(1, 2, 5)]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**62 + 1, 2**62, 2**62 + 2]),
        pa.array([2.5, 1.5, 3.5]),
        pa.array([20, 10, 30], pa.int32()).cast(pa.date32()),
        pa.array([{"a": 1, "b": "z"}, {"a": 1, "b": "y"}, {"a": 2, "b": "a"}]),
        pa.array([[10], [9], [10, 1]]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_of_any_type(frames, ids):
    first, second, third = ids.to_pylist()
    found = run(frames, "knn_join", table([[0], [1], None], ids), k=1)
    assert found == [(second, first, 1, 1), (first, second, 1, 1), (third, None, None, None)]


def test_duckdb_only_id_types_come_back(con):
    con.execute(
        "CREATE TEMP TABLE t AS SELECT uuid() AS u, e::ENUM('z', 'a') AS e, [1] AS v FROM (VALUES ('a'), ('z')) s(e)"
    )
    for result in (con.sql("FROM pairwise('t', e, v)"), proxsql.pairwise(con.table("t"), id="e", on="v")):
        assert result.fetchall() == [("z", "a", 0)]
    for result in (con.sql("FROM pairwise('t', u, v)"), proxsql.pairwise(con.table("t"), id="u", on="v")):
        ((left, right, _),) = result.fetchall()
        assert isinstance(left, uuid.UUID) and left < right


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (table([[1], [2]], [5, 5]), {}, "the id 5 is not unique"),
        (table([[1], [2]], ["a", None]), {}, "an id is NULL"),
        (table([[1], [2, 3]]), {}, "unequal lengths 1 and 2"),
        (table([[1], [math.inf]]), {}, "value inf is not finite"),
        (table([[1], [2]]), {"k": 0}, "k is 0"),
        (table([[1], [2]]), {"k": 1.5}, "k is .*1.5"),
        (table([[1], [2]]), {"radius": -1}, "radius is -1"),
        (table([[1], [2]]), {"measure": "cosin"}, "unknown measure 'cosin'; did you mean 'cosine'"),
        (table([[1], [2]]), {"measure": "cosine_sim"}, "did you mean 'cosine'"),
        (table([[1], [2]]), {"measure": "jaccard"}, "value 2 is not 0 or 1"),
        (table([[1], [2]]), {"p": 3}, "did you mean measure='minkowski'"),
        (table([[1], [2]]), {"w": [1, 2]}, "2 weights for 1 positions"),
        (table([[1], [2]]), {"w": [-1]}, "weight -1"),
        (table([[1], [2]]), {"scale": "max"}, "unknown scale 'max'"),
        (table([[1, 2], [2, 4], [3, 6]]), {"measure": "mahalanobis"}, "singular"),
        (table([[1, 2], [1, 4]]), {"measure": "seuclidean"}, "position 1 has variance 0"),
        (table([[0, 1], [120, 0]]), {"measure": "haversine"}, "value 120 is not a latitude"),
        (table(["red", "tan"]), {}, "column 'v' holds .*red.*gower"),
    ],
)
def test_bad_input_is_named(frames, data, options, message):
    with pytest.raises(ERRORS, match=f"knn_join: .*{message}"):
        run(frames, "knn_join", data, **{"k": 1} | options)


def test_unknown_names_in_python():
    with pytest.raises(proxsql.ProxsqlError, match="knn_join: unknown column 'vv'; did you mean 'v'"):
        proxsql.knn_join(POINTS, on="vv", k=1)
    with pytest.raises(proxsql.ProxsqlError, match="pairwise: unknown option 'mesure'; did you mean 'measure'"):
        proxsql.pairwise(POINTS, mesure="cosine")
    with pytest.raises(proxsql.ProxsqlError, match="matrix: cannot read a list"):
        proxsql.matrix([[1, 2]])


@pytest.mark.parametrize("kind", ["pyarrow", "polars", "lazy", "pandas", "relation"])
def test_a_result_is_the_same_kind_as_its_input(kind):
    data = as_frame(kind, pa.table({"x": [0, 3], "y": [0, 4]}))
    assert type(proxsql.pairwise(data)) is type(proxsql.knn_join(data, k=1)) is type(data)
    assert proxsql.matrix(data).tolist() == [[0, 5], [5, 0]]


@pytest.mark.parametrize("name", DENSE)
def test_every_measure_gives_the_scalar_functions_number(name):
    rows = reference.rows_for(name, np.random.default_rng(5), 70, 19)
    left, right, dist = map(np.array, zip(*run("pyarrow", "pairwise", table(rows), measure=name), strict=True))
    third = reference.third_for(name, rows)
    expected = scalar("native", f"{name}_dist", rows[left], rows[right], third=third)
    assert list(dist) == (expected if third is None else approx(expected, rel=1e-9))
    expected = np.array(expected, float)
    np.testing.assert_allclose(proxsql.matrix(rows, measure=name, condensed=True), expected, 1e-9, 1e-12)


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize("width", [5, 40])
def test_matrices_with_gaps_copies_and_weights(name, width):
    rng = np.random.default_rng(6)
    rows = reference.rows_for(name, rng, 301, width)
    rows[7], rows[9], rows[11] = rows[3], 0, np.nan
    w = rng.integers(0, 3, width) + np.eye(width)[0] if reference.MEASURES[name].weighted else None
    for options in ({}, {"w": w}, {"missing": "skip"}, {"missing": "null"}):
        if "missing" in options:
            rows[rng.integers(0, 301, 20), rng.integers(0, rows.shape[1], 20)] = np.nan
        expected = proxsql.pairwise(rows, measure=name, **options)["dist"].to_numpy()
        square = proxsql.matrix(rows, measure=name, **options)
        np.testing.assert_allclose(squareform(square, checks=False), expected, 1e-9, 1e-12)
        np.testing.assert_array_equal(square, square.T)
        np.testing.assert_array_equal(
            proxsql.matrix(rows, measure=name, condensed=True, **options), squareform(square, checks=False)
        )
        between = proxsql.matrix(rows[:40], rows[40:], measure=name, **options)
        np.testing.assert_allclose(between, square[:40, 40:], 1e-12, 1e-14)
        if reference.MEASURES[name].zero_on_copy:
            assert not np.nan_to_num(np.diag(square)).any()


@pytest.mark.parametrize("width", [1, 16, 200])
@pytest.mark.parametrize("name", ["euclidean", "seuclidean"])
def test_a_large_offset_loses_nothing(width, name):
    rows = np.full((300, width), 1e8) + np.random.default_rng(7).integers(0, 4, (300, width))
    rows[-1] = -1e8
    np.testing.assert_allclose(proxsql.matrix(rows, condensed=True, measure=name), pdist(rows, name), 1e-9)


def test_matrices_feed_scipy_and_scikit_learn():
    rows = np.random.default_rng(8).normal(size=(200, 3))
    assert linkage(proxsql.matrix(rows, condensed=True), "average") == approx(linkage(rows, "average"))
    precomputed = DBSCAN(0.5, metric="precomputed").fit_predict(proxsql.matrix(rows))
    assert (precomputed == DBSCAN(0.5).fit_predict(rows)).all()


def test_matrix_between_partitions_is_nan():
    data = pa.table({"x": [0, 1, 3], "g": ["a", "b", "a"]})
    np.testing.assert_array_equal(proxsql.matrix(data, partition_by="g", condensed=True), [np.nan, 3, np.nan])
    np.testing.assert_array_equal(proxsql.matrix(data, partition_by="g")[1], [np.nan, 0, np.nan])


def test_results_too_large_are_refused_at_once():
    rows = np.zeros((1_000_000, 1))
    with pytest.raises(proxsql.ProxsqlError, match=r"matrix: .*8,000\.0 GB.*knn_join"):
        proxsql.matrix(rows)
    with pytest.raises(proxsql.ProxsqlError, match=r"pairwise: .*499,999,500,000 pairs.*knn_join"):
        proxsql.pairwise(rows)
    with pytest.raises(proxsql.ProxsqlError, match=r"knn_join: .*GB.*lower k"):
        proxsql.knn_join(rows, k=500_000)


@pytest.mark.parametrize("name", ["euclidean", "mahalanobis"])
def test_row_order_does_not_change_a_fitted_number(name):
    rng = np.random.default_rng(9)
    data = table(rng.normal(size=(5000, 3)) * [1, 1e3, 1e-3] + 50)
    options = {"k": 2, "measure": name, "scale": "zscore"}
    shuffled = data.take(rng.permutation(5000))
    assert run("pyarrow", "knn_join", data, **options) == run("native", "knn_join", shuffled, **options)
