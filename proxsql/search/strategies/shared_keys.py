"""The strategy for maps whose absent keys are skipped: it proposes the rows that share enough keys to be compared."""

from typing import Any

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.rows.sparse import MapRows
from proxsql.search.blocks import is_sizeable
from proxsql.search.collect import UNKNOWN, confirm, item, stopped
from proxsql.search.postings import Entries, locate, rows_in_a_task
from proxsql.search.strategy import Job, Plan, Strategy, tasks_by_rows


class SharedKeys(Strategy):
    name = "shared_keys"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return isinstance(job.comparison.right, MapRows) and job.comparison.skip

    @classmethod
    def pays(cls, job: Job) -> bool:
        return is_sizeable(job)

    def __init__(self, job: Job) -> None:
        self.right, self._entries = job.right, Entries.of(job.comparison.right, job.right, job.comparison.right.width)
        self._postings = self._entries.postings()

    def search(self, job: Job) -> Plan:
        comparison, is_shared, known = job.comparison, job.left is job.right, self._entries
        left = self.right if is_shared else job.left
        entries = known if is_shared else Entries.of(comparison.left, left, known.key_count)
        # A row that covers this one has half of its keys.
        half = np.ceil(entries.sizes / 2) * (comparison.needs_cover and not job.either_way)
        needed, record = np.maximum(half, comparison.min_compared or 1).astype(np.int64), entries.record()

        def run(search: Any, blocks: np.ndarray) -> None:
            _search(search, self._postings.value, record.value, needed, blocks, np.zeros(len(known.sizes), np.int32))

        return Plan(left, tasks_by_rows(run, left, self.right, rows_in_a_task(job), job.mirror and job.k is None))


@loop
def _search(search: Any, postings: Any, left: Any, needed: np.ndarray, blocks: np.ndarray, counts: np.ndarray) -> None:
    for at in range(len(blocks)):
        for a in range(blocks[at, 0], blocks[at, 1]):
            first, stop = a + 1 if search.mirror else blocks[at, 2], blocks[at, 3]
            entries = range(item(left.offsets, np.int64, a), item(left.offsets, np.int64, a + 1))
            for entry in entries:
                start, length = locate(postings, item(left.keys, np.int32, entry), first, stop)
                for place in range(start, start + length):
                    counts[item(postings.slots, np.uint32, place)] += 1
            for entry in entries:
                if stopped(search):
                    return
                start, length = locate(postings, item(left.keys, np.int32, entry), first, stop)
                for place in range(start, start + length):
                    b = item(postings.slots, np.uint32, place)
                    if counts[b] >= needed[a]:
                        confirm(search, a, b, UNKNOWN)
                    counts[b] = 0
