"""Fitting once, from summaries that the executors make and add up."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from proxsql.encodings.base import InMemory, Options
from proxsql.engines.spark.sides import Side
from proxsql.errors import ProxsqlError
from proxsql.runtime.workers import Workers

_TREE_FROM_ROWS = 10_000_000  # such a table may have too many partitions for the driver to add up
_TOTALS_ON_THE_DRIVER = 16


def _sum(parts: Iterable[Any]) -> Any:
    """None stands for no rows, and a `ProxsqlError` for bad ones."""
    total = None
    try:
        for part in parts:
            if isinstance(part, ProxsqlError):
                return part
            total = part if total is None else total if part is None else total + part
    except ProxsqlError as error:
        return error
    return total


def _packed(total: Any) -> pa.RecordBatch:
    return pa.record_batch({"total": [pickle.dumps(total)]})


def _unpacked(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(total.as_py()) for batch in batches for total in batch["total"])


@dataclass(frozen=True)
class OnCluster:
    """`Batches` for a side's rows, which stay on the executors."""

    side: Side
    options: Options

    @property
    def name(self) -> str:
        return self.side.reader.name

    @cached_property
    def sample(self) -> pa.Array:
        return InMemory(self.side.reader.rows(self.side.sample, self.options), Workers()).sample

    def reduce(self, summarise: Callable[[pa.Array], Any]) -> Any:
        """Bad input on an executor is raised here as itself."""
        reader, options = self.side.reader, self.options

        def on_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield _packed(_sum(summarise(reader.rows(batch, options)) for batch in batches))

        def on_totals(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield _packed(_sum(_unpacked(batches)))

        totals = self.side.frame.select(reader.on_columns).mapInArrow(on_rows, "total binary")
        if (self.side.count or self.side.frame.count()) >= _TREE_FROM_ROWS:
            totals = totals.repartition(_TOTALS_ON_THE_DRIVER).mapInArrow(on_totals, "total binary")
        total = _sum(_unpacked(totals.toArrow().to_batches()))
        if isinstance(total, ProxsqlError):
            raise total
        return summarise(reader.rows(self.side.sample[:0], options)) if total is None else total
