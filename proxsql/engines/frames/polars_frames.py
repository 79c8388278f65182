"""Polars frames in and out of the table functions."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import polars as pl
import polars.selectors as cs
import pyarrow as pa
from polars.io.plugins import register_io_source

from proxsql.columns.arrow import Column, is_period, is_text
from proxsql.engines.frames.polars_values import to_arrow
from proxsql.engines.frames.source import BATCH_ROWS, Origin, Result, Source, as_arrow
from proxsql.engines.frames.widening import was_widened

_PLAIN_NUMBERS = {pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}


def _frame(data: pa.Table | pa.RecordBatch, result: Result) -> pl.DataFrame:
    """Ids and labels keep the type they came with."""
    batches = data.to_batches() if isinstance(data, pa.Table) else []
    frame = pl.DataFrame(batches[0] if len(batches) == 1 else data)  # a batch crosses in half the time
    for name, origin in result.origins.items():
        if (kind := _dtype(origin)) is not None and kind != frame.get_column(name).dtype:
            is_object = kind == pl.Object
            frame = frame.with_columns(
                pl.Series(name, data[name].to_pylist(), kind) if is_object else frame[name].cast(kind)
            )
    return frame


def _dtype(origin: Origin) -> pl.DataType | None:
    """None leaves it to Arrow's type. An Index holds an Enum as an ordered dictionary, which Polars would not order."""
    source, name = origin
    if isinstance(source, PolarsSource):
        return source.dtype(name)
    if isinstance(source.data, pa.Table) and getattr(source.field(name).type, "ordered", False):
        levels = source.data[name].combine_chunks().dictionary
        return pl.Enum(levels.to_pylist()) if is_text(levels.type) else None
    return None


def _is_unknown_to_polars(origin: Origin) -> bool:
    kind = origin.source.field(origin.name).type
    return is_period(kind) or kind == pa.uuid()


class ArraySource(Source):
    """An array, already wrapped as an Arrow table, whose results are Polars frames."""

    has_names = False

    def lacks(self, origin: Origin) -> bool:
        return _is_unknown_to_polars(origin)

    def deliver(self, result: Result) -> Any:
        return _frame(result.table(), result)

    def with_columns(self, held: Source, filled: Mapping[str, pa.Array]) -> Any:
        return pl.DataFrame(super().with_columns(held, filled))


class PolarsSource(Source):
    def __init__(self, data: pl.DataFrame | pl.LazyFrame) -> None:
        super().__init__(data)
        self.is_lazy = self.can_stream = isinstance(data, pl.LazyFrame)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.data.collect_schema()

    @cached_property
    def columns(self) -> list[str]:
        return self.schema.names() if self.is_lazy else self.data.columns

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.columns)}

    def _select(self, names: Sequence[str]) -> Any:
        """By position, since a name such as "^a$" would be read as a pattern."""
        return self.data if names == self.columns else self.data.select(pl.nth([self._places[name] for name in names]))

    def dtype(self, name: str) -> pl.DataType:
        return self.schema[name] if self.is_lazy else self.data.get_column(name).dtype

    def loaded(self, names: Sequence[str]) -> Source:
        return PolarsSource(self._select(names).collect()) if self.is_lazy else self

    def read(self, names: Sequence[str]) -> list[Column]:
        frame = self.loaded(names).data
        return [to_arrow(frame.get_column(name)) for name in names]

    def read_objects(self, name: str) -> Sequence[Any] | None:
        is_object = not self.is_lazy and self.data.get_column(name).dtype == pl.Object
        return self.data.get_column(name).to_list() if is_object else None

    def read_block(self, names: Sequence[str]) -> Any:
        if len(self.data) > BATCH_ROWS:
            return None
        block = self.data if names == self.columns else self.data[:, [self._places[name] for name in names]]
        return block.to_numpy(order="c") if _PLAIN_NUMBERS.issuperset(map(type, block.dtypes)) else None

    def batches(self, names: Sequence[str], sort_by: str | None = None) -> Generator[pa.Table, None, None]:
        frame = self._select(names)
        frame = frame if sort_by is None else frame.sort(pl.nth(names.index(sort_by)))
        for batch in frame.collect_batches(chunk_size=BATCH_ROWS):
            yield pa.table([to_arrow(column) for column in batch], names)

    def lacks(self, origin: Origin) -> bool:
        return _is_unknown_to_polars(origin)

    def expand(self, on: Any) -> Any:
        return cs.expand_selector(self.schema, on) if cs.is_selector(on) else on

    def field(self, name: str) -> pa.Field:
        if self.dtype(name) == pl.Object:
            return pa.field(name, self.read([name])[0].type)
        return to_arrow(pl.Series(name, dtype=self.dtype(name)).to_frame().to_struct()).type.field(0)

    def threads(self) -> int:
        return pl.thread_pool_size()

    def held(self) -> Source:
        return PolarsSource(self.data.collect()) if self.is_lazy else self

    def with_columns(self, held: Source, filled: Mapping[str, pa.Array]) -> Any:
        columns = []
        for name, values in filled.items():
            new, kind = pl.Series(name, values), self.dtype(name)
            if isinstance(kind, pl.Enum):
                kind = pl.Enum(
                    pl.concat([kind.categories, new.drop_nulls().cast(pl.String)]).unique(maintain_order=True)
                )
            if kind != pl.Object and not was_widened(values.type, self.field(name).type):
                with suppress(pl.exceptions.PolarsError):  # a donor's value may not fit
                    new = new.cast(kind)
            columns.append(new)
        frame = held.data.with_columns(columns)
        return frame.lazy() if self.is_lazy else frame

    def deliver(self, result: Result) -> Any:
        if not self.is_lazy:
            return _frame(result.table(), result)

        def scan(
            columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            for batch in result.batches(True):
                frame = _frame(as_arrow(batch), result)
                if limit is not None:
                    frame, limit = frame.head(limit), limit - len(frame)
                frame = frame if predicate is None else frame.filter(predicate)
                yield frame if columns is None else frame.select(columns)
                if limit is not None and limit <= 0:
                    return

        return register_io_source(scan, schema=_frame(result.schema().empty_table(), result).schema)
