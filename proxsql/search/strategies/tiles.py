"""The strategy for any measure of dense rows that is a fold: tiles of the distances themselves."""

from proxsql.search.blocks import Tiled
from proxsql.search.strategy import Job
from proxsql.search.tiling import TileRows, Tiling, distance_tiling, has_distance_tiles


class Tiles(Tiled):
    name = "tiles"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return has_distance_tiles(job.comparison)

    def __init__(self, job: Job) -> None:
        super().__init__(job, TileRows(job.comparison.right.ready))

    def tiling(self, job: Job) -> Tiling:
        return distance_tiling(job.comparison)
