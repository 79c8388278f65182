"""The strategy for text: lengths and signatures rule out most pairs, and a bit-parallel scan compares the rest."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.simd.text_panels import LANES, sieve_kernel
from proxsql.maths.model import Ratio
from proxsql.maths.text import Scan
from proxsql.rows.groups import Slots
from proxsql.search.strategy import Job, Plan, Strategy, tasks_by_rows
from proxsql.search.text.panels import Panels
from proxsql.search.text.rounds import ROUNDS, search_texts
from proxsql.search.text.signatures import Alphabet, Arranged

_FROM_PAIRS, _FROM_LEFT_ROWS = 4096, 6
_MOST_ROWS_IN_A_TASK = 1024
_THREADS_FROM_CELLS = 1e8  # pairs of characters
# A short reach rules out the most, so a kNN search first looks among texts that differ by these shares.
_SHARES = (0.15, 0.3)


class Signatures(Strategy):
    name = "signatures"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return isinstance(job.comparison.measure.maths, Scan)

    @classmethod
    def pays(cls, job: Job) -> bool:
        return job.pairs >= _FROM_PAIRS and (job.kept or len(job.left.rows) >= _FROM_LEFT_ROWS)

    def __init__(self, job: Job) -> None:
        texts: Any = job.comparison.right
        self._alphabet = Alphabet.of(texts, job.right.rows)
        self._right = Arranged(texts, job.right.rows, job.right.groups, self._alphabet)
        self.right = Slots(self._right.rows, job.right.starts)

    def search(self, job: Job) -> Plan:
        measure, right = job.comparison.measure, self._right
        texts: Any = job.comparison.left
        left = right if job.mirror else Arranged(texts, job.left.rows, job.left.groups, self._alphabet)
        slots = self.right if job.mirror else Slots(left.rows, job.left.starts)
        panels, sieve = Panels(measure, self._alphabet, left.lengths), sieve_kernel(measure, self._alphabet.words)
        reaches = _reaches(measure.maths, left.lengths, () if job.k is None else _SHARES)
        reaches[left.lengths > 32 * self._alphabet.words] = np.inf  # a signature says little about so long a text

        def run(search: Any, blocks: np.ndarray) -> None:
            panel = panels.new(left, right)
            panel.update(sieve=sieve)
            plan = Record(
                ROUNDS,
                panel=panel.address,
                run_starts=right.run_starts,
                run_count=len(right.run_starts) - 1,
                reaches=reaches,
                rounds=reaches.shape[1],
            )
            search_texts(search, plan.value, blocks)

        is_long = job.pairs * float(left.lengths.mean()) ** 2 > _THREADS_FROM_CELLS
        panels_in_a_task = len(left.rows) // (LANES * 4 * job.workers.threads if is_long else LANES) + 1
        rows = min(LANES * panels_in_a_task, _MOST_ROWS_IN_A_TASK)
        return Plan(slots, tasks_by_rows(run, slots, self.right, rows, mirror=job.mirror and job.k is None))


def _reaches(scan: Any, lengths: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """For each text and round, the least distance to a text of its length that lacks that share of its characters."""
    reaches, sizes = np.full((len(lengths), len(shares) + 1), np.inf), lengths.astype(float)
    for turn, share in enumerate(shares):
        dist = scan.finish(sizes, sizes, *scan.at_best(sizes, sizes, np.floor(sizes * (1 - share))))
        # The margin lets a text whose kth neighbour lies just at the reach be finished.
        reaches[:, turn] = (dist.unlike / dist.whole if isinstance(dist, Ratio) else dist) + 1e-4
    return np.maximum.accumulate(reaches, axis=1)
