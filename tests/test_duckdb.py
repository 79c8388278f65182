"""Connections, SQL's own types and query shapes, and the table macros' plumbing."""

import threading
import time

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from engines import table
from pytest import approx

import proxsql
from proxsql.engines.duckdb import native
from proxsql.engines.duckdb.macros import sessions
from proxsql.maths import registry


def value(con, query, *parameters):
    return con.execute(query, parameters).fetchall()[0][0]


@pytest.fixture(params=["native", "arrow"])
def opener(request):
    if request.param == "native":
        return proxsql.connect
    return lambda *arguments, **options: proxsql.register(duckdb.connect(*arguments, **options))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("euclidean_dist([1.5, 2], [4.5, 6])", 5),
        ("euclidean_dist([0, 0]::HUGEINT[], [3, 4]::UHUGEINT[2])", 5),
        (
            "manhattan_dist([-170141183460469231731687303715884105::HUGEINT], [0])",
            170141183460469231731687303715884105.0,
        ),
        ("manhattan_dist([16777216]::FLOAT[1], [16777217]::INTEGER[1])", 1),
        ("euclidean_dist([1, 2], [3, 5], [4, 1], 'skip')", 5),
        ("euclidean_dist([0, 0], [3, 4], NULL)", 5),
        ("euclidean_dist([0, 0], [3, 4], NULL::DOUBLE[], NULL::VARCHAR)", 5),
        ("euclidean_dist([0, NULL], [3, 4], NULL, 'skip')", 18**0.5),
        ("minkowski_dist([0, 0], [3, 4], NULL)", 5),
        ("minkowski_dist([0, 0], [3, 4], 1.0, [2, 1], 'skip')", 10),
        ("minkowski_dist([0, 0], [3, 4], 'inf'::DOUBLE)", 4),
        ("seuclidean_dist([0], [3], NULL)", None),
        ("seuclidean_dist([0], [3], NULL::DOUBLE[])", None),
        ("mahalanobis_dist([0, 0], [3, 2], [[1, 0], [0, 4]]::FLOAT[2][2])", 5),
        ("mahalanobis_dist([0, 0], [3, 2], list_reverse([[0, 4.0], [1, 0]]))", 5),
        ("mahalanobis_dist([0, 0], [3, 2], [1, 0, 0, 4])", 5),
        ("mahalanobis_dist([0], [3], NULL::DOUBLE[][])", None),
        ("cosine_sim(NULL, NULL)", None),
        ("cosine_sim([1]::FLOAT[1], NULL)", None),
        ("cosine_sim([NULL], [NULL])", None),
        ("cosine_sim([3, 4], (SELECT [4, 3]))", 0.96),
        ("euclidean_dist({x: 0, y: 0}, (3, 4))", 5),
        ("jaccard_dist('1101'::BIT, '1001'::BIT)", 1 / 3),
        ("matching_dist('1101'::BIT, [true, false, false, true])", 1 / 4),
        ("matching_dist([1, 0, 0, 1], '1101'::BIT, [1, 5, 1, 1])", 5 / 8),
        ("matching_dist('00000001'::BIT, '\\x03'::BLOB)", 1 / 8),
        ("russellrao_sim(repeat('10', 99)::BIT, repeat('11', 99)::BIT)", 0.5),
        ("jaccard_dist('1'::BIT, NULL)", None),
        ("hamming_dist('101'::BIT, '110'::BIT)", 2),
        ("hamming_dist('ab'::ENUM('ab'), 'ac')", 1),
        ("hamming_dist([DATE '2020-01-01'], [DATE '2020-01-02'])", 1),
        ("set_jaccard_sim([{a: 1}, {a: 2}], [{a: 2}])", 0.5),
        ("cosine_sim(MAP {'a': 3, 'b': 4}, MAP {'b': 1.0})", 0.8),
        ("euclidean_dist(MAP {}, MAP {'b': 2})", 2),
        ("manhattan_dist(MAP {'a': NULL, 'b': 1}, MAP {'b': 2})", None),
        ("dot_sim(MAP {1: 2}, NULL)", None),
        (
            "round(cosine_sim(term_counts('Bitcoin Bitcoin Bitcoin Money'), "
            "term_counts('Money Money Bitcoin Bitcoin')), 4)",
            0.8944,
        ),
    ],
)
def test_sql_values(con, expression, expected):
    assert value(con, f"SELECT {expression}") == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("jaccard_dist('101'::BIT, '1011'::BIT)", "jaccard_dist: unequal lengths 3 and 4"),
        ("euclidean_dist([1], [2], 3)", r"euclidean_dist: these 3 arguments do not fit euclidean_dist\(a, b \[, w\]"),
        ("euclidean_dist([1], [2], 'skip', [1])", "do not fit"),
        ("seuclidean_dist([1], [2])", r"do not fit seuclidean_dist\(a, b, variances"),
        ("mahalanobis_dist([1, 2], [3, 4], [[1], [0, 0, 1]])", "not square"),
        ("mahalanobis_dist([1, 2], [3, 4], [[1, 0], NULL])", "not square"),
        ("cosine_sim([[1]], [[2]])", "cosine_sim: expected lists of numbers"),
        ("cosine_sim(MAP {'a': 1}, [2])", "cannot compare a map with"),
        ("cosine_sim(MAP {'a': 'b'}, MAP {'a': 'b'})", "expected lists of numbers or maps"),
        ("euclidean_dist([1], [2], ['x'])", "weights must be a list of numbers"),
        ("gower_dist({x: 1}, {x: 2}, NULL)", "needs a fitted model"),
    ],
)
def test_sql_errors(con, expression, message):
    with pytest.raises(duckdb.InvalidInputException, match=message):
        con.execute(f"SELECT {expression}")
    assert value(con, "SELECT dot_sim([2], [3])") == 6


def test_options_that_vary_by_row(con):
    rows = "(VALUES (1, [1, 1], 'skip'), (2, NULL, NULL), (1, [2, 0], 'SKIP'), (NULL, NULL, 'null')) t(p, w, m)"
    assert con.sql(f"SELECT minkowski_dist([0, 0], [3, 4], p, w, m) FROM {rows}").fetchall() == [(7,), (5,), (6,), (5,)]


def test_prepared_statements_take_any_types(con):
    con.execute("PREPARE d AS SELECT manhattan_dist($1, $2)")
    for arguments, expected in {
        "[1], [3]": 2,
        "[0.5]::FLOAT[1], [3]": 2.5,
        "NULL, [1]": None,
        "MAP {1: 1}, MAP {2: 1}": 2,
    }.items():
        assert value(con, f"EXECUTE d({arguments})") == expected


def test_filtered_rows_are_never_checked(con):
    rows = "(SELECT range AS i, CASE WHEN range % 2 = 0 THEN [1, 0] ELSE [7] END AS v FROM range(5000))"
    assert value(con, f"SELECT sum(CASE WHEN i % 2 = 0 THEN jaccard_dist(v, [1, 1]) END) FROM {rows}") == 1250


@pytest.mark.parametrize(
    "setting",
    [
        "arrow_large_buffer_size = true",
        "arrow_lossless_conversion = true",
        "arrow_output_version = '1.5'; SET arrow_output_list_view = true; SET produce_arrow_string_view = true",
    ],
)
def test_arrow_export_settings_change_nothing(setting):
    con = proxsql.register(duckdb.connect())
    con.execute(f"SET {setting}")
    query = """SELECT euclidean_dist([0, 0]::HUGEINT[], [3, 4], 'skip'), hamming_dist('abc', 'abd'),
        jaccard_dist([true, true], [true, false]), jaccard_dist('11'::BIT, '10'::BIT), set_dice_sim(['a'], ['a'])"""
    assert con.sql(query).fetchall() == [(5, 1, 0.5, 0.5, 1)]
    con.execute("CREATE TABLE t AS SELECT range::VARCHAR AS id, [range] AS v, 'g' AS g FROM range(2)")
    assert con.sql("FROM pairwise('t', id, v, partition_by := g, w := [4])").fetchall() == [("0", "1", 2)]


def test_no_built_in_is_shadowed():
    names = "SELECT function_name FROM duckdb_functions()"
    built_in = {name for (name,) in duckdb.connect().sql(names).fetchall()}
    added = {name for (name,) in proxsql.connect().sql(f"{names} WHERE NOT internal").fetchall()}
    assert added and not built_in & (added | {function.name for function in registry.functions()})


def test_the_catalogue_is_the_same_in_sql(con):
    assert con.sql("FROM proxsql_measures()").pl().equals(proxsql.measures())


def test_measures_reach_cursors_and_macros_need_register(opener):
    con = opener()
    proxsql.register(proxsql.register(con.cursor())).close()
    cursor = con.cursor()
    assert value(cursor, "SELECT dot_sim([2], [3])") == 6
    assert proxsql.backend(cursor) == proxsql.backend(con)
    with pytest.raises(duckdb.CatalogException):
        cursor.execute("SELECT as_binary('y')")
    assert value(proxsql.register(cursor), "SELECT as_binary('y')") is True


def test_files_stay_untouched_and_unlocked(opener, tmp_path):
    path = tmp_path / "data.duckdb"
    with duckdb.connect(path) as plain:
        plain.execute("CREATE TABLE t AS SELECT range AS id, [range] AS v FROM range(3)")
    before = path.read_bytes()
    for read_only in (True, False):
        with opener(path, read_only=read_only) as con, opener(path, read_only=read_only) as second:
            assert value(con, "SELECT sum(dist) FROM pairwise('t', id, v)") == 4
            assert value(second, "SELECT set_dice_sim([1], [1])") == 1
            assert proxsql.backend(second) == proxsql.backend(con)
    assert path.read_bytes() == before
    with duckdb.connect(path, config={"threads": 1}) as plain:  # other settings would clash with one still open
        assert value(plain, "SELECT count(*) FROM duckdb_functions() WHERE function_name = 'knn_join'") == 0


def test_a_file_that_is_already_open_takes_the_arrow_path(tmp_path):
    with duckdb.connect(tmp_path / "a.duckdb"), proxsql.connect(tmp_path / "a.duckdb") as con:
        assert proxsql.backend(con) == "arrow"
        assert value(con, "SELECT dot_sim([2], [3])") == 6


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:5000],
        lambda content: b"not a library" * 99 + content[-512:],
        lambda content: content[:-320] + b"another_platform".ljust(32, b"\0") + content[-288:],
    ],
)
def test_a_stub_that_will_not_load_gives_the_arrow_path(tmp_path, monkeypatch, damage):
    (stub := tmp_path / native.STUB.name).write_bytes(damage(native.STUB.read_bytes()))
    monkeypatch.setattr(native, "STUB", stub)
    con = proxsql.connect()
    assert proxsql.backend(con) == "arrow"
    assert con.sql("SELECT dot_sim([2], [3]), current_setting('allow_unsigned_extensions')").fetchall() == [(6, False)]


def test_the_default_connection():
    proxsql.connect(":default:")
    assert duckdb.sql("WITH t AS (FROM range(2)) FROM pairwise('t', range, range)").fetchall() == [(0, 1, 1)]


def test_security_settings_hold():
    settings = "SELECT current_setting('allow_unsigned_extensions'), current_setting('enable_external_access')"
    assert proxsql.connect().sql(settings).fetchall() == [(False, True)]
    assert proxsql.connect(config={"allow_unsigned_extensions": "true"}).sql(settings).fetchall() == [(True, True)]
    locked = proxsql.connect(config={"enable_external_access": False, "lock_configuration": True})
    assert proxsql.backend(locked) == "native"
    assert locked.sql(settings).fetchall() == [(False, False)]
    with pytest.raises(duckdb.InvalidInputException, match="locked"):
        locked.execute("SET threads = 1")


def test_a_connection_that_allows_the_stub_is_native():
    assert proxsql.backend(proxsql.register(duckdb.connect(config={"allow_unsigned_extensions": True}))) == "native"
    with pytest.raises(proxsql.ProxsqlError, match=r"backend: .*register"):
        proxsql.backend(duckdb.connect())


@pytest.mark.parametrize("config", [{}, {"allow_unsigned_extensions": True}])
@pytest.mark.parametrize(("ending", "rows"), [("COMMIT", 2), ("ROLLBACK", 0)])
def test_an_open_transaction_gets_the_functions_and_stays_open(config, ending, rows):
    con = duckdb.connect(config=config)
    con.execute("CREATE TABLE t (id INT, v INT[]); BEGIN; INSERT INTO t VALUES (1, [3]), (2, [7])")
    proxsql.register(proxsql.register(con))
    assert value(con, "SELECT max(dot_sim(v, v, [2])) + jaccard_dist('11'::BIT, '10'::BIT) FROM t") == 98.5
    assert con.sql("FROM pairwise('t', id, v)").fetchall() == [(1, 2, 4)]
    con.execute(ending)
    assert value(con, "SELECT count(dot_sim(v, v)) FROM t") == rows
    assert proxsql.backend(proxsql.register(con)) == ("native" if config else "arrow")
    assert value(con, "SELECT count(*) FROM knn_join('t', id, v, k := 1)") == rows


def test_macros_read_tables_views_ctes_files_and_frames(con, tmp_path):
    rows = table([[0], [2]])
    con.execute('CREATE TEMP TABLE "it\'s é" AS FROM rows; CREATE TEMP VIEW batch AS FROM "it\'s é"')
    con.execute("COPY batch TO ?", [path := str(tmp_path / "my rows.parquet")])
    for source in ("it's é", "batch", path, "rows", "labels"):
        assert con.execute("WITH labels AS (FROM batch) FROM pairwise(?, id, v)", [source]).fetchall() == [(0, 1, 2)]
    assert len(rows) == 2


def test_macros_take_each_others_results(con):
    con.execute("CREATE TEMP TABLE t AS SELECT range AS id, [range ** 2] AS v FROM range(6)")
    con.execute("CREATE TEMP VIEW clustered AS FROM hierarchical('t', id, v, k := 2) JOIN t USING (id)")
    assert value(con, "SELECT count(score) FROM silhouette('clustered', id, v, cluster := cluster)") == 6
    twice = (
        "WITH near AS (FROM knn_join('t', id, v, k := 1)) SELECT count(*) FROM knn_join('near', left_id, dist, k := 2)"
    )
    assert value(con, twice) == 12


def test_rows_from_many_chunks_and_threads_keep_their_ids(con):
    con.execute("CREATE TEMP TABLE t AS SELECT (range * 7919) % 300007 AS id, [id * 2] AS v FROM range(300007)")
    query = "SELECT count(*), max(abs(left_id - right_id)), max(dist) FROM knn_join('t', id, v, k := 1)"
    assert con.sql(query).fetchall() == [(300007, 1, 2)]


def test_pairwise_streams_and_an_abandoned_job_is_dropped(con):
    con.execute("CREATE TEMP TABLE t AS SELECT range AS id, [range] AS v FROM range(200000)")
    assert con.sql("FROM pairwise('t', id, v) LIMIT 2").fetchall() == [(0, 1, 1), (0, 2, 2)]
    assert proxsql.pairwise(con.table("t"), id="id").limit(1).fetchall() == [(0, 1, 1)]
    con.execute("DELETE FROM t WHERE id >= 1500")
    assert value(con, "SELECT sum(dist) FROM pairwise('t', id, v)") == approx((1500**3 - 1500) / 6)
    assert not sessions.sessions[value(con, "SELECT __proxsql_session()")].jobs


def test_interrupt_stops_a_join_and_its_threads(con):
    con.register("t", table(np.random.default_rng(0).normal(size=(400_000, 24))))
    query = "SELECT count(*) FROM knn_join('{}', id, v, k := 5, measure := 'canberra')"
    con.execute("WITH few AS (FROM t LIMIT 500) " + query.format("few"))
    threading.Timer(1.0, con.interrupt).start()
    with pytest.raises(duckdb.InterruptException):
        con.execute(query.format("t"))
    for _ in range(120):  # the job notices that nobody asks for it
        before = time.process_time()
        time.sleep(0.25)
        if idle := time.process_time() - before < 0.05:
            break
    assert idle
    assert value(con, "WITH few AS (FROM t LIMIT 9) " + query.format("few")) == 45


def test_bit_columns_in_table_functions(con):
    con.execute("CREATE TEMP TABLE t AS FROM (VALUES (1, '1101'::BIT), (2, '1001'::BIT), (3, NULL)) s(id, v)")
    expected = [(1, 2, 0.25), (1, 3, None), (2, 3, None)]
    assert con.sql("FROM pairwise('t', id, v, measure := 'matching')").fetchall() == expected
    assert proxsql.pairwise(con.table("t"), id="id", measure="matching").fetchall() == expected
    blobs, flags = [b"\xf0\x01", b"\x30\x03"], np.unpackbits(np.array([[0xF0, 1], [0x30, 3]], np.uint8), axis=1)
    wide = pa.table({str(i): column > 0 for i, column in enumerate(flags.T)})
    for data in (pa.table({"v": blobs}), flags, flags > 0, wide, con.sql("SELECT unnest(?)::BIT", params=[blobs])):
        assert proxsql.matrix(data, measure="matching", condensed=True).tolist() == [3 / 16]
