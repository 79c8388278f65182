"""The Index in SQL, its files under a connection's limits, and streaming the left table."""

import datetime
import os

import duckdb
import numpy as np
import polars as pl
import pytest
from engines import connection

import proxsql
from proxsql import Index
from proxsql.engines.duckdb.macros import fed_rows, streams


@pytest.fixture
def con():
    """The table macros are the same on both paths."""
    with proxsql.register(connection("native").cursor()) as cursor:
        yield cursor


@pytest.fixture
def rows(con, tmp_path, monkeypatch):
    """A query's sorted rows, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    for name, count in (("items", 300), ("queries", 5000)):
        x, y = np.random.default_rng(count).normal(size=(2, count))
        con.register("drawn", pl.DataFrame({"n": np.arange(count), "x": x, "y": y}))
        con.execute(f"""CREATE TEMP TABLE {name} AS SELECT (n * 7919) % 100003 AS id, x, y, [x, y] AS v,
            chr(97 + (n % 3)::INTEGER) AS kind, n % 5 AS home,
            DATE '2024-01-01' + (n % 90)::INTEGER AS day FROM drawn""")
    return lambda query, *parameters: con.execute(f"FROM ({query}) ORDER BY ALL", parameters).fetchall()


@pytest.mark.parametrize(
    "call",
    [
        "knn_join({}, k := 2)",
        "radius_join({}, radius := 0.05)",
        "knn_classify({}, k := 3, label := kind)",
        "knn_regress({}, k := 3, value := home, before := day, differ_by := (kind, home), within := {{x: 1}})",
        "knn_outliers({}, k := 2)",
    ],
)
def test_an_index_and_a_stream_answer_as_a_join(rows, monkeypatch, call):
    making = (
        "FROM create_index('items', id, v, 'i.proxsql', keep := COLUMNS('kind|home|day|x'), partition_by := id % 2)"
    )
    assert rows(making) == [("i.proxsql", 300)]
    with_table, with_index = (
        f"FROM {call}".format(f"'queries', id, v, partition_by := id % 2, {other}")
        for other in ("other := 'items'", "other_index := 'i.proxsql'")
    )
    expected = rows(with_table)
    assert expected and rows(with_index) == expected
    monkeypatch.setattr(streams, "HELD_BYTES", 400_000)  # the first chunk waits, and the others do not
    held_chunks, add = [], fed_rows.FedRows.add
    monkeypatch.setattr(fed_rows.FedRows, "add", lambda self, chunk: held_chunks.append(len(chunk)) or add(self, chunk))
    assert rows(with_table) == expected
    assert sum(held_chunks) < 5300
    assert rows(with_index) == expected


def test_a_stream_keeps_a_fit_over_both_tables_and_rows_without_values(con, rows, monkeypatch):
    con.execute("UPDATE queries SET x = NULL WHERE rowid < 2048")
    calls = [
        f"FROM knn_join('queries', id, struct_pack(x, y), k := 1, other := 'items', {option})"
        for option in ("scale := 'zscore'", "missing := 'skip'", "missing := 'null'")
    ]
    expected = list(map(rows, calls))
    monkeypatch.setattr(streams, "HELD_BYTES", 0)
    assert list(map(rows, calls)) == expected


def test_correlated_calls_stream(rows, monkeypatch):
    call = "FROM knn_join('queries', id, v, k := n, other := 'items')"
    query = f"SELECT n, left_id, right_id FROM range(1, 3) s(n), LATERAL ({call})"
    expected = rows(query)
    monkeypatch.setattr(streams, "HELD_BYTES", 400_000)
    assert len(expected) == 15_000 and rows(query) == expected


def test_an_id_that_only_streamed_chunks_share_is_answered_twice(con, rows, monkeypatch):
    con.execute("UPDATE queries SET id = 0 WHERE rowid = 4999")
    query = "SELECT count(*) FROM knn_join('queries', id, v, k := 1, other := 'items') WHERE left_id = 0"
    with pytest.raises(duckdb.InvalidInputException, match="the id 0 is not unique"):
        rows(query)
    monkeypatch.setattr(streams, "HELD_BYTES", 0)
    assert rows(query) == [(2,)]


def test_a_search_of_an_index_ends_with_its_limit(rows):
    rows("FROM create_index('items', id, v, 'i.proxsql')")
    endless = "WITH endless AS (FROM range(1_000_000_000_000))"
    assert (
        len(rows(f"{endless} FROM knn_join('endless', range, [range, 0], k := 1, other_index := 'i.proxsql') LIMIT 3"))
        == 3
    )


def test_correlated_searches_of_an_index(rows):
    rows("FROM create_index('items', id, v, 'i.proxsql')")
    call = "FROM knn_join('items', id, v, k := n, other_index := 'i.proxsql')"
    assert rows(f"SELECT n, count(*), min(dist) FROM range(1, 3) s(n), LATERAL ({call}) GROUP BY n") == [
        (1, 300, 0),
        (2, 600, 0),
    ]


@pytest.mark.parametrize(
    "id",
    ["uuid()", "'it''s ' || id", "id / 7", "(id / 8)::DECIMAL(9, 3)", "to_timestamp(id)", "{a: id, b: kind || ','}"],
)
def test_ids_and_labels_keep_their_types(con, rows, id):
    con.execute(f"CREATE TEMP TABLE typed AS SELECT {id} AS key, v, day FROM items")
    rows("FROM create_index('typed', key, v, 'it''s.proxsql', keep := day)")
    call = "('typed', key, v, k := 1, other_index := 'it''s.proxsql'"
    same = "left_id = right_id AND typeof(left_id) = typeof(right_id)"
    assert rows(f"SELECT count(*) FILTER ({same}) FROM knn_join{call})") == [(300,)]
    assert rows(f"SELECT min(label) FROM knn_classify{call}, label := day)") == [(datetime.date(2024, 1, 1),)]


def test_python_and_sql_open_each_others_files(con, rows):
    items = con.table("items").pl()
    rows("FROM create_index('items', id, struct_pack(x, y), 'sql.proxsql', scale := 'zscore', keep := kind)")
    made = Index(items, on=["x", "y"], scale="zscore", keep=["kind"])
    made.save("python.proxsql")
    expected = proxsql.knn_join(items, made, k=2).rows()
    assert proxsql.knn_join(items, loaded := Index.load("sql.proxsql"), k=2).rows() == expected
    assert loaded.nearest([0, 0], where=pl.col("kind") == "a") == made.nearest([0, 0], where=pl.col("kind") == "a")
    search = "FROM knn_join('items', id, struct_pack(y, x), k := 2, other_index := 'python.proxsql')"
    assert rows(search) == sorted(expected)
    made.only([0]).save("python.proxsql")
    assert {row[1] for row in rows(search)} == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("other_index := 'i.proxsql', partition_by := kind, measure := 'cosine'", "built with 'euclidean'"),
        ("other_index := 'i.proxsql'", "give partition_by := kind"),
        ("other_index := 'i.proxsql', partition_by := kind COLLATE NOCASE", "does not keep a collation"),
        ("other_index := 'i.proxsql', other := 'items'", "not both"),
        ("other_index := 'none.proxsql'", "cannot read 'none.proxsql'"),
        ("other_index := 'cut.proxsql'", "damaged"),
        ("other := 'i.proxsql'", "write other_index"),
        ("other_index := 5", "not the path"),
    ],
)
def test_bad_searches(rows, tmp_path, arguments, message):
    rows("FROM create_index('items', id, v, 'i.proxsql', partition_by := kind)")
    (tmp_path / "cut.proxsql").write_bytes((tmp_path / "i.proxsql").read_bytes()[:999])
    with pytest.raises(duckdb.InvalidInputException, match=f"knn_join: .*{message}"):
        rows(f"FROM knn_join('items', id, v, k := 1, {arguments})")


def test_a_url_is_read_through_the_connection(con, rows, tmp_path):
    rows("FROM create_index('items', id, v, 'i.proxsql')")
    search = "FROM knn_join('items', id, v, k := 1, other_index := ?)"
    assert rows(search, (tmp_path / "i.proxsql").as_uri()) == rows(search, "i.proxsql")


def test_a_failed_save_leaves_the_old_file(rows, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    rows("FROM create_index('items', id, v, 'i.proxsql')")
    before = (tmp_path / "i.proxsql").read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    spellings = "partition_by := {key: (CASE WHEN x > 0 THEN 'a' ELSE 'A' END) COLLATE NOCASE}"
    for arguments, message in {
        "id, v, 'i.proxsql'": "No space left",
        "kind, v, 'i.proxsql'": "not unique",
        f"id, v, 'i.proxsql', {spellings}": "equal under their collation",
    }.items():
        with pytest.raises(duckdb.InvalidInputException, match=f"create_index: .*{message}"):
            rows(f"FROM create_index('queries', {arguments})")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"i.proxsql": before}


@pytest.mark.parametrize(
    ("limit", "allows_inside"),
    [
        ("SET enable_external_access = false", False),
        ("SET disabled_filesystems = 'LocalFileSystem'", False),
        ("SET allowed_directories = ['{}']; SET enable_external_access = false; SET lock_configuration = true", True),
    ],
)
def test_files_obey_the_connections_limits(tmp_path, limit, allows_inside):
    (inside := tmp_path / "inside").mkdir()
    (inside / "link").symlink_to(tmp_path)
    con = proxsql.connect()
    con.execute("CREATE TABLE t AS FROM range(3)")
    create = "FROM create_index('t', range, range, ?)"
    search = "FROM knn_join('t', range, range, k := 1, other_index := ?)"
    for query in (create, search):  # an index that is already loaded must be refused too
        con.execute(query, [str(tmp_path / "old.proxsql")]).fetchall()
    con.execute(limit.format(inside))
    for folder in (tmp_path, inside / "..", inside / "link", *[inside] * (not allows_inside)):
        for query, name in ((create, "new.proxsql"), (search, "old.proxsql")):
            with pytest.raises(duckdb.InvalidInputException, match="disabled by configuration"):
                con.execute(query, [str(folder / name)]).fetchall()
    assert not list(tmp_path.glob("new*")) + list(inside.glob("new*"))
    if allows_inside:
        assert [len(con.execute(query, [str(inside / "new.proxsql")]).fetchall()) for query in (create, search)] == [
            1,
            3,
        ]
