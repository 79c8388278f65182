"""A search's walk through a tree of boxes, one left row at a time.

True distances cost far more than the tree's values, so a kNN search first shortlists the slots with the least values,
and confirms only those. Where ties or conditions leave that short, a second walk confirms the others as it meets them.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from proxsql.compiler.addresses import aligned, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.prefetch import prefetch
from proxsql.compiler.simd.boxes import PROBE, RANK, SHORTLIST_STEP, SIDE, SLOT_MASK, SPAN_HIGH, SPAN_LOW
from proxsql.compiler.simd.tiles import PANEL
from proxsql.rows.base import SCORER
from proxsql.rows.conditions import first_key, prefetch_terms
from proxsql.search.box_tree import NONE, next_leaf, start_walk
from proxsql.search.collect import SEARCH, UNKNOWN, confirm, item, limit_of, put, stopped
from proxsql.search.confirming import copies_of, limit_at
from proxsql.search.heaps import NO_ROW

T = TypeVar("T")
WIDEST = 16
_LONGEST_LIST = 256
_LIST_ROOM, _POINTS_ROOM = _LONGEST_LIST + 8, PANEL * (WIDEST + 1)

# `ranks` is the probe's sieve of that name: of the rows or, when mirroring, of the slots with their bits inverted.
WALK = layout("left pack shortlist ranks")
# What the conditions ask of some right rows: the key that they all share or else `NONE`, and the span of their window.
TERMS = layout("side low high")


@inline
def _value_at(entries: int, at: int) -> float:
    return np.int64(item(entries, np.int64, at) & ~SLOT_MASK).view(np.float64)


@helper
def _confirm_shortlist(search: Any, probe: Any, walk: Any, a: int, group: int, entries: int, count: int) -> float:
    """Propose fewer than `count` slots, and give the value below which there are no others."""
    blank = (item(search.limits, np.int64, a) + SLOT_MASK) & ~SLOT_MASK  # the limit, rounded up
    for at in range((count + SHORTLIST_STEP - 1) // SHORTLIST_STEP * SHORTLIST_STEP):
        put(entries, np.int64, at, blank)
    start_walk(probe, group, _value_at(entries, 0))
    while next_leaf(probe):
        prefetch(search.right_rows + 8 * probe.first, 8 * PANEL)
        call_int(walk.shortlist, entries, count, probe.values, probe.hits, probe.first)
        probe.bound = _value_at(entries, count - 1)
    right, found = view(search.scorer, SCORER, 1)[0].right, 0
    while item(entries, np.float64, found) < probe.bound:
        row = item(search.right_rows, np.int64, item(entries, np.int64, found) & SLOT_MASK)
        prefetch(right.ready + row * right.ready_stride, right.ready_stride)
        prefetch_terms(search.conditions, row)
        found += 1
    for at in range(found):
        if _value_at(entries, at) > limit_of(search, a):
            break
        confirm(search, a, item(entries, np.int64, at) & SLOT_MASK, UNKNOWN)
    return probe.bound


@inline
def _lower_ceiling(probe: Any, walk: Any, ceiling: int) -> None:
    """From now on, only lower rows are hits."""
    probe.keys[RANK], probe.own_keys[RANK] = walk.ranks, ceiling - 1
    for depth in range(probe.depth):
        ranks, lower = walk.ranks + 8 * PANEL * item(probe.path, np.int64, depth), 0
        for lane in range(PANEL):
            lower |= (item(ranks, np.int64, lane) < ceiling) << lane
        put(probe.lanes, np.int64, depth, item(probe.lanes, np.int64, depth) & lower)


@helper
def _confirm_the_rest(search: Any, probe: Any, walk: Any, a: int, group: int, searched: float) -> None:
    start_walk(probe, group, limit_of(search, a))
    while True:
        if search.k and item(search.ceilings, np.int64, a) != NO_ROW:
            _lower_ceiling(probe, walk, item(search.ceilings, np.int64, a))
        if not next_leaf(probe):
            return
        hits = probe.hits
        while hits:
            lane, hits = lowest_bit(hits), hits & hits - 1
            if searched <= item(probe.values, np.float64, lane) <= limit_of(search, a):
                confirm(search, a, probe.first + lane, UNKNOWN)
        probe.bound = limit_of(search, a)


@inline
def own_side(search: Any, a: int) -> int:
    """What a left slot must differ from. It is never `NONE`, which stands for several keys."""
    key = first_key(search.conditions, item(search.left_rows, np.int64, a), True)
    return key if key >= 0 else NONE - 1


def right_terms(search: Any, slots: int) -> np.ndarray:
    """Each right slot's `TERMS`, in a search with conditions."""
    terms = np.empty(slots, TERMS)
    _read_terms(search, terms)
    return terms


def once_a_search(make: Callable[[Any], T]) -> Callable[[Any], T]:
    """For what is made from a search's record, which only its tasks are given."""
    made: list[T] = []
    making = threading.Lock()

    def get(search: Any) -> T:
        with making:
            if not made:
                made.append(make(search))
        return made[0]

    return get


@loop
def _read_terms(search: Any, terms: np.ndarray) -> None:
    for slot in range(len(terms)):
        (first, stop), own, spans = copies_of(search.right_copies, slot), terms[slot], search.right_spans
        for place in range(first, stop):
            key = first_key(search.conditions, item(search.right_copies.rows, np.int64, place), False)
            own.side = key if key >= 0 and (place == first or key == own.side) else NONE
        own.low, own.high = (
            (item(spans.lows, np.int64, slot), item(spans.highs, np.int64, slot)) if spans.lows else (0, 0)
        )


def walk_rows(address: int, at_probe: int, at_walk: int, first: int, stop: int, group: int) -> int:
    """Search a group's tree for some left slots."""
    search, probe, walk = view(address, SEARCH, 1)[0], view(at_probe, PROBE, 1)[0], view(at_walk, WALK, 1)[0]
    entries, points, spare = aligned(scratch(_LIST_ROOM)), scratch(_POINTS_ROOM), 0.0
    probe.floor = limit_at(search, 0.0) / 2  # values that only rounding tells apart become ties, and go in row order
    for a in range(first, stop):
        if stopped(search):
            break
        if (a - first) % PANEL == 0:
            probe.stride = min(PANEL, stop - a)
            call_int(walk.pack, walk.left, probe.width, search.left_rows + 8 * a, probe.stride, points, probe.stride, 1)
        probe.point = points + 8 * ((a - first) % PANEL)
        probe.keys[RANK], probe.own_keys[RANK] = walk.ranks if search.mirror else 0, ~(a + 1)
        if probe.keys[SIDE]:
            probe.own_keys[SIDE] = own_side(search, a)
        if probe.keys[SPAN_LOW]:
            probe.own_keys[SPAN_LOW] = item(search.left_spans.highs, np.int64, a)
            probe.own_keys[SPAN_HIGH] = ~item(search.left_spans.lows, np.int64, a)
        searched, count = 0.0, search.k + search.self_join + 1
        if search.k and count <= _LONGEST_LIST:
            count = min(count + int(spare), _LONGEST_LIST)
            searched = _confirm_shortlist(search, probe, walk, a, group, entries, count)
            # Nearby rows meet like numbers of ties and refusals.
            spare = min(spare + 1, search.k + 4) if probe.floor < searched < limit_of(search, a) else spare * 0.98
        if searched < limit_of(search, a):
            _confirm_the_rest(search, probe, walk, a, group, searched)
    return 0


@loop
def walk_blocks(kernel: int, search: int, first: int, second: int, blocks: np.ndarray, groups: np.ndarray) -> None:
    """Call a walk, with its two records, for each block's left slots."""
    for at in range(len(blocks)):
        call_int(kernel, search, first, second, blocks[at, 0], blocks[at, 1], groups[at])
