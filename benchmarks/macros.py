"""The SQL macros against the plain SQL for the same answer, and what a table macro costs however few its rows."""

import numpy as np

import proxsql
from benchmarks.harness import THREADS, Case

ROWS = 1_000_000
FLAGS = 16


def _query(con, sql):
    return lambda: con.execute(sql).fetchall()


def _lists(element, width):
    return f"[{element} FOR _ IN range({width})]"


def _one_of(*labels):
    return f"{list(labels)}[1 + floor(random() * {len(labels)})::INTEGER]"


def _share(condition):
    return f"list_avg(list_transform(a, lambda x, i: ({condition})::INTEGER))"


def attributes():
    con = proxsql.connect(config={"threads": THREADS})
    con.execute("SET enable_progress_bar = false")

    def case(detail, value, rows, macro, plain):
        con.execute(f"CREATE OR REPLACE TABLE t AS SELECT {value} AS a, {value} AS b, range % 100 g FROM range({rows})")
        squares = "SELECT sum(z * z) FROM (SELECT {} AS z FROM t)".format
        peers = {name: _query(con, squares(sql)) for name, sql in plain.items()}
        detail = f"{macro.partition('(')[0]}, {detail}"
        return Case("SQL macros against plain SQL", detail, _query(con, squares(macro)), peers)

    for detail, key, window in ((f"{ROWS:,} rows", "", "OVER ()"), ("100 groups", ", g", "OVER (PARTITION BY g)")):
        plain = f"(a - avg(a) {window}) / stddev_pop(a) {window}"
        yield case(detail, "random()", ROWS, f"zscore(a{key})", {"plain SQL": plain})
    plain = "(a - min(a) OVER ()) / (max(a) OVER () - min(a) OVER ())"
    yield case(f"{ROWS:,} rows", "random()", ROWS, "minmax_scale(a)", {"plain SQL": plain})
    plain = "CASE WHEN a < 0.2 THEN 1 WHEN a < 0.5 THEN 2 ELSE 3 END"
    yield case("3 bins", "random()", ROWS, "discretize(a, [0, 0.2, 0.5, 1])", {"plain SQL": plain})
    levels = ["fair", "good", "excellent"]
    plain = f"list_position({levels}, lower(a))"
    yield case("in capitals", f"upper({_one_of(*levels)})", ROWS, f"ordinal_rank(a, {levels})", {"plain SQL": plain})
    differing = {"lambdas": _share("x <> b[i]")}
    yield case("8 labels", _lists(_one_of("red", "blue", "black"), 8), ROWS // 5, "nominal_dist(a, b)", differing)
    yield case("Y and N", _lists(_one_of("Y", "N"), FLAGS), ROWS // 5, "symmetric_binary_dist(a, b)", differing)
    both, in_a, in_b = (f"list_inner_product({x}::FLOAT[], {y}::FLOAT[])" for x, y in ("ab", "aa", "bb"))
    plain = {
        "inner products": f"1 - {both} / nullif({in_a} + {in_b} - {both}, 0)",
        "lambdas": f"{_share('x <> b[i]')} / nullif({_share('x OR b[i]')}, 0)",
    }
    for kind in ("BOOLEAN", "INTEGER"):
        flags = _lists(f"(random() < 0.4)::{kind}", FLAGS)
        yield case(f"{FLAGS} {kind} flags", flags, ROWS // 5, "asymmetric_binary_dist(a, b)", plain)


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
