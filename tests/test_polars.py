"""The ways to name vectors in Polars, and its layouts."""

import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist

import proxsql
import proxsql.polars as px

WIDE = pl.DataFrame({"a1": [0, 1, None], "a2": [0.0, 1.0, 1.0], "b1": [3, 1, 1], "b2": [4, 1, 1]})
ROWS = WIDE.with_columns(
    listed=pl.concat_list("a1", "a2"), array=pl.concat_list("b1", "b2").list.to_array(2), struct=pl.struct("a1", "a2")
)


@pytest.fixture(params=["eager", "in-memory", "streaming"])
def select(request):
    def run(frame, expression):
        lazy = frame.lazy().select(expression)
        return (
            frame.select(expression) if request.param == "eager" else lazy.collect(engine=request.param)
        ).to_series()

    return run


@pytest.mark.parametrize(
    "a",
    ["listed", "struct", pl.col("listed"), ["a1", "a2"], cs.matches(r"^a\d"), cs.list()],
    ids=["name", "struct", "expression", "names", "selector", "lone selector"],
)
@pytest.mark.parametrize(
    "b", ["array", ["b1", pl.col("b2") + 0], cs.starts_with("b")], ids=["name", "mixed list", "selector"]
)
def test_columns(select, a, b):
    assert select(ROWS, px.euclidean_dist(a, b)).to_list() == [5, 0, None]


@pytest.mark.parametrize(
    "query", [[1, 1], (1.0, 1), np.ones(2, np.float32), pl.Series([1, 1])], ids=lambda query: type(query).__name__
)
def test_a_literal_vector(select, query):
    assert select(ROWS, px.manhattan_dist("array", query)).to_list() == [5, 0, 0]
    assert select(ROWS, px.manhattan_dist(query, "listed", missing="skip")).to_list() == [2, 0, 0]
    assert select(ROWS.clear(), px.manhattan_dist("array", query)).to_list() == []


def test_the_namespace(select):
    assert select(ROWS, pl.col("listed").prox.minkowski_dist("array", p=1)).to_list() == [7, 0, None]
    assert select(ROWS, pl.col("b1").prox.minmax_scale()).to_list() == [1, 0, 0]
    with pytest.raises(AttributeError, match="did you mean 'cosine_sim'"):
        pl.col("listed").prox.cosin_sim("array")


def test_options_from_columns(select):
    assert select(ROWS.head(2), px.minkowski_dist([0, 0], "array", p="b1", w="listed")).to_list() == [0, 2]


def test_wide_labels_flags_and_large_integers(select):
    frame = pl.DataFrame({"c": ["x"], "n": [2**62], "C": ["x"], "N": [2**62 + 1], "f": [True], "g": [False]})
    assert select(frame, px.hamming_dist(["c", "n"], ["C", "N"])).to_list() == [1]
    assert select(frame, px.jaccard_sim(["f", "g"], [1, 1])).to_list() == [0.5]
    assert select(frame, px.manhattan_dist([pl.col("n").cast(pl.Int128) * 4], [0])).to_list() == [2.0**64]
    categories = pl.concat_list("c", "C").cast(pl.List(pl.Categorical))
    assert select(frame, px.set_jaccard_sim(categories, pl.lit(["x", "y"]))).to_list() == [0.5]


@pytest.mark.parametrize("kind", [pl.Array(pl.Float32, 40), pl.List(pl.Float64)], ids=str)
def test_large_sliced_and_chunked_input(select, kind):
    a, b = np.random.default_rng(0).integers(0, 9, (2, 60_000, 40))
    frame = pl.DataFrame({"a": a, "b": b}).cast(kind)
    frame = pl.concat([frame[3:20_001], frame[20_001:20_002], frame[20_002:]], rechunk=False)
    frame = frame.with_columns(b=frame["b"].rechunk())
    np.testing.assert_array_equal(select(frame, px.manhattan_dist("a", "b")), abs(a - b).sum(axis=1)[3:])


def test_plain_columns_give_the_numbers_of_their_lists(select):
    lat, lon, other_lat, other_lon = np.random.default_rng(2).uniform(-80, 80, (4, 50))
    frame = pl.DataFrame({"lat": lat.astype(int), "lon": lon, "to_lat": other_lat, "to_lon": other_lon})
    frame = frame.with_columns(lon=pl.when(pl.col("lat") < 70).then("lon"))[3:]
    here, there = pl.concat_list("lat", "lon"), pl.concat_list("to_lat", "to_lon")
    for columns, listed in [
        (["to_lon", "to_lat"], there),
        ([1, 2], [1, 2]),
        (pl.struct(cs.ends_with("_lat", "_lon")).first(), there.first()),
    ]:
        expected = select(frame, px.haversine_dist(here, listed)).to_list()
        assert None in expected
        assert select(frame, px.haversine_dist(pl.struct("lon", "lat"), columns)).to_list() == expected


def test_inside_groups_filters_and_joins():
    rows = np.random.default_rng(1).normal(size=(30, 3))
    frame = pl.LazyFrame({"v": rows, "g": np.arange(30) % 2})
    close = frame.join(frame, how="cross").filter(px.euclidean_dist("v", "v_right") < 1).collect()
    assert len(close) == (cdist(rows, rows) < 1).sum()
    first = frame.select(px.euclidean_dist("v", pl.col("v").first()).over("g")).collect().to_series()
    np.testing.assert_allclose(first, np.linalg.norm(rows - rows[np.arange(30) % 2], axis=1))


def test_a_serialised_query_runs_and_names_bad_input():
    query = pl.LazyFrame({"v": [[3.0, 4.0]] * 20}).select(px.euclidean_dist("v", [0, 0]))
    assert pickle.loads(pickle.dumps(query)).collect().to_series().to_list() == [5] * 20
    query = pl.LazyFrame({"v": [[3.0, 4.0]] * 20 + [[np.inf, 0.0]]}).select(px.euclidean_dist("v", [0, 0]))
    with pytest.raises(proxsql.ProxsqlError, match=r"euclidean_dist: .*inf"):
        pickle.loads(pickle.dumps(query)).collect()


def test_a_lazy_result_waits_streams_and_takes_pushdowns():
    reads = []
    frame = pl.LazyFrame({"x": range(200_000)}).map_batches(lambda batch: reads.append(1) or batch)
    pairs = proxsql.pairwise(frame)
    assert not reads and pairs.collect_schema().names() == ["left_id", "right_id", "dist"]
    assert pairs.head(2).collect().rows() == [(0, 1, 1), (0, 2, 2)]
    small = pl.DataFrame({"id": pl.Series(["b", "a", "c"], dtype=pl.Enum(["c", "b", "a"])), "x": [0, 1, 5]})
    eager = proxsql.pairwise(small, id="id").filter(pl.col("dist") > 1).select("left_id")
    assert eager["left_id"].to_list() == ["c", "c"] and eager["left_id"].dtype == small["id"].dtype
    assert_frame_equal(
        proxsql.pairwise(small.lazy(), id="id").filter(pl.col("dist") > 1).select("left_id").collect(), eager
    )


def test_a_selector_chooses_a_table_functions_columns():
    assert proxsql.pairwise(ROWS.head(2), on=cs.starts_with("b")).rows() == [(0, 1, 13**0.5)]


def test_documents_from_raw_text(select):
    frame = pl.DataFrame({"a": ["Bitcoin Bitcoin Bitcoin Money"], "b": ["Money Money Bitcoin Bitcoin"]})
    assert round(select(frame, px.cosine_sim(px.term_counts("a"), px.term_counts("b"))).item(), 4) == 0.8944
