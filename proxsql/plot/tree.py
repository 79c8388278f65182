"""The hierarchy that orders a heatmap, shapes a dendrogram and gives a chart's clusters."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import leaves_list

from proxsql.errors import ProxsqlError
from proxsql.operations.checks import require_non_negative, require_rows
from proxsql.operations.clusters import cut, linkages, read_method
from proxsql.operations.numbering import numbered
from proxsql.operations.operation import NULL
from proxsql.plot.anchors import choose_anchors
from proxsql.plot.subject import Subject

MOST_CLUSTERED = 10_000  # their distances take 400 MB


@dataclass(frozen=True)
class Tree:
    merges: np.ndarray  # SciPy's linkage
    leaves: np.ndarray  # for each row, its own leaf or its nearest row's; `NULL` if it has no distances
    pieces: int  # the groups of rows that have too little in common to be compared

    def ordered_rows(self) -> np.ndarray:
        """The rows that have a leaf, from one side of the tree to the other."""
        rows = np.flatnonzero(self.leaves != NULL)
        places = np.argsort(leaves_list(self.merges))
        return rows[np.argsort(places[self.leaves[rows]], kind="stable")]

    def tops(self, count: int) -> np.ndarray:
        """Each row's node when the tree is cut into at most `count` branches."""
        return np.where(self.leaves == NULL, NULL, cut(self.merges, count, None)[self.leaves])

    def clusters(self, k: int) -> np.ndarray:
        require_rows(k, len(self.merges) + 1, "rows to cluster")
        if self.pieces > k:
            raise ProxsqlError(
                f"the rows fall into {self.pieces:,} groups with too little in common to compare, and k is {k}; "
                "fill in their gaps, set min_compared, or raise k"
            )
        return numbered(self.tops(k))


def grow_tree(subject: Subject, method: str) -> Tree:
    problem = subject.problem
    method = read_method("method", method, problem.options)
    require_non_negative(problem, "clustering")
    anchors = choose_anchors(subject, MOST_CLUSTERED, "The tree")
    leaves = np.full(len(problem.left), NULL)
    leaves[anchors] = np.arange(len(anchors))
    is_anchor = leaves != NULL

    among_anchors = copy(problem)  # keeps the scaling and ranges that were fitted on every row
    among_anchors.groups = problem.groups.only(is_anchor, is_anchor)
    [(_, merges)] = linkages(among_anchors, method)
    apart = np.isinf(merges[:, 2])
    if apart.any():
        merges[apart, 2] = 1.1 * merges[~apart, 2].max(initial=0) or 1.0
        subject.notes.append(f"The last {apart.sum() + 1:,} branches have too little in common to be compared")

    if not is_anchor.all():
        found = problem.nearest(1, groups=problem.groups.only(~is_anchor, is_anchor))
        placed = np.isfinite(found.dist)
        leaves[found.left[placed]] = leaves[found.right[placed]]
    return Tree(merges, leaves, int(apart.sum()) + 1)
