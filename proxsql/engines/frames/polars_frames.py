"""Polars frames in and out of the table functions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl
import polars.selectors as cs
import pyarrow as pa
from polars.io.plugins import register_io_source

from proxsql.columns.arrow import Column
from proxsql.engines.frames.polars_values import to_arrow
from proxsql.engines.frames.source import Result, Source


def _frame(data: pa.Table | pa.RecordBatch, result: Result) -> pl.DataFrame:
    """Ids and labels keep the type they came with."""
    frame = pl.DataFrame(data)
    kinds = {
        name: source.schema[column]
        for name, (source, column) in result.origins.items()
        if isinstance(source, PolarsSource)
    }
    changed = {name: kind for name, kind in kinds.items() if frame.schema[name] != kind}
    return frame.cast(changed) if changed else frame  # type: ignore[arg-type]


class NumpySource(Source):
    """An array, already wrapped as an Arrow table, whose results are Polars frames."""

    def deliver(self, result: Result) -> Any:
        return _frame(result.table(), result)


class PolarsSource(NumpySource):
    def __init__(self, data: pl.DataFrame | pl.LazyFrame) -> None:
        super().__init__(data)
        self.is_lazy = isinstance(data, pl.LazyFrame)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.data.collect_schema()

    @property
    def names(self) -> list[str]:
        return self.schema.names()

    def read(self, names: Sequence[str]) -> list[Column]:
        frame = self.data
        if self.is_lazy:  # by position, since a name such as "^a$" would be read as a pattern
            frame = frame.select(pl.nth([self.names.index(name) for name in names])).collect()
        return [to_arrow(frame.get_column(name)) for name in names]

    def expand(self, on: Any) -> Any:
        return cs.expand_selector(self.schema, on) if cs.is_selector(on) else on

    def field(self, name: str) -> pa.Field:
        return to_arrow(pl.Series(name, dtype=self.schema[name]).to_frame().to_struct()).type.field(0)

    def threads(self) -> int:
        return pl.thread_pool_size()

    def deliver(self, result: Result) -> Any:
        if not self.is_lazy:
            return super().deliver(result)

        def scan(
            columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            for batch in result.batches(True):
                frame = _frame(batch, result)
                if limit is not None:
                    frame, limit = frame.head(limit), limit - len(frame)
                frame = frame if predicate is None else frame.filter(predicate)
                yield frame if columns is None else frame.select(columns)
                if limit is not None and limit <= 0:
                    return

        return register_io_source(scan, schema=_frame(pa.schema(result.columns).empty_table(), result).schema)
