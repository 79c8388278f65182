"""lof: the steps of operations/lof/steps.py, with a join before each that brings every row its neighbours' values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, StructField

from proxsql.columns.describe import as_floats
from proxsql.engines.spark.approximate import nearest_lists
from proxsql.engines.spark.lists import answered
from proxsql.engines.spark.plans import Planner
from proxsql.engines.spark.predictions import NUMBER
from proxsql.engines.spark.sides import Side
from proxsql.operations.checks import require_distances, require_rows
from proxsql.operations.lof.steps import Neighbourhoods, Step, factor, own_reach, rounding_of, sparsity, tighten_piles
from proxsql.operations.lof.survey import is_whole
from proxsql.operations.votes import Lists

_GROWTH = 8  # of a list that ended inside a tie
_EVERY_DIGIT = dict.fromkeys(("timestampFormat", "timestampNTZFormat"), "yyyy-MM-dd HH:mm:ss.SSSSSS")
_EVERY_DIGIT |= {"timeZone": "UTC", "ignoreNullFields": "false"}


def _digest(side: Side) -> Column:
    """An id that copies share. Spark cannot join on maps, so it is a digest of the row."""
    row = F.to_json(F.struct(*(name for name in side.frame.columns if name != "id")), _EVERY_DIGIT)
    return F.substring(F.unhex(F.sha2(row, 256)), 1, 16)


def _distinct(side: Side) -> Side:
    """One row for each set of copies, whose value is their number."""
    columns = [F.any_value(name).alias(name) for name in side.frame.columns if name != "id"]
    distinct = side.frame.groupBy(_digest(side).alias("id")).agg(F.count("*").alias("value"), *columns)
    return side.with_rows(distinct.localCheckpoint())


@dataclass(frozen=True)
class _Reading:
    """How an executor reads lists as neighbourhoods."""

    k: int
    rounding: float

    def __call__(self, lists: Lists, entries: Mapping[str, pa.Array]) -> Neighbourhoods:
        return Neighbourhoods(lists, np.append(entries["value"].to_numpy(), 0)[lists.right], self.k, self.rounding)


def _less_own_row(entry: Column) -> Column:
    """A row's own entry stands for its other copies."""
    return entry.withField("value", entry["value"] - (entry["id"] == F.col("left_id")).cast("long"))


def _survey(planner: Planner, left: Side, right: Side, read: _Reading) -> DataFrame:
    """Each left row's list out to its horizon, with its own reach and whether it is a pile."""
    is_self, length, parts = left is right, read.k + 2, []
    flags = [StructField(name, BooleanType()) for name in ("is_pile", "is_whole")]
    while True:

        def answer(_: object, lists: Lists, entries: Mapping[str, pa.Array], length: int = length) -> list[np.ndarray]:
            near = read(lists, entries)
            return [own_reach(near), near.is_pile, is_whole(near, lists, length)]

        found = nearest_lists(planner, [left, right], length)
        if is_self:
            found = found.withColumn("nearest", F.transform("nearest", _less_own_row))
        found = answered(found, answer, [NUMBER, *flags], keep=["nearest"]).localCheckpoint()
        parts.append(found.where("is_whole"))
        unfinished = found.where("NOT is_whole").select(F.col("left_id").alias("id"))
        if not (count := unfinished.count()):
            return reduce(DataFrame.union, parts)
        left, length = left.with_rows(left.frame.join(unfinished, "id", "semi"), count), length * _GROWTH


def _apply(step: Step, lists: DataFrame, own: DataFrame, theirs: DataFrame, read: _Reading) -> DataFrame:
    """`own`, `theirs` and the result have `left_id` and `number`. A row with no neighbour is left out."""

    def answer(batch: pa.RecordBatch, found: Lists, entries: Mapping[str, pa.Array]) -> list[np.ndarray]:
        return [step(read(found, entries), as_floats(batch["number"]), as_floats(entries["number"]))]

    entries = lists.select("left_id", F.inline("nearest"))
    entries = entries.join(theirs.select(F.col("left_id").alias("id"), "number"), "id", "left")
    nearest = F.sort_array(F.collect_list(F.struct("dist", "id", "value", "number"))).alias("nearest")
    found = entries.groupBy("left_id").agg(nearest).join(own.select("left_id", "number"), "left_id", "left")
    return answered(found, answer, [NUMBER])


def lof(planner: Planner, sides: Sequence[Side], k: int) -> DataFrame:
    measure = planner.terms.encoding.options.measure
    require_distances(measure, "a local outlier factor")
    if sides[0].count:
        require_rows(k, sides[-1].count)
    read, distinct = _Reading(k, rounding_of(measure)), _distinct(sides[-1])
    reach = scored = known = _survey(planner, distinct, distinct, read)
    if not known.where("is_pile").isEmpty():
        reach = _apply(tighten_piles, known, known, known, read).localCheckpoint()
    own = theirs = _apply(sparsity, known, reach, reach, read).localCheckpoint()
    if len(sides) == 2:
        scored = _survey(planner, _distinct(sides[0]), distinct, read)
        own = _apply(sparsity, scored, scored, reach, read)
    rows = sides[0].frame.select("id", _digest(sides[0]).alias("left_id"))
    return rows.join(_apply(factor, scored, own, theirs, read), "left_id", "left").select("id", "number")
