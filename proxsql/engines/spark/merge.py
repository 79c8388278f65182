"""Merging the lists of nearest rows that several tasks found for one row."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, StructType

_LONGEST_ARRAY = 2**31 - 1


def lists_schema(left_id: DataType, right_id: DataType) -> StructType:
    entry = StructType().add("dist", DoubleType()).add("id", right_id)
    return StructType().add("left_id", left_id).add("nearest", ArrayType(entry))


def merge_nearest(lists: DataFrame, k: int, right_id: DataType) -> DataFrame:
    entries = F.flatten(F.collect_list("nearest"))
    if isinstance(right_id, StructType | ArrayType):
        entries = F.transform(
            entries, lambda x: F.struct(x["dist"].alias("dist"), _nulls_last(x["id"], right_id), x["id"].alias("id"))
        )
    merged = lists.groupBy("left_id").agg(F.slice(F.sort_array(entries), 1, min(k, _LONGEST_ARRAY)).alias("nearest"))
    return merged.select("left_id", F.posexplode_outer("nearest").alias("place", "entry")).select(
        "left_id", F.col("entry.id").alias("right_id"), "entry.dist", (F.col("place").cast("long") + 1).alias("rank")
    )


def _nulls_last(value: Column, kind: DataType) -> Column:
    """A key that sorts a nested id as the other engines do; Spark puts a NULL inside one first."""
    key = value
    if isinstance(kind, StructType):
        key = F.struct(*(_nulls_last(value[field.name], field.dataType) for field in kind))
    elif isinstance(kind, ArrayType):
        key = F.transform(value, lambda element: _nulls_last(element, kind.elementType))
    return F.struct(value.isNull(), key)
