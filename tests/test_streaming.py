"""A LazyFrame or a relation on the left is read in parts, with the answers that the whole table gives."""

import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import proxsql
from proxsql.engines.frames import relations, streaming

RANDOM = np.random.default_rng(0)
SHOPS = pl.DataFrame({"x": RANDOM.normal(size=20), "kind": RANDOM.choice(list("abc"), 20), "g": np.arange(20) % 2})
HOMES = pl.DataFrame({"x": RANDOM.normal(size=90), "g": np.arange(90) % 3, "note": RANDOM.choice(list("pq"), 90)})
HOMES = HOMES.with_columns(pl.when(pl.int_range(90) >= 30).then("x"), pl.col("note").cast(pl.Categorical))
IDS = {"positions": None, "rising": np.arange(90) * 2, "shuffled": RANDOM.permutation(90).astype(str)}
CALLS = {
    "knn_join": {"k": 2, "partition_by": "g", "keep": ["note", "kind"]},
    "radius_join": {"radius": 0.2, "differ_by": "g"},
    "lof": {"k": 3},
    "pairwise": {"partition_by": "g"},
    "knn_classify": {"k": 3, "label": "kind", "scale": "zscore"},
    "knn_outliers": {"k": 2, "measure": "gower"},
}


@pytest.fixture
def sizes(monkeypatch):
    """Parts are small, and the size of each is noted."""
    seen, problems = [], streaming.problems

    def noted(*arguments):
        for tables, problem in problems(*arguments):
            seen.append(len(tables[0]))
            yield tables, problem

    monkeypatch.setattr(streaming, "PART_PAIRS", 40)
    monkeypatch.setattr(relations, "HELD_BYTES", 500)
    monkeypatch.setattr(streaming, "problems", noted)
    return seen


def streamed(kind, function, data, other, **options):
    if kind == "lazy":
        return getattr(proxsql, function)(data.lazy(), other, **options).collect()
    con = duckdb.connect()
    con.from_arrow(pa.table(data)).create_view("homes")
    con.execute("BEGIN; CREATE TEMP TABLE own AS FROM homes")  # no other connection can see it
    return getattr(proxsql, function)(con.table("own"), other, **options).pl()


@pytest.mark.parametrize("kind", ["lazy", "relation"])
@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
@pytest.mark.parametrize("function", CALLS)
def test_parts_give_the_whole_tables_answer(sizes, kind, ids, function):
    shops = SHOPS if ids is None else SHOPS.with_columns(id=np.arange(20)[::-1])
    data, options = HOMES if ids is None else HOMES.with_columns(id=ids), CALLS[function] | {"on": "x"}
    expected = getattr(proxsql, function)(data, shops, **options)
    assert_frame_equal(streamed(kind, function, data, shops, **options), expected, check_dtypes=kind == "lazy")
    assert (kind, function) == ("relation", "pairwise") or (sum(sizes) == 90 and max(sizes) < 45)


@pytest.mark.parametrize("kind", ["lazy", "relation"])
def test_a_scale_needs_the_whole_left_side_unless_an_index_holds_it(sizes, kind):
    options = {"on": "x", "scale": "minmax", "k": 2}
    expected = proxsql.knn_join(HOMES, SHOPS, **options)
    assert_frame_equal(streamed(kind, "knn_join", HOMES, SHOPS, **options), expected)
    assert not sizes
    index = proxsql.Index(SHOPS, on="x", scale="minmax")
    assert_frame_equal(streamed(kind, "knn_join", HOMES, index, k=2), proxsql.knn_join(HOMES, index, k=2))
    assert len(sizes) > 2


@pytest.mark.parametrize("kind", ["lazy", "relation"])
@pytest.mark.parametrize("ids", [[*range(89), 0], [*range(20), *range(19, 89)]], ids=["far apart", "at a seam"])
def test_an_id_that_two_parts_share_is_refused(sizes, kind, ids):
    with pytest.raises((proxsql.ProxsqlError, pl.exceptions.PolarsError), match="is not unique"):
        streamed(kind, "knn_join", HOMES.with_columns(id=pl.Series(ids)), SHOPS, on="x", k=2)


@pytest.mark.parametrize("kind", ["lazy", "relation"])
def test_an_empty_side(sizes, kind):
    with pytest.raises(proxsql.ProxsqlError, match="'x' has no value at all"):
        streamed(kind, "radius_join", HOMES[:30].sample(300, with_replacement=True), SHOPS, on="x", radius=1)
    assert streamed(kind, "knn_join", HOMES[:0], SHOPS, on="x", k=1).shape == (0, 4)
    assert streamed(kind, "knn_join", HOMES, SHOPS[:0], on="x", k=1)["right_id"].null_count() == 90


UNDER_A_CAP = """
import os, sys, threading, time
import duckdb, numpy as np, polars as pl, psutil, proxsql

kind, path, cap = sys.argv[1], sys.argv[2], int(sys.argv[3])
index = proxsql.Index(np.random.default_rng(0).random((100, 64)))

def count(limit):
    if kind == "lazy":
        found = proxsql.knn_join(pl.scan_parquet(path).head(limit), index, k=1)
        return found.select(pl.col("dist").count()).collect(engine="streaming").item()
    return proxsql.knn_join(duckdb.read_parquet(path).limit(limit), index, k=1).count("dist").fetchall()[0][0]

def watch(start):
    while psutil.Process().memory_info().rss < start + cap:
        time.sleep(0.01)
    os._exit(9)

duckdb.execute("SET enable_progress_bar = false")
count(1000)
threading.Thread(target=watch, args=[psutil.Process().memory_info().rss], daemon=True).start()
print(count(10**9))
"""


@pytest.fixture(scope="module")
def two_gigabytes(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("streaming") / "rows.parquet")
    columns = ", ".join(f"(range % {column + 2})::DOUBLE AS c{column}" for column in range(64))
    duckdb.sql(f"SELECT range AS id, {columns} FROM range(4_000_000)").write_parquet(path, row_group_size=20_000)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lazy", "relation"])
def test_a_left_side_larger_than_the_memory_allowed(kind, two_gigabytes):
    command = [sys.executable, "-c", UNDER_A_CAP, kind, two_gigabytes, str(600 << 20)]
    assert subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout.endswith("4000000\n")
