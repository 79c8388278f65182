"""DuckDB relations in and out of the Python table functions."""

from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from proxsql.columns.arrow import Column
from proxsql.engines.frames.duckdb_values import as_bits, enum_in_order
from proxsql.engines.frames.source import Result, Source


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class _Stream:
    """A result that is computed anew, batch by batch, each time DuckDB scans it."""

    def __init__(self, result: Result) -> None:
        self._result, self._schema = result, pa.schema(result.columns)

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        batches = (batch.cast(self._schema) for batch in self._result.batches(True))
        return pa.RecordBatchReader.from_batches(self._schema, batches).__arrow_c_stream__()


class RelationSource(Source):
    data: duckdb.DuckDBPyRelation

    @property
    def names(self) -> list[str]:
        return self.data.columns

    def sql_type(self, name: str) -> Any:
        return self.data.types[self.names.index(name)]

    def read(self, names: Sequence[str]) -> list[Column]:
        table = self.data.project(", ".join(map(quoted, names))).to_arrow_table()
        columns = zip(names, table.columns, strict=True)
        return [as_bits(column) if self.sql_type(name).id == "bit" else column for name, column in columns]

    def as_ids(self, ids: pa.Array) -> pa.Array:
        return enum_in_order(ids)

    def field(self, name: str) -> pa.Field:
        return self.data.project(quoted(name)).limit(0).to_arrow_table().schema.field(0)

    def threads(self) -> int:
        return _beside(self.data, "SELECT current_setting('threads')").fetchall()[0][0]

    def deliver(self, result: Result) -> Any:
        if result.grows_as_square:
            next(result.batches(True), None)  # bad input is then an error here, and not in a later query
        relation = _beside(
            self.data, "FROM __proxsql_result", _Stream(result) if result.grows_as_square else result.table()
        )
        columns: list[Any] = [duckdb.ColumnExpression(name) for name in result.columns]
        for position, name in enumerate(result.columns):
            source, column = result.origins.get(name, (None, ""))
            if isinstance(source, RelationSource):  # Arrow has no UUID, ENUM or HUGEINT
                columns[position] = columns[position].cast(source.sql_type(column)).alias(name)
        return relation.project(*columns)


def _beside(relation: duckdb.DuckDBPyRelation, query: str, __proxsql_result: Any = None) -> Any:
    """A relation is the only way to its connection, where DuckDB finds a result among this call's variables."""
    return relation.query("__proxsql_source", query)
