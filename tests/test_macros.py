"""How the table macros read their arguments, and the shapes of query that they run in."""

import datetime

import duckdb
import pyarrow as pa
import pytest
from engines import connection

import proxsql
from proxsql.engines.duckdb.macros import batches, script, sessions
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.registry import OPERATIONS


@pytest.fixture
def con():
    """The table macros are the same on both paths."""
    with proxsql.register(connection("native").cursor()) as cursor:
        yield cursor


@pytest.fixture
def rows(con):
    """A query's sorted rows."""
    con.execute("""
        CREATE TEMP TABLE t AS FROM (VALUES (1, 0, 0, 'a', 1), (2, 3, 4, 'A', 1), (3, 6, 8, 'b', 1), (4, 9, 12, 'b', 2))
            AS t(id, x, y, g, "NULL")""")
    return lambda query, *parameters: con.execute(f"FROM ({query}) ORDER BY ALL", parameters).fetchall()


@pytest.mark.parametrize(
    ("written", "plainly"),
    [
        ("COLUMNS('x|y')", "[x, y]"),
        ('COLUMNS(* EXCLUDE (id, g, "NULL"))', "[x, y]"),
        ("COLUMNS('x|g'), measure := 'gower'", "struct_pack(x, g), measure := 'gower'"),
        ("x, partition_by := COLUMNS('g|NULL')", 'x, partition_by := g || "NULL"'),
        ("x, partition_by := NULL, differ_by := NULL, other_id := NULL", "x"),
        ('x, partition_by := "NULL"', "x, partition_by := id < 4"),
        ('x, partition_by := (g COLLATE NOCASE, "NULL")', 'x, partition_by := lower(g) || "NULL"'),
        ("x, partition_by := CASE WHEN x > 3 THEN 'far' ELSE 'near' END", "x, partition_by := x > 3"),
    ],
)
def test_ways_to_name_columns(rows, written, plainly):
    assert rows(f"FROM pairwise('t', id, {written})") == rows(f"FROM pairwise('t', id, {plainly})")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'id', x, label := g", "'id' is a constant, not a column; write id"),
        ("id, 'my x', label := g", 'write "my x"'),
        ("id, ['x', 'y'], label := g, measure := 'hamming'", r"struct_pack\(x, y\)"),
        ("id, {a: 'x'}, label := g", "'x' in the vector is a constant"),
        ("id, x, label := g, partition_by := ['g', 'y']", r"struct_pack\(g, y\)"),
        ("id, x, label := g, partition_by := (g, 'y')", "'y' in partition_by is a constant"),
        ("id, x, label := g, partition_by := 2", "partition_by is the constant 2"),
        ("id, x, label := g, before := DATE '2024-01-01'", "before is the constant"),
        ("id, string_split('x,y', ','), label := g, measure := 'hamming'", "the vector is the constant"),
        ("id, [1, 2.5], label := g", "the vector is the constant"),
        ("id, x, label := 'g'", "write g"),
        ("id, x, label := g, other_on := y", "other, which is not given"),
        ("ID, COLUMNS('id|x'), label := g", "would compare the id too"),
        ("id, COLUMNS(* EXCLUDE (id)), label := g, measure := 'gower'", r"the label too.*EXCLUDE \(g\)"),
        ("COLUMNS('id|x'), y, label := g", "id is 2 columns"),
        ("id, x, label := COLUMNS('g|y')", "label is 2 columns"),
    ],
)
def test_what_is_not_one_column_is_refused(rows, arguments, message):
    with pytest.raises(duckdb.InvalidInputException, match=f"knn_classify: .*{message}"):
        rows(f"FROM knn_classify('t', {arguments}, k := 1)")


def test_columns_may_be_named_like_constants(rows):
    years = 'WITH years AS (SELECT id, 0 AS "0", 7 AS "2024" FROM t WHERE id < 3)'
    for columns in ("COLUMNS('0|2024')", '"2024"'):
        assert rows(f"{years} FROM pairwise('years', id, {columns}, partition_by := \"2024\")") == [(1, 2, 0)]
    assert len(rows("FROM pairwise('t', uuid(), random())")) == 6


def test_a_list_of_places_in_the_wrong_order_is_refused(rows):
    call = (
        "WITH places AS (SELECT id, x AS lon, y AS lat FROM t) FROM pairwise('places', id, {}, measure := 'haversine')"
    )
    assert rows(call.format("[lat, lon]")) == rows(call.format("COLUMNS('lon|lat')"))
    for written in ("[lon, lat]", "(lon, lat)"):
        with pytest.raises(duckdb.InvalidInputException, match="latitude, longitude"):
            rows(call.format(written))


def test_a_constant_may_be_the_one_query(rows):
    call = "knn_join('one', 0, ?, k := 1, other := 't', other_id := id, other_on := [x, y])"
    assert rows(f"WITH one AS (SELECT 1) FROM {call}", [6, 7]) == [(0, 3, 1, 1)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("(range / 100)::DECIMAL(4, 2)", "range / 100"),
        ("(range * 3)::HUGEINT", "range::UTINYINT"),
        ("lpad(range::VARCHAR, 3, '0')", "range"),
        ("range / 4", "(range / 2)::VARCHAR"),
        ("DATE '2020-01-01' + range::INTEGER", "'2020-1-' || range % 9 + 1"),
        ("['a', 'b'][range % 2 + 1]::ENUM('b', 'a')", "['A', 'b', 'c'][range % 3 + 1] COLLATE NOCASE"),
        ("to_months(range::INTEGER)", "to_days(30 * range::INTEGER)"),
        ("DATE '2020-01-01' + range::INTEGER", "TIMESTAMP '2020-01-01' + to_days(range::INTEGER)"),
        ("['a', 'A', 'é', NULL][range % 4 + 1] COLLATE NOCASE", "['A', 'É', 'e'][range % 3 + 1]"),
        ("['a', 'A', 'é'][range % 3 + 1]", "['A', 'É', 'e'][range % 3 + 1] COLLATE NOACCENT.NOCASE"),
        ("['a', 'A', 'é'][range % 3 + 1]", "['A', 'É', 'e'][range % 3 + 1]"),
        ("['é', 'e'][range % 2 + 1] COLLATE de", "['e' || chr(769), 'é'][range % 2 + 1]"),
        ("['é', 'e'][range % 2 + 1]", "['e' || chr(769), 'é'][range % 2 + 1]"),
        ("['é', 'e'][range % 2 + 1] COLLATE NFC", "['e' || chr(769), 'E'][range % 2 + 1]"),
        ("'aaaaaaa' || range % 10 || 'bbbbbbb' || range // 10",) * 2,  # many of these share a hash in DuckDB
    ],
)
def test_keys_are_equal_where_a_join_says_so(con, rows, left, right):
    for name, key in (("a", left), ("b", right)):
        con.execute(f"CREATE TEMP VIEW {name} AS SELECT range AS id, range AS x, {key} AS key FROM range(100)")
    for other, order in (("other := 'b', ", "b ON true"), ("", "a AS b ON a.id < b.id")):
        expected = rows(f"SELECT a.id, b.id FROM a JOIN {order} AND a.key = b.key")
        assert rows(f"SELECT left_id, right_id FROM pairwise('a', id, x, {other}partition_by := key)") == expected


def test_text_keys_are_read_as_the_numbers_that_they_meet(rows):
    other = """WITH s AS (SELECT id, x, g COLLATE NOCASE AS g, {} || "NULL" AS "NULL" FROM t)
        SELECT left_id, right_id FROM pairwise('t', id, x, other := 's', {} := (g, "NULL"))"""
    same = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 3), (4, 4)]
    assert rows(other.format("'0'", "partition_by")) == same
    assert len(set(rows(other.format("'0'", "differ_by"))) - set(same)) == 10
    with pytest.raises(duckdb.InvalidInputException, match=r"pairwise: one table's key is text.*'x1'"):
        rows(other.format("'x'", "partition_by"))


def test_ids_that_a_collation_equates_are_not_unique(rows):
    assert len(rows("FROM pairwise('t', g || id // 4, x)")) == 6
    with pytest.raises(duckdb.InvalidInputException, match="the id 'a0' is not unique"):
        rows("FROM pairwise('t', (g || id // 4) COLLATE NOCASE, x)")


@pytest.mark.parametrize("measure", ["manhattan", "gower"])
def test_other_on_pairs_in_the_order_written(rows, measure):
    call = "FROM pairwise('t', id, struct_pack(x, y), other := 't', other_on := {}, measure := ?)"
    assert rows(call.format("struct_pack(y, x)"), measure) == rows(call.format("{x: y, y: x}"), measure)
    assert rows(call.format("struct_pack(y, x)"), measure) != rows(call.format("struct_pack(x, y)"), measure)


def test_struct_columns_pair_by_name(rows):
    tables = "WITH s AS (SELECT id, {x: x, y: y} AS one, {y: y, x: x} AS two FROM t)"
    assert rows(f"{tables} SELECT max(dist) FROM knn_join('s', id, one, k := 1, other := 's', other_on := two)") == [
        (0,)
    ]


def test_correlated_calls(rows):
    assert rows("SELECT n, (SELECT count(*) FROM knn_join('t', id, x, k := n)) FROM range(1, 3) s(n)") == [
        (1, 4),
        (2, 8),
    ]
    by_measure = "(VALUES ('euclidean'), ('manhattan')) s(m), LATERAL (FROM pairwise('t', id, [x, y], measure := m))"
    assert rows(f"SELECT m, sum(dist) FROM {by_measure} GROUP BY m") == [("euclidean", 50), ("manhattan", 70)]
    by_group = "(WITH part AS (FROM t WHERE id <= n) SELECT sum(dist) FROM pairwise('part', id, x))"
    assert rows(f"SELECT n, {by_group} FROM range(4) s(n)") == [(0, None), (1, None), (2, 3), (3, 12)]
    lookup = "WITH one AS (SELECT n) FROM knn_join('one', n, n, k := 1, other := 't', other_id := id, other_on := x)"
    assert rows(f"SELECT n, right_id FROM range(0, 9, 4) s(n), LATERAL ({lookup})") == [(0, 1), (4, 2), (8, 4)]


def test_correlated_calls_share_a_large_table_and_let_it_go(con, rows):
    con.execute("CREATE TEMP TABLE large AS SELECT range AS id, range AS x FROM range(40000)")
    query = "SELECT n, (SELECT count(*) FROM knn_join('large', id, x, k := n, other := 'large')) FROM range(1, 3) s(n)"
    assert rows(query) == [(1, 40000), (2, 80000)]
    session = sessions.sessions[con.execute("SELECT __proxsql_session()").fetchall()[0][0]]
    assert session.fed.is_empty and not (session.jobs or session.streams)


def test_any_number_of_calls_in_a_query(rows):
    calls = " UNION ALL ".join(["FROM pairwise('t', id, x)"] * 40)
    assert rows(f"SELECT count(*) FROM ({calls})") == [(240,)]


def test_a_new_operation_reaches_sql_with_its_types(monkeypatch):
    values = {"day": pa.array([1, None], pa.date32()), "words": pa.array([["a, 'b"], []])}
    columns = {"id": Taken.LEFT_ID} | {name: array.type for name, array in values.items()}
    operation = Operation("made_up", lambda problem: [[pa.array([1, 0]), *values.values()]], columns)
    monkeypatch.setitem(OPERATIONS, operation.name, operation)
    monkeypatch.setattr(script, "_parsed", {})
    assert set(batches.slots_of(operation)) <= set(batches.batch_type().split())
    result = proxsql.connect().sql("WITH t AS (FROM range(5, 7)) FROM made_up('t', range, range)").to_arrow_table()
    assert result.to_pydict() == {"id": [6, 5], **pa.table(values).to_pydict()}


def test_imputing_keeps_the_table_and_widens_what_may_get_a_mean(con, rows):
    con.execute("""
        CREATE TEMP TABLE gaps AS FROM (VALUES
            (3, 0, 10, 1.5, 'a'::ENUM('a', 'b'), 'x, ''y''', DATE '2024-01-01', [1, 2], 'aA' COLLATE NOCASE),
            (1, 1, NULL, NULL, NULL, ' ', NULL, NULL, NULL),
            (2, 2, 15, 2.0, 'a'::ENUM('a', 'b'), 'x, ''y''', DATE '2024-01-03', [3, 4], 'b')
        ) AS t(id, x, "whole number", price, kind, word, day, other, name)""")
    query = "FROM knn_impute('gaps', id, COLUMNS(* EXCLUDE (id, other, name)), k := 2)"
    filled, given = con.sql(query), con.table("gaps")
    assert filled.columns == given.columns
    assert list(map(str, filled.types)) == ["INTEGER", *["DOUBLE"] * 3, *map(str, given.types[4:])]
    assert filled.fetchall()[1] == (1, 1, 12.5, 1.75, "a", "x, 'y'", datetime.date(2024, 1, 2), None, None)
    assert rows(f"FROM ({query}) WHERE id <> 1") == rows("FROM gaps WHERE id <> 1")
    assert rows(f"SELECT id FROM ({query}) WHERE name = 'AA'") == [(3,)]
    for columns in ("[x, price]", "{x: price}", "struct_pack(x := ln(x))"):
        with pytest.raises(duckdb.InvalidInputException, match=r"knn_impute: .*own columns.*struct_pack"):
            rows(f"FROM knn_impute('gaps', id, {columns})")


@pytest.mark.parametrize("kind", ["BIGINT", "HUGEINT", "DECIMAL(30, 2)"])
def test_imputing_changes_no_known_number(rows, kind):
    table = f"WITH s AS (SELECT id, nullif(x, 3) AS x, (id + {{}})::{kind} AS code FROM t)"
    call = "SELECT code FROM knn_impute('s', id, {})"
    assert rows(f"{table.format(2**53 - 4)} {call.format('struct_pack(x, code)')}")[-2:] == [(2**53 - 1,), (2**53,)]
    assert rows(f"{table.format(2**53)} {call.format('struct_pack(x, id)')}")[0] == (2**53 + 1,)
    for compared in ("struct_pack(x, code)", "code"):
        with pytest.raises(duckdb.InvalidInputException, match=f"knn_impute: column 'code'.*change {2**53 + 1}"):
            rows(f"{table.format(2**53)} {call.format(compared)}")


def test_python_refuses_to_round_only_a_column_that_gets_a_mean():
    data = pa.table({"x": [1, None, 3], "code": [2**53 + 1, 5, None]})
    assert proxsql.knn_impute(data[:2], k=1).to_pydict() == {"x": [1, 1], "code": [2**53 + 1, 5]}
    with pytest.raises(proxsql.ProxsqlError, match=f"knn_impute: column 'code'.*change {2**53 + 1}"):
        proxsql.knn_impute(data, k=1)


def test_every_macro_is_described():
    listed = "SELECT function_name, comment FROM duckdb_functions() WHERE database_name = 'temp'"
    described = {
        name: comment for name, comment in proxsql.connect().sql(listed).fetchall() if not name.startswith("__")
    }
    assert [name for name, comment in described.items() if not comment] == []
    assert described["knn_join"] == proxsql.knn_join.__doc__.splitlines()[0]
    assert described["zscore"] == "(x - mean) / population deviation. A constant column gives 0."


@pytest.mark.parametrize(
    ("conditions", "plainly"),
    [
        ("within := {x: 3}", "abs(b.x - a.x) <= 3"),
        ("within := {X: [NULL, -1], y: (-8, 0)}", "b.x - a.x <= -1 AND b.y - a.y BETWEEN -8 AND 0"),
        ("within := MAP {'day': to_months(1)}", "b.day BETWEEN a.day - to_months(1) AND a.day + to_months(1)"),
        ("within := {day: [INTERVAL '-30 days', NULL]}, before := day", "b.day - a.day BETWEEN -30 AND -1"),
        ("before := -x", "-b.x < -a.x"),
        ("differ_by := g COLLATE NOCASE", "lower(a.g) <> lower(b.g)"),
        ("differ_by := (g, x > 6), within := {x: 3}", "(a.g, a.x > 6) <> (b.g, b.x > 6) AND abs(b.x - a.x) <= 3"),
    ],
)
def test_conditions_keep_the_pairs_that_a_join_keeps(con, rows, conditions, plainly):
    con.execute("CREATE TEMP VIEW dated AS SELECT *, DATE '2024-01-31' + nullif(x, 9) * 10 AS day FROM t")
    found = rows(f"SELECT left_id, right_id FROM pairwise('dated', id, y, other := 'dated', {conditions})")
    assert found == rows(f"SELECT a.id, b.id FROM dated a JOIN dated b ON {plainly}") != []
