"""What every Python table function does: hand its arguments to the engine that its frame belongs to."""

from collections.abc import Mapping
from typing import Any

from proxsql.engines.frames import results
from proxsql.engines.frames.inputs import library_of
from proxsql.errors import blame
from proxsql.operations.operation import Operation

Frame = Any


def run(operation: Operation, data: Frame, other: Frame, keywords: Mapping[str, Any], **given: Any) -> Frame:
    """The operation's result, as the same kind of frame as `data`. `given` holds the operation's own arguments."""
    if library_of(data) != "pyspark":
        return results.run(operation, data, other, keywords, **given)
    from proxsql.engines.spark.joins import run as run_on_spark

    with blame(operation.name):
        return run_on_spark(operation, data, other, keywords, given)
