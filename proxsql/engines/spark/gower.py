"""Fitting a Gower model on rows that stay on the executors."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame

from proxsql.encodings.gower.encoding import Mixed
from proxsql.encodings.gower.model import Model
from proxsql.engines.spark.fitting import OnCluster
from proxsql.engines.spark.sides import open_call
from proxsql.errors import ProxsqlError


def fit_on_spark(data: DataFrame, keywords: Mapping[str, Any]) -> Model:
    sides, call = open_call("Gower.fit", data, None, keywords)
    if data.isEmpty():
        raise ProxsqlError("the table has no rows to fit on")
    return Mixed.fit(call.options, [OnCluster(side, call.options) for side in sides]).model
