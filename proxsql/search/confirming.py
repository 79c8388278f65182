"""The functions behind `confirm`. Most searches have no copies, mask, conditions or gaps, and get a plain one."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import call_float, call_int, scratch, view
from proxsql.compiler.jit import entry_point, helper, inline
from proxsql.rows.base import LEFT_COVERS, RIGHT_COVERS
from proxsql.rows.comparison import BOTH_COVER, covers, distance_of_usable
from proxsql.rows.conditions import meets
from proxsql.search.collect import KEPT, NOT_A_PAIR, PAIR, SEARCH, TOO_FAR, UNDEFINED, confirm, item, put, stopped
from proxsql.search.heaps import ENTRY, KEPT_SORTED, NO_ROW, comes_before, replace_worst


@cache
def confirm_kernel(nearest: bool, plain: bool) -> int:
    function = (_nearest if nearest else _within) if plain else _nearest_checked if nearest else _within_checked
    signature = types.int64(types.int64, types.int64, types.int64, types.float64)
    return entry_point((__name__, function.__name__), signature, lambda: function)


@inline
def limit_at(search: Any, dist: float) -> float:
    if search.limit_kernel:
        return call_float(search.limit_kernel, dist, search.exponent, search.slack)
    return dist + abs(dist) * 1e-9 + search.tolerance + search.slack if dist > -np.inf else -1e308


@inline
def heap_of(search: Any, place: int) -> np.ndarray:
    start = item(search.heap_starts, np.int64, place)
    return view(search.heaps + 16 * start, ENTRY, item(search.heap_starts, np.int64, place + 1) - start)


@inline
def _tighten(search: Any, slot: int, worst: Any) -> None:
    if worst.row != NO_ROW:
        put(search.limits, np.float64, slot, limit_at(search, worst.dist))
        if worst.dist <= search.lowest:
            put(search.ceilings, np.int64, slot, worst.row)


@helper
def _keep(search: Any, slot: int, row: int, dist: float) -> int:
    heap = heap_of(search, slot)
    if not comes_before(dist, row, heap[0]):
        return TOO_FAR
    replace_worst(heap, len(heap), dist, row)
    _tighten(search, slot, heap[0])
    return KEPT


@inline
def _loses_every_tie(search: Any, a: int, b: int, i: int, j: int) -> bool:
    return j >= item(search.ceilings, np.int64, a) and (not search.mirror or i >= item(search.ceilings, np.int64, b))


def _nearest(address: int, a: int, b: int, dist: float) -> int:
    search = view(address, SEARCH, 1)[0]
    i, j = item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
    if search.self_join and i == j:
        return NOT_A_PAIR
    if _loses_every_tie(search, a, b, i, j):
        return TOO_FAR
    if dist != dist:
        dist = distance_of_usable(search.scorer, i, j)
    if not dist <= search.radius:
        return TOO_FAR if dist == dist else UNDEFINED
    if search.mirror:
        _keep(search, b, i, dist)
    return _keep(search, a, j, dist)


@helper
def confirm_batch(search: Any, rank: int, a: int, slots: int, dists: int, count: int) -> None:
    """`confirm` for slot a alone and a list of right slots, which is overwritten, as is that of their distances.

    An empty heap takes them by `rank_kernel`, so that no distance waits on a mispredicted branch.
    """
    is_quick = search.plain and count <= KEPT_SORTED and search.k <= KEPT_SORTED
    heap = heap_of(search, a)
    if not (is_quick and heap[len(heap) - 1].row == NO_ROW):
        for at in range(count):
            confirm_one_way(search, a, item(slots, np.int64, at), item(dists, np.float64, at))
        return
    i = item(search.left_rows, np.int64, a)
    for at in range(count):
        j, dist = item(search.right_rows, np.int64, item(slots, np.int64, at)), item(dists, np.float64, at)
        if dist != dist:
            dist = distance_of_usable(search.scorer, i, j)
        is_pair = (dist <= search.radius) & ((search.self_join == 0) | (i != j))
        put(slots, np.int64, at, j if is_pair else NO_ROW)
        put(dists, np.float64, at, dist if is_pair else np.inf)
    ranks = scratch(KEPT_SORTED)
    call_int(rank, dists, slots, count, ranks)
    for at in range(count):
        place = len(heap) - 1 - item(ranks, np.int64, at)
        if place >= 0:
            heap[place].dist, heap[place].row = item(dists, np.float64, at), item(slots, np.int64, at)
    _tighten(search, a, heap[0])


@inline
def confirm_one_way(search: Any, a: int, b: int, dist: float) -> None:
    """`confirm` for slot a alone, even where the task mirrors."""
    mirror, search.mirror = search.mirror, 0
    confirm(search, a, b, dist)
    search.mirror = mirror


@inline
def _list(search: Any, i: int, j: int, dist: float) -> None:
    if search.found == search.capacity:
        call_int(search.flush, search.address)
    pair = view(search.pairs + 24 * search.found, PAIR, 1)[0]
    pair.left, pair.right, pair.dist = i, j, dist
    search.found += 1


def _within(address: int, a: int, b: int, dist: float) -> int:
    search = view(address, SEARCH, 1)[0]
    i, j = item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
    if search.self_join and (i == j or (i > j and not search.mirror)):
        return NOT_A_PAIR
    if dist != dist:
        dist = distance_of_usable(search.scorer, i, j)
    if not dist <= search.radius:
        return TOO_FAR if dist == dist else UNDEFINED
    if search.self_join and j < i:
        i, j = j, i
    _list(search, i, j, dist)
    return KEPT


@inline
def may_have(search: Any, i: int, j: int) -> bool:
    """Whether left row i may have right row j."""
    if (search.self_join and i == j) or (search.allowed and not item(search.allowed, np.uint8, j)):
        return False
    return meets(search.conditions, i, j)


@inline
def copies_of(copies: Any, slot: int) -> tuple[int, int]:
    if copies.ranges:
        return item(copies.ranges, np.int64, 2 * slot), item(copies.ranges, np.int64, 2 * slot + 1)
    return slot, slot + 1


@inline
def _is_no_pair(search: Any, i: int, j: int) -> bool:
    """What can be told without the distance."""
    if search.left_copies.ranges or search.right_copies.ranges:
        return search.skips_own_slot != 0 and i == j
    return not (may_have(search, i, j) or (search.mirror != 0 and may_have(search, j, i)))


@helper
def _keep_copies(search: Any, a: int, b: int, dist: float) -> int:
    """Offer the rows that right slot b stands for to each of those that left slot a stands for."""
    first, stop = copies_of(search.left_copies, a)
    right_first, right_stop = copies_of(search.right_copies, b)
    verdict, worst = TOO_FAR, heap_of(search, first)[0]
    for place in range(first, stop):
        heap, i = heap_of(search, place), item(search.left_copies.rows, np.int64, place)
        for other in range(right_first, right_stop):
            j = item(search.right_copies.rows, np.int64, other)
            if not comes_before(dist, j, heap[0]):
                break
            if may_have(search, i, j):
                replace_worst(heap, len(heap), dist, j)
                verdict = KEPT
            elif verdict == TOO_FAR:
                verdict = NOT_A_PAIR
        if place == first or comes_before(worst.dist, worst.row, heap[0]):
            worst = heap[0]
    if verdict == KEPT:
        _tighten(search, a, worst)
    return verdict


@inline
def _is_beyond(search: Any, slot: int, dist: float) -> bool:
    """Whether the slot certainly has k nearer rows."""
    return not search.left_copies.ranges and dist > heap_of(search, slot)[0].dist


def _nearest_checked(address: int, a: int, b: int, dist: float) -> int:
    search = view(address, SEARCH, 1)[0]
    i, j = item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
    if _is_no_pair(search, i, j):
        return NOT_A_PAIR
    if _loses_every_tie(search, a, b, i, j):
        return TOO_FAR
    if dist != dist:
        dist = distance_of_usable(search.scorer, i, j)
    if not dist <= search.radius:
        return TOO_FAR if dist == dist else UNDEFINED
    if _is_beyond(search, a, dist) and (not search.mirror or _is_beyond(search, b, dist)):
        return TOO_FAR
    covered = covers(search.scorer, i, j)  # it takes longer than the distance
    if search.mirror and covered & LEFT_COVERS:
        _keep_copies(search, b, a, dist)
    return _keep_copies(search, a, b, dist) if covered & RIGHT_COVERS else NOT_A_PAIR


@helper
def _list_copies(search: Any, a: int, b: int, dist: float) -> None:
    """A self-join lists a pair in the direction that meets the conditions; if both do, lower row first."""
    first, stop = copies_of(search.left_copies, a)
    right_first, right_stop = copies_of(search.right_copies, b)
    for place in range(first, stop):
        if stopped(search):
            return
        i = item(search.left_copies.rows, np.int64, place)
        for other in range(right_first, right_stop):
            j = item(search.right_copies.rows, np.int64, other)
            forward, backward = may_have(search, i, j), search.self_join != 0 and may_have(search, j, i)
            if forward and (i < j or not backward):
                _list(search, i, j, dist)
            elif backward and search.mirror:
                _list(search, j, i, dist)


def _within_checked(address: int, a: int, b: int, dist: float) -> int:
    search = view(address, SEARCH, 1)[0]
    i, j = item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
    if _is_no_pair(search, i, j):
        return NOT_A_PAIR
    if dist != dist:
        dist = distance_of_usable(search.scorer, i, j)
    if not dist <= search.radius:
        return TOO_FAR if dist == dist else UNDEFINED
    covered, needed = covers(search.scorer, i, j), BOTH_COVER if search.self_join else RIGHT_COVERS
    if not (covered != 0 if search.either_way else covered & needed == needed):
        return NOT_A_PAIR
    _list_copies(search, a, b, dist)
    return KEPT
