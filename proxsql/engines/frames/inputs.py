"""Choosing a frame's adapter, and reading its columns in the roles that a call gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.columns.names import find_column
from proxsql.encodings.options import Options
from proxsql.engines.frames.source import PandasSource, Source, numpy_table
from proxsql.errors import ProxsqlError
from proxsql.tables.table import Table, as_rows, one_chunk


def library_of(data: Any) -> str:
    """The package that a frame's class comes from, found without importing any."""
    packages = [kind.__module__.partition(".")[0].lstrip("_") for kind in type(data).__mro__]
    return next((each for each in packages if each in ("polars", "duckdb", "pandas", "pyspark")), "")


def open_source(data: Any, *, by_column: bool = False) -> Source:
    library = library_of(data)
    if isinstance(data, np.ndarray):
        from proxsql.engines.frames.polars_frames import NumpySource

        return NumpySource(numpy_table(data, by_column))
    if library == "polars" and hasattr(data, "collect_schema"):
        from proxsql.engines.frames.polars_frames import PolarsSource

        return PolarsSource(data)
    if library == "duckdb" and hasattr(data, "columns"):
        from proxsql.engines.frames.relations import RelationSource

        return RelationSource(data)
    if library == "pandas" and hasattr(data, "columns"):
        return PandasSource(data)
    if not library and hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.ChunkedArray):
        return Source(data if isinstance(data, pa.Table) else pa.table(data))
    raise ProxsqlError(
        f"cannot read a {type(data).__name__}; give a Polars or pandas frame, a DuckDB relation, a PyArrow table "
        "or a 2-D NumPy array"
    )


def _is_name(given: Any) -> bool:
    return isinstance(given, str | int | np.integer)


def column_names(given: Any, known: Sequence[str]) -> list[str]:
    """One name or several, each resolved against the frame's."""
    wanted = [given] if _is_name(given) else given
    if not hasattr(wanted, "__iter__") or not all(map(_is_name, wanted)) or not len(wanted):
        raise ProxsqlError(f"{given!r} is not a column name or a list of column names")
    names = [find_column(str(name), known) for name in wanted]
    for name in names:
        if known.count(name) > 1 or names.count(name) > 1:
            raise ProxsqlError(f"the column {name!r} appears twice")
    return names


@dataclass(frozen=True)
class Input:
    """A frame with its columns' roles. `label` is a column's name, or the values themselves."""

    source: Source
    on: list[str]
    id: str | None
    partition: list[str]
    label: str | pa.Array | None

    @staticmethod
    def of(
        source: Source, options: Options, on: Any, id: Any, partition_by: Any, label: Any, spare: Any = None
    ) -> "Input":
        """By default `on` is a fitted model's columns, or every column with no other role. `spare` is another role."""
        names = source.names

        def one(given: Any) -> str:
            if not _is_name(given):
                raise ProxsqlError(f"{given!r} is not the name of one column")
            return column_names(given, names)[0]

        id = None if id is None else one(id)
        partition = [] if partition_by is None else column_names(partition_by, names)
        if label is not None:
            label = one(label) if _is_name(label) else _values(label)
        if on is None and options.model is not None and options.model.fitted:
            on = options.model.names
        if on is None:
            taken = {id, *partition, *(role for role in (label, spare) if isinstance(role, str))}
            if not (on := [name for name in names if name not in taken]):
                raise ProxsqlError("there are no columns left to compare")
        return Input(source, column_names(source.expand(on), names), id, partition, label)

    def read(self, options: Options) -> Table:
        roles = [*self.on, self.id, *self.partition, self.label]
        names = list(dict.fromkeys(name for name in roles if isinstance(name, str)))
        columns = dict(zip(names, self.source.read(names), strict=True))
        count = len(columns[self.on[0]])

        def struct(parts: list[str]) -> pa.Array:
            arrays = [one_chunk(columns[name]) for name in parts]
            metadata = [
                self.source.field(name).metadata if pa.types.is_dictionary(array.type) else None
                for name, array in zip(parts, arrays, strict=True)
            ]
            fields = [
                pa.field(*each)
                for each in zip(parts, (a.type for a in arrays), [True] * len(parts), metadata, strict=True)
            ]
            return pa.StructArray.from_arrays(arrays, fields=fields)

        label = one_chunk(columns[self.label]) if isinstance(self.label, str) else self.label
        if label is not None and len(label) != count:
            raise ProxsqlError(f"got {len(label)} labels for {count} rows")
        return Table(
            as_rows(struct(self.on), options),
            pa.array(np.arange(count)) if self.id is None else self.source.as_ids(one_chunk(columns[self.id])),
            struct(self.partition) if self.partition else None,
            label,
        )


def _values(given: Any) -> pa.Array:
    try:
        return whole(
            pa.chunked_array(given) if hasattr(given, "__arrow_c_stream__") else pa.array(given, from_pandas=True)
        )
    except (pa.ArrowException, TypeError, ValueError):
        raise ProxsqlError(f"{type(given).__name__} is neither a column name nor a value for each row") from None


def read_pairs(pairs: Any) -> tuple[pa.Array, pa.Array]:
    """Ids from a frame with left_id and right_id, or from a list of pairs."""
    if isinstance(pairs, list | tuple | np.ndarray):
        if not all(isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2 for pair in pairs):
            raise ProxsqlError("pairs must be a list of (left_id, right_id), or a frame with those columns")
        return _values([pair[0] for pair in pairs]), _values([pair[1] for pair in pairs])
    source = open_source(pairs)
    left, right = source.read(column_names(["left_id", "right_id"], source.names))
    return whole(left), whole(right)
