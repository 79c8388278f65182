"""Walking Gower's tree of boxes for a strip of rows, and proposing the slots that its bounds leave."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.gower_bounds import EDGE, LANES, PART, STRIP, TABLE_ROWS, WORD
from proxsql.search.box_tree import NONE
from proxsql.search.collect import SEARCH, UNKNOWN, confirm, item, limit_of, stopped
from proxsql.search.gower.boxes import LEAF_ROWS, NODE
from proxsql.search.tree_walk import TERMS, own_side

_EDGE_BYTES, _TERMS_BYTES, _BOUNDS = EDGE.itemsize, TERMS.itemsize, LEAF_ROWS * LANES
# `cover` is the share of a row's known weight that another must have, and `least` the weight that any pair needs.
TREE = layout(
    "box leaf rows nodes node_count boxes left_points weights "
    "left_slots right_slots "  # by place in the tree's order, as are the points
    "terms node_terms "  # if there are conditions
    "left_labels right_labels label_count",  # a pair that agrees on one of these is another tree's
    "cover least slack",
)


@helper
def _mark_items(tree: Any, strip: Any, first: int, count: int, present: int) -> None:
    """Put the strip's texts and sets in the parts' tables, or take them out again."""
    for part in view(strip.parts, PART, strip.part_count):
        table = view(part.table, np.int64, TABLE_ROWS * LANES)
        for lane in range(count):
            number, start, length = item(tree.left_points, np.float64, (first + lane) * strip.width + part.axis), 0, 0
            if number == number:
                start = item(part.left_offsets, np.int64, int(number))
                length = item(part.left_offsets, np.int64, int(number) + 1) - start
            part.lengths[lane] = length
            for at in range(min(length, WORD) if part.is_text else length):
                cell = (item(part.left_items, np.int32, start + at) & TABLE_ROWS - 1) * LANES + lane
                table[cell] = (table[cell] | 1 << at * part.is_text) * present


@inline
def _left_slot(tree: Any, place: int) -> int:
    return item(tree.left_slots, np.int64, place)


@inline
def _read_limit(search: Any, tree: Any, strip: Any, first: int, lane: int) -> None:
    strip.limits[lane] = (
        min(limit_of(search, _left_slot(tree, first + lane)), min(strip.reach, 1.0) * (1 + 1e-9)) + tree.slack + 1e-12
    )


@helper
def _load(tree: Any, strip: Any, first: int, count: int) -> None:
    values, weights = (
        view(strip.values, np.float64, strip.width * LANES),
        view(strip.weights, np.float64, strip.width * LANES),
    )
    for lane in range(LANES):
        known = 0.0
        for axis in range(strip.width):
            value = item(tree.left_points, np.float64, (first + lane) * strip.width + axis) if lane < count else np.nan
            weight = item(tree.weights, np.float64, axis) if value == value else 0.0
            values[axis * LANES + lane], weights[axis * LANES + lane] = value if value == value else 0.0, weight
            known += weight
        strip.needs[lane] = max(tree.cover * known, tree.least)


@inline
def _could_win_a_tie(search: Any, tree: Any, first: int, lanes: int, row: int) -> bool:
    """False if each of these lanes has all its neighbours at 0, in rows below this one."""
    while lanes and item(search.ceilings, np.int64, _left_slot(tree, first + lowest_bit(lanes))) <= row:
        lanes &= lanes - 1
    return lanes != 0


@loop
def sum_up_terms(nodes: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node, whole = nodes[index], out[index]
        below = out[node.lower : node.lower + 2] if node.lower else terms[node.first : node.stop]
        if len(below):
            whole.side, whole.low, whole.high = below[0].side, below[0].low, below[0].high
        for each in below:
            whole.side = each.side if each.side == whole.side else NONE
            whole.low, whole.high = min(whole.low, each.low), max(whole.high, each.high)


@helper
def _may_meet(search: Any, a: int, table: int, index: int) -> bool:
    terms, spans = view(table + _TERMS_BYTES * index, TERMS, 1)[0], search.left_spans
    if terms.side != NONE and terms.side == own_side(search, a):
        return False
    return not spans.lows or (item(spans.lows, np.int64, a) <= terms.high) & (
        terms.low <= item(spans.highs, np.int64, a)
    )


@inline
def _labels_differ(tree: Any, left: int, right: int) -> bool:
    own, other = tree.left_labels + 8 * left * tree.label_count, tree.right_labels + 8 * right * tree.label_count
    differ = True
    for at in range(tree.label_count):
        differ &= item(own, np.float64, at) != item(other, np.float64, at)
    return differ


@helper
def _confirm_best_first(
    search: Any, tree: Any, strip: Any, place: int, leaf: Any, near: int, bounds: int, step: int
) -> None:
    """The nearest slots tighten the limit, which spares most of the others a true distance."""
    near &= -1 if leaf.stop - leaf.first == LEAF_ROWS else (1 << leaf.stop - leaf.first) - 1
    a = _left_slot(tree, place)
    rest = near if tree.terms else 0
    while rest:
        at, rest = lowest_bit(rest), rest & rest - 1
        near ^= (not _may_meet(search, a, tree.terms, leaf.first + at)) << at
    while near:
        best, rest, least = lowest_bit(near), near if search.k else 0, np.inf
        limit = min(limit_of(search, a) + tree.slack, strip.reach)
        while rest:
            at, rest = lowest_bit(rest), rest & rest - 1
            bound = item(bounds, np.float64, at * step)
            if not strip.searched < bound <= limit:
                near &= ~(1 << at)
            elif bound < least:
                best, least = at, bound
        other = leaf.first + best
        if near >> best & 1 and (not search.mirror or other > place) and _labels_differ(tree, place, other):
            confirm(search, a, item(tree.right_slots, np.int64, other), UNKNOWN)
        near &= ~(1 << best)


@helper
def _descend(search: Any, tree: Any, address: int, first: int, group: int) -> None:
    """Depth first, and the nearer child first."""
    strip, nodes = view(address, STRIP, 1)[0], view(tree.nodes, NODE, tree.node_count)
    values, stack = view(strip.values, np.float64, strip.width * LANES), view(strip.stack, np.int64, tree.node_count)
    bounds, found = scratch(_BOUNDS), scratch(LANES)
    stack[0], depth = group, 1
    while depth and not stopped(search):
        depth -= 1
        node = nodes[stack[depth]]
        if search.mirror and node.stop <= first:
            continue
        box = tree.boxes + stack[depth] * strip.width * _EDGE_BYTES
        lanes = call_int(tree.box, address, box)
        while tree.terms and lanes:  # one lane that may meet the conditions is enough to go on
            if _may_meet(search, _left_slot(tree, first + lowest_bit(lanes)), tree.node_terms, stack[depth]):
                break
            lanes &= lanes - 1
        if not lanes or (search.k and not _could_win_a_tie(search, tree, first, lanes, node.lowest_row)):
            continue
        if node.lower:
            upper_is_nearer = values[node.axis * LANES + lowest_bit(lanes)] >= node.pivot
            stack[depth], stack[depth + 1] = node.lower + 1 - upper_is_nearer, node.lower + upper_is_nearer
            depth += 2
            continue
        call_int(tree.leaf, address, box)
        if strip.part_count:
            call_int(tree.rows, address, node.first, node.stop, bounds, found)
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & lanes - 1
            if strip.part_count:
                near, own, step = item(found, np.int64, lane), bounds + 8 * lane, LANES
            else:
                near, own, step = call_int(tree.rows, address, lane, node.first, node.stop, bounds), bounds, 1
            if near:
                _confirm_best_first(search, tree, strip, first + lane, node, near, own, step)
                _read_limit(search, tree, strip, first, lane)


def walk(search_address: int, tree_address: int, address: int, start: int, stop: int, group: int) -> int:
    """Search one group's tree for some left slots.

    A strip first looks only as far as the one before it had to, which spares it many neighbours that would not last.
    """
    search, tree = view(search_address, SEARCH, 1)[0], view(tree_address, TREE, 1)[0]
    strip, guess = view(address, STRIP, 1)[0], np.inf
    for first in range(start, stop, LANES):
        count = min(LANES, stop - first)
        _load(tree, strip, first, count)
        _mark_items(tree, strip, first, count, 1)
        strip.reach = -1.0
        for reach in (guess, np.inf):
            strip.searched, strip.reach, is_done = strip.reach, reach, True
            for lane in range(count):
                _read_limit(search, tree, strip, first, lane)
                if limit_of(search, _left_slot(tree, first + lane)) + tree.slack <= strip.searched:
                    strip.needs[lane] = np.inf
                is_done &= strip.needs[lane] == np.inf
            if not is_done:
                _descend(search, tree, address, first, group)
        _mark_items(tree, strip, first, count, 0)
        if search.k and not strip.part_count:  # a second look at texts would cost as much as the first
            guess = 0.0
            for lane in range(count):
                guess = max(guess, 1.1 * limit_of(search, _left_slot(tree, first + lane)) + tree.slack)
    return 0
