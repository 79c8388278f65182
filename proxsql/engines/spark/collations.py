"""Making keys equal on the executors, which compare bytes, where Spark's `=` says that they are."""

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, StringType

from proxsql.encodings.base import Options
from proxsql.encodings.sparse_inputs import takes_sets
from proxsql.errors import ProxsqlError


def _is_collated(kind: DataType) -> bool:
    return isinstance(kind, StringType) and not kind.isUTF8BinaryCollation()


def with_one_spelling(frames: Sequence[DataFrame], keys: Sequence[str]) -> Sequence[DataFrame]:
    """Each key as the least of its spellings in any of the frames. A collation on one side applies to both."""
    for key in keys:
        kinds = [frame.schema[key].dataType for frame in frames]
        collated = next(filter(_is_collated, kinds), None)
        if collated is None or not all(isinstance(kind, StringType) for kind in kinds):
            continue
        frames = [frame.withColumn(key, F.col(key).cast(collated)) for frame in frames]
        spellings = reduce(DataFrame.union, [frame.select(key) for frame in frames])
        least = spellings.groupBy(key).agg(F.min(F.col(key).cast("binary")).cast("string").alias("least"))
        frames = [frame.join(least, key, "left").drop(key).withColumnRenamed("least", key) for frame in frames]
    return frames


def refuse_collated_elements(frames: Sequence[DataFrame], column: str, options: Options) -> None:
    for kind in (frame.schema[column].dataType for frame in frames):
        if isinstance(kind, ArrayType) and _is_collated(kind.elementType) and takes_sets(options):
            raise ProxsqlError(
                f"the sets are {kind.simpleString()}, and their elements would be compared by their bytes; "
                "put them in one spelling first, as with transform(tags, x -> lower(x))::array<string>"
            )
