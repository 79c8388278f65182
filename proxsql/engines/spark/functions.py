"""The scalar measures as Arrow UDFs."""

from collections.abc import Callable

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.functions import arrow_udf
from pyspark.sql.types import DoubleType

from proxsql.engines.spark.sessions import session
from proxsql.engines.spark.shipping import pack_measure, unpack_measure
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
    name, measure, similarity = function.name, pack_measure(function.measure), function.similarity

    def compare(*columns: pa.Array) -> pa.Array:
        return evaluate_positional(Function(name, unpack_measure(measure), similarity), columns)

    return compare
