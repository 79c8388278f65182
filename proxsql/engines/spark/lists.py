"""DataFrames of `left_id` and `nearest`: a row's neighbours, nearest first, as (dist, id) and perhaps a value."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, StructField, StructType

from proxsql.columns.arrow import fields, ragged
from proxsql.engines.spark.sessions import arrow_schema
from proxsql.engines.spark.sides import Side
from proxsql.operations.votes import Lists
from proxsql.search.collect import NO_NEIGHBOUR

_LONGEST_ARRAY = 2**31 - 1

Answer = Callable[[pa.RecordBatch, Lists, Mapping[str, pa.Array]], Sequence[np.ndarray | pa.Array]]
"""New columns from a batch, its lists, and the fields of their entries, which `Lists.right` numbers."""


def lists_schema(left: Side, right: Side) -> StructType:
    entry = StructType().add("dist", DoubleType()).add("id", right.type_of("id"))
    if "value" in right.frame.columns:
        entry = entry.add("value", right.type_of("value"))
    return StructType().add("left_id", left.type_of("id")).add("nearest", ArrayType(entry))


def _first(entries: Column, k: int) -> Column:
    return F.slice(entries, 1, min(k, _LONGEST_ARRAY)).alias("nearest")


def merged(lists: DataFrame, k: int, right_id: DataType) -> DataFrame:
    """One list for each row, from those that several tasks found."""
    entries = F.flatten(F.collect_list("nearest"))
    if isinstance(right_id, StructType | ArrayType):
        keyed = F.transform(entries, lambda x: F.struct(x["dist"], _nulls_last(x["id"], right_id), x.alias("entry")))
        return lists.groupBy("left_id").agg(_first(F.sort_array(keyed)["entry"], k))
    return lists.groupBy("left_id").agg(_first(F.sort_array(entries), k))


def _nulls_last(value: Column, kind: DataType) -> Column:
    """A key that sorts a nested id as the other engines do; Spark puts a NULL inside one first."""
    key = value
    if isinstance(kind, StructType):
        key = F.struct(*(_nulls_last(value[field.name], field.dataType) for field in kind))
    elif isinstance(kind, ArrayType):
        key = F.transform(value, lambda element: _nulls_last(element, kind.elementType))
    return F.struct(value.isNull(), key)


def without_own(lists: DataFrame, k: int) -> DataFrame:
    """A self-join's lists, from lists of k + 1 among rows that include the left ones."""
    return lists.select("left_id", _first(F.filter("nearest", lambda x: ~x["id"].eqNullSafe(F.col("left_id"))), k))


def as_pairs(lists: DataFrame) -> DataFrame:
    return lists.select("left_id", F.posexplode_outer("nearest").alias("place", "entry")).select(
        "left_id", F.col("entry.id").alias("right_id"), "entry.dist", (F.col("place").cast("long") + 1).alias("rank")
    )


def answered(lists: DataFrame, answer: Answer, columns: Sequence[StructField], keep: Sequence[str] = ()) -> DataFrame:
    """`left_id`, the columns to keep, and the answer's; NaN becomes NULL."""
    names = ["left_id", *keep]
    schema = StructType([*(lists.schema[name] for name in names), *columns])
    in_arrow = arrow_schema(schema, lists)

    def on_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            offsets, entries, _ = ragged(batch["nearest"])
            sizes, parts = np.diff(offsets), fields(entries)
            empty = offsets[:-1][sizes == 0]
            found = Lists(
                np.append(0, np.maximum(sizes, 1).cumsum()),
                np.insert(np.arange(len(entries)), empty, NO_NEIGHBOUR),
                np.insert(parts["dist"].to_numpy(), empty, np.nan),
            )
            new = [
                pa.array(each, from_pandas=True) if isinstance(each, np.ndarray) else each
                for each in answer(batch, found, parts)
            ]
            yield pa.record_batch([*batch.select(names).columns, *new], in_arrow)

    return lists.mapInArrow(on_partition, schema)
