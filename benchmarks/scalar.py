"""The scalar functions in DuckDB and Polars, and the time to a first answer."""

import os
import subprocess
import sys
import tempfile

import duckdb
import numpy as np
import polars as pl
import polars_distance as pld
import polars_ds as pds
import pyarrow as pa

import proxsql
import proxsql.polars as px
from benchmarks import data
from benchmarks.harness import THREADS, Case, Sampled

WIDTHS = (2, 8, 32, 128, 384, 1536)
TYPES = {"FLOAT": np.float32, "DOUBLE": np.float64}
BUILT_INS = {"cosine_sim": "cosine_similarity", "euclidean_dist": "distance", "dot_sim": "inner_product"}
# Each takes the pair of elements as x and y.
LAMBDAS = {
    "manhattan_dist({a}, {b})": "list_sum({each}abs(x - y)))",
    "minkowski_dist({a}, {b}, 3)": "pow(list_sum({each}abs(x - y) * (x - y) * (x - y))), 1 / 3)",
    "supremum_dist({a}, {b})": "list_max({each}abs(x - y)))",
    "jaccard_dist({a}, {b})": "list_sum({each}(x <> y)::INT)) / list_sum({each}(x OR y)::INT))",
}


def connect(backend="native"):
    config = {"threads": THREADS}
    return proxsql.connect(config=config) if backend == "native" else proxsql.register(duckdb.connect(config=config))


def load(con, **columns):
    con.register(
        "given",
        pa.table({name: rows if isinstance(rows, pa.Array) else data.vectors(rows) for name, rows in columns.items()}),
    )
    con.execute("CREATE OR REPLACE TABLE t AS SELECT row_number() OVER () AS id, * FROM given")


def total(con, expression, source="t"):
    return lambda: con.execute(f"SELECT sum({expression}) FROM {source}").fetchall()


def same_totals(ours, peer, theirs):
    """Signed terms cancel, which leaves a float32 peer's rounding in the total."""
    return np.allclose(ours, theirs, 1e-4, 1.0)


def with_lambdas(con, template, a, b, source):
    """The two usual spellings of a loop over two lists."""
    spellings = {
        "indexed lambda": template.format(each=f"list_transform({a}, lambda x, i: ").replace(" y)", f" {b}[i])"),
        "zipped lambda": template.format(each=f"list_transform(list_zip({a}, {b}), lambda z: ")
        .replace(" y)", " z[2])")
        .replace("(x ", "(z[1] "),
    }
    return {name: total(con, expression, source) for name, expression in spellings.items()}


def in_duckdb():
    con = connect()
    for type_name, dtype in TYPES.items():
        for width in WIDTHS:
            for shape, count in (
                ("self-join", int((2e8 / (width + 40)) ** 0.5)),
                ("row by row", int(5e7 / (width + 12))),
            ):
                load(con, a=data.normal(count, width, dtype), b=data.normal(count, width, dtype, 1))
                pair, source = ("x.a, y.a", "t x, t y") if shape == "self-join" else ("a, b", "t")
                target = 1 if width < 128 else 4 if shape == "self-join" else 2
                group = f"DuckDB {shape}, {'under 128 wide' if width < 128 else '128 wide and up'}"
                for ours, theirs in BUILT_INS.items():
                    peers = {f"{kind}_*": total(con, f"{kind}_{theirs}({pair})", source) for kind in ("array", "list")}
                    yield Case(
                        group,
                        f"{ours}, {type_name}[{width}]",
                        total(con, f"{ours}({pair})", source),
                        peers,
                        target,
                        same_totals,
                    )
        for ours, template in LAMBDAS.items():
            rows = data.bits(1000, 128) if "jaccard" in ours else data.normal(1000, 128, dtype)
            load(con, a=rows)
            peers = with_lambdas(con, template, "s.a", "u.a", "t s, t u WHERE s.id <= 50")
            yield Case(
                "DuckDB against list lambdas, 128 wide",
                f"{ours.partition('(')[0]}, {'BOOLEAN' if 'jaccard' in ours else type_name}",
                total(con, ours.format(a="s.a", b="u.a"), "t s, t u"),
                {name: Sampled(run, 0.05) for name, run in peers.items()},
                20,
                same_totals,
                total(con, ours.format(a="s.a", b="u.a"), "t s, t u WHERE s.id <= 50"),
            )


def _polars_peers(frame):
    a, b = pl.col("a"), pl.col("b")
    native = {
        "cosine_sim": a.arr.dot(b) / (a.arr.dot(a) * b.arr.dot(b)).sqrt(),
        "euclidean_dist": (a - b).arr.dot(a - b).sqrt(),
        "dot_sim": a.arr.dot(b),
        "manhattan_dist": (a - b).arr.eval(pl.element().abs()).arr.sum(),
    }
    plugins = {
        "polars-distance": {"cosine_sim": "cosine", "euclidean_dist": "euclidean", "manhattan_dist": "manhatten"},
        "polars-ds": {"euclidean_dist": "arr_sql2_dist", "dot_sim": "arr_dot", "manhattan_dist": "arr_l1_dist"},
    }
    for function, expression in native.items():
        peers = {"native expression": expression}
        if name := plugins["polars-distance"].get(function):
            found = getattr(pld.col("a").dist_arr, name)("b")
            peers["polars-distance"] = 1 - found if name == "cosine" else found
        if name := plugins["polars-ds"].get(function):
            peers["polars-ds"] = getattr(pds, name)("a", "b") ** (0.5 if function == "euclidean_dist" else 1)
        yield function, peers


def select(frame, expression, lazy=False):
    return lambda: frame.lazy().select(expression).collect() if lazy else frame.select(expression)


def in_polars():
    for type_name, dtype in TYPES.items():
        for width in WIDTHS:
            count = int(3e7 / (width + 12))
            frame = pl.DataFrame({"a": data.normal(count, width, dtype), "b": data.normal(count, width, dtype, 1)})
            group = f"Polars, {'under 128 wide' if width < 128 else '128 wide and up'}"
            for function, peers in _polars_peers(frame):
                for lazy in (False, True):
                    yield Case(
                        group,
                        f"{function}, {type_name}[{width}], {'lazy' if lazy else 'eager'}",
                        select(frame, getattr(px, function)("a", "b"), lazy),
                        {name: select(frame, peer, lazy) for name, peer in peers.items()},
                        1.2 if width < 128 else 3,
                    )


def polars_attributes():
    """The plain expressions neither check their values nor read other spellings."""
    rng, count, levels = np.random.default_rng(0), 1_000_000, ["fair", "good", "excellent"]
    columns = {"x": rng.random(count), "key": rng.integers(0, 10_000, count)}
    columns |= {name: pl.Series(levels).gather(rng.integers(0, 3, count)) for name in "ghij"}
    frame = pl.DataFrame(columns | {name: rng.random(count) < 0.5 for name in "pqrs"})
    x, g, h, i, j, p, q, r, s = map(pl.col, "xghijpqrs")
    zscore = (x - x.mean()) / x.std(ddof=0)
    cases = {
        "zscore": (px.zscore(x), zscore),
        "zscore, 10,000 groups": (px.zscore(x, "key"), zscore.over("key")),
        "minmax_scale": (px.minmax_scale(x), (x - x.min()) / (x.max() - x.min())),
        "ordinal_z": (px.ordinal_z(g, levels), g.replace_strict(levels, [0.0, 0.5, 1.0])),
        "nominal_dist": (px.nominal_dist([g, h], [i, j]), pl.mean_horizontal(g != i, h != j)),
        "asymmetric_binary_dist": (
            px.asymmetric_binary_dist([p, q], [r, s]),
            (pl.sum_horizontal(p != r, q != s) / pl.sum_horizontal(p | r, q | s)).fill_nan(0),
        ),
    }
    for name, (ours, plain) in cases.items():
        peers = {"plain expression": select(frame, plain)}
        yield Case("Polars helpers against plain expressions", f"{name}, {count:,} rows", select(frame, ours), peers)


def start_up():
    """A new process, against one that only imports the libraries."""

    def process(code, empty_cache=False):
        def run():
            with tempfile.TemporaryDirectory() as folder:
                settings = {"NUMBA_CACHE_DIR": folder} if empty_cache else {}
                return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings))

        return run

    imports = {
        "importing duckdb, numba, polars and pyarrow": process("import duckdb, numba, polars, pyarrow; print(7)")
    }
    rows = "WITH t(id, v) AS (VALUES (1, [0, 0]), (2, [3, 4]))"
    for name, query in (
        ("scalar", "SELECT manhattan_dist([0, 0], [3, 4])"),
        ("join", f"{rows} SELECT dist FROM knn_join('t', id, v, k := 1, measure := 'manhattan')"),
    ):
        code = f"import proxsql; print(proxsql.connect().sql({query!r}).fetchall()[0][0])"
        yield Case("Start to first answer", f"{name}, warm cache", process(code), imports, 1 / 2.5)
        yield Case("Start to first answer", f"{name}, empty cache", process(code, True), imports, 1 / 4)
