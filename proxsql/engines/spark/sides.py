"""A call's input: a DataFrame cut down to the columns that have a role, and the way from its batches to a `Table`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, FloatType, NumericType, StringType, StructType

from proxsql.encodings.base import Options
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.reading import Input
from proxsql.engines.frames.roles import is_name
from proxsql.engines.spark.collations import refuse_collated_elements, with_one_spelling
from proxsql.errors import ProxsqlError
from proxsql.tables.table import Table, as_rows, id_order, one_chunk

_SAMPLE_ROWS = 64
_ROW_BITS = 33  # monotonically_increasing_id is the partition's number, then the row's place in it


@dataclass(frozen=True)
class Reader:
    """Spark sees the columns as id, on0, ..., key0, ..., condition0, ... and value, so no user's name is parsed."""

    on: list[str]
    keys: list[str]
    conditions: list[str]
    name: str  # of the one compared column, for messages

    @property
    def on_columns(self) -> list[str]:
        return _numbered("on", self.on)

    @property
    def condition_columns(self) -> list[str]:
        return _numbered("condition", self.conditions)

    def rows(self, data: pa.Table | pa.RecordBatch, options: Options) -> pa.Array:
        return as_rows(_struct(data, self.on_columns, self.on), options)

    def table(self, data: pa.Table, options: Options) -> Table:
        return Table(
            self.rows(data, options),
            one_chunk(data["id"]),
            _struct(data, self.keys, self.keys) if self.keys else None,
            one_chunk(data["value"]) if "value" in data.column_names else None,
            extras={
                name: one_chunk(data[each]) for name, each in zip(self.conditions, self.condition_columns, strict=True)
            },
            name=self.name,
        )


def _numbered(role: str, names: Any) -> list[str]:
    return [f"{role}{i}" for i in range(len(names))]


def _struct(data: pa.Table | pa.RecordBatch, columns: list[str], names: list[str]) -> pa.StructArray:
    return pa.StructArray.from_arrays([one_chunk(data[column]) for column in columns], names)


@dataclass(frozen=True, eq=False)
class Side:
    frame: DataFrame  # the columns that a search reads; a `value` travels with each row to those whose neighbour it is
    reader: Reader
    given: DataFrame  # the id as it was given, and the kept columns as kept0, ...
    id_note: str = ""
    count: int = 0  # of rows, once they are `counted`

    def type_of(self, column: str) -> DataType:
        return self.frame.schema[column].dataType

    @cached_property
    def sample(self) -> pa.Table:
        """A few rows, which show the types, the width and a row's size. It is empty only if no row holds anything."""
        filled = self.frame.dropna(how="all", subset=self.reader.on_columns)
        return filled.limit(_SAMPLE_ROWS).toArrow()

    def with_rows(self, frame: DataFrame, count: int | None = None) -> "Side":
        return replace(self, frame=frame, count=frame.count() if count is None else count)

    def counted(self) -> "Side":
        """No one block can see a repeated id, so Spark looks for one."""
        id = F.col("id")
        is_bad = id.isNull() | (F.col("count") > 1)
        if isinstance(self.type_of("id"), FloatType | DoubleType):
            is_bad |= F.isnan(id)
        summary = self.given.groupBy(id).count().agg(F.sum("count"), F.min(F.when(is_bad, F.array(id)))).toArrow()
        count, bad = (column.combine_chunks() for column in summary.columns)
        if not bad.null_count:
            id_order(bad.flatten().take([0, 0]), self.id_note)  # raises what every engine raises
        return replace(self, count=count[0].as_py() or 0)

    def kept(self, names: Mapping[int, str], id: str) -> DataFrame:
        """The id under a new name, with the kept columns at these places under theirs."""
        columns = [F.col(f"kept{place}").alias(name) for place, name in names.items()]
        return self.given.select(_plain(F.col("id"), self.given.schema["id"].dataType).alias(id), *columns)


def open_call(
    name: str, data: DataFrame, other: Any, keywords: Mapping[str, Any], label: Any = None
) -> tuple[list[Side], Call]:
    """One side for a self-join, else two. Names and options are resolved as for any frame, on empty stand-ins."""
    frames = [data] if other is None else [data, other]
    for frame in frames:
        if not isinstance(frame, DataFrame):
            raise ProxsqlError(
                f"expected a Spark DataFrame, got {type(frame).__module__}.{type(frame).__name__}; "
                "convert its rows with spark.createDataFrame"
            )
        if frame.isStreaming:
            raise ProxsqlError("a streaming DataFrame never has all its rows; join each batch in foreachBatch")
    if label is not None and not is_name(label):
        raise ProxsqlError("a Spark DataFrame's rows have no order to pair values with; give a column's name")
    empty = [_stand_in(frame) for frame in frames]
    call = Call(name, empty[0], None if other is None else empty[1], keywords, label)
    chosen = [_in_roles(frame, roles) for frame, roles in zip(frames, call.inputs, strict=True)]
    readers = [_reader(roles) for roles in call.inputs]
    refuse_collated_elements(chosen, readers[0].on_columns[0], call.options)
    spelt = with_one_spelling(chosen, readers[0].keys + readers[0].condition_columns)
    sides = []
    for frame, searched, reader, roles in zip(chosen, spelt, readers, call.inputs, strict=True):
        kept = _numbered("kept", roles.keep)
        plain = [_plain(F.col(each.name), each.dataType).alias(each.name) for each in searched.drop(*kept).schema]
        sides.append(Side(searched.select(plain), reader, frame.select("id", *kept), roles.id_note))
    return sides, call


def _stand_in(frame: DataFrame) -> pa.Table:
    kinds = [pa.int64() if isinstance(field.dataType, NumericType) else pa.null() for field in frame.schema]
    return pa.table([pa.nulls(0, kind) for kind in kinds], frame.columns)


def _reader(roles: Input) -> Reader:
    name = roles.on[0] if len(roles.on) == 1 else ""
    return Reader(list(roles.paired_as or roles.on), _numbered("key", roles.partition), list(roles.conditions), name)


def _in_roles(data: DataFrame, roles: Input) -> DataFrame:
    lists = {"on": roles.on, "key": roles.partition, "condition": roles.conditions.values(), "kept": roles.keep}
    chosen = {f"{role}{i}": name for role, names in lists.items() for i, name in enumerate(names)}
    chosen |= {role: name for role, name in (("id", roles.id), ("value", roles.label)) if isinstance(name, str)}
    places = {name: place for place, name in enumerate(data.columns)}
    frame = data.toDF(*_numbered("c", data.columns))
    frame = frame.select([F.col(f"c{places[name]}").alias(role) for role, name in chosen.items()])
    return frame if roles.id is not None else _with_positions(frame)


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
