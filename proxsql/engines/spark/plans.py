"""Choosing how the rows of one or two tables meet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from proxsql.engines.spark.broadcast import search_broadcast
from proxsql.engines.spark.lists import lists_schema, merged
from proxsql.engines.spark.search import JOINS, Search, Terms
from proxsql.engines.spark.sessions import arrow_schema
from proxsql.engines.spark.shuffle import search_shuffled
from proxsql.engines.spark.sides import Side
from proxsql.errors import whole_number
from proxsql.operations.operation import Taken

BLOCK_ROWS = "spark.proxsql.blockRows"
_BLOCK_BYTES = 1 << 27
_BYTES_A_NEIGHBOUR = 64
_SMALLEST_BLOCK = 2048  # below this a task's fixed costs outweigh its work
_BROADCAST_SHARE = 4  # a small table is at most a quarter of a block


@dataclass(frozen=True)
class Planner:
    terms: Terms
    row_bytes: int
    cores: int

    def pairs(self, join: str, sides: Sequence[Side], arguments: Mapping[str, Any]) -> DataFrame:
        """A join's own columns. A task's nearest rows are final only if `has_all_of_other`."""
        ids = {Taken.LEFT_ID: sides[0].type_of("id"), Taken.RIGHT_ID: sides[-1].type_of("id")}
        columns = JOINS[join].columns.items()
        schema = StructType([StructField(name, ids.get(kind) or from_arrow_type(kind)) for name, kind in columns])
        return self._search(join, sides, arguments, schema, as_lists=False)

    def lists(self, sides: Sequence[Side], k: int, radius: float | None = None, *, repeats: bool = False) -> DataFrame:
        """One for each left id, even if it `repeats` with several keys."""
        schema = lists_schema(sides[0], sides[-1])
        found = self._search("knn_join", sides, {"k": k, "radius": radius}, schema, as_lists=True)
        return found if self.has_all_of_other(sides, k) and not repeats else merged(found, k, sides[-1].type_of("id"))

    def has_all_of_other(self, sides: Sequence[Side], k: int) -> bool:
        return self.small_side(sides, k) == 1

    def small_side(self, sides: Sequence[Side], k: int) -> int | None:
        """Which of two tables is broadcast."""
        block_rows = self._block_rows(sides, k)
        return next((i for i in (1, 0) if len(sides) == 2 and sides[i].count * _BROADCAST_SHARE <= block_rows), None)

    def _block_rows(self, sides: Sequence[Side], k: int) -> int:
        """The most rows of one table that a task should hold."""
        setting = sides[0].frame.sparkSession.conf.get(BLOCK_ROWS, None)
        if setting is not None:
            return whole_number(BLOCK_ROWS, int(setting) if setting.strip().isdecimal() else setting)
        return max(_BLOCK_BYTES // (self.row_bytes + (min(k, sides[-1].count) + 1) * _BYTES_A_NEIGHBOUR), 1)

    def _busy_block(self, sides: Sequence[Side]) -> int:
        """A block small enough to give every core a few tasks."""
        left, right = sides[0].count, sides[-1].count
        rows = max(left, right) // self.cores if sides[0].reader.keys else math.isqrt(left * right // (4 * self.cores))
        return max(rows, _SMALLEST_BLOCK)

    def _search(
        self, join: str, sides: Sequence[Side], arguments: Mapping[str, Any], schema: StructType, *, as_lists: bool
    ) -> DataFrame:
        readers, k = [side.reader for side in sides], arguments.get("k", 0)
        search = Search(join, arguments, self.terms, readers, as_lists, arrow_schema(schema, sides[0].frame))
        small, block_rows = self.small_side(sides, k), self._block_rows(sides, k)
        if small is None:
            return search_shuffled(sides, search, schema, min(block_rows, self._busy_block(sides)), self.cores)
        large = sides[1 - small].frame
        if _SMALLEST_BLOCK < sides[1 - small].count < self.cores * block_rows:  # so few rows may lie in one partition
            large = large.repartition(self.cores, "id")
        return search_broadcast(large, sides[small].frame, small == 0, search, schema, block_rows)
