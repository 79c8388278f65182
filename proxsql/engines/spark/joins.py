"""pairwise, knn_join and radius_join on Spark DataFrames: checking, fitting, and choosing how rows meet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from proxsql.encodings.base import Encoding
from proxsql.encodings.registry import fit
from proxsql.engines.spark.broadcast import search_broadcast
from proxsql.engines.spark.fitting import OnCluster
from proxsql.engines.spark.gower import fit_model
from proxsql.engines.spark.merge import lists_schema, merge_nearest
from proxsql.engines.spark.search import OPERATIONS, Search
from proxsql.engines.spark.shuffle import arrow_schema, search_shuffled
from proxsql.engines.spark.sides import Side, open_sides
from proxsql.errors import ProxsqlError, whole_number
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers

BLOCK_ROWS = "spark.proxsql.blockRows"
_BLOCK_BYTES = 1 << 27
_BYTES_A_NEIGHBOUR = 64
_SMALLEST_BLOCK = 2048  # below this a task's fixed costs outweigh its work
_BROADCAST_SHARE = 4  # a small table is at most a quarter of a block


def run(
    operation: Operation, data: DataFrame, other: Any, keywords: Mapping[str, Any], given: Mapping[str, Any]
) -> DataFrame:
    """Ids are checked and scales fitted now; the search runs when the result is used."""
    if operation.name not in OPERATIONS:
        raise ProxsqlError(
            f"it does not run on Spark, where there are {', '.join(OPERATIONS)}; for one machine, pass data.toArrow()"
        )
    spark = data.sparkSession
    sides, options = open_sides(operation.name, data, other, keywords)
    arguments = operation.read_arguments(given, options)
    counts = [side.count_checking_ids() for side in sides]
    options = replace(options, model=fit_model(sides, options)) if options.model else options
    encoding = fit(options, [OnCluster(side, options) for side in sides])
    _try_on_samples(sides, encoding)

    k, cores = arguments.get("k"), spark.sparkContext.defaultParallelism
    block_rows = _block_rows(sides, min(k or 0, counts[-1]))
    small = next((i for i in (1, 0) if other is not None and counts[i] * _BROADCAST_SHARE <= block_rows), None)
    as_lists = k is not None and small != 1  # with all of `other` at hand, a task's lists are final
    schema = lists_schema(sides[0].id_type, sides[-1].id_type) if as_lists else _schema(operation, sides)
    threads = int(keywords.get("threads") or spark.conf.get("spark.task.cpus", "1") or 1)
    readers = [side.reader for side in sides]
    search = Search(operation.name, arguments, encoding, readers, threads, as_lists, arrow_schema(schema, data))

    if small is None:
        found = search_shuffled(sides, counts, search, schema, min(block_rows, _busy_block(sides, counts, cores)))
    else:
        large = sides[1 - small].frame
        if _SMALLEST_BLOCK < counts[1 - small] < cores * block_rows:  # so few rows may lie in one partition
            large = large.repartition(cores, "id")
        found = search_broadcast(large, sides[small].frame, small == 0, search, schema, block_rows)
    return merge_nearest(found, arguments["k"], sides[-1].id_type) if as_lists else found


def _try_on_samples(sides: Sequence[Side], encoding: Encoding) -> None:
    """Wrong types and widths then raise here, and not from an executor."""
    left, *other = (side.reader.table(side.sample, encoding.options) for side in sides)
    problem = Problem(left, other[0] if other else None, encoding.options, Workers(), fitted=encoding)
    _ = problem.comparison, problem.groups


def _block_rows(sides: Sequence[Side], k: int) -> int:
    """The most rows of one table that a task should hold."""
    setting = sides[0].frame.sparkSession.conf.get(BLOCK_ROWS, None)
    if setting is not None:
        return whole_number(BLOCK_ROWS, int(setting) if setting.strip().isdecimal() else setting)
    row_bytes = max(side.sample.nbytes // max(len(side.sample), 1) for side in sides)
    return max(_BLOCK_BYTES // (row_bytes + (k + 1) * _BYTES_A_NEIGHBOUR), 1)


def _busy_block(sides: Sequence[Side], counts: Sequence[int], cores: int) -> int:
    """A block small enough to give every core a few tasks."""
    rows = max(counts) // cores if sides[0].reader.keys else math.isqrt(counts[0] * counts[-1] // (4 * cores))
    return max(rows, _SMALLEST_BLOCK)


def _schema(operation: Operation, sides: Sequence[Side]) -> StructType:
    ids = {Taken.LEFT_ID: sides[0].id_type, Taken.RIGHT_ID: sides[-1].id_type}
    columns = operation.columns.items()
    return StructType([StructField(name, ids.get(kind) or from_arrow_type(kind)) for name, kind in columns])
