"""A join of large tables: rows are packed into cells, and each cell is copied to the tasks that need it.

A cell travels as Arrow bytes, so Spark converts a row once however many tasks it goes to.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, LongType, StructType

from proxsql.engines.spark.layouts import Layout, layout_for
from proxsql.engines.spark.search import REPORTED_HERE, Search
from proxsql.engines.spark.sessions import arrow_schema
from proxsql.engines.spark.sides import Side

_PIECE_BYTES = 1 << 20  # Spark buffers whole rows, so a cell goes in small pieces
_PIECES = (
    StructType().add("side", "long").add("cell", "long").add("tasks", ArrayType(LongType())).add("piece", "binary")
)


def search_shuffled(
    sides: Sequence[Side], search: Search, schema: StructType, block_rows: int, cores: int
) -> DataFrame:
    frames, bucket_counts = _in_buckets(sides, block_rows)
    layouts = [layout_for(each, block_rows) for each in bucket_counts]
    pieces = reduce(DataFrame.union, [_pack(frame, side, layouts) for side, frame in enumerate(frames)])
    copies = pieces.select("side", "cell", "piece", F.posexplode("tasks").alias("copy", "task"))
    empty = [arrow_schema(side.frame.schema, side.frame).empty_table() for side in sides]

    def on_task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tables: list[list[pa.Table]] = [[] for _ in empty]
        cells = []
        for batch in batches:
            for side, cell, piece, copy in zip(*batch.select(["side", "cell", "piece", "copy"]).columns, strict=True):
                rows = pa.ipc.open_stream(piece.as_buffer()).read_all()
                tables[side.as_py()].append(rows)
                cells.append(np.full(len(rows), cell.as_py() if copy.as_py() else REPORTED_HERE))
        if tables[0]:
            blocks = [pa.concat_tables(parts or [none]) for parts, none in zip(tables, empty, strict=True)]
            yield from search(blocks, np.concatenate(cells) if len(blocks) == 1 else None)

    # Spark would size partitions by their bytes, which say little of their work, and hashing would fill them unevenly.
    setting = copies.sparkSession.conf.get("spark.sql.shuffle.partitions") or ""  # some hosts allow "auto"
    most = max(int(setting) if setting.isdecimal() else 0, 8 * cores)
    partitions = min(sum(layout.tasks for layout in layouts), most)
    copies = copies.withColumn("partition", (F.col("task") % partitions).cast("int"))
    grouped = copies.repartitionById(partitions, "partition").groupBy("partition", "task")
    return grouped.applyInArrow(on_task, schema)


def _in_buckets(sides: Sequence[Side], block_rows: int) -> tuple[list[DataFrame], list[list[int]]]:
    """Equal keys share a bucket, and buckets never meet. Also each bucket's rows in each table."""
    keys, counts = sides[0].reader.keys, [side.count for side in sides]
    if not keys:
        return [side.frame.withColumn("bucket", F.lit(0)) for side in sides], [counts]
    number = 2 * max(counts) // block_rows + 1  # half full on average, so that few need cutting up
    common = reduce(DataFrame.union, [side.frame.select(keys) for side in sides]).schema  # equal keys must hash alike
    hashed = F.xxhash64(*(F.col(key.name).cast(key.dataType) for key in common))
    matches_nothing = reduce(Column.__or__, map(F.isnull, keys))
    bucket = F.pmod(F.when(matches_nothing, F.hash("id")).otherwise(hashed), F.lit(number)).cast("int")
    frames = [side.frame.withColumn("bucket", bucket) for side in sides]
    sizes = [dict(map(tuple, frame.groupBy("bucket").count().collect())) for frame in frames]
    return frames, [[each.get(bucket, 0) for each in sizes] for bucket in range(number)]


def _pack(frame: DataFrame, side: int, layouts: Sequence[Layout]) -> DataFrame:
    first_tasks = list(accumulate((layout.tasks for layout in layouts), initial=0))
    schema = arrow_schema(_PIECES, frame)

    def on_cell(key: tuple[pa.Scalar, ...], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        bucket, cell = (part.as_py() for part in key)
        tasks = [first_tasks[bucket] + task for task in layouts[bucket].tasks_of(side, cell)]
        for batch in batches:
            rows = batch.drop_columns(["bucket", "cell"])
            step = max(len(rows) * _PIECE_BYTES // max(rows.nbytes, 1), 1)
            for first in range(0, len(rows), step):
                yield pa.record_batch([[side], [cell], [tasks], [_as_bytes(rows.slice(first, step))]], schema)

    # A row's cell follows from its id alone, so a retried task deals the same rows.
    cells = F.lit(np.array([layout.cells(side) for layout in layouts], np.int64))[F.col("bucket")]
    frame = frame.withColumn("cell", F.pmod(F.xxhash64("id"), cells))
    return frame.groupBy("bucket", "cell").applyInArrow(on_cell, _PIECES)


def _as_bytes(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return sink.getvalue().to_pybytes()
