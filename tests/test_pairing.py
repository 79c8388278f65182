"""Which value is compared with which: names, written lists, places, weights, and columns with nothing in them."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from engines import ERRORS, connection, one, run, scalar, table
from pytest import approx

import proxsql
import proxsql.polars as px
from proxsql.runtime import memory

OSLO, ROME, OSLO_TO_ROME = (59.9, 10.7), (41.9, 12.5), approx(2005, abs=1)


@pytest.mark.parametrize("name", ["euclidean", "hamming", "jaccard"])
def test_structs_pair_by_name_or_else_by_position(engine, name):
    assert one(engine, f"{name}_dist", {"x": 0, "y": 1}, {"y": 1, "x": 0}) == 0
    assert one(engine, f"{name}_dist", {"x": 0, "y": 1}, {"Y": 1, "X": 0}) == 0
    assert one(engine, f"{name}_dist", {"x": 0, "y": 1}, {"a": 0, "b": 1}) == 0
    assert one(engine, f"{name}_dist", {"x": 0, "y": 1}, {"x": 0, "b": 1}) == 0
    with pytest.raises(ERRORS, match="column 'y' is at different positions"):
        one(engine, f"{name}_dist", {"x": 0, "y": 1}, {"y": 1, "xx": 0})


def test_labels_pair_by_name(engine):
    assert one(engine, "hamming_dist", {"c": "red", "n": 2**60}, {"n": 2**60 + 1, "c": "red"}) == 1
    assert one(engine, "hamming_dist", ["red", "big"], {"c": "red", "s": "small"}) == 1


def test_the_structs_of_two_tables_pair_by_name(frames):
    if frames != "pandas":  # where a dict is a map
        assert run(frames, "pairwise", table([{"x": 0, "y": 10}]), table([{"y": 10, "x": 0}])) == [(0, 0, 0)]


def test_written_lists_pair_in_the_order_written():
    frame = pl.DataFrame({"x": [0], "y": [10], "p": ["a"], "q": ["b"]})
    model = proxsql.Gower().fit(pl.DataFrame({"x": [0, 10], "y": [0, 10]}))
    found = frame.select(
        crossed=px.manhattan_dist(["x", "y"], ["y", "x"]),
        weighed=px.manhattan_dist(["x", "y"], [1, 11], w=["y", "x"]),
        mixed=px.gower_dist(["x", "y"], ["y", "x"], model),
        labels=px.nominal_dist(["p", "q"], ["q", "p"]),
        structs=px.nominal_dist(pl.struct("p", "q"), pl.struct("q", "p")),
    )
    assert found.row(0) == (20, 10, 1, 1, 0)


def test_weights_by_name(con):
    frame = pl.DataFrame({"id": [0, 1], "x": [1, 3], "y": [2, 5]})
    assert proxsql.pairwise(frame, id="id", w={"X": 4})["dist"].item() == 5
    assert frame.select(px.euclidean_dist(["y", "x"], [5, 3], w={"x": 4})).to_series().to_list() == [5, 0]
    for w in ("{x: 4}", "{y: 1, x: 4}", "MAP {'x': 4}", "{first: 4, second: 1}"):
        assert con.sql(f"SELECT euclidean_dist({{x: 1, y: 2}}, {{y: 5, x: 3}}, {w})").fetchall() == [(5,)]
    assert con.sql("SELECT dist FROM pairwise('frame', id, struct_pack(y, x), w := {x: 4})").fetchall() == [(5,)]
    with pytest.raises(ERRORS, match="unknown column 'xx'; did you mean 'x'"):
        con.sql("SELECT euclidean_dist({x: 1, y: 2}, {x: 3, y: 5}, {xx: 4})").fetchall()
    with pytest.raises(ERRORS, match="the rows are lists"):
        proxsql.matrix(table([[1, 2]]), id="id", w={"x": 4})


def test_variances_pair_by_name():
    query = "SELECT seuclidean_dist({x: 0, y: 0}, {x: 6, y: 12}, {y: 9, x: 4})"
    assert connection("native").sql(query).fetchall() == [(5,)]


@pytest.mark.parametrize(
    ("lat", "lon"),
    [("lat", "lon"), ("Latitude", "LNG"), ("pickup_lat", "pickupLong"), ("lat2", "lon2"), ("startlat", "startlng")],
)
def test_places_are_read_by_name(engine, lat, lon):
    for b in ({"lat": ROME[0], "lon": ROME[1]}, {"b": ROME[1], "latitude": ROME[0]}, list(ROME)):
        assert one(engine, "haversine_dist", {lon: OSLO[1], lat: OSLO[0]}, b) == OSLO_TO_ROME


def test_places_in_tables(frames):
    cities = pa.table({"id": [1, 2], "lon": [OSLO[1], ROME[1]], "lat": [OSLO[0], ROME[0]]})
    assert run(frames, "pairwise", cities, on=["lon", "lat"], measure="haversine")[0][2] == OSLO_TO_ROME
    for other, names in ((["id", "longitude", "latitude"], ["latitude", "longitude"]), (["id", "a", "b"], ["a", "b"])):
        rome = cities[1:].rename_columns(other)
        found = run(frames, "pairwise", cities[:1], rome, on=["lon", "lat"], other_on=names, measure="haversine")
        assert found[0][2] == OSLO_TO_ROME


@pytest.mark.parametrize(
    ("names", "message"), [(("x", "y"), "ambiguous"), (("end_Y", "end_X"), "ambiguous"), (("lat", "lat2"), "both lat")]
)
def test_doubtful_coordinates_are_refused(engine, names, message):
    with pytest.raises(ERRORS, match=message):
        one(engine, "haversine_dist", dict(zip(names, OSLO, strict=True)), list(ROME))


def test_a_column_with_no_value_is_named(frames):
    data = pa.table({"id": range(99), "x": np.arange(99.0), "gone": pa.nulls(99, pa.float64())})
    with pytest.raises(ERRORS, match="column 'gone' has no value at all"):
        run(frames, "radius_join", data, on=["x", "gone"], radius=1)
    assert len(run(frames, "radius_join", data, on=["x", "gone"], radius=1.5, missing="skip")) == 98
    late = data.set_column(2, "gone", pa.array([None] * 97 + [1.0, 1.0]))
    assert run(frames, "radius_join", late, on=["x", "gone"], radius=1) == [(97, 98, 1)]
    with pytest.raises(ERRORS, match="has no value at all"):
        run(frames, "knn_join", table(pa.nulls(3, pa.list_(pa.int64()))), k=1, measure="set_jaccard")


@pytest.mark.parametrize("values", [["tea", "jam"], [1, 2]])
def test_single_values_are_no_sets(frames, values):
    with pytest.raises(ERRORS, match="expected lists, got"):
        run(frames, "pairwise", table(values), measure="set_jaccard")


def test_min_compared_for_a_numeric_measure(frames):
    data = table([[0, 0, None], [3, None, 0], [3, 4, 0]])
    found = run(frames, "pairwise", data, missing="skip", min_compared=2, measure="supremum")
    assert found == [(0, 1, None), (0, 2, 4), (1, 2, 0)]


def test_min_compared_in_a_large_matrix():
    rows = np.where(np.random.default_rng(0).random((60, 4)) < 0.3, np.nan, 1.0)
    known = (rows == rows).astype(int)
    np.testing.assert_array_equal(np.isnan(proxsql.matrix(rows, missing="skip", min_compared=3)), known @ known.T < 3)


def test_skipping_compares_the_keys_that_maps_share(engine):
    ratings = pa.map_(pa.string(), pa.float64())
    a = pa.array([[("a", 1), ("b", 2), ("c", 4), ("own", 5)]], ratings)
    b = pa.array([[("a", 2), ("b", 1), ("c", 5), ("aa", 1)]], ratings)
    assert scalar(engine, "correlation_sim", a, b, missing="skip") == [approx(np.corrcoef([1, 2, 4], [2, 1, 5])[0, 1])]
    assert scalar(engine, "manhattan_dist", a, b, missing="skip") == [approx(3 * 5 / 3)]
    with pytest.raises(ERRORS, match="use missing='skip'"):
        scalar(engine, "correlation_sim", a, b)


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job/task", "job", ("memory.max", "memory.current", "inactive_file")),
        ("4:memory:/far/away", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")),
    ],
)
def test_the_memory_guard_heeds_a_container(tmp_path, monkeypatch, membership, folder, files):
    (tmp_path / folder).mkdir()
    (tmp_path / "own").write_text(membership)
    for name, text in zip((*files[:2], "memory.stat"), ("500000000", "400000000", f"{files[2]} 50000000"), strict=True):
        (tmp_path / folder / name).write_text(text)
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    with pytest.raises(proxsql.ProxsqlError, match="needs 200 MB of memory, and 150 MB is free"):
        proxsql.matrix(np.ones((5000, 1)))


def test_stray_spaces_in_a_header_do_not_change_the_pairing(engine):
    assert one(engine, "euclidean_dist", {"a": 0, "b": 10}, {" b": 10, "a ": 0}) == 0


@pytest.mark.parametrize("measure", ["euclidean", "gower"])
def test_tables_pair_by_name_despite_stray_spaces(measure):
    left, right = pl.DataFrame({"a": [0], "b": [10]}), pl.DataFrame({" b": [0, 10], " a": [10, 0], " note": ["x", "y"]})
    for other in (right, proxsql.Index(right, on=["b", "a"], keep="note", measure=measure)):
        assert proxsql.knn_join(left, other, k=1, measure=measure).rows() == [(0, 1, 0, 1)]


@pytest.mark.parametrize("measure", ["fuzzy", "trigram"])
@pytest.mark.parametrize("engine_name", ["polars", "native"])
def test_a_column_of_text_with_no_words_has_no_value(engine_name, measure):
    blanks = ["", " ", None, "--"] * 30
    with pytest.raises(ERRORS, match="column 'v' has no value at all"):
        run(engine_name, "knn_join", table(blanks), k=1, measure=measure)
    assert run(engine_name, "radius_join", table([*blanks, "a", "A"]), radius=1, measure=measure) == [(120, 121, 0)]
    assert run(engine_name, "radius_join", table(blanks[:2]), radius=1, measure="levenshtein") == [(0, 1, 1)]
