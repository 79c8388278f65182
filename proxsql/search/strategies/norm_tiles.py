"""The strategy for norms: tiles of the norm's power, abandoned once a whole tile is too far."""

from proxsql.search.blocks import Tiled
from proxsql.search.strategy import Job
from proxsql.search.tiling import Points, Tiling, has_few_gaps


class NormTiles(Tiled):
    name = "norm_tiles"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return Points.exist(job.comparison)

    @classmethod
    def pays(cls, job: Job) -> bool:
        return super().pays(job) and (Points.skip_gaps(job.comparison) or has_few_gaps(job.comparison))

    def __init__(self, job: Job) -> None:
        self._points = job.once(Points, lambda: Points(job.comparison, job.workers))
        super().__init__(job, self._points.right)

    def tiling(self, job: Job) -> Tiling:
        return self._points.tiling(
            job.comparison, job.workers, not has_few_gaps(job.comparison) and Points.skip_gaps(job.comparison)
        )
