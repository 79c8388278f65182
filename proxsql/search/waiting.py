"""Putting off a kNN search's confirming until every tile has run.

Most rows that are among the nearest so far are displaced later, so their true distances would be wasted. Where a tile's
values are close to the truth, each left slot lists its best hits by upper bound, and the kth of those sets its limit.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types

from proxsql.compiler.addresses import Record, call_float, in_cache_lines, layout, scratch, view
from proxsql.compiler.jit import entry_point, helper, inline, loop
from proxsql.compiler.prefetch import prefetch
from proxsql.compiler.simd.selection import KEYS_TOGETHER, insert_kernel, rank_kernel
from proxsql.rows.base import SCORER
from proxsql.search.collect import SEARCH, UNKNOWN, item, limit_of, put, stopped
from proxsql.search.confirming import confirm_batch, confirm_one_way, limit_at, may_have
from proxsql.search.strategy import Job, Task, task_on

_MOST_ROOM = 1288  # a longer list takes more to keep sorted than it saves
_FROM_PAIRS_A_ROW = 256
_VALUES_IN_A_TASK = 1 << 21
_FEWEST_ROWS_IN_A_TASK = 512
_PREFETCHED_BYTES = 512
_LISTS = layout("keys room insert rank left_sizes right_sizes", "spread stretch blur")
# A key is a bound whose low bits have given way to a right slot.
_SLOT_BITS, _KEY_ERROR = (1 << 32) - 1, 2.0**-19
_EMPTY = 2.0**1023
_NORMAL = 1e-305  # some programs have the processor zero subnormal floats, which would lose the slot


class Tightness(NamedTuple):
    """A true value is at most a tile's plus `spread` times both rows' sizes, and then larger by the share `stretch`.

    A pair with a gap must have NaN for its value.
    """

    spread: float = 0.0
    stretch: float = 0.0


def _room(k: int) -> int:
    """What a list has beyond k is for near ties."""
    return -(-(k + k // 4 + 4) // KEYS_TOGETHER) * KEYS_TOGETHER


class WaitingLists:
    """For one search. `hold(search, record, a, b, value)` takes the place of `confirm`, for slot a alone."""

    def __init__(
        self, job: Job, tightness: Tightness, left_sizes: np.ndarray | None, right_sizes: np.ndarray | None
    ) -> None:
        assert job.k is not None
        count, room = len(job.left.rows), _room(job.k)
        self.hold = entry_point((__name__, "hold"), types.int64(*[types.int64] * 4, types.float64), lambda: _hold)
        keys = in_cache_lines(count * room)
        keys.fill(_EMPTY)
        self.record = Record(
            _LISTS,
            keys=keys,
            insert=insert_kernel(),
            rank=rank_kernel(),
            room=room,
            left_sizes=left_sizes,
            right_sizes=right_sizes,
            **tightness._asdict(),
        )
        step = max(_VALUES_IN_A_TASK // (job.k * job.comparison.width), 1)
        step = min(step, max(-(-count // job.workers.threads), _FEWEST_ROWS_IN_A_TASK))
        self._parts = [np.array([first, min(first + step, count)]) for first in range(0, count, step)]

    @staticmethod
    def pay(job: Job) -> bool:
        is_whole = not job.comparison.counts_compared  # else a hit may have no distance
        is_sized = job.pairs > _FROM_PAIRS_A_ROW * len(job.left.rows) and len(job.right.rows) <= _SLOT_BITS
        return is_whole and is_sized and job.k is not None and _room(job.k) <= _MOST_ROOM

    def closing(self) -> list[Task]:
        return [task_on(partial(_close, self.record), part) for part in self._parts]


def _close(lists: Record, search: Any, part: np.ndarray) -> None:
    _confirm_lists(search, lists.value, int(part[0]), int(part[1]))


@inline
def _slot_of(key: float) -> int:
    return int(np.float64(key).view(np.int64) & _SLOT_BITS)


@inline
def _spread(lists: Any, a: int, b: int) -> float:
    if not lists.spread:
        return 0.0
    return lists.spread * item(lists.left_sizes, np.float64, a) * item(lists.right_sizes, np.float64, b)


@inline
def _may_be_kept(search: Any, lists: Any, a: int, key: float) -> bool:
    lowest = key - abs(key) * _KEY_ERROR - _spread(lists, a, _slot_of(key))
    return (lowest <= limit_of(search, a)) & (key < _EMPTY)


@helper
def _confirm_list(search: Any, lists: Any, a: int) -> None:
    slots, dists, count = scratch(_MOST_ROOM), scratch(_MOST_ROOM), 0
    for at in range(a * lists.room, (a + 1) * lists.room):
        key = item(lists.keys, np.float64, at)
        put(lists.keys, np.float64, at, _EMPTY)
        put(slots, np.int64, count, _slot_of(key))
        put(dists, np.float64, count, UNKNOWN)
        count += _may_be_kept(search, lists, a, key)
    confirm_batch(search, lists.rank, a, slots, dists, count)


@inline
def _limit_from(search: Any, lists: Any, key: float) -> float:
    """Beyond a bound by twice what rounding can move a distance: once for its own pair, and once for a rival."""
    if not lists.blur:
        lists.blur = limit_at(search, 0.0)
    limit = key + abs(key) * (lists.stretch + 2 * _KEY_ERROR)
    if search.exponent == 2:  # the values are squares
        return limit + 4 * (np.sqrt(abs(limit)) * np.sqrt(lists.blur) + lists.blur)
    return limit + 2 * lists.blur


def _hold(address: int, at_lists: int, a: int, b: int, value: float) -> int:
    search, lists = view(address, SEARCH, 1)[0], view(at_lists, _LISTS, 1)[0]
    i, j = item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
    if not may_have(search, i, j):  # it cannot be counted on as one of the k
        confirm_one_way(search, a, b, UNKNOWN)
        return 0
    keys, bits = lists.keys + 8 * a * lists.room, np.float64(value + _spread(lists, a, b) + _NORMAL).view(np.int64)
    dropped = call_float(lists.insert, keys, lists.room, np.int64(bits & ~_SLOT_BITS | b).view(np.float64))
    # One of the listed rows may be a left copy itself, which is no neighbour of its own.
    is_short = search.self_join != 0 and search.left_copies.ranges != 0 and not search.skips_own_slot
    limit = _limit_from(search, lists, item(keys, np.float64, search.k - 1 + is_short))
    put(search.limits, np.float64, a, min(limit, limit_of(search, a)))
    if _may_be_kept(search, lists, a, dropped):  # only true distances can tell so many apart
        _confirm_list(search, lists, a)
        confirm_one_way(search, a, _slot_of(dropped), UNKNOWN)
    return 0


@loop
def _confirm_lists(search: Any, lists: Any, first: int, stop: int) -> None:
    right = view(search.scorer, SCORER, 1)[0].right
    for a in range(first, stop):
        if stopped(search):
            return
        ahead = min(a + 1, stop - 1)
        for at in range(ahead * lists.room, ahead * lists.room + search.k):
            row = item(search.right_rows, np.int64, _slot_of(item(lists.keys, np.float64, at)))
            prefetch(right.ready + row * right.ready_stride, min(right.ready_stride, _PREFETCHED_BYTES))
        _confirm_list(search, lists, a)
