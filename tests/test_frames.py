"""How frames are read and how results come back: ids, pandas indexes, pairing, keys and Python objects."""

import datetime
import gc
import inspect
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest
from engines import ERRORS, as_frame, run, table
from pytest import approx
from scipy.spatial.distance import cdist

import proxsql
from proxsql import ProxsqlError

KINDS = ["pyarrow", "polars", "lazy", "pandas", "relation"]
kinds = pytest.mark.parametrize("kind", KINDS)
X = [0.0, 10.0, 1.0, 11.0]
TWINS = [2, 3, 0, 1]  # each row's nearest


def columns(result):
    if isinstance(result, pd.DataFrame):
        return pa.Table.from_pandas(result, preserve_index=False).to_pydict()
    return pa.table(result.collect() if isinstance(result, pl.LazyFrame) else result).to_pydict()


def frame(kind, /, **data):
    return as_frame(kind, pa.table(data))


INDEXES = {
    "shuffled": pd.Index([3, 1, 0, 2]),
    "repeated": pd.Index([7, 7, 5, 7]),
    "text": pd.Index(list("dcba")),
    "named": pd.Index([40, 30, 20, 10], name="key"),
    "multi": pd.MultiIndex.from_tuples([("b", 1), ("b", 0), ("a", 1), ("a", 0)], names=["shop", "day"]),
    "multi, partly named": pd.MultiIndex.from_tuples([("b", 1), ("b", 1), ("a", 1), ("a", 0)], names=["shop", None]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_per_row_result_can_be_assigned_back(index):
    points = pd.DataFrame({"x": X}, index).sort_values("x")
    found = proxsql.kmedoids(points, k=2)
    pd.testing.assert_index_equal(found.index, points.index)
    points["cluster"] = found["cluster"]
    assert sorted(points.groupby("cluster")["x"].apply(list)) == [[0, 1], [10, 11]]
    assert proxsql.silhouette(points, on="x", cluster=found["cluster"])["score"].min() > 0.8


def test_a_series_is_aligned_by_index():
    points, labels = pd.DataFrame({"x": X}), pd.Series(["low", "high", "low", "high"])
    found = proxsql.knn_classify(points.sort_values("x"), label=labels, k=1)
    assert found["label"].sort_index().tolist() == labels.tolist()
    found = proxsql.knn_classify(points, points[1:], label=labels[::-1], k=1)
    assert found["label"].tolist() == labels.tolist()
    assert proxsql.knn_classify(points, label=labels[:2], k=1)["label"].tolist() == ["high", "low", "low", "high"]


@pytest.mark.parametrize(("index", "message"), [([0, 1, 2], "lacks the frame's 3"), ([1, 1, 3], "repeated index")])
def test_a_series_that_cannot_be_aligned_is_refused(index, message):
    with pytest.raises(ProxsqlError, match=f"{message}.*to_numpy"):
        proxsql.silhouette(pd.DataFrame({"x": X})[1:], cluster=pd.Series([1, 2, 1], index))


@kinds
@pytest.mark.parametrize("name", ["id", "ID", "Id"])
def test_a_column_named_id_is_the_id(kind, name):
    data = frame(kind, **{name: [500, 100, 900, 300], "x": X})
    found = columns(proxsql.knn_join(data, k=1))
    assert (found["left_id"], found["right_id"], found["dist"]) == ([100, 300, 500, 900], [300, 100, 900, 500], [1] * 4)
    assert columns(proxsql.knn_join(data, on="x", k=1)) == found
    assert columns(proxsql.knn_join(data, on=[name, "x"], k=1))["left_id"] == [0, 1, 2, 3]


def test_a_named_index_is_the_id():
    points = pd.DataFrame({"x": X}, INDEXES["named"])
    for options in ({}, {"id": "KEY"}):
        assert proxsql.knn_join(points, k=1, **options)["right_id"].tolist() == [30, 40, 10, 20]
    assert proxsql.knn_join(points.assign(id=list("abcd")), k=1)["right_id"].tolist() == list("cdab")
    with pytest.raises(ProxsqlError, match=r"the id 1 is not unique.*index 'key' is the id by default.*reset_index"):
        proxsql.knn_join(points.set_axis(pd.Index([1, 1, 2, 3], name="key")), k=1)


def test_a_multi_index_gives_ids_and_keys():
    points = pd.DataFrame({"x": X}, INDEXES["multi"])
    pairs = proxsql.knn_join(points, k=1)
    assert points.loc[pairs["right_id"], "x"].tolist() == [10, 0, 11, 1]
    for given in (pairs, list(zip(pairs["left_id"], pairs["right_id"], strict=True))):
        assert proxsql.explain(points, pairs=given)["term"].tolist() == [1] * 4
    assert proxsql.knn_join(points, partition_by="shop", k=1)["dist"].tolist() == [10] * 4


KEYS = ["customer_id", "CustomerID", "movieId", "Customer ID", "id_shop", "userid", "date_key", "Unnamed: 0", "column0"]


@kinds
def test_a_key_is_not_compared_by_accident(kind):
    for name in KEYS + ([""] if kind in ("pyarrow", "pandas") else []):
        data = frame(kind, **{name: [1, 2, 3, 4], "x": X})
        with pytest.raises(ProxsqlError, match=f"column '{name}' is named like a key.*id='{name}'.*on="):
            proxsql.knn_join(data, k=1)
    assert columns(proxsql.knn_join(data, id=name, k=1))["dist"] == [1] * 4


def test_what_only_looks_like_a_key_is_compared():
    for names in (["paid", "grid", "Lipid", "VALID", "width", "key", "idle"], ["column0", "column1"]):
        assert proxsql.matrix(pl.DataFrame({name: [0, 1] for name in names}), measure="manhattan")[0, 1] == len(names)
    data = pl.DataFrame({"shop_id": [1, 2], "id": [5, 5], "x": [0, 0]})
    assert proxsql.matrix(data, measure=proxsql.Gower(nominal=["shop_id", "id"]))[0, 1] == approx(1 / 3)
    with pytest.raises(ProxsqlError, match="'shop_id' is named like a key"):
        proxsql.Gower().fit(data)


VALUES = {
    "period": pd.Series(pd.period_range("2024-01", periods=4, freq="M")),
    "uuid": pd.Series([uuid.UUID(int=number) for number in range(4)]),
    "categorical": pd.Series(pd.Categorical(list("abcd"), list("abcde"))),
    "cut": pd.Series(pd.cut([1, 2, 3, 4], [0, 1, 2, 3, 4])),
    "interval": pd.Series(pd.interval_range(0, 4)),
    "zoned": pd.Series(pd.date_range("2024-01-01", periods=4, tz="Europe/Oslo")),
    "nullable": pd.Series([1, 2, 3, 4], dtype="Int16"),
    "object": pd.Series(list("abcd"), dtype=object),
    "arrow": pd.Series([1, 2, 3, 4], dtype="int32[pyarrow]"),
}


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_pandas_ids_and_labels_keep_their_type(values):
    points = pd.DataFrame({"id": values, "x": X, "kind": values})
    pairs = proxsql.knn_join(points, k=1, keep="kind")
    for found in (pairs["right_id"], pairs["right_kind"], proxsql.knn_classify(points, label="kind", k=1)["label"]):
        pd.testing.assert_series_equal(found, values[TWINS].reset_index(drop=True), check_names=False)
    assert proxsql.knn_classify(points[["x"]], label=values, k=1)["label"].dtype == values.dtype
    assert proxsql.explain(points, on="x", pairs=pairs)["left_id"].tolist() == values.tolist()
    assert proxsql.explain(points, on="x", pairs=[(values[0], values[2])])["term"].tolist() == [1]
    assert proxsql.knn_join(points, on="x", k=1, radius=0)["right_id"].isna().all()
    assert proxsql.radius_join(points, on="x", radius=0)["right_id"].dtype == values.dtype


def test_arrow_and_polars_values_keep_their_type():
    ids = VALUES["uuid"].tolist()
    assert proxsql.knn_join(pa.table({"id": ids, "x": X}), k=1)["right_id"].to_pylist() == [ids[i] for i in TWINS]
    points = pl.DataFrame({"id": pl.Series(ids, dtype=pl.Object), "x": X})
    assert proxsql.knn_join(points, k=1)["right_id"].to_list() == [ids[i] for i in TWINS]
    labels = pl.Series(["b", "a", "b", "a"], dtype=pl.Enum(["b", "a"]))
    assert proxsql.knn_classify(points, label=labels, k=1)["label"].equals(labels, check_dtypes=True)


def test_cut_columns_are_ordered_labels_and_keys():
    people = pd.DataFrame({"age": pd.cut([5, 15, 25, 26], [0, 10, 20, 30])})
    assert proxsql.matrix(people, measure="gower")[0].tolist() == [0, 0.5, 1, 1]
    assert proxsql.pairwise(people.assign(x=X), partition_by="age").to_numpy().tolist() == [[2, 3, 10]]


@pytest.mark.parametrize("make", [pd.Series, lambda cells: pl.Series(cells, dtype=pl.Object)], ids=["pandas", "polars"])
def test_cells_that_hold_dicts_and_sets(make):
    def distances(cells, **options):
        return proxsql.matrix(make(cells).to_frame("v"), **options)[0].tolist()

    assert distances([{"a": 3}, {"b": 4}, None, {}]) == approx([0, 5, np.nan, 3], nan_ok=True)
    assert distances([{1: 1, 2: 1}, {2: 1, 3: 1}], measure="cosine") == approx([0, 0.5])
    assert distances([{"x": 0, "y": 0}, {"y": 1, "x": 2}], w={"x": 2}) == [0, 3]
    assert distances([{"x": 0, "c": "red"}, {"x": 2, "c": "red"}], measure="gower") == [0, 0.5]
    assert distances([{"a", "b"}, frozenset("bc"), set()], measure="set_jaccard") == approx([0, 2 / 3, 1])
    with pytest.raises(ProxsqlError, match="'v' holds sets, which have no order"):
        distances([{1, 2}, {2, 3}])
    with pytest.raises(ProxsqlError, match="maps cannot be scaled"):
        distances([{"a": 3}, {"b": 4}], scale="zscore")


def test_decimals_of_negative_scale():
    hundreds = pa.array([Decimal("1E+2"), Decimal("4E+2")], pa.decimal128(3, -2))
    for column in (hundreds, pa.ListArray.from_arrays([0, 1, 2], hundreds)):
        assert proxsql.matrix(pa.table({"x": column}))[0, 1] == 300


@kinds
def test_a_whole_frame_is_no_label(kind):
    data = frame(kind, x=X)
    with pytest.raises(ProxsqlError, match=r"silhouette: got a whole .* where one column is needed"):
        proxsql.silhouette(data, cluster=proxsql.kmedoids(data, k=2))
    with pytest.raises(ProxsqlError, match=r"knn_classify: got a whole"):
        proxsql.knn_classify(data, label=data, k=1)


HUNDREDTHS = [Decimal(number) / 100 for number in range(100)]
EQUAL_KEYS = {
    "decimal and double": (pa.array(HUNDREDTHS), pa.array(np.arange(100) / 100)),
    "decimal and float": (pa.array(HUNDREDTHS), pa.array(np.arange(100) / 100, pa.float32())),
    "two scales": (pa.array(HUNDREDTHS), pa.array(HUNDREDTHS, pa.decimal128(20, 9))),
    "integer and double": (pa.array([1, 2], pa.uint8()), pa.array([1.0, 2.0])),
    "date and timestamp": (pa.array([datetime.date(2024, 1, 1)]), pa.array([datetime.datetime(2024, 1, 1)])),
    "intervals": tuple(
        pa.array(spans, pa.month_day_nano_interval())
        for spans in ([(1, 0, 0), (0, 1, 0)], [(0, 30, 0), (0, 0, 86_400 * 10**9)])
    ),
}


@pytest.mark.parametrize("engine", ["pyarrow", "relation", "native"])
@pytest.mark.parametrize("keys", EQUAL_KEYS.values(), ids=EQUAL_KEYS)
def test_keys_are_equal_where_a_join_says_so(engine, keys):
    left, right = (table(np.zeros((len(each), 1)), g=each) for each in keys)
    expected = duckdb.sql('SELECT l.id, r.id, 0 FROM "left" l JOIN "right" r USING (g) ORDER BY ALL').fetchall()
    assert len(expected) == len(left)
    assert sorted(run(engine, "pairwise", left, right, partition_by="g")) == expected
    sets = (table(pa.ListArray.from_arrays([0, len(each)], each)) for each in keys)
    assert run(engine, "pairwise", *sets, measure="set_jaccard") == [(0, 0, 0)]


def test_equal_intervals_are_one_id(frames):
    if frames in ("pyarrow", "relation", "native", "arrow"):
        with pytest.raises(ERRORS, match="is not unique"):
            run(frames, "pairwise", table([[0], [1]], pa.array([(1, 0, 0), (0, 30, 0)], pa.month_day_nano_interval())))
    with pytest.raises(ERRORS, match=r"long table.*map\(list\(item\), list\(value\)\)"):
        run(frames, "pairwise", table([[0], [1]], [1, 1]))


@pytest.mark.parametrize("collation", ["NOCASE", "NOACCENT", "NOCASE.NOACCENT", "NFC"])
def test_a_relations_collation_decides_its_keys(collation):
    con = duckdb.connect()
    words = ["é", "É", "e", "E", "e\u0301", "x", None]
    con.execute("CREATE TABLE plain AS SELECT unnest(range(7)) AS id, unnest(?) AS g, 0 AS x", [words])
    con.execute(f"CREATE TABLE folded (id INT, g VARCHAR COLLATE {collation}, x INT); INSERT INTO folded FROM plain")
    plain, folded = con.table("plain"), con.table("folded")
    expected = con.sql("SELECT a.id, b.id, 0, a.g, b.g FROM plain a JOIN folded b ON a.g = b.g ORDER BY ALL").fetchall()
    assert len(expected) > 6
    for left, right in ((plain, folded), (folded, plain), (folded, plain.pl())):
        assert proxsql.pairwise(left, right, partition_by="g", keep="g").fetchall() == expected
    sets = folded.filter("g IS NOT NULL").project("id, [g] AS v")
    same = proxsql.radius_join(sets, sets, radius=0, measure="set_jaccard").fetchall()
    assert same == [row[:3] for row in expected]
    with pytest.raises(ProxsqlError, match="is not unique"):
        proxsql.pairwise(folded.filter("g IS NOT NULL"), id="g", on="x")
    with pytest.raises(ProxsqlError, match="collation, which an index does not store"):
        proxsql.Index(folded, partition_by="g")
    index = proxsql.Index(folded.project('id, x, lower(g) COLLATE "binary" AS g'), partition_by="g")
    with pytest.raises(ProxsqlError, match="collation, which an index does not store"):
        proxsql.knn_join(folded, index, k=1)
    assert proxsql.Index(folded.filter("id = 1"), id="g", on="x").nearest([0]) == [("É", 0)]


@pytest.mark.parametrize("setting", ["enable_external_access", "python_enable_replacements"])
def test_relations_on_a_locked_down_connection(setting):
    points = duckdb.connect(config={setting: False}).sql("FROM (VALUES ('a', 0), ('b', 3)) t(id, x)")
    pairs, nearest = proxsql.pairwise(points), proxsql.knn_join(points, points, k=2)
    gc.collect()
    assert pairs.fetchall() == [("a", "b", 3)]
    assert nearest.filter("rank = 2").fetchall() == [("a", "b", 3, 2), ("b", "a", 3, 2)]


@kinds
@pytest.mark.parametrize("measure", ["manhattan", "gower"])
def test_tables_are_paired_by_name_and_written_lists_in_order(kind, measure):
    def dist(right, **options):
        return proxsql.matrix(frame(kind, x=[0], y=[10]), frame(kind, **right), measure=measure, **options).item()

    assert dist({"y": [10], "note": ["n"], "X": [0]}) == dist({"a": [0], "b": [10]}) == 0
    assert dist({"y": [0], "x": [10]}, on=["x", "y"], other_on=["y", "x"]) == 0
    with pytest.raises(ProxsqlError, match="'y' is at different positions"):
        dist({"y": [10], "xx": [0]})
    with pytest.raises(ProxsqlError, match="other has no column 'x'"):
        dist({"y": [10]})


def test_selectors_and_places_are_paired_by_name():
    left, right = pl.DataFrame({"lon": [10.75], "lat": [59.91]}), pl.DataFrame({"lat": [41.9], "lon": [12.5]})
    assert proxsql.matrix(left, left.select("lat", "lon"), on=cs.numeric(), other_on=cs.numeric()).item() == 0
    oslo_to_rome = proxsql.matrix(left, right, measure="haversine", on=["lon", "lat"], other_on=["lat", "lon"])
    assert oslo_to_rome.item() == approx(2006, abs=2)
    assert proxsql.matrix(left, np.array([[10.75, 60.91]]), on=["lon", "lat"]).item() == approx(1)


@kinds
def test_kept_columns(kind):
    people = frame(kind, id=[4, 3, 2, 1], name=list("abcd"), x=[0, 10, 1, 50])
    found = columns(proxsql.knn_join(people, k=1, radius=9, keep=["name", "id"]))
    assert list(found) == ["left_id", "right_id", "dist", "rank", "left_name", "right_name"]
    assert (found["left_name"], found["right_name"]) == (list("dcba"), [None, "a", "c", "c"])
    assert columns(proxsql.knn_outliers(people, k=1, keep="name"))["name"] == list("abcd")
    shops = frame(kind, x=[0, 40], town=["Oslo", "Rome"])
    found = columns(proxsql.match(people, shops, keep=["name", "town"]))
    assert (found["left_name"], found["right_town"]) == (list("dcba"), ["Rome", None, None, "Oslo"])
    with pytest.raises(ProxsqlError, match="unknown column 'nam'; did you mean 'name'"):
        proxsql.pairwise(people, on="x", keep="nam")
    with pytest.raises(ProxsqlError, match="second column 'score'"):
        proxsql.knn_outliers(frame(kind, x=X, score=X), k=1, keep="score")


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_wide_frames_are_read_like_narrow_ones(kind):
    rows = np.random.default_rng(0).integers(0, 9, (5, 80))
    data = {f"c{i}": column * (1.0 if i % 2 else 1) for i, column in enumerate(rows.T)}
    left, right = frame(kind, **data, id=list("edcba")), frame(kind, **dict(reversed(data.items())))
    assert proxsql.matrix(left, right) == approx(cdist(rows, rows))
    assert proxsql.matrix(left, w={"c0": 0}) == approx(cdist(rows[:, 1:], rows[:, 1:]))
    with pytest.raises(ProxsqlError, match="'empty' has no value"):
        proxsql.matrix(frame(kind, **data, empty=np.full(5, np.nan)))
    large = frame(kind, **{name: [1.0, 1.0] for name in data}, n=[2**60, 2**60 + 1])
    assert proxsql.matrix(large, measure="hamming")[0, 1] > 0


def test_help_shows_every_option():
    assert {"on", "id", "measure", "scale", "other_on", "keep"} <= set(inspect.signature(proxsql.knn_join).parameters)
    assert "other_on" not in inspect.signature(proxsql.dbscan).parameters
    assert "partition_by: Compare only rows with equal keys." in proxsql.knn_join.__doc__


@kinds
def test_conditions_name_columns_that_are_not_compared(kind):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3, 30)]
    visits = frame(kind, x=[0, 10, 1, 2], Day=days, home=["a", "b", "a", "c"])

    def nearest(**options):
        return columns(proxsql.knn_join(visits, k=1, **options))["right_id"]

    assert nearest(before="day", keep="home") == [None, 0, 0, 2]
    assert nearest(differ_by="home", within={"day": datetime.timedelta(days=2)}) == [1, 2, 1, None]
    with pytest.raises(ProxsqlError, match="dbscan: it takes no before"):
        proxsql.dbscan(visits, radius=1, before="day")


@kinds
def test_an_index_stands_for_other(kind):
    shops = frame(kind, sku=list("abcd"), x=X, y=[0] * 4, g=[1, 1, 2, 2], kind=list("pqrs"), price=[5, 5, 9, 9])
    index = proxsql.Index(shops, id="sku", partition_by="g", keep=["kind", "price"])
    queries = frame(kind, sku=["m", "n"], y=[0, 0], x=[9, 2], g=[1, 2], price=[5, 1], note=["", ""])
    found = columns(proxsql.knn_join(queries, index, k=1, keep="kind"))
    assert (found["left_id"], found["right_id"], found["right_kind"]) == (["m", "n"], ["b", "c"], ["q", "r"])
    assert columns(proxsql.knn_join(queries, index, k=1, within={"PRICE": 1}))["right_id"] == ["b", None]
    assert columns(proxsql.knn_classify(queries, index, k=1, label="kind"))["label"] == ["q", "r"]
    for options, message in [({"other_id": "x"}, "knows its own"), ({"partition_by": ["g", "y"]}, "was built with")]:
        with pytest.raises(ProxsqlError, match=message):
            proxsql.knn_join(queries, index, k=1, **options)


@kinds
def test_a_filled_table_keeps_everything_else(kind):
    data = frame(
        kind, id=[9, 8, 7, 6], x=X, n=[1, 4, None, 4], same=[1, 2, 1, 2], c=["p", "q", "p", None], t=list("wxyz")
    )
    filled = proxsql.knn_impute(data, on=["x", "n", "same", "c"], k=1)
    assert type(filled) is type(data)
    assert columns(filled) == columns(data) | {"n": [1, 4, 1, 4], "c": list("pqpq")}
    assert all(type(value) is int for value in columns(filled)["same"])
    vectors = as_frame(kind, table([[0, 1], [0, None], [9, 9]]))
    assert columns(proxsql.knn_impute(vectors, k=1, measure="euclidean"))["v"] == [[0, 1], [0, 1], [9, 9]]


def test_a_filled_column_keeps_its_type():
    gappy = {
        name: VALUES[name][[0, 1, 0, 1]].reset_index(drop=True) for name in ("categorical", "cut", "object", "uuid")
    }
    expected = pd.DataFrame(gappy).assign(x=X, flag=pd.array([True, False] * 2)).set_axis([5, 5, 3, 1])
    data = expected.copy()
    for place in (0, 1, 2, 3, 5):
        data.iloc[2, place] = None
    pd.testing.assert_frame_equal(proxsql.knn_impute(data, k=1, min_compared=1), expected)
    assert data.isna().sum().sum() == 5

    levels = pl.DataFrame({"x": [0, 9], "c": pl.Series(["a", None], dtype=pl.Enum(["a"]))})
    donors = pl.DataFrame({"x": [0, 9], "c": ["a", "b"]})
    assert proxsql.knn_impute(levels, donors, k=1)["c"].dtype == pl.Enum(["a", "b"])
    assert proxsql.knn_impute(levels.to_arrow(), donors, k=1)["c"].to_pylist() == ["a", "b"]
    relation = duckdb.sql("SELECT x, c::ENUM('a') AS c FROM levels")
    assert proxsql.knn_impute(relation, donors, k=1).fetchall() == [(0, "a"), (9, "b")]
    assert proxsql.knn_impute(relation, k=1).types == relation.types
    assert proxsql.knn_impute(np.array([[0, 1], [0, np.nan], [9, 9]]), k=1).rows() == [(0, 1), (0, 1), (9, 9)]


def test_a_selector_leaves_out_the_id_and_the_label():
    points = pl.DataFrame({"id": [100, 101, 900, 901], "x": X, "kind": [0, 50, 99, 50]})
    for other in (None, points):
        found = proxsql.knn_classify(points, other, on=cs.numeric(), label="kind", k=2, vote="distance")
        assert found.equals(proxsql.knn_classify(points, other, on="x", label="kind", k=2, vote="distance"))


def test_a_selector_does_not_compare_a_key():
    points = pl.DataFrame({"customer_id": [1, 500, 2], "x": [0, 1, 9]})
    with pytest.raises(proxsql.ProxsqlError, match="'customer_id' is named like a key"):
        proxsql.knn_join(points, on=cs.numeric(), k=1)
    assert proxsql.knn_join(points, id="customer_id", on=cs.numeric(), k=1)["right_id"].to_list() == [500, 500, 1]


def test_stray_spaces_in_a_header_do_not_hide_its_columns():
    shops = pd.DataFrame({"id": [1, 2, 3], " x": [0, 1, 9], " Zip ": [10, 30, 30], " v": [[0], [1], [9]]})
    index = proxsql.Index(shops, on="x", keep="zip")
    index.add(pd.DataFrame({"id": [4], "x": [2], "zip": [40]}))
    assert index.nearest({"x": 0, "note": ""}, k=2, where="zip > 10") == [(2, 1), (4, 2)]
    assert proxsql.knn_classify(shops, index, label="zip", k=1)["label"].tolist() == [10, 30, 30]
    assert proxsql.Index(shops, on="x", partition_by="zip").nearest({"x": 0, "zip": 30}, k=1) == [(2, 1)]
    assert proxsql.Index(shops, on="v").nearest({"v": [8]}, k=1) == [(3, 1)]
    spec = proxsql.Gower(nominal=["zip"], weights={" Zip ": 2})
    model, gappy = spec.fit(pd.DataFrame({"x": [0, 9], "zip": [10, 30]})), pd.DataFrame({" x": [0], " Zip ": [None]})
    assert proxsql.knn_impute(gappy, shops, measure=model, k=3)[" Zip "].tolist() == [30]  # a vote, and no mean


def test_a_column_named_v_pairs_with_an_array_by_position():
    point, axes = pd.DataFrame({"u": [1], "v": [0]}), np.eye(2)
    assert proxsql.matrix(axes, point).T.tolist() == proxsql.matrix(point, axes).tolist() == [[0, 2**0.5]]


def test_pandas_columns_named_by_tuples_and_floats():
    points = pd.DataFrame({("a", "x"): [0, 3], 1.5: [0, 4], "z": [0, 9]})
    assert proxsql.matrix(points, on=[("a", "x"), 1.5])[0, 1] == 5


def test_equal_bins_are_one_key():
    left, right = (pd.DataFrame({"x": [0], "bin": pd.cut([5], edges)}) for edges in ([0, 10], [0, 10, 20.5]))
    assert len(proxsql.pairwise(left, right, partition_by="bin")) == 1


def test_a_relations_odd_types_and_names_come_back():
    points = duckdb.sql("""
        SELECT {'a "b': range} AS id, range AS x, 'it''s'::ENUM('z', 'it''s') AS "e.""f", '101'::BIT AS b,
               2::HUGEINT ** 3 AS h, MAP {1: [uuid()]} AS m, '{}'::JSON AS j
        FROM range(2)
    """).materialize()
    found = proxsql.knn_outliers(points, on="x", k=1, keep=points.columns[2:])
    assert found.select("* EXCLUDE score").fetchall() == points.select("* EXCLUDE x").fetchall()
    assert found.types[2:] == points.types[2:]


MONTHS = pd.DataFrame({"month": pd.period_range("2020-01", periods=4, freq="M"), "x": X})


@pytest.mark.parametrize("kind", ["polars", "lazy", "relation"])
def test_periods_of_other_are_text_in_frames_that_lack_them(kind):
    asked = as_frame(kind, pa.table({"x": [10.2, None]}))
    for other, given in ((MONTHS, {"other_id": "month"}), (proxsql.Index(MONTHS, id="month"), {})):
        assert columns(proxsql.knn_join(asked, other, k=1, **given))["right_id"] == ["2020-02", None]


def test_uuids_of_other_are_text_in_polars():
    ids = [uuid.UUID(int=each) for each in range(4)]
    found = proxsql.knn_join(pl.DataFrame({"x": [10.2]}), pd.DataFrame({"id": ids, "x": X}), k=1)
    assert found["right_id"].to_list() == [str(ids[1])]


@pytest.mark.parametrize("role", [{"before": "month"}, {"partition_by": "month"}, {"measure": "gower"}])
def test_periods_meet_only_their_own_frequency(role):
    assert len(proxsql.knn_join(MONTHS, MONTHS.copy(), k=1, **role)) == 4
    with pytest.raises(ProxsqlError, match=r"'month' holds period\[M\] in data and period\[D\] in other"):
        proxsql.knn_join(MONTHS, MONTHS.assign(month=MONTHS["month"].dt.asfreq("D")), k=1, **role)


def test_an_index_gives_a_multiindex_back_as_tuples():
    rows = pd.DataFrame({"shop": list("aabb"), "year": [1, 2, 1, 2], "x": X}).set_index(["shop", "year"])
    assert proxsql.knn_join(rows, proxsql.Index(rows), k=1)["right_id"].tolist() == rows.index.tolist()


@pytest.mark.parametrize("cells", [[1.5, 7], [True, False], [datetime.date(2024, 1, day) for day in (1, 9)]])
def test_blank_text_among_other_objects_is_a_gap(cells):
    rows = pd.DataFrame({"x": X, "typed": pd.Series([*cells, "", " "], dtype=object)})
    assert proxsql.knn_impute(rows, k=1)["typed"].tolist() == cells * 2


def test_the_error_says_why_no_column_is_left():
    with pytest.raises(ProxsqlError, match=r"another role \('name'\) is compared only if on= names it"):
        proxsql.knn_join(pd.DataFrame({"name": ["a", "b"]}), k=1, measure="fuzzy", keep="name")


def test_imputed_periods_stay_periods():
    rows = MONTHS.assign(month=MONTHS["month"].mask([True, False, False, False]))
    filled = proxsql.knn_impute(rows, k=3)["month"]
    assert filled.tolist() == [pd.Period("2020-03"), *MONTHS["month"][1:]]
    assert filled.dtype == "period[M]"


def test_a_categorical_key_is_not_compared_as_a_number():
    with pytest.raises(ProxsqlError, match="'customer_id' is named like a key"):
        proxsql.knn_join(pd.DataFrame({"customer_id": pd.Categorical([1, 2, 900, 901]), "x": X}), k=1)


@pytest.mark.parametrize("engine_name", ["polars", "native"])
@pytest.mark.parametrize("keys", ["home", ["town", "home"]])
def test_a_null_key_differs_from_nothing(engine_name, keys):
    rows = table([[x] for x in X], home=["a", "b", None, None], town=list("wxyz"))
    assert run(engine_name, "radius_join", rows, radius=99, differ_by=keys) == [(0, 1, 10)]


@pytest.mark.parametrize("infinity", [np.inf, np.float32("inf"), Decimal("inf")])
def test_an_infinite_end_is_open_only_on_its_own_side(infinity):
    rows = pl.DataFrame({"x": X, "age": [1, 2, 3, 4]})
    assert proxsql.knn_join(rows, k=1, within={"age": (1, infinity)})["right_id"].to_list() == [2, 3, 3, None]
    for nowhere in (-infinity, (infinity, None), (0, -infinity)):
        with pytest.raises(ProxsqlError, match="no difference lies in"):
            proxsql.knn_join(rows, k=1, within={"age": nowhere})


def test_conditions_name_columns():
    for option in ("before", "differ_by"):
        with pytest.raises(ProxsqlError, match=f"{option} is a Series; give"):
            proxsql.knn_join(MONTHS, on="x", k=1, **{option: MONTHS["month"]})


@pytest.mark.parametrize("lazy", [False, True])
def test_an_index_gives_an_enum_back(lazy):
    rows = pl.DataFrame({"x": X, "size": pl.Series(["small", "big"] * 2, dtype=pl.Enum(["small", "mid", "big"]))})
    found = proxsql.knn_classify(rows.lazy() if lazy else rows, proxsql.Index(rows, keep="size"), label="size", k=1)
    assert found.lazy().collect()["label"].equals(rows["size"], check_dtypes=True)


def test_a_lone_surrogate_is_refused():
    broken, names = "caf\udce9", pd.DataFrame({"name": ["a", "b"]})
    for call in (
        lambda: proxsql.distance(broken, "a", "fuzzy"),
        lambda: proxsql.Index(names, measure="fuzzy").nearest(broken),
        lambda: proxsql.Index(names, measure=proxsql.Gower(text=["name"])).nearest({"name": broken}),
        lambda: proxsql.knn_join(pd.DataFrame({"name": [broken, "a"]}, dtype=object), k=1, measure="fuzzy"),
    ):
        with pytest.raises(ProxsqlError, match="lone surrogate"):
            call()


@pytest.mark.parametrize("time", ["", " 06:30:00"])
def test_dates_that_a_csv_reader_left_as_text_have_means(time):
    rows = pd.DataFrame({"x": X, "day": ["", *(f"2024-01-0{day}{time}" for day in (1, 2, 9))]})
    assert proxsql.knn_impute(rows, k=3)["day"].tolist() == [f"2024-01-04{time}", *rows["day"][1:]]
    found = proxsql.balance(rows[:3], rows[1:], on="day", pairs=[(1, 0)])
    assert found["before"].tolist() == approx([(1.5 - 4) / np.sqrt((0.5 + 19) / 2)])
