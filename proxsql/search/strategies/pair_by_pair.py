"""The strategy that works for every measure and builds nothing: it proposes every pair."""

from typing import Any

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.search.blocks import block_tasks
from proxsql.search.collect import UNKNOWN, confirm, stopped
from proxsql.search.panels import CHUNK
from proxsql.search.strategy import Job, Plan, Strategy


class PairByPair(Strategy):
    name = "pair_by_pair"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return True

    def search(self, job: Job) -> Plan:
        return Plan(self.right if job.left is job.right else job.left, block_tasks(job, _search, tiled=False))


@loop
def _search(search: Any, blocks: np.ndarray) -> None:
    for at in range(len(blocks)):
        for first in range(blocks[at, 2], blocks[at, 3], CHUNK):
            for a in range(blocks[at, 0], blocks[at, 1]):
                for b in range(max(first, a + 1) if search.mirror else first, min(first + CHUNK, blocks[at, 3])):
                    if stopped(search):
                        return
                    confirm(search, a, b, UNKNOWN)
