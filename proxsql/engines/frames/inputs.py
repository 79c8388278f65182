"""Choosing the adapter for a frame, and reading the arguments that hold values."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_list, whole
from proxsql.columns.labels import label_rows
from proxsql.columns.names import find_column, rearranged
from proxsql.engines.frames.arrays import numpy_table
from proxsql.engines.frames.source import Origin, Source
from proxsql.errors import ProxsqlError


def library_of(data: Any) -> str:
    """The package that a frame's class comes from, found without importing any."""
    return _library_of(type(data))  # type: ignore[arg-type]


@cache
def _library_of(kind: type) -> str:
    packages = [each.__module__.partition(".")[0].lstrip("_") for each in kind.__mro__]
    return next((each for each in packages if each in ("polars", "duckdb", "pandas", "pyspark", "scipy")), "")


def array_source(table: pa.Table) -> Source:
    from proxsql.engines.frames.polars_frames import ArraySource

    return ArraySource(table)


def open_source(data: Any, *, by_column: bool = False) -> Source:
    """`by_column`: an array's columns will be named, so it cannot be one column of vectors."""
    if isinstance(data, np.ndarray):
        return array_source(numpy_table(data, by_column))
    library = library_of(data)
    if library == "polars" and hasattr(data, "collect_schema"):
        from proxsql.engines.frames.polars_frames import PolarsSource

        return PolarsSource(data)
    if library == "duckdb" and hasattr(data, "columns"):
        from proxsql.engines.frames.relations import RelationSource

        return RelationSource(data)
    if library == "pandas" and hasattr(type(data), "columns"):
        from proxsql.engines.frames.pandas_frames import PandasSource

        return PandasSource(data)
    if not library and hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.ChunkedArray):
        return Source(data if isinstance(data, pa.Table) else pa.table(data))
    remedy = "make it a frame with .to_frame()" if hasattr(data, "to_frame") else None
    raise ProxsqlError(
        f"cannot read a {type(data).__name__}; "
        + (remedy or "give a Polars or pandas frame, a DuckDB relation, a PyArrow table or a 2-D NumPy or sparse array")
    )


def open_values(given: Any, rows: Source) -> Origin:
    """A value for each of a frame's rows, as a column of a frame of its own."""
    library, kind = library_of(given), type(given).__name__
    is_frame = hasattr(type(given), "columns") or hasattr(type(given), "schema")
    if is_frame or getattr(given, "ndim", 1) > 1:
        raise ProxsqlError(
            f"got a whole {kind} where one column is needed; give a column's name, or pick one, as in result['cluster']"
        )
    if library == "pandas":
        import pandas as pd

        return Origin(open_source(pd.Series(rows.aligned(given), copy=False).to_frame("label")), "label")
    if library == "polars" and hasattr(given, "to_frame"):
        return Origin(open_source(given.to_frame("label")), "label")
    return Origin(Source(pa.table({"label": _values(given)})), "label")


def _values(given: Any) -> pa.Array | pa.ChunkedArray:
    refusal = ProxsqlError(f"{type(given).__name__} is neither a column name nor a value for each row")
    if isinstance(given, set | frozenset | dict):  # they have no order of rows
        raise refusal
    try:
        return pa.chunked_array(given) if hasattr(given, "__arrow_c_stream__") else pa.array(given, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError):
        raise refusal from None


def read_pairs(pairs: Any) -> tuple[pa.Array, pa.Array]:
    """Ids from a frame with left_id and right_id, or from a list of pairs."""
    if isinstance(pairs, list | tuple | np.ndarray):
        if not all(isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2 for pair in pairs):
            raise ProxsqlError("pairs must be a list of (left_id, right_id), or a frame with those columns")
        left, right = (_ids([pair[side] for pair in pairs]) for side in (0, 1))
    else:
        source = open_source(pairs)
        names = [find_column(name, source.names) for name in ("left_id", "right_id")]
        cells = [source.read_objects(name) for name in names]
        read = source.read(names) if any(each is None for each in cells) else [_ids(list(each)) for each in cells]  # type: ignore[arg-type]
        left, right = read
    return whole(left), whole(right)


def _ids(cells: list[Any]) -> pa.Array | pa.ChunkedArray:
    """Tuples are the ids of a MultiIndex, and pandas' own scalars need pandas to read them."""
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, tuple) and all(cell is None or len(cell) == len(first) for cell in cells):
        levels = [whole(_ids([cell and cell[level] for cell in cells])) for level in range(len(first))]
        missing = pa.array([cell is None for cell in cells])
        return pa.StructArray.from_arrays(levels, [str(level) for level in range(len(first))], mask=missing)
    if library_of(first) == "pandas":
        import pandas as pd

        return open_source(pd.DataFrame({"id": cells})).read(["id"])[0]
    return _values(cells)


def like_ids(asked: pa.Array, ids: pa.Array) -> pa.Array:
    """Tuples, which were read as structs of numbered fields, take the form of the table's ids."""
    if not pa.types.is_struct(asked.type) or asked.type.names[:1] != ["0"]:
        return asked
    if pa.types.is_struct(ids.type) and ids.type.num_fields == asked.type.num_fields:
        return rearranged(asked, range(ids.type.num_fields), ids.type.names)
    return label_rows(asked).as_array() if is_list(ids.type) else asked
