"""Implicit k-d trees over ranges of slots, with their leaves packed as panels, and the walk through them."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.prefetch import prefetch
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.search.collect import SEARCH, item, put, stopped
from proxsql.search.heaps import NO_ROW
from proxsql.search.panels import WORKSPACE, pack_panels, pack_strip, panel_count, tile_address
from proxsql.search.spatial import STACK, node_of
from proxsql.search.tile_hits import visit

_TREE = np.dtype([("first_slot", np.int64), ("size", np.int64), ("first_leaf", np.int64)])
_KD_TREES = layout(
    "trees group_starts panels "  # group g has the trees from `group_starts[g]` to the next
    "boxes axes lowest_rows "  # by node; a tree's nodes start at twice its first leaf
    "box_kernel span_lows span_highs together",  # for one search; a strip takes so many rows
    "least_share",
)


class KdTrees:
    """A tree for each range of right slots, which must be in spatial order for it to rule much out."""

    def __init__(self, workspace: Record, rows: np.ndarray, ranges: np.ndarray, group_starts: np.ndarray) -> None:
        self._trees = trees = np.empty(len(ranges), _TREE)
        trees["first_slot"], trees["size"] = ranges[:, 0], ranges[:, 1] - ranges[:, 0]
        ends = (-(-trees["size"] // PANEL)).cumsum()
        trees["first_leaf"], leaves, width = (
            np.append(0, ends[:-1]),
            int(ends[-1]),
            int(workspace.value["tile"]["width"]),
        )
        self._family = np.empty((leaves - len(trees), 3), np.int64)  # (node, lower half, upper half), parents first
        _list_family(trees, self._family, np.empty((leaves + 1, 2), np.int64))
        panels, boxes = np.empty((leaves, width, PANEL)), np.empty((2 * leaves, 2, width))
        axes = np.zeros(2 * leaves, np.int8)
        _pack_leaves(workspace.value, rows.ctypes.data, trees, panels.ctypes.data)
        _bound_boxes(panels, self._family, boxes, axes)
        self.record = Record(
            _KD_TREES,
            trees=trees,
            group_starts=group_starts,
            panels=panels,
            boxes=boxes,
            axes=axes,
            lowest_rows=self.extremes(rows.ctypes.data, 1),
        )

    def extremes(self, by_slot: int, sign: int) -> np.ndarray:
        """Each node's lowest of the integers at an address or, with a sign of −1, its highest."""
        out = np.empty(2 * (len(self._family) + len(self._trees)), np.int64)
        _extremes(by_slot, sign, self._trees, self._family, out)
        return out


@loop
def _list_family(trees: np.ndarray, family: np.ndarray, queue: np.ndarray) -> None:
    listed = 0
    for index in range(len(trees)):
        offset, taken, queued = 2 * trees[index].first_leaf, 0, int(trees[index].size > PANEL)
        queue[0, 0], queue[0, 1] = 0, panel_count(trees[index].size)
        while taken < queued:
            first, stop = queue[taken, 0], queue[taken, 1]
            middle = (first + stop) // 2
            family[listed, 0] = offset + node_of(first, stop)
            for half in range(2):
                start, end = (middle, stop) if half else (first, middle)
                family[listed, 1 + half] = offset + node_of(start, end)
                queue[queued, 0], queue[queued, 1] = start, end
                queued += end - start > 1
            listed, taken = listed + 1, taken + 1


@loop
def _pack_leaves(workspace: Any, rows: int, trees: np.ndarray, panels: int) -> None:
    for index in range(len(trees)):
        tree = trees[index]
        pack_panels(
            workspace, rows + 8 * tree.first_slot, tree.size, panels + tree.first_leaf * PANEL * workspace.row_bytes
        )


@loop
def _bound_boxes(panels: np.ndarray, family: np.ndarray, boxes: np.ndarray, axes: np.ndarray) -> None:
    """A box is NaN along an axis where no row has a value, and has no ends where only some do."""
    for leaf in range(len(panels)):
        for axis in range(panels.shape[1]):
            low, high, gaps = np.inf, -np.inf, 0
            for lane in range(PANEL):
                value = panels[leaf, axis, lane]
                low, high, gaps = (
                    value if value < low else low,
                    value if value > high else high,
                    gaps + (value != value),
                )
            if gaps:
                low, high = (np.nan, np.nan) if gaps == PANEL else (-np.inf, np.inf)
            boxes[2 * leaf, 0, axis], boxes[2 * leaf, 1, axis] = low, high
    for index in range(len(family) - 1, -1, -1):
        node, lower, upper, furthest = family[index, 0], family[index, 1], family[index, 2], 0.0
        for axis in range(panels.shape[1]):
            low, other_low = boxes[lower, 0, axis], boxes[upper, 0, axis]
            high, other_high = boxes[lower, 1, axis], boxes[upper, 1, axis]
            if other_low >= high and other_high - low > furthest:  # the halves were split along this axis
                axes[node], furthest = axis, other_high - low
            if (low != low) != (other_low != other_low):
                low, high = -np.inf, np.inf
            boxes[node, 0, axis] = other_low if other_low < low else low
            boxes[node, 1, axis] = other_high if other_high > high else high


@loop
def _extremes(by_slot: int, sign: int, trees: np.ndarray, family: np.ndarray, out: np.ndarray) -> None:
    flip = sign >> 1  # inverting the bits reverses the order, and cannot overflow
    for index in range(len(trees)):
        tree = trees[index]
        for first in range(0, tree.size, PANEL):
            lowest = NO_ROW
            for slot in range(tree.first_slot + first, tree.first_slot + min(first + PANEL, tree.size)):
                lowest = min(lowest, item(by_slot, np.int64, slot) ^ flip)
            out[2 * (tree.first_leaf + first // PANEL)] = lowest ^ flip
    for index in range(len(family) - 1, -1, -1):
        out[family[index, 0]] = min(out[family[index, 1]] ^ flip, out[family[index, 2]] ^ flip) ^ flip


@inline
def _any_may_meet(search: Any, trees: Any, node: int, strip: int, lanes: int) -> bool:
    """Whether a row of the strip that is near the node's box could keep one of its rows."""
    while lanes:
        a = strip + lowest_bit(lanes)
        lanes &= lanes - 1
        ceiling = item(search.ceilings, np.int64, a)
        if ceiling != NO_ROW and ceiling <= item(trees.lowest_rows, np.int64, node):
            continue
        if not trees.span_lows or (
            item(search.left_spans.lows, np.int64, a) <= item(trees.span_highs, np.int64, node)
            and item(trees.span_lows, np.int64, node) <= item(search.left_spans.highs, np.int64, a)
        ):
            return True
    return False


@helper
def _walk_tree(search: Any, workspace: Any, trees: Any, tree: Any, strip: int, rows: int) -> None:
    width, stack, offset = workspace.tile.width, scratch(STACK), 2 * tree.first_leaf
    put(stack, np.int64, 0, 0)
    put(stack, np.int64, 1, panel_count(tree.size))
    depth, guide = 2, rows // 2  # the strip's middle row chooses which half goes first
    while depth:
        depth -= 2
        first, stop = item(stack, np.int64, depth), item(stack, np.int64, depth + 1)
        if search.mirror and tree.first_slot + stop * PANEL <= strip:
            continue
        node = offset + node_of(first, stop)
        box = trees.boxes + 16 * width * node
        near = call_int(trees.box_kernel, tile_address(workspace), workspace.transposed, box, trees.least_share)
        if not _any_may_meet(search, trees, node, strip, near & ((1 << rows) - 1)):
            continue
        if stop - first == 1:
            leaf, size = (
                trees.panels + (tree.first_leaf + first) * PANEL * 8 * width,
                min(PANEL, tree.size - first * PANEL),
            )
            visit(search, workspace, leaf, strip, rows, tree.first_slot + first * PANEL, size)
            continue
        middle, axis = (first + stop) // 2, item(trees.axes, np.int8, node)
        lower, upper = offset + node_of(first, middle), offset + node_of(middle, stop)
        prefetch(trees.boxes + 16 * width * lower, 16 * width)
        if stop - first <= 2:
            prefetch(trees.panels + (tree.first_leaf + first) * PANEL * 8 * width, min(2 * PANEL * 8 * width, 1024))
            prefetch(search.right_rows + 8 * (tree.first_slot + first * PANEL), 16 * PANEL)
        if item(search.ceilings, np.int64, strip + guide) == NO_ROW:
            position = item(workspace.transposed, np.float64, axis * STRIP + guide)
            upper_first = position >= item(trees.boxes, np.float64, 2 * width * upper + axis)
        else:
            upper_first = item(trees.lowest_rows, np.int64, upper) == item(trees.lowest_rows, np.int64, node)
        put(stack, np.int64, depth + 2 * upper_first, middle)
        put(stack, np.int64, depth + 2 * upper_first + 1, stop)
        put(stack, np.int64, depth + 2 - 2 * upper_first, first)
        put(stack, np.int64, depth + 3 - 2 * upper_first, middle)
        depth += 4


def walk(address: int, at_workspace: int, at_trees: int, first: int, stop: int, group: int) -> int:
    """Search a group's trees for some left slots, a strip of nearby rows at a time."""
    search, workspace = view(address, SEARCH, 1)[0], view(at_workspace, WORKSPACE, 1)[0]
    trees = view(at_trees, _KD_TREES, 1)[0]
    for strip in range(first, stop, trees.together):
        if stopped(search):
            break
        rows, numbers = min(trees.together, stop - strip), search.left_rows + 8 * strip
        pack_strip(workspace, numbers, rows)
        call_int(
            workspace.pack_left, workspace.left, workspace.tile.width, numbers, rows, workspace.transposed, STRIP, 1
        )
        workspace.tile.row_limits = search.limits + 8 * strip
        for index in range(item(trees.group_starts, np.int64, group), item(trees.group_starts, np.int64, group + 1)):
            _walk_tree(search, workspace, trees, view(trees.trees + 24 * index, _TREE, 1)[0], strip, rows)
    return 0
