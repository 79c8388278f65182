"""A Spark session for those who have none, and asking any session, classic or Connect, about itself."""

import os
import sys
from contextlib import suppress

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

_LOCAL = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.memory": "2g",
    "spark.sql.shuffle.partitions": "8",
}


def session(master: str = "local[2]", config: dict[str, str] | None = None) -> SparkSession:
    """The running session, or else a new one on this machine that listens only on loopback and has no web UI."""
    with suppress(PySparkException):
        return SparkSession.active()
    if "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ:  # the cluster has been chosen
        return SparkSession.builder.getOrCreate()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # the python3 on PATH may lack proxsql
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return SparkSession.builder.master(master).appName("proxsql").config(map={**_LOCAL, **(config or {})}).getOrCreate()


def arrow_schema(schema: StructType, frame: DataFrame) -> pa.Schema:
    """The Arrow types that the frame's session expects back from a function."""
    large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes") or ""
    return to_arrow_schema(schema, timezone="UTC", prefers_large_types=large.lower() == "true")


def cores_of(spark: SparkSession) -> int:
    """The default parallelism. Under Connect there is no context to ask, but a range is cut into as many parts."""
    with suppress(PySparkException):
        return spark.sparkContext.defaultParallelism
    return spark.range(1 << 16).select(F.spark_partition_id().alias("part")).agg(F.max("part")).collect()[0][0] + 1
