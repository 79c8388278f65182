"""Choosing the rows that a tree or a map is computed from. The others are placed by their distances to these."""

from collections.abc import Iterator

import numpy as np

from proxsql.errors import ProxsqlError
from proxsql.plot.subject import Subject, counted
from proxsql.rows.comparison import BOTH_COVER

_VALUES_IN_A_BLOCK = 1 << 22


def blocks(subject: Subject, rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    """The distances from `rows` to `columns`, a few rows at a time."""
    step = max(_VALUES_IN_A_BLOCK // max(len(columns), 1), 1)
    for first in range(0, len(rows), step):
        yield subject.matrices.block(rows[first : first + step], columns)


def choose_anchors(subject: Subject, most: int, what: str, *, covering: bool = False) -> np.ndarray:
    """At most `most` rows, every pair of which has a distance and, if `covering`, can stand for each other."""
    comparison = subject.problem.comparison
    rows = np.flatnonzero(comparison.left.usable)
    is_sample = len(rows) > most
    if is_sample:
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))

    def is_unfit(row: np.integer) -> np.ndarray:
        same = np.full(len(rows), row)
        undefined = ~np.isfinite(comparison.distances(rows, same))
        return undefined | (comparison.covers(rows, same) != BOTH_COVER) if covering else undefined

    if covering and comparison.needs_cover:
        gaps = np.array([is_unfit(row).sum() for row in rows])
    else:
        gaps = np.concatenate([(~np.isfinite(block)).sum(axis=1) for block in blocks(subject, rows, rows)] or [rows])
    kept = np.ones(len(rows), bool)
    while (gaps[kept] > 0).any():
        worst = np.where(kept, gaps, 0).argmax()
        kept[worst] = False
        gaps -= is_unfit(rows[worst])
    anchors = rows[kept]
    if len(anchors) < 2:
        raise ProxsqlError(
            f"it needs two rows with a distance, and this table of {counted(len(comparison.left))} has none"
        )
    if is_sample or not kept.all():
        chosen = (
            f"a sample of {len(anchors):,} rows" if is_sample else f"the {len(anchors):,} rows that can all be compared"
        )
        subject.notes.append(f"{what} comes from {chosen}; the rest are placed by their distances to these")
    return anchors
