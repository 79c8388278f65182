"""The tree of a hierarchical clustering, on its side so that its labels read across."""

from typing import Any, NamedTuple, Unpack

import altair as alt
import numpy as np
import polars as pl

from proxsql.api.running import Frame
from proxsql.api.signatures import with_options
from proxsql.errors import ProxsqlError, whole_number
from proxsql.plot.colors import Coloring, color_rows
from proxsql.plot.margins import color_strip, down, left_names
from proxsql.plot.subject import counted, read
from proxsql.plot.tree import Tree, grow_tree
from proxsql.tables.keywords import Keywords

_MOST_LEAVES = 250  # each may have 20 pieces of the colour strip


class _Node(NamedTuple):
    place: float
    dist: float
    rows: int
    color: str | None  # if all its rows have the same


@with_options(without=("partition_by", "keep", "recall"))
def dendrogram(
    data: Frame,
    *,
    label: str | None = None,
    color: Any = None,
    k: int | None = None,
    method: str = "average",
    leaves: int = 40,
    **options: Unpack[Keywords],
) -> alt.LayerChart:
    """The merges that `hierarchical` makes. With more rows than `leaves`, a leaf stands for a whole branch.

    `label` is a column that names the rows. Branches show `color`, a column or a value for each row, or else `k`
    clusters.

    >>> shops = pl.DataFrame({"id": ["a", "b", "c", "d"], "area": [20, 25, 90, 99], "staff": [1, 2, 9, 8]})
    >>> proxsql.plot.dendrogram(shops, scale="zscore", method="ward").title.text
    'Hierarchy of 4 rows (ward linkage)'
    """
    with read("plot.dendrogram", data, None, options, label, color) as subject:
        if (leaves := whole_number("leaves", leaves, 2)) > _MOST_LEAVES:
            raise ProxsqlError(f"leaves is {leaves:,}; its limit is {_MOST_LEAVES}")
        tree = grow_tree(subject, method)
        rows = tree.ordered_rows()
        coloring = color_rows(subject, rows, k, lambda: tree)
        subject.note_left_out(rows)

    tops = tree.tops(leaves)
    lines = np.split(rows, np.flatnonzero(np.diff(tops[rows])) + 1)
    if len(lines) <= len(tree.merges):
        subject.notes.append(f"Cut back to {len(lines)} leaves, each standing for a whole branch")
    segments = alt.Chart().mark_rule(strokeWidth=1.5, strokeCap="square", color="#555555", aria=False)
    segments = segments.encode(
        x=alt.X("dist:Q", title=f"merge height ({subject.measure})", axis=alt.Axis(grid=False, tickCount=6)),
        x2="to_dist:Q",
        y=down("place", len(lines)),
        y2="to_place:Q",
        tooltip=[alt.Tooltip("to_dist:Q", title="merged at", format=".4~g"), "rows:Q"],
    )
    layers = [segments, left_names([subject.group_name(line) for line in lines], coloring is not None)]
    if coloring:
        of_one_color = segments.transform_filter("isValid(datum.color)").encode(color=coloring.encoding())
        layers[:1] = [segments.transform_filter("!isValid(datum.color)"), of_one_color]
        layers.append(color_strip(lines, coloring))
    return alt.LayerChart(
        data=_segments(tree, {int(tops[line[0]]): line for line in lines}, coloring),
        layer=layers,
        title=subject.title(f"Hierarchy of {counted(len(rows))} ({method or 'average'} linkage)"),
        width=420,
        height=len(lines) * min(max(300 // len(lines), 13), 30),
        view=alt.ViewBackground(stroke=None),
    )


def _segments(tree: Tree, leaves: dict[int, np.ndarray], coloring: Coloring | None) -> pl.DataFrame:
    """For each child of a merge, a line out to the merge's distance and a line across to its middle."""
    nodes = {}
    for line, (node, rows) in enumerate(leaves.items()):
        colors = {coloring.names[group] for group in np.unique(coloring.groups[rows])} if coloring else set()
        nodes[node] = _Node(line + 0.5, 0.0, len(rows), colors.pop() if len(colors) == 1 else None)
    segments = []
    for step in range(len(tree.merges) - len(leaves) + 1, len(tree.merges)):
        a, b = (nodes[int(child)] for child in tree.merges[step, :2])
        color = a.color if a.color == b.color else None
        merged = _Node((a.place + b.place) / 2, float(tree.merges[step, 2]), a.rows + b.rows, color)
        nodes[len(tree.merges) + 1 + step] = merged
        for child in (a, b):
            segments.append((*child, child.place, merged.dist))
            segments.append((*merged._replace(place=child.place), merged.place, merged.dist))
    types = (pl.Float64, pl.Float64, pl.Int64, pl.String, pl.Float64, pl.Float64)
    return pl.DataFrame(segments, dict(zip([*_Node._fields, "to_place", "to_dist"], types, strict=True)), orient="row")
