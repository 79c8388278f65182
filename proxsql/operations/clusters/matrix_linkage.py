"""Linkage on a condensed matrix, by following a chain of nearest neighbours to a mutual pair.

NaN marks a pair that is no link. A merged cluster is then as far from a third as its other part was.
"""

import math
from typing import NamedTuple

import numpy as np

from proxsql.compiler.jit import helper, inline, loop
from proxsql.operations.clusters.edges import Edges
from proxsql.runtime.workers import Workers

METHODS = ("average", "single", "complete", "weighted", "ward")
_AVERAGE, _SINGLE, _COMPLETE, _WEIGHTED, _WARD = range(len(METHODS))
_CELLS_IN_A_STEP = 1 << 23
_CELLS_IN_CACHE = 512
_NONE = -1
_SQUARED_EXPONENT = 480  # distances up to 2^480 can be squared and summed, and the small ones keep their digits


class _Clusters(NamedTuple):
    """A cluster has the place of its highest row. Its nearest holds until that one changes."""

    matrix: np.ndarray
    offsets: np.ndarray  # the cell of i < j is offsets[i] + j
    sizes: np.ndarray
    live: np.ndarray  # ascending, as far as the count of live clusters
    nearest: np.ndarray
    gaps: np.ndarray
    found_at: np.ndarray  # both in merges made
    changed_at: np.ndarray
    chain: np.ndarray
    chained: np.ndarray
    cells: np.ndarray  # room for two clusters' distances to the live ones


def agglomerate(matrix: np.ndarray, count: int, method: str, workers: Workers) -> Edges:
    """The merges of `count` rows, in no set order. The matrix is overwritten."""
    exponent = 0
    if method == "ward":
        exponent = _SQUARED_EXPONENT - math.frexp(np.fmax.reduce(matrix, initial=0))[1]
        workers.by_rows(len(matrix), 1, lambda part: np.square(np.ldexp(matrix[part], exponent), out=matrix[part]))
    rows = np.arange(count)
    clusters = _Clusters(
        matrix=matrix,
        offsets=rows * (2 * count - rows - 3) // 2 - 1,
        sizes=np.ones(count),
        live=rows.copy(),
        nearest=np.full(count, _NONE),
        gaps=np.full(count, np.inf),
        found_at=np.zeros(count, np.int64),
        changed_at=np.zeros(count, np.int64),
        chain=np.empty(count + 1, np.int64),
        chained=np.zeros(count, bool),
        cells=np.empty((2, count)),
    )
    edges = Edges(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
    firsts, counts = range(0, count, _CELLS_IN_A_STEP // count + 1), (count, 0, 0)
    for first in firsts:
        workers.checkpoint()
        _find_all_nearest(clusters, first, min(first + firsts.step, count))
    for first in workers.steps(firsts):
        counts = _follow_chain(clusters, METHODS.index(method), edges, counts, max(count - first - firsts.step, 1))
    edges = edges.take(slice(counts[2]))
    return edges._replace(heights=np.ldexp(np.sqrt(edges.heights), -exponent)) if method == "ward" else edges


@loop
def _find_all_nearest(clusters: _Clusters, first: int, stop: int) -> None:
    """One pass in the matrix's own order costs far less than reading its columns."""
    for row in range(first, stop):
        nearest, gaps = clusters.nearest[row + 1 :], clusters.gaps[row + 1 :]
        cells = clusters.matrix[clusters.offsets[row] + row + 1 :][: len(gaps)]
        best, best_gap = clusters.nearest[row], clusters.gaps[row]
        for at in range(len(cells)):
            if cells[at] < gaps[at]:
                nearest[at], gaps[at] = row, cells[at]
            if cells[at] < best_gap:
                best, best_gap = row + 1 + at, cells[at]
        clusters.nearest[row], clusters.gaps[row] = best, best_gap


@helper
def _cell(offsets: np.ndarray, a: int, b: int) -> np.uint64:
    return np.uint64(offsets[np.uint64(min(a, b))] + max(a, b))


@helper
def _read(clusters: _Clusters, own: int, others: np.ndarray, out: np.ndarray) -> None:
    """A column's cells each miss the cache. In a loop this short, many of those misses overlap."""
    split, offset = 0, clusters.offsets[own]
    while split < len(others) and others[split] < own:
        out[split] = clusters.matrix[np.uint64(clusters.offsets[np.uint64(others[split])] + own)]
        split += 1
    for at in range(np.uint64(split), np.uint64(len(others))):
        out[at] = clusters.matrix[np.uint64(offset + others[at])] if others[at] != own else np.nan


@helper
def _least(live: np.ndarray, gaps: np.ndarray) -> tuple[int, float]:
    best, best_gap = _NONE, np.inf
    for at in range(len(live)):
        if gaps[at] < best_gap:
            best, best_gap = live[at], gaps[at]
    return best, best_gap


@helper
def _find_nearest(clusters: _Clusters, live: np.ndarray, own: int) -> tuple[int, float]:
    _read(clusters, own, live, clusters.cells[0])
    return _least(live, clusters.cells[0])


@inline
def _combined(method: int, a: float, b: float, between: float, sizes: tuple[float, float, float]) -> float:
    """From a third cluster to the union of two that are `a` and `b` from it (Lance and Williams)."""
    a_size, b_size, third = sizes
    if a != a or b != b:
        return b if a != a else a
    if method == _AVERAGE:
        return a_size / (a_size + b_size) * a + b_size / (a_size + b_size) * b
    if method == _WARD:
        return ((third + a_size) * a - third * between + (third + b_size) * b) / (a_size + b_size + third)
    if method == _WEIGHTED:
        return 0.5 * a + 0.5 * b
    return max(a, b) if method == _COMPLETE else min(a, b)


@helper
def _absorb(clusters: _Clusters, method: int, live: np.ndarray, low: int, high: int) -> tuple[int, float]:
    """Merge `low` into `high`, and find the union's nearest on the way."""
    low_size, high_size, between = (
        clusters.sizes[low],
        clusters.sizes[high],
        clusters.matrix[_cell(clusters.offsets, low, high)],
    )
    for first in range(0, len(live), _CELLS_IN_CACHE):
        others, from_low, gaps = live[first : first + _CELLS_IN_CACHE], clusters.cells[0], clusters.cells[1, first:]
        _read(clusters, low, others, from_low)
        _read(clusters, high, others, gaps)
        for at in range(len(others)):
            if others[at] != high:
                sizes = (low_size, high_size, clusters.sizes[np.uint64(others[at])])
                gaps[at] = _combined(method, from_low[at], gaps[at], between, sizes)
                clusters.matrix[_cell(clusters.offsets, high, others[at])] = gaps[at]
    clusters.sizes[high] += low_size
    return _least(live, clusters.cells[1])


@helper
def _remove(live: np.ndarray, cluster: int) -> int:
    kept = 0
    for other in live:
        live[kept] = other
        kept += other != cluster
    return kept


@loop
def _follow_chain(
    clusters: _Clusters, method: int, edges: Edges, counts: tuple[int, int, int], until: int
) -> tuple[int, int, int]:
    """Merge until that many clusters are live. `counts` has the live clusters, the chain's length and the merges."""
    live, length, made = clusters.live[: counts[0]], counts[1], counts[2]
    chain, nearest, gaps, found_at = clusters.chain, clusters.nearest, clusters.gaps, clusters.found_at
    while len(live) > until:
        if length == 0:
            chain[0], length = live[0], 1
        tip = chain[length - 1]
        if nearest[tip] != _NONE and clusters.changed_at[nearest[tip]] > found_at[tip]:
            (nearest[tip], gaps[tip]), found_at[tip] = _find_nearest(clusters, live, tip), made
        back = clusters.matrix[_cell(clusters.offsets, tip, chain[length - 2])] if length > 1 else np.inf
        clusters.chained[tip] = True
        if gaps[tip] < back and not clusters.chained[nearest[tip]]:  # only rounding could lead it back on itself
            chain[length] = nearest[tip]
            length += 1
        elif length == 1:  # it has no link left
            live, length = live[: _remove(live, tip)], 0
        else:
            low, high = min(tip, chain[length - 2]), max(tip, chain[length - 2])
            edges.left[made], edges.right[made], edges.heights[made] = low, high, back
            live, length, made = live[: _remove(live, low)], length - 2, made + 1
            nearest[high], gaps[high] = _absorb(clusters, method, live, low, high)
            clusters.changed_at[low] = clusters.changed_at[high] = found_at[high] = made
            clusters.chained[high] = False
    return len(live), length, made
