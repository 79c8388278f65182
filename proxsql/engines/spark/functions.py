"""The scalar measures as Arrow UDFs."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql.functions import arrow_udf
from pyspark.sql.types import DoubleType

from proxsql.columns.arrow import Ragged, ragged
from proxsql.engines.spark.sessions import session
from proxsql.maths import registry
from proxsql.maths.model import Function
from proxsql.rowwise.scalar import evaluate_positional


def register(spark: SparkSession | None = None) -> SparkSession:
    """Give a session, by default `session()`, every measure declared so far, and return it."""
    spark = spark or session()
    for function in registry.functions():
        spark.udf.register(function.name, arrow_udf(_on_columns(function), DoubleType()))  # type: ignore[call-overload]
    return spark


def _on_columns(function: Function) -> Callable[..., pa.Array]:
    def compare(*columns: pa.Array) -> pa.Array:
        return evaluate_positional(function, [_plain(column) for column in columns])

    return compare


def _plain(column: pa.Array) -> pa.Array:
    """Spark ML's vectors, dense or sparse, as lists."""
    if not pa.types.is_struct(column.type) or column.type.names != ["type", "size", "indices", "values"]:
        return column
    kinds, sizes, indices, values = column.flatten()
    if not pc.any(pc.equal(kinds, 0)).as_py():
        return values
    values, indices = ragged(values), ragged(indices)
    is_sparse, stored = kinds.fill_null(1).to_numpy() == 0, np.diff(values.offsets)
    offsets = np.append(0, np.cumsum(np.where(is_sparse, sizes.fill_null(0).to_numpy(), stored)))
    positions = np.arange(len(values.values)) - np.repeat(values.offsets[:-1], stored)
    positions[np.repeat(is_sparse, stored)] = indices.values.to_numpy()
    dense = np.zeros(offsets[-1])
    dense[np.repeat(offsets[:-1], stored) + positions] = values.values.to_numpy()
    return Ragged(offsets, pa.array(dense), values.present).as_array()
