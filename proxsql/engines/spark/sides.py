"""A join's input: a DataFrame cut down to the columns that have a role, and the way from its batches to a `Table`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, FloatType, StringType, StructType

from proxsql.encodings.options import Options
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import Input
from proxsql.errors import ProxsqlError
from proxsql.tables.table import Table, as_rows, one_chunk

_SAMPLE_ROWS = 64
_ROW_BITS = 33  # monotonically_increasing_id is the partition's number, then the row's place in it


@dataclass(frozen=True)
class Reader:
    """Spark sees the columns as id, on0, on1, ..., key0, ..., so no user's name is ever parsed."""

    on: list[str]
    keys: list[str]

    @property
    def on_columns(self) -> list[str]:
        return [f"on{i}" for i in range(len(self.on))]

    def rows(self, data: pa.Table | pa.RecordBatch, options: Options) -> pa.Array:
        return as_rows(_struct(data, self.on_columns, self.on), options)

    def table(self, data: pa.Table, options: Options) -> Table:
        partition = _struct(data, self.keys, self.keys) if self.keys else None
        return Table(self.rows(data, options), one_chunk(data["id"]), partition)


def _struct(data: pa.Table | pa.RecordBatch, columns: list[str], names: list[str]) -> pa.StructArray:
    return pa.StructArray.from_arrays([one_chunk(data[column]) for column in columns], names)


class Side:
    def __init__(self, data: DataFrame, roles: Input) -> None:
        self.reader = Reader(roles.on, [f"key{i}" for i in range(len(roles.partition))])
        self._has_id = roles.id is not None
        names, kinds = data.columns, [field.dataType for field in data.schema]
        chosen = dict(zip([*self.reader.on_columns, *self.reader.keys], [*roles.on, *roles.partition], strict=True))
        if roles.id is not None:
            chosen["id"] = roles.id
        places = {role: names.index(name) for role, name in chosen.items()}
        frame = data.toDF(*(f"c{i}" for i in range(len(names))))
        frame = frame.select([_plain(F.col(f"c{i}"), kinds[i]).alias(role) for role, i in places.items()])
        self.frame = frame if self._has_id else _with_positions(frame)

    @property
    def id_type(self) -> DataType:
        return self.frame.schema["id"].dataType

    @cached_property
    def sample(self) -> pa.Table:
        """A few rows, which show the types, the width and a row's size. It is empty only if no row holds anything."""
        filled = self.frame.dropna(how="all", subset=self.reader.on_columns)
        return filled.limit(_SAMPLE_ROWS).toArrow()

    def count_checking_ids(self) -> int:
        """The number of rows. No one block can see a repeated id, so Spark looks for one."""
        if not self._has_id:
            return self.frame.count()
        id = F.col("id")
        is_bad = id.isNull() | (F.col("count") > 1)
        if isinstance(self.id_type, FloatType | DoubleType):
            is_bad |= F.isnan(id)
        summary = self.frame.groupBy(id).count().agg(F.sum("count"), F.min(F.when(is_bad, F.array(id)))).toArrow()
        count, bad = (column.combine_chunks() for column in summary.columns)
        if not bad.null_count:
            twice = bad.flatten().take([0, 0])
            Table(twice, twice).by_id()  # raises what every engine raises
        return count[0].as_py() or 0


def open_sides(name: str, data: DataFrame, other: Any, keywords: Mapping[str, Any]) -> tuple[list[Side], Options]:
    """One side for a self-join, else two. Names and options are resolved as for any frame, on empty stand-ins."""
    frames = [data] if other is None else [data, other]
    for frame in frames:
        if not isinstance(frame, DataFrame):
            raise ProxsqlError(
                f"expected a Spark DataFrame, got {type(frame).__module__}.{type(frame).__name__}; "
                "convert it with spark.createDataFrame"
            )
        if frame.isStreaming:
            raise ProxsqlError("a streaming DataFrame never has all its rows; join each batch in foreachBatch")
    empty = [pa.table([pa.nulls(0)] * len(frame.columns), frame.columns) for frame in frames]
    call = Call(name, empty[0], None if other is None else empty[1], keywords)
    return [Side(*each) for each in zip(frames, (call.left, call.right), strict=False)], call.options


def _plain(column: Column, kind: DataType) -> Column:
    if kind.typeName() == "vectorudt":
        from pyspark.ml.functions import vector_to_array  # slow to import

        return vector_to_array(column)
    if isinstance(kind, StringType):  # under a collation Spark would group and sort differently from the executors
        return column.cast(StringType())
    # Arrow refuses a NULL struct whose fields may not be NULL.
    return column.cast(kind.toNullable()) if isinstance(kind, StructType) else column


def _with_positions(frame: DataFrame) -> DataFrame:
    """Number the rows from 0. They are stored first, since a second reading may give them in another order."""
    frame = frame.withColumn("id", F.monotonically_increasing_id()).localCheckpoint()
    partition = F.shiftright("id", _ROW_BITS)
    sizes = dict(map(tuple, frame.groupBy(partition).count().collect()))
    starts = accumulate((sizes.get(number, 0) for number in range(max(sizes, default=0))), initial=0)
    return frame.withColumn("id", F.lit(np.fromiter(starts, np.int64))[partition] + F.col("id") % (1 << _ROW_BITS))
