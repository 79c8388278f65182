"""The SQL macros against the plain SQL for the same answer, and what a table macro costs however few its rows."""

import numpy as np

import proxsql
from benchmarks.harness import THREADS, Case

ROWS = 1_000_000
FLAGS = 16


def _query(con, sql):
    return lambda: con.execute(sql).fetchall()


def attributes():
    con = proxsql.connect(config={"threads": THREADS})
    flags = f"[random() < 0.4 FOR _ IN range({FLAGS})]"
    con.execute(f"SET enable_progress_bar = false; CREATE TABLE t AS SELECT random() AS x FROM range({ROWS})")
    squares = "SELECT sum(z * z) FROM (SELECT {} AS z FROM t)"
    yield Case(
        "SQL macros against plain SQL",
        f"zscore, {ROWS:,} rows",
        _query(con, squares.format("zscore(x)")),
        {"plain SQL": _query(con, squares.format("(x - avg(x) OVER ()) / stddev_pop(x) OVER ()"))},
    )
    for kind in ("BOOLEAN", "INTEGER"):
        con.execute(f"CREATE TABLE {kind}s AS SELECT {flags}::{kind}[] a, {flags}::{kind}[] b FROM range({ROWS // 5})")
        both, in_a, in_b = (f"list_inner_product({x}::FLOAT[], {y}::FLOAT[])" for x, y in ("ab", "aa", "bb"))
        each = "list_sum(list_transform(a, lambda x, i: ({})::INTEGER))".format
        plain = {
            "inner products": f"1 - {both} / nullif({in_a} + {in_b} - {both}, 0)",
            "lambdas": f"{each('x <> b[i]')} / nullif({each('x OR b[i]')}, 0)",
        }
        yield Case(
            "SQL macros against plain SQL",
            f"asymmetric_binary_dist, {FLAGS} {kind} flags",
            _query(con, f"SELECT sum(asymmetric_binary_dist(a, b)) FROM {kind}s"),
            {name: _query(con, f"SELECT sum({sql}) FROM {kind}s") for name, sql in plain.items()},
        )


def small_joins():
    con = proxsql.connect(config={"threads": THREADS})
    rows = np.random.default_rng(0).normal(size=(200, 4)).tolist()
    con.execute("CREATE TABLE t AS SELECT unnest(range(200)) AS id, unnest(?) AS v", [rows])
    for detail, other, pairs in (("one table", "", "a.id <> b.id"), ("two tables", ", other := 't'", "true")):
        nearest = f"SELECT unnest(min(list_distance(a.v, b.v), 3)) AS dist FROM t a JOIN t b ON {pairs} GROUP BY a.id"
        yield Case(
            "kNN of 200 rows in SQL",
            detail,
            _query(con, f"SELECT sum(dist) FROM knn_join('t', id, v, k := 3{other})"),
            {"DuckDB cross join": _query(con, f"SELECT sum(dist) FROM ({nearest})")},
        )
