"""A Spark session for those who have none."""

import os
import sys

from pyspark import SparkContext
from pyspark.sql import SparkSession

_LOCAL = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.memory": "2g",
    "spark.sql.shuffle.partitions": "8",
}


def session(master: str = "local[2]", config: dict[str, str] | None = None) -> SparkSession:
    """The running session, or else a new one on this machine that listens only on loopback and has no web UI."""
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # spark-submit has chosen the cluster
    if is_submitted or SparkContext._active_spark_context is not None:
        return SparkSession.builder.getOrCreate()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # the python3 on PATH may lack proxsql
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return SparkSession.builder.master(master).appName("proxsql").config(map={**_LOCAL, **(config or {})}).getOrCreate()
