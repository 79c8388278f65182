"""One way to call every engine, so that each test has one body."""

from functools import cache

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import proxsql
import proxsql.polars as px
from proxsql.engines.frames.relations import quoted

ERRORS = (proxsql.ProxsqlError, duckdb.InvalidInputException)
SCALAR_ENGINES = ["native", "arrow", "polars", "streaming"]
TABLE_ENGINES = ["pyarrow", "polars", "lazy", "pandas", "relation", "native", "arrow"]
SQL_NAMES = {"match": "match_pairs", "explain": "explain_dist"}


@cache
def connection(backend):
    con = proxsql.connect() if backend == "native" else proxsql.register(duckdb.connect())
    assert proxsql.backend(con) == backend
    return con


def vectors(rows):
    """A list column from a 2-D array or from lists; an Arrow array stays as it is."""
    if isinstance(rows, np.ndarray):
        return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])
    return rows if isinstance(rows, pa.Array) else pa.array(rows)


def scalar(engine, function, a, b, *, p=None, third=None, w=None, missing=None):
    """The function's value for each pair of rows."""
    rows = pa.table({"a": vectors(a), "b": vectors(b)})
    if engine in ("native", "arrow"):
        third = third.to_json() if isinstance(third, proxsql.Gower) else third
        extras = [np.asarray(x).tolist() for x in (p, third, w, missing) if x is not None]
        con = connection(engine)
        con.register("pair_rows", rows)
        query = f"SELECT {function}(a, b{', ?' * len(extras)}) FROM pair_rows"
        return [value for (value,) in con.execute(query, extras).fetchall()]
    options = {name: x for name, x in {"p": p, "w": w, "missing": missing}.items() if x is not None}
    expression = getattr(px, function)("a", "b", *([] if third is None else [third]), **options)
    frame = pl.DataFrame(rows)
    result = (
        frame.select(expression) if engine == "polars" else frame.lazy().select(expression).collect(engine="streaming")
    )
    return result.to_series().to_list()


def assert_close(found, expected, tolerance=1e-9):
    assert [value is None for value in found] == [value is None for value in expected]
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), tolerance, 1e-12)


def one(engine, function, a, b, **options):
    return scalar(engine, function, [a], [b], **options)[0]


def table(rows, ids=None, **columns):
    """A table of id, v and any further columns."""
    return pa.table({"id": np.arange(len(rows)) if ids is None else ids, "v": vectors(rows), **columns})


def as_frame(engine, data):
    return {
        "pyarrow": lambda: data,
        "polars": lambda: pl.DataFrame(data),
        "lazy": lambda: pl.LazyFrame(data),
        "pandas": data.to_pandas,
        "relation": lambda: connection("native").from_arrow(data),
    }[engine]()


def run(engine, function, data, other=None, *, on="v", id="id", **options):
    """A table function's rows as tuples."""
    if engine in ("native", "arrow"):
        return _in_sql(connection(engine), function, data, other, on, id, options)
    if other is not None:
        options["other"] = as_frame(engine, other)
    result = getattr(proxsql, function)(as_frame(engine, data), on=on, id=id, **options)
    if engine == "relation":
        return result.fetchall()
    if engine == "pandas":
        result = pa.Table.from_pandas(result)
    result = result.collect() if engine == "lazy" else result
    return list(zip(*(column.to_pylist() for column in pa.table(result).columns), strict=True))


def _columns(names):
    return quoted(names) if isinstance(names, str) else f"struct_pack({', '.join(map(quoted, names))})"


def _in_sql(con, function, data, other, on, id, options):
    con.register("left_rows", data)
    arguments, values = ["'left_rows'", quoted(id), _columns(on)], {}
    if other is not None:
        con.register("right_rows", other)
        arguments.append("other := 'right_rows'")
    for name, value in options.items():
        if name in ("partition_by", "label", "cluster", "value", "other_on", "other_id", "before", "differ_by"):
            arguments.append(f"{name} := {_columns(value)}")
        elif name == "pairs":
            con.register("pair_ids", pa.table(list(zip(*value, strict=True)), names=["left_id", "right_id"]))
            arguments.append("pairs := 'pair_ids'")
        else:
            if isinstance(value, proxsql.Gower):
                name, value = "spec", value.to_json()
            arguments.append(f"{name} := ${name}")
            values[name] = np.asarray(value).tolist()
    return con.execute(f"FROM {SQL_NAMES.get(function, function)}({', '.join(arguments)})", values).fetchall()
