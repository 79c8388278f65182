"""The compiled search among texts: a panel of left texts meets the runs of right texts, outward from its own length."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import call_int, layout, lowest_bit, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.text_panels import LANES, LONGEST, OUT_OF_REACH, PANEL
from proxsql.rows.comparison import distance_of_usable
from proxsql.search.collect import confirm, item, limit_of, put, stopped
from proxsql.search.text.panels import length_of, pack, toggle

# A search goes in rounds. Round r takes a left slot's pairs beyond `reaches[r − 1]` and within `reaches[r]`.
ROUNDS = layout("panel run_starts run_count reaches rounds chosen")
_FUTILE_SHARE = 0.25  # when the sieve lets this much through, a round costs nearly as much as the last one


@inline
def _reach(plan: Any, slot: int, turn: int) -> float:
    return item(plan.reaches, np.float64, slot * plan.rounds + turn) if turn >= 0 else -np.inf


@helper
def _confirm_chosen(search: Any, plan: Any, slots: np.ndarray, turn: int, is_scanned: bool) -> None:
    panel = view(plan.panel, PANEL, 1)[0]
    for place in range(panel.count):
        mask = item(panel.masks, np.int64, place)
        while mask:
            lane, b = lowest_bit(mask), item(panel.chosen, np.int64, place)
            mask, a = mask & (mask - 1), slots[lane]
            if search.mirror and b <= a:
                continue
            dist = item(panel.values, np.float64, place * LANES + lane)
            if not is_scanned:
                if stopped(search):
                    return
                dist = distance_of_usable(
                    search.scorer, item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
                )
            if _reach(plan, a, turn - 1) < dist <= panel.limits[lane]:
                confirm(search, a, b, dist)
                panel.limits[lane] = min(limit_of(search, a), _reach(plan, a, turn))


@helper
def _visit_run(search: Any, plan: Any, slots: np.ndarray, turn: int, run: int) -> bool:
    """False if texts of this run's length are out of every lane's reach."""
    panel, ends = view(plan.panel, PANEL, 1)[0], view(plan.run_starts + 8 * run, np.int64, 2)
    first, length = max(ends[0], slots[0] + 1 if search.mirror else 0), length_of(panel.right, ends[0])
    is_scanned = panel.scan != 0 and length <= LONGEST
    while first < ends[1] and not stopped(search):
        first = call_int(panel.sieve, plan.panel, first, ends[1], length)
        if first == OUT_OF_REACH:
            return False
        plan.chosen += panel.count
        if is_scanned:
            call_int(panel.scan, plan.panel, length)
        _confirm_chosen(search, plan, slots, turn, is_scanned)
    return True


@helper
def _search_panel(search: Any, plan: Any, slots: np.ndarray, turn: int, first_run: int, stop_run: int) -> None:
    panel = view(plan.panel, PANEL, 1)[0]
    pack(panel, slots)
    for lane in range(len(slots)):
        panel.limits[lane] = min(limit_of(search, slots[lane]), _reach(plan, slots[lane], turn))
    longer = first_run
    while longer < stop_run and length_of(panel.right, item(plan.run_starts, np.int64, longer)) < panel.shortest:
        longer += 1
    shorter = first_run - 1 if search.mirror else longer - 1
    while longer < stop_run or shorter >= first_run:
        if longer < stop_run:
            is_past = length_of(panel.right, item(plan.run_starts, np.int64, longer)) >= panel.longest
            longer = longer + 1 if _visit_run(search, plan, slots, turn, longer) or not is_past else stop_run
        if shorter >= first_run:
            shorter = shorter - 1 if _visit_run(search, plan, slots, turn, shorter) else first_run - 1
    toggle(panel, slots)


@loop
def search_texts(search: Any, plan: Any, blocks: np.ndarray) -> None:
    run_starts = view(plan.run_starts, np.int64, plan.run_count + 1)
    for block in range(len(blocks)):
        waiting = np.arange(blocks[block, 0], blocks[block, 1])
        first_run, stop_run = _place(run_starts, blocks[block, 2]), _place(run_starts, blocks[block, 3])
        count = len(waiting)
        for turn in range(plan.rounds):
            is_futile = False
            for first in range(0, count, LANES):
                slots, plan.chosen = waiting[first : min(first + LANES, count)], 0
                for slot in slots[: LANES * is_futile]:
                    put(plan.reaches, np.float64, slot * plan.rounds + turn, np.inf)
                _search_panel(search, plan, slots, turn, first_run, stop_run)
                is_futile |= plan.chosen > _FUTILE_SHARE * (blocks[block, 3] - blocks[block, 2])
            unfinished = 0
            for slot in waiting[:count]:
                waiting[unfinished] = slot
                unfinished += limit_of(search, slot) > _reach(plan, slot, turn)
            count = unfinished


@helper
def _place(ascending: np.ndarray, value: int) -> int:
    """How many are below the value."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low
