"""The strategy for packed bits: exact tiles, on rows sorted so that their counts of ones can rule out whole chunks."""

import numpy as np

from proxsql.compiler.addresses import view
from proxsql.rows.base import SCORER
from proxsql.rows.bits import BitRows, from_counts
from proxsql.rows.groups import Slots
from proxsql.search.blocks import Tiled, shuffled
from proxsql.search.collect import SEARCH, item, limit_of, of_integers
from proxsql.search.panels import WORKSPACE
from proxsql.search.strategy import Job
from proxsql.search.tiling import TileRows, Tiling, bits_tiling


class Popcount(Tiled):
    name = "popcount"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return isinstance(job.comparison.right, BitRows)

    def __init__(self, job: Job) -> None:
        super().__init__(job, bits_tiling(job.comparison).right)

    def in_order(self, job: Job, slots: Slots, rows: TileRows) -> Slots:
        if not job.comparison.measure.count_bound:
            return super().in_order(job, slots, rows)
        assert rows.sizes is not None
        mixed = shuffled(slots).rows
        return Slots(mixed[np.lexsort((rows.sizes[mixed], slots.groups))], slots.starts)

    def tiling(self, job: Job) -> Tiling:
        return bits_tiling(job.comparison)

    def options(self, job: Job) -> dict[str, int]:
        rules_out = of_integers(_counts_rule_out) if job.comparison.measure.count_bound else 0
        return {"exact": not job.comparison.counts_compared, "rules_out": rules_out}


def _counts_rule_out(
    address: int, at_workspace: int, first_row: int, rows: int, first_column: int, columns: int
) -> int:
    """Whether even the closest counts of ones are too far apart."""
    search, workspace = view(address, SEARCH, 1)[0], view(at_workspace, WORKSPACE, 1)[0]
    left, right = workspace.left_sizes + 8 * first_row, workspace.right_sizes + 8 * first_column
    fewer = min(item(left, np.float64, rows - 1), item(right, np.float64, columns - 1))
    more = max(item(left, np.float64, 0), item(right, np.float64, 0))
    if fewer >= more:
        return False
    closest = from_counts(view(search.scorer, SCORER, 1)[0], fewer, fewer, more, workspace.tile.total_weight)
    for slot in range(first_row, first_row + rows):
        if not closest > limit_of(search, slot):
            return False
    for slot in range(first_column, first_column + columns if search.mirror and search.k else 0):
        if not closest > limit_of(search, slot):
            return False
    return True
