"""DuckDB relations in and out of the Python table functions."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from proxsql.columns.arrow import Column, is_list, is_period, ragged, whole
from proxsql.engines.frames.duckdb_values import as_bits, enum_in_order
from proxsql.engines.frames.source import BATCH_ROWS, Origin, Result, Source, as_arrow
from proxsql.engines.frames.widening import was_widened

HELD_BYTES = 1 << 26
# DuckDB does not name a column's collation, but shows it: each of these is true where = overlooks what the function
# takes away.
_COLLATIONS = {"nfc_normalize": ("'é'", "'e' || chr(769)"), "strip_accents": ("'é'", "'e'"), "lower": ("'A'", "'a'")}


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class _Stream:
    """Batches that are made anew each time DuckDB scans them."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._schema, self._batches = schema, batches

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        batches = (batch.cast(self._schema) for batch in self._batches())
        return pa.RecordBatchReader.from_batches(self._schema, batches).__arrow_c_stream__()


def _spooled(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.Table | _Stream:
    """A large result goes to a temporary file, which lasts as long as the relation over it."""
    first, size = [], 0
    for batch in batches:
        first.append(batch.cast(schema))
        if (size := size + batch.nbytes) > HELD_BYTES:
            break
    else:
        return pa.Table.from_batches(first, schema)
    folder, batches = TemporaryDirectory(prefix="proxsql-"), chain(iter(first), batches)
    del first
    with pa.ipc.new_stream(str(Path(folder.name, "result")), schema) as file:
        for batch in batches:
            file.write_table(pa.Table.from_batches([batch.cast(schema)]), BATCH_ROWS)

    def read() -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(Path(folder.name, "result"))) as file:
            yield from pa.ipc.open_stream(file)

    return _Stream(schema, read)


class RelationSource(Source):
    data: duckdb.DuckDBPyRelation
    can_stream = has_collations = True

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The public way to it, `query` over a Python variable, is closed where external access is."""
        return self.data._con  # type: ignore[attr-defined]

    @cached_property
    def columns(self) -> list[str]:
        return self.data.columns

    @cached_property
    def sql_types(self) -> dict[str, Any]:
        return dict(zip(self.columns, self.data.types, strict=True))

    def _project(self, names: Sequence[str]) -> duckdb.DuckDBPyRelation:
        return self.data.project(", ".join(map(quoted, names)))

    def _with_bits(self, table: pa.Table, names: Sequence[str]) -> list[Column]:
        columns = zip(names, table.columns, strict=True)
        return [as_bits(column) if self.sql_types[name].id == "bit" else column for name, column in columns]

    def read(self, names: Sequence[str]) -> list[Column]:
        return self._with_bits(self._project(names).to_arrow_table(), names) if names else []

    def read_block(self, names: Sequence[str]) -> None:
        return None

    def batches(self, names: Sequence[str], sort_by: str | None = None) -> Generator[pa.Table, None, None]:
        rows = self._project(names) if sort_by is None else self._project(names).order(quoted(sort_by))
        with rows.to_arrow_reader(BATCH_ROWS) as reader:
            for batch in reader:
                yield pa.table(self._with_bits(pa.Table.from_batches([batch]), names), names)

    def as_ids(self, ids: pa.Array) -> pa.Array:
        return enum_in_order(ids)

    def field(self, name: str) -> pa.Field:
        return self._project([name]).limit(0).to_arrow_table().schema.field(0)

    def lacks(self, origin: Origin) -> bool:
        return is_period(origin.source.field(origin.name).type)

    def collation(self, name: str) -> Callable[[pa.Array], pa.Array] | None:
        kind = str(self.sql_types[name])
        if kind not in ("VARCHAR", "VARCHAR[]"):
            return None
        text = f"(SELECT {quoted(name)}{'[1]' * kind.endswith(']')} FROM __proxsql_source LIMIT 0)"
        tests = ", ".join(f"cast_to_type({a}, {text}) = {b}" for a, b in _COLLATIONS.values())
        [found] = self.data.query("__proxsql_source", f"SELECT {tests}").fetchall()  # type: ignore[union-attr]
        functions = [function for function, applies in zip(_COLLATIONS, found, strict=True) if applies]
        return partial(_collated, functions) if functions else None

    def threads(self) -> int:
        return self.connection.sql("SELECT current_setting('threads')").fetchall()[0][0]

    def held(self) -> Source:
        return RelationSource(self.data.materialize())  # type: ignore[attr-defined]

    def with_columns(self, held: Source, filled: Mapping[str, pa.Array]) -> Any:
        """The other columns never leave DuckDB."""
        if not filled:
            return held.data
        kinds = {}
        for name, values in filled.items():
            kind = self.sql_types[name]
            is_level = kind.id != "enum" or set(values.drop_null().unique().to_pylist()) <= set(kind.children[0][1])
            if is_level and not was_widened(values.type, self.field(name).type):
                kinds[name] = kind
        new = self.relation_of(pa.table(dict(filled)), list(filled), kinds)
        columns = ", ".join(f"{'new' if name in filled else 'old'}.{quoted(name)}" for name in self.columns)
        return held.data.set_alias("old").join(new.set_alias("new"), how="positional").project(columns)

    def deliver(self, result: Result) -> Any:
        if result.grows_as_square:
            next(result.batches(True), None)  # bad input is then an error here, and not in a later query
            rows = _Stream(result.schema(), lambda: map(as_arrow, result.batches(True)))
        elif result.in_parts:  # a connection runs one query at a time, so the input cannot wait for the result's
            rows = _spooled(result.schema(), map(as_arrow, result.batches(True)))
        else:
            rows = result.table()
        origins = result.origins.items()
        kinds = {
            name: source.sql_types[column] for name, (source, column) in origins if isinstance(source, RelationSource)
        }
        return self.relation_of(rows, list(result.columns), kinds)

    def relation_of(self, rows: Any, names: Sequence[str], kinds: dict[str, Any]) -> duckdb.DuckDBPyRelation:
        """Arrow has no UUID, ENUM or HUGEINT, so columns are cast back to their `kinds`."""
        columns = [
            f"CAST(#{place} AS {kinds[name]}) AS {quoted(name)}" if name in kinds else f"#{place} AS {quoted(name)}"
            for place, name in enumerate(names, 1)
        ]
        return self.connection.from_arrow(rows).project(", ".join(columns))


def _collated(functions: Sequence[str], texts: pa.Array) -> pa.Array:
    """Texts that are equal just where a collation says so. Other values stay as they are."""
    texts = whole(texts)
    if is_list(texts.type):
        lists = ragged(texts)
        return lists._replace(values=_collated(functions, lists.values)).as_array()
    if texts.type not in (pa.string(), pa.large_string()):
        return texts
    call = "".join(f"{function}(" for function in functions) + "text" + ")" * len(functions)
    with duckdb.connect() as idle:  # the relation's own connection may be in the middle of reading it
        return whole(idle.from_arrow(pa.table({"text": texts})).project(call).to_arrow_table().column(0))
