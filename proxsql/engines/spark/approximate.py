"""Approximate neighbours without the square: the right rows are cut into k-means cells, and each left row visits a few.

How many it visits is set by exact answers for a sample of the left rows, so that the recall is met on these tables.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, LongType, StructType

from proxsql.columns.arrow import fields, ragged, whole
from proxsql.columns.describe import as_floats
from proxsql.encodings.vectors import Vectors
from proxsql.engines.spark.lists import without_own
from proxsql.engines.spark.plans import Planner
from proxsql.engines.spark.search import Terms
from proxsql.engines.spark.sessions import arrow_schema
from proxsql.engines.spark.sides import Side
from proxsql.operations.votes import Lists, lists_of
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.tables.table import Table

_FROM_ROWS = 400_000  # on each side; with fewer, each task's own approximate search is quicker than the extra passes
_CHECKED_ROWS = 2000
_SAMPLED_A_CELL, _FEWEST_IN_A_CELL = 64, 8
_ROUNDS = 8
_MOST_VISITED = 0.25  # of the cells; beyond this, copying the left rows costs more than it saves
_STANDARD_ERRORS = 3


def nearest_lists(planner: Planner, sides: Sequence[Side], k: int, radius: float | None = None) -> DataFrame:
    """Each left row's k nearest, by cells if `recall` allows that and it pays."""
    if _may_pay(planner, sides, k):
        exact, length = replace(planner, terms=planner.terms.exact()), k + (len(sides) == 1)
        cells = Cells.of(exact.terms, sides[-1])
        if cells and (visits := _visits_needed(planner, sides, cells, k, radius)) <= _MOST_VISITED * len(cells.centres):
            found = exact.lists(
                [cells.keyed(sides[0], visits), cells.keyed(sides[-1], 1)], length, radius, repeats=True
            )
            return found if len(sides) == 2 else without_own(found, k)
    return planner.lists(sides, k, radius)


def _may_pay(planner: Planner, sides: Sequence[Side], k: int) -> bool:
    """Keys, conditions and gaps could leave a row no neighbour in the cells that it visits."""
    encoding = planner.terms.encoding
    is_plain = not (sides[0].reader.keys or planner.terms.rules.columns or encoding.options.skip)
    is_large = min(side.count for side in sides) >= _FROM_ROWS and planner.small_side(sides, k) is None
    return (encoding.options.recall or 1) < 1 and type(encoding) is Vectors and is_plain and is_large


def _drawn(side: Side, count: int, seed: int) -> DataFrame:
    """The same rows however the table is partitioned."""
    return side.frame.orderBy(F.xxhash64("id", F.lit(seed)), "id").limit(count)


@dataclass(frozen=True)
class Cells:
    terms: Terms
    centres: pa.Array  # shaped like the right rows
    sizes: np.ndarray  # each cell has at least so many rows

    @staticmethod
    def of(terms: Terms, right: Side) -> "Cells | None":
        count = math.isqrt(right.count) // 4
        problem = terms.problem([right.reader], [_drawn(right, count * _SAMPLED_A_CELL, 0).toArrow()])
        rows = problem.left.rows.filter(problem.comparison.left.usable)
        if len(rows) < _FEWEST_IN_A_CELL * max(count, 1):
            return None
        cells = Cells(terms, rows[:count], np.zeros(count))
        for _ in range(_ROUNDS):
            cells = replace(cells, centres=_means(rows, cells.nearest(rows, 1).right))
        nearest = cells.nearest(rows, 1).right
        sizes = np.bincount(nearest[nearest != NO_NEIGHBOUR], minlength=len(cells.centres))
        kept = sizes >= _FEWEST_IN_A_CELL
        return Cells(terms, cells.centres.filter(kept), sizes[kept]) if kept.any() else None

    def nearest(self, rows: pa.Array, count: int) -> Lists:
        left, right = (Table(each, pa.array(np.arange(len(each)))) for each in (rows, self.centres))
        return lists_of(self.terms.problem_of(left, right).nearest(count))

    def keyed(self, side: Side, visits: int) -> Side:
        """Each row once for each of its nearest cells, which is its partition key."""
        reader, options = side.reader, self.terms.encoding.options
        schema = StructType([*side.frame.schema]).add("cells", ArrayType(LongType()))
        in_arrow = arrow_schema(schema, side.frame)

        def on_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in filter(len, batches):
                found = self.nearest(reader.rows(batch, options), visits)
                cells = pa.ListArray.from_arrays(found.starts, pa.array(found.right, mask=found.right == NO_NEIGHBOUR))
                yield pa.record_batch([*batch.columns, cells], in_arrow)

        frame = side.frame.mapInArrow(on_partition, schema).localCheckpoint()  # the join reads it twice
        frame = frame.withColumn("cell_key", F.explode("cells")).drop("cells")
        return replace(side.with_rows(frame, side.count * visits), reader=replace(reader, keys=["cell_key"]))


def _means(rows: pa.Array, cells: np.ndarray) -> pa.Array:
    """The mean row of each cell that has any."""
    placed = np.flatnonzero(cells != NO_NEIGHBOUR)
    order = placed[np.argsort(cells[placed], kind="stable")]
    firsts = np.flatnonzero(np.diff(cells[order], prepend=-1))

    def mean(values: pa.Array) -> np.ndarray:
        sums = np.add.reduceat(as_floats(values).reshape(len(rows), -1)[order], firsts)
        return sums / np.diff(firsts, append=len(order))[:, None]

    if pa.types.is_struct(rows.type):
        return pa.StructArray.from_arrays([mean(each).ravel() for each in fields(rows).values()], rows.type.names)
    means = mean(ragged(rows).values)
    return pa.FixedSizeListArray.from_arrays(pa.array(means.ravel()), means.shape[1])


def _visits_needed(planner: Planner, sides: Sequence[Side], cells: Cells, k: int, radius: float | None) -> int:
    """The fewest cells for a row that meet the recall on a sample, with a margin for its error."""
    left, right, options = sides[0], sides[-1], planner.terms.encoding.options
    checked, length = _drawn(left, _CHECKED_ROWS, 1).localCheckpoint(), k + (len(sides) == 1)
    found = replace(planner, terms=cells.terms).lists([left.with_rows(checked), right], length, radius)
    found = found if len(sides) == 2 else without_own(found, k)
    pairs = found.select("left_id", F.size("nearest").alias("size"), F.explode(F.col("nearest")["id"]).alias("id"))
    own = checked.select(F.col("id").alias("left_id"), F.struct(*left.reader.on_columns).alias("own"))
    pairs = right.frame.join(F.broadcast(pairs.join(own, "left_id")), "id").orderBy("left_id").toArrow()
    if not len(pairs):
        return len(cells.centres)
    firsts, at, sizes = [], 0, pairs["size"].to_numpy()
    while at < len(sizes):
        firsts.append(at)
        at += sizes[at]
    asking = pa.RecordBatch.from_struct_array(whole(pairs["own"]).take(firsts))
    visited = cells.nearest(left.reader.rows(asking, options), len(cells.centres))
    places = np.full((len(firsts), len(cells.centres) + 1), np.inf)  # of each cell among those that a row would visit
    places[visited.rows, visited.right] = np.arange(len(visited.right)) - visited.starts[visited.rows] + 1
    places[:, NO_NEIGHBOUR] = np.inf
    homes = cells.nearest(right.reader.rows(pairs, options), 1).right
    needed = places[np.repeat(np.arange(len(firsts)), sizes[firsts]), homes]
    fewest = int(np.searchsorted(np.sort(cells.sizes).cumsum(), length)) + 1  # so that no list is short
    for visits in range(fewest, len(cells.centres)):
        recalls = np.add.reduceat(needed <= visits, firsts, dtype=float) / sizes[firsts]
        if recalls.mean() - _margin(recalls) >= options.recall:
            return visits
    return len(cells.centres)


def _margin(recalls: np.ndarray) -> float:
    """A sample in which nothing was missed still leaves room for a few rows in as many."""
    return _STANDARD_ERRORS * max(recalls.std() / math.sqrt(len(recalls)), 1 / len(recalls))
