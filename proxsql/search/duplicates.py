"""Finding rows that are exact copies of earlier ones, whose distances need not be searched for again."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.rows.comparison import Comparison, Form
from proxsql.rows.sparse import entries


def find_copies(comparison: Comparison, rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For right rows in ascending order: how many equal rows of its group come before each, and the first of them."""
    side = comparison.scorer.value["left" if comparison.flip else "right"]
    numbers, originals = np.zeros(len(rows), np.int64), rows.copy()
    _number_copies(side, int(comparison.form), rows, groups, numbers, originals)
    return numbers, originals


@inline
def _words(side: Any, form: int, row: int, part: int) -> np.ndarray:
    """A row's memory: part 0 is its keys, and part 1 its values."""
    if form == Form.DENSE or form == Form.BITS:
        return view(side.values + row * side.stride, np.uint32, part * side.stride // 4)
    start, size = view(side.offsets + 8 * row, np.int64, 1)[0], len(entries(side, row)[0])
    if part == 0:
        return view(side.keys + 4 * start, np.uint32, size)
    return view(side.values + 8 * start, np.uint32, 2 * size if form == Form.MAPS else 0)


@helper
def _hash(side: Any, form: int, row: int, group: int) -> np.int64:
    total = np.uint64(group)
    for part in range(2):
        words = _words(side, form, row, part)
        for i in range(len(words)):
            mixed = (np.uint64(words[i]) + np.uint64(i + part) * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(
                0xFF51AFD7ED558CCD
            )
            total += (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xC4CEB9FE1A85EC53)
    return np.int64((total ^ (total >> np.uint64(29))) * np.uint64(0xFF51AFD7ED558CCD) >> np.uint64(1))


@helper
def _equal(side: Any, form: int, row: int, other: int) -> bool:
    for part in range(2):
        a, b = _words(side, form, row, part), _words(side, form, other, part)
        if len(a) != len(b):
            return False
        for i in range(len(a)):
            if a[i] != b[i]:
                return False
    return True


@loop
def _number_copies(
    side: Any, form: int, rows: np.ndarray, groups: np.ndarray, numbers: np.ndarray, originals: np.ndarray
) -> None:
    hashes = np.empty(len(rows), np.int64)
    for at in range(len(rows)):
        hashes[at] = _hash(side, form, rows[at], groups[at])
    bits = 1
    while 1 << bits < 2 * len(rows):
        bits += 1
    latest = np.full(1 << bits, -1)  # open addressing: the last place at which each distinct row was seen
    for at in range(len(rows)):
        cell = hashes[at] >> (63 - bits)
        while latest[cell] >= 0:
            before = latest[cell]
            if (
                hashes[before] == hashes[at]
                and groups[before] == groups[at]
                and _equal(side, form, rows[at], rows[before])
            ):
                numbers[at], originals[at] = numbers[before] + 1, originals[before]
                break
            cell = (cell + 1) & ((1 << bits) - 1)
        latest[cell] = at
