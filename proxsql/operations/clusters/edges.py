"""Rows joined by edges: the sets that they form, and the order in which they merge."""

from typing import NamedTuple

import numpy as np

from proxsql.compiler.jit import helper, loop


class Edges(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    heights: np.ndarray

    @staticmethod
    def joined(*parts: "Edges") -> "Edges":
        none = Edges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        return Edges(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, chosen: np.ndarray | slice) -> "Edges":
        return Edges(*(column[chosen] for column in self))

    def among(self, rows: np.ndarray) -> "Edges":
        """The same edges with each end replaced by its entry in `rows`."""
        return Edges(rows[self.left], rows[self.right], self.heights)


@helper
def root_of(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@helper
def join(parents: np.ndarray, left: int, right: int) -> bool:
    """Make two rows' sets one, under the lower root; False if they were."""
    a, b = root_of(parents, left), root_of(parents, right)
    parents[max(a, b)] = min(a, b)
    return a != b


@loop
def join_all(parents: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Which pairs joined two sets. Afterwards every row's parent is its root."""
    joined = np.empty(len(left), np.bool_)
    for pair in range(len(left)):
        joined[pair] = join(parents, left[pair], right[pair])
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]
    return joined


def merges_of(edges: Edges, leaves: int) -> np.ndarray:
    """SciPy's linkage matrix for a forest's edges, taken in order. Trees that stay apart merge last, at infinity."""
    merges = np.empty((leaves - 1, 4))
    _merge(edges, np.arange(leaves), np.arange(leaves), merges)
    return merges


@loop
def _merge(edges: Edges, parents: np.ndarray, nodes: np.ndarray, merges: np.ndarray) -> None:
    leaves, count, made = len(parents), len(edges.left), 0
    for at in range(count + leaves):
        a = root_of(parents, edges.left[at]) if at < count else 0
        b = root_of(parents, edges.right[at] if at < count else at - count)
        if join(parents, a, b):
            low, high = min(nodes[a], nodes[b]), max(nodes[a], nodes[b])
            size = (merges[low - leaves, 3] if low >= leaves else 1) + (
                merges[high - leaves, 3] if high >= leaves else 1
            )
            merges[made, 0], merges[made, 1], merges[made, 3] = low, high, size
            merges[made, 2] = edges.heights[at] if at < count else np.inf
            nodes[min(a, b)] = leaves + made
            made += 1
