"""Finding rows that are exact copies of earlier ones, whose distances need not be searched for again."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.jit import helper, loop
from proxsql.rows.base import Rows, row_words
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import Slots

_SAMPLED_FROM_ROWS = 4096


def find_copies(comparison: Comparison, rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For right rows in ascending order: how many equal rows of its group come before each, and the first of them."""
    numbers, firsts = _numbered(comparison.right, rows, groups)
    return numbers, rows[firsts]


def _numbered(side: Rows, rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers, firsts, record = np.zeros(len(rows), np.int64), np.arange(len(rows)), side.record()
    bits = (2 * len(rows)).bit_length()
    _number_copies(record.value, rows, groups, np.empty_like(firsts), np.full(1 << bits, -1), bits, numbers, firsts)
    return numbers, firsts


class Copies(NamedTuple):
    """Slots in which the lowest of each group's equal rows stands for them all."""

    distinct: Slots
    rows: np.ndarray  # those of each distinct slot, in ascending order
    starts: np.ndarray
    piled: bool  # comparing the copies with each other would cost more than a quick search does

    @staticmethod
    def of(side: Rows, slots: Slots) -> "Copies | None":
        """None if there are too few to matter."""
        count, groups = len(slots.rows), slots.groups
        if count > _SAMPLED_FROM_ROWS:  # with as many copies as matter, this sample has 25 of them or so
            sample = np.sort(np.random.default_rng(0).integers(count, size=16 * math.isqrt(count)))
            sample = sample[np.diff(sample, prepend=-1) > 0]
            if _numbered(side, slots.rows[sample], groups[sample])[0].sum() < 6:
                return None
        numbers, firsts = _numbered(side, slots.rows, groups)
        piled = int(numbers.sum()) > 16 * len(numbers)
        if not piled and 10 * np.count_nonzero(numbers) <= len(numbers):
            return None
        places, rows = np.flatnonzero(numbers == 0), np.empty_like(slots.rows)
        ends = np.bincount(firsts + 1, minlength=len(firsts) + 1).cumsum()
        rows[ends[firsts] + numbers] = slots.rows
        distinct = Slots(slots.rows[places], places.searchsorted(slots.starts))
        return Copies(distinct, rows, np.append(ends[places], len(rows)), piled)

    def places(self, reordered: Slots) -> np.ndarray:
        """Where in `distinct` each slot is, after a strategy has reordered them."""
        places = np.empty_like(reordered.rows)
        places[np.argsort(reordered.groups * (self.rows.max() + 1) + reordered.rows)] = np.arange(len(places))
        return places


@helper
def _hash(side: Any, row: int, group: int) -> np.int64:
    total = np.uint64(group)
    for part in range(2):
        words = row_words(side, row, part)
        for i in range(len(words)):
            mixed = (np.uint64(words[i]) + np.uint64(i + part) * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(
                0xFF51AFD7ED558CCD
            )
            total += (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xC4CEB9FE1A85EC53)
    return np.int64((total ^ (total >> np.uint64(29))) * np.uint64(0xFF51AFD7ED558CCD) >> np.uint64(1))


@helper
def _equal(side: Any, row: int, other: int) -> bool:
    for part in range(2):
        a, b = row_words(side, row, part), row_words(side, other, part)
        if len(a) != len(b):
            return False
        for i in range(len(a)):
            if a[i] != b[i]:
                return False
    return True


@loop
def _number_copies(
    side: Any,
    rows: np.ndarray,
    groups: np.ndarray,
    hashes: np.ndarray,
    latest: np.ndarray,
    bits: int,
    numbers: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """`latest` is a table of 2^bits cells, by open addressing: the last place at which each distinct row was seen."""
    for at in range(len(rows)):
        hashes[at] = _hash(side, rows[at], groups[at])
    for at in range(len(rows)):
        cell = hashes[at] >> (63 - bits)
        while latest[cell] >= 0:
            before = latest[cell]
            if hashes[before] == hashes[at] and groups[before] == groups[at] and _equal(side, rows[at], rows[before]):
                numbers[at], firsts[at] = numbers[before] + 1, firsts[before]
                break
            cell = (cell + 1) & ((1 << bits) - 1)
        latest[cell] = at
