"""Fitting once, from summaries that the executors make and add up."""

import operator
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from proxsql.encodings.base import InMemory
from proxsql.encodings.options import Options
from proxsql.engines.spark.sides import Side
from proxsql.errors import ProxsqlError
from proxsql.runtime.workers import Workers


def aggregate(
    side: Side, options: Options, summarise: Callable[[pa.Array, Options], Any], add: Callable[[Any, Any], Any]
) -> Any:
    """The sum of the summaries of all batches of rows. Bad input on an executor is raised here as itself."""
    reader = side.reader

    def on_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        total = None
        try:
            for batch in batches:
                total = combine(total, summarise(reader.rows(batch, options), options))
        except ProxsqlError as error:
            total = error
        yield pa.record_batch({"total": [pickle.dumps(total)]})

    def combine(a: Any, b: Any) -> Any:
        if b is None or isinstance(a, ProxsqlError):
            return a
        return b if a is None or isinstance(b, ProxsqlError) else add(a, b)

    totals = side.frame.select(reader.on_columns).mapInArrow(on_partition, "total binary").rdd
    total = totals.map(lambda row: pickle.loads(row.total)).treeAggregate(None, combine, combine)
    if isinstance(total, ProxsqlError):
        raise total
    return summarise(reader.rows(side.sample[:0], options), options) if total is None else total


@dataclass(frozen=True)
class OnCluster:
    """`Batches` for a side's rows, which stay on the executors."""

    side: Side
    options: Options

    @property
    def name(self) -> str:
        return self.side.reader.on[0] if len(self.side.reader.on) == 1 else ""

    @cached_property
    def sample(self) -> pa.Array:
        return InMemory(self.side.reader.rows(self.side.sample, self.options), Workers()).sample

    def reduce(self, summarise: Callable[[pa.Array], Any]) -> Any:
        return aggregate(self.side, self.options, lambda rows, _: summarise(rows), operator.add)
