"""A join with a small table: every executor gets it whole, and the large one is searched where it lies."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from proxsql.engines.spark.search import Search


def search_broadcast(
    large: DataFrame, small: DataFrame, small_is_left: bool, search: Search, schema: StructType, block_rows: int
) -> DataFrame:
    shared = small.toArrow()  # it travels with the function, which Spark broadcasts; Connect has no other way

    def on_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for block in _blocks(batches, block_rows):
            yield from search([shared, block] if small_is_left else [block, shared])

    return large.mapInArrow(on_partition, schema)


def _blocks(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        rows = pa.Table.from_batches(held)
        while len(rows) >= size:
            yield rows[:size]
            rows = rows[size:]
        held = rows.to_batches()
    if sum(map(len, held)):
        yield pa.Table.from_batches(held)
