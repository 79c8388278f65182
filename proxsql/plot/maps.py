"""Rows as points in a plane, about as far apart as their distances."""

from typing import Any, Unpack

import altair as alt
import numpy as np
import polars as pl

from proxsql.api.running import Frame
from proxsql.api.signatures import with_options
from proxsql.plot.colors import BLUE, color_rows
from proxsql.plot.scaling import scale_to_plane
from proxsql.plot.subject import Subject, counted, read
from proxsql.plot.tree import grow_tree
from proxsql.tables.keywords import Keywords

_MOST_POINTS = 5000
_MOST_NAMED = 150
_WIDTH = 520
_NAME_WIDTH, _LETTER_WIDTH, _LINE_HEIGHT, _NAME_GAP = 130, 5.8, 10, 6  # in pixels


@with_options(without=("partition_by", "keep", "recall"))
def map(
    data: Frame,
    *,
    label: str | None = None,
    color: Any = None,
    k: int | None = None,
    method: str = "average",
    **options: Unpack[Keywords],
) -> alt.LayerChart:
    """A classical scaling into two dimensions. Above 5,000 rows, rows that fall together share a point.

    `label` is a column that names the rows. Points show `color`, a column or a value for each row, or else the `k`
    clusters that `hierarchical` finds by `method`.

    >>> shops = pl.DataFrame({"id": ["a", "b", "c", "d"], "area": [20, 25, 90, 99], "staff": [1, 2, 9, 8]})
    >>> proxsql.plot.map(shops, scale="zscore", k=2).data.select("label", "color").rows()
    [('a', '1'), ('b', '1'), ('c', '2'), ('d', '2')]
    """
    with read("plot.map", data, None, options, label, color) as subject:
        plane = scale_to_plane(subject)
        coloring = color_rows(subject, plane.rows, k, lambda: grow_tree(subject, method))
        subject.note_left_out(plane.rows)

    groups = coloring.groups[plane.rows] if coloring else np.zeros(len(plane.rows), np.int64)
    firsts, sizes = _merge_close(plane.points, groups)
    rows, points = plane.rows[firsts], plane.points[firsts]
    table = pl.DataFrame(
        {"label": [subject.name(row) for row in rows], "x": points[:, 0], "y": points[:, 1], "rows": sizes}
    )
    low, high = _frame(points)
    pixels_per_unit = _WIDTH / (high - low)[0]
    x, y = (
        channel(
            f"{name}:Q",
            title=f"axis {axis + 1} ({plane.shares[axis]:.0%} of the variation)",
            scale=alt.Scale(domain=[low[axis], high[axis]], nice=False, zero=False),
            axis=alt.Axis(grid=False, tickCount=6),
        )
        for axis, (name, channel) in enumerate((("x", alt.X), ("y", alt.Y)))
    )
    size = float(np.clip(20_000 / len(rows), 10, 60))
    dots = alt.Chart().mark_circle(size=size, opacity=0.75, color=BLUE, aria=False).encode(x, y)
    tooltip = ["label:N"]
    if coloring:
        table = table.with_columns(color=pl.Series(coloring.names).gather(groups[firsts]))
        dots, tooltip = dots.encode(color=coloring.encoding()), [*tooltip, "color:N"]
    if len(rows) < len(plane.rows):
        subject.notes.append(f"Rows that fall together share one of {counted(len(rows), 'point')}")
        area = alt.Scale(domain=[1, max(int(sizes.max()), 10)], range=[6, 90])
        dots, tooltip = dots.encode(size=alt.Size("rows:Q", scale=area)), [*tooltip, "rows:Q"]
    layers = [dots.encode(tooltip=tooltip)]
    if len(rows) <= _MOST_NAMED:
        sides = _sides_for_names(subject, table["label"].to_list(), (points - low) * pixels_per_unit)
        layers += [
            alt.Chart(table.filter(sides == side))
            .mark_text(
                align="left" if side > 0 else "right",
                dx=side * _NAME_GAP,
                fontSize=10,
                limit=_NAME_WIDTH,
                color="#333333",
            )
            .encode(x, y, text="label:N")
            for side in (1, -1)
        ]
    return alt.LayerChart(
        data=table,
        layer=layers,
        title=subject.title(f"Map of {counted(len(plane.rows))} ({subject.measure})"),
        width=_WIDTH,
        height=round((high - low)[1] * pixels_per_unit),
    )


def _frame(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a box around the points, no taller than wide. Both axes get one scale, or distances would warp."""
    spans = np.ptp(points, axis=0)
    width = spans.max() or 1.0
    half = np.array([width, max(spans[1], width / 3)]) / 2 + width / 16
    middle = points.min(axis=0) + spans / 2
    return middle - half, middle + half


def _merge_close(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first point and the count of each colour in each square of a grid. Unlike a sample, this keeps outliers."""
    firsts, sizes, squares = np.arange(len(points)), np.ones(len(points), np.int64), _WIDTH
    within = (points - points.min(axis=0)) / (np.ptp(points, axis=0).max() or 1.0)
    while len(firsts) > _MOST_POINTS:
        across, up = (within * squares).astype(np.int64).T
        keys = (groups * (squares + 1) + across) * (squares + 1) + up
        _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
        squares = squares * 4 // 5
    order = np.argsort(firsts)  # or the last colour would be drawn over all the others
    return firsts[order], sizes[order]


def _sides_for_names(subject: Subject, names: list[str], pixels: np.ndarray) -> np.ndarray:
    """1 for a name right of its point, −1 for one left of it, and 0 where it would cover another name or a point."""
    sides = np.zeros(len(names), np.int64)
    starts, ends = pixels[:, 0] - 3, pixels[:, 0] + 3  # what each point takes up, with its name once it has one
    for at, (name, (x, y)) in enumerate(zip(names, pixels, strict=True)):
        level = abs(pixels[:, 1] - y) < _LINE_HEIGHT
        for side in (1, -1):
            reach = _NAME_GAP + min(len(name) * _LETTER_WIDTH, _NAME_WIDTH)
            start, end = sorted((x + side * _NAME_GAP, x + side * reach))
            if start >= 0 and end <= _WIDTH and not (level & (starts < end) & (ends > start)).any():
                sides[at], starts[at], ends[at] = side, min(start, starts[at]), max(end, ends[at])
                break
    if not sides.all():
        subject.notes.append(f"No room for {counted(int((sides == 0).sum()), 'label')}; hover over a point to see it")
    return sides
