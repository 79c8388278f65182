"""The k-d tree that searches, clusterings and matching share: building it, refitting it, and stepping through it.

A node is a panel with a lane for each child, so that one SIMD call values them all. Each user has a loop of its own
around `next_leaf`, in which it takes the hits and lowers the bound.
"""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int, in_cache_lines, lowest_bit
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.boxes import PROBE, Valuing, enclose_kernel, nearest_lane_kernel, value_kernel
from proxsql.compiler.simd.tiles import PANEL
from proxsql.search.collect import item, put
from proxsql.search.panels import pack_kernel
from proxsql.search.spatial import Runs
from proxsql.search.windows import ranges

NONE = -1
WORTH_A_TREE = 16  # rows in a group; its leaf takes the memory of a whole panel
_HALVINGS = PANEL.bit_length() - 1  # that one node holds
_DEEPEST = 16
_HIGHEST = np.iinfo(np.int64).max


class BoxTree:
    """A tree for each group, with a branch for each of its runs. It rules out little unless the runs are `sorted`."""

    def __init__(self, points: np.ndarray, runs: Runs) -> None:
        (starts, stops), width = runs.ranges.T, points.shape[1]
        first_leaves = np.append(0, (-((starts - stops) // PANEL)).cumsum())
        leaves, roots = int(first_leaves[-1]), np.empty(len(runs.slots.starts) - 1, np.int64)
        parents, first_runs = np.empty(2 * leaves, np.int64), starts.searchsorted(runs.slots.starts)
        nodes = _branch(first_leaves, first_runs, np.empty((2 * leaves, 4), np.int64), parents, roots)
        panels, children = in_cache_lines((2 * nodes - leaves) * width * PANEL), np.empty((nodes - leaves) * PANEL, int)
        self.rows, self.cell_count, self.lows = runs.slots.rows, nodes * PANEL, panels.reshape(-1, width, PANEL)
        self.record = Record(
            PROBE,
            width=width,
            leaves=leaves,
            lows=panels,
            highs=panels[(nodes - leaves) * width * PANEL :],
            present=np.zeros(nodes, np.int64),
            patterns=np.zeros(nodes, np.int64),
            firsts=np.empty(leaves, np.int64),
            parents=parents[:nodes].copy(),
            children=children.ctypes.data - 8 * PANEL * leaves,
            roots=roots,
            nearest_lane=nearest_lane_kernel(),
            enclose=enclose_kernel(),
            stride=PANEL,
        ).keeping(children)
        self.record.update(address=self.record.address)
        assert points.flags.c_contiguous
        _fill(self.record.value, nodes, pack_kernel(points.dtype), points.ctypes.data, self.rows, runs.ranges)
        self._ranges, self._first_cells = runs.ranges, first_leaves[:-1] * PANEL

    def cells(self) -> np.ndarray:
        """Each slot's cell, or `NONE` if it is in no run."""
        (starts, stops), cells = self._ranges.T, np.full(len(self.rows), NONE)
        cells[ranges(starts, stops)] = ranges(self._first_cells, self._first_cells + stops - starts)
        return cells

    def lowest(self, by_slot: np.ndarray) -> np.ndarray:
        """The lowest below each cell, of integers or of floats that are not negative."""
        out = in_cache_lines(self.cell_count)
        _lowest(self.record.value, by_slot.view(np.int64), out.view(np.int64))
        return out.view(by_slot.dtype)

    def common(self, by_slot: np.ndarray) -> np.ndarray:
        """The integer that all the points below each cell share, or `NONE`."""
        lowest = self.lowest(by_slot)
        lowest[lowest != ~self.lowest(~by_slot)] = NONE
        return lowest

    def probe(self, valuing: Valuing, shares: np.ndarray | None = None, **fields: Any) -> Record:
        """A template, of which each thread takes its `own_probe`."""
        probe = self.record.copy()
        if valuing.skipping:
            shares = np.ones(self.lows.shape[1]) if shares is None else shares
            probe.update(
                shares=shares, total_share=shares.sum(), least_share=shares[shares > 0].min(initial=shares.max())
            )
        probe.update(value_kernel=value_kernel(valuing), exponent=float(valuing.p), **fields)
        return probe


def own_probe(template: Record, keys: dict[int, np.ndarray] | None = None) -> Record:
    """With the keys of some sieves."""
    probe, (path, lanes) = template.copy(), np.empty((2, _DEEPEST), np.int64)
    probe.update(address=probe.address, frames=in_cache_lines(_DEEPEST * PANEL), path=path, lanes=lanes)
    for sieve, by_cell in (keys or {}).items():
        probe.value["keys"][sieve] = by_cell.ctypes.data
    return probe.keeping((template, keys))


@helper
def _part(first: int, stop: int, halvings: int, index: int) -> tuple[int, int]:
    """One of the parts that halving a range so many times gives."""
    for bit in range(halvings - 1, -1, -1):
        first, stop = ((first + stop) // 2, stop) if index >> bit & 1 else (first, (first + stop) // 2)
    return first, stop


@helper
def _add_node(spans: np.ndarray, parents: np.ndarray, count: int, span: tuple[int, int, int, int], cell: int) -> int:
    """Give a cell a child that spans some runs, and in them some leaves. Return the new count of nodes."""
    first, stop = span[2], span[3]
    if stop - first == 1:
        parents[first] = cell
    if stop - first <= 1:
        return count
    spans[count, 0], spans[count, 1], spans[count, 2], spans[count, 3] = span
    parents[count] = cell
    return count + 1


@loop
def _branch(
    first_leaves: np.ndarray, first_runs: np.ndarray, spans: np.ndarray, parents: np.ndarray, roots: np.ndarray
) -> int:
    """Number the nodes above the leaves, parents first, and give the count of all."""
    node = count = first_leaves[-1]
    for group in range(len(roots)):
        run, end = first_runs[group], first_runs[group + 1]
        first, stop = first_leaves[run], first_leaves[end]
        roots[group] = count if stop - first > 1 else first if stop > first else NONE
        count = _add_node(spans, parents, count, (run, end, first, stop), NONE)
    while node < count:
        run, end, first, stop = spans[node, 0], spans[node, 1], spans[node, 2], spans[node, 3]
        if end - run > 1:
            for lane in range(PANEL):
                own, own_end = _part(run, end, _HALVINGS, lane)
                span = own, own_end, first_leaves[own], first_leaves[own_end]
                count = _add_node(spans, parents, count, span, node * PANEL + lane)
        else:
            halvings = 1
            while 1 << halvings < stop - first:
                halvings += 1
            halvings = (halvings - 1) % _HALVINGS + 1  # the nodes near the leaves are the full ones
            for lane in range(1 << halvings):
                own, own_stop = _part(first, stop, halvings, lane)
                count = _add_node(spans, parents, count, (run, end, own, own_stop), node * PANEL + lane)
        node += 1
    return count


@inline
def _upwards(tree: Any, nodes: int, step: int) -> int:
    """The nodes in an order that has children before their parents."""
    return step if step < tree.leaves else nodes - 1 - (step - tree.leaves)


@inline
def parent_cell(tree: Any, node: int) -> int:
    return item(tree.parents, np.int64, node)


@helper
def _set_lane(tree: Any, cell: int, is_present: bool) -> bool:
    """Say whether that changed it."""
    before = item(tree.present, np.int64, cell // PANEL)
    after = before & ~(1 << cell % PANEL) | is_present << cell % PANEL
    put(tree.present, np.int64, cell // PANEL, after)
    return after != before


@helper
def _refit(tree: Any, node: int) -> bool:
    """Fit a node's lane of its parent to it, and say whether that changed."""
    cell = parent_cell(tree, node)
    if cell == NONE:
        return False
    moved = call_int(tree.enclose, tree.address, node, cell // PANEL, cell % PANEL)
    return _set_lane(tree, cell, item(tree.present, np.int64, node) != 0) | (moved != 0)


@helper
def _pattern(lows: int, stride: int, width: int) -> int:
    """A bit for each axis on which a point or a box has values; 0 if a box has both values and gaps on any."""
    pattern = 0
    for axis in range(width):
        low = item(lows, np.float64, axis * stride)
        if low == -np.inf:
            return 0
        pattern |= (low == low) << (axis & 63)
    return pattern


@loop
def _fill(tree: Any, nodes: int, pack: int, points: int, rows: np.ndarray, runs: np.ndarray) -> None:
    leaf = 0
    for run in range(len(runs)):
        for first in range(runs[run, 0], runs[run, 1], PANEL):
            count, panel = min(PANEL, runs[run, 1] - first), tree.lows + 8 * PANEL * tree.width * leaf
            call_int(pack, points, tree.width, rows.ctypes.data + 8 * first, count, panel, PANEL, 1)
            put(tree.firsts, np.int64, leaf, first)
            put(tree.present, np.int64, leaf, (1 << count) - 1)
            leaf += 1
    for step in range(nodes):
        node = _upwards(tree, nodes, step)
        cell = parent_cell(tree, node)
        if cell != NONE:
            put(tree.children, np.int64, cell, node)
            _refit(tree, node)
            put(tree.patterns, np.int64, node, _pattern(point_at(tree, cell), PANEL, tree.width) * (tree.width < 64))


@loop
def _lowest(tree: Any, by_slot: np.ndarray, out: np.ndarray) -> None:
    for step in range(len(out) // PANEL):
        node, lowest = _upwards(tree, len(out) // PANEL, step), _HIGHEST
        for lane in range(PANEL):
            if not item(tree.present, np.int64, node) >> lane & 1:
                out[node * PANEL + lane] = _HIGHEST
            elif node < tree.leaves:
                out[node * PANEL + lane] = by_slot[item(tree.firsts, np.int64, node) + lane]
            lowest = min(lowest, out[node * PANEL + lane])
        if parent_cell(tree, node) != NONE:
            out[parent_cell(tree, node)] = lowest


@helper
def mark(tree: Any, cell: int, is_present: bool) -> None:
    """Take a point out, or put it back, and fit the boxes above it."""
    if _set_lane(tree, cell, is_present):
        refit_above(tree, cell)


@helper
def refit_above(tree: Any, cell: int) -> None:
    while _refit(tree, cell // PANEL):
        cell = parent_cell(tree, cell // PANEL)


@inline
def point_at(tree: Any, cell: int) -> int:
    """The address of its first coordinate. The others follow every `PANEL` values."""
    return tree.lows + 8 * (cell // PANEL * tree.width * PANEL + cell % PANEL)


@inline
def start_walk(probe: Any, group: int, bound: float) -> None:
    probe.pending, probe.depth, probe.bound = item(probe.roots, np.int64, group), 0, bound
    if probe.shares:
        probe.known = _pattern(probe.point, probe.stride, probe.width)


@inline
def _take_lane(probe: Any, depth: int, nearest: bool) -> int:
    """One of the hits that the node at a depth has left, or `NONE`."""
    lanes, values, lane = item(probe.lanes, np.int64, depth), probe.frames + 8 * PANEL * depth, NONE
    if nearest and lanes & (lanes - 1):
        lane = call_int(probe.nearest_lane, values, lanes, probe.bound)
        lanes &= ~(1 << (lane & 63))
    else:
        while lanes and lane == NONE:
            if item(values, np.float64, lowest_bit(lanes)) < probe.bound:
                lane = lowest_bit(lanes)
            lanes &= lanes - 1
    put(probe.lanes, np.int64, depth, lanes)
    return lane


@inline
def next_leaf(probe: Any) -> bool:
    """Move on to a leaf with hits; False if there is none left.

    It goes depth first, and nearest first until a leaf has no hit. After that the order would cost more than it saves.
    """
    node, depth, nearest, probe.pending = probe.pending, probe.depth, not probe.unordered, NONE
    while True:
        if node != NONE:
            values = probe.frames + 8 * PANEL * depth
            hits = call_int(probe.value_kernel, probe.address, node, values)
            probe.visits += 1
            if node >= probe.leaves:
                put(probe.path, np.int64, depth, node)
                put(probe.lanes, np.int64, depth, hits)
                depth += 1
            elif hits:
                probe.depth, probe.values, probe.hits = depth, values, hits
                probe.first = item(probe.firsts, np.int64, node)
                return True
            else:
                nearest = False
        if depth == 0:
            return False
        lane = _take_lane(probe, depth - 1, nearest)
        if lane == NONE:
            node, depth = NONE, depth - 1
        else:
            node = item(probe.children, np.int64, item(probe.path, np.int64, depth - 1) * PANEL + lane)
