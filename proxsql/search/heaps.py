"""The nearest entries so far, with the worst in front. Ties go to the lower row."""

from typing import Any

import numpy as np

from proxsql.compiler.jit import helper, inline

NO_ROW = np.iinfo(np.int64).max
ENTRY = np.dtype([("dist", np.float64), ("row", np.int64)])
KEPT_SORTED = 32  # a short heap is kept in descending order, which costs fewer mispredicted branches


@inline
def comes_before(dist: float, row: int, entry: Any) -> bool:
    return (dist < entry.dist) | ((dist == entry.dist) & (row < entry.row))


@inline
def replace_worst(heap: np.ndarray, size: int, dist: float, row: int) -> None:
    """Put an entry in place of the root of a max-heap ordered by (dist, row)."""
    hole = 0
    if len(heap) <= KEPT_SORTED:
        while hole + 1 < size and comes_before(dist, row, heap[hole + 1]):
            heap[hole].dist, heap[hole].row = heap[hole + 1].dist, heap[hole + 1].row
            hole += 1
    while len(heap) > KEPT_SORTED and 2 * hole + 1 < size:
        child = 2 * hole + 1
        sibling = min(child + 1, size - 1)
        child += comes_before(heap[child].dist, heap[child].row, heap[sibling])
        if not comes_before(dist, row, heap[child]):
            break
        heap[hole].dist, heap[hole].row = heap[child].dist, heap[child].row
        hole = child
    heap[hole].dist, heap[hole].row = dist, row


@helper
def sort_heap(heap: np.ndarray) -> None:
    """Nearest first."""
    is_sorted = len(heap) <= KEPT_SORTED
    for last in range(len(heap) - 1, (len(heap) - 1) // 2 if is_sorted else 0, -1):
        first = len(heap) - 1 - last if is_sorted else 0
        dist, row = heap[last].dist, heap[last].row
        heap[last].dist, heap[last].row = heap[first].dist, heap[first].row
        if is_sorted:
            heap[first].dist, heap[first].row = dist, row
        else:
            replace_worst(heap, last, dist, row)
