"""Each row's distance to its kth neighbour, sorted. A bend in the curve suggests a radius."""

from typing import Unpack

import altair as alt
import numpy as np
import polars as pl

from proxsql.api.running import Frame
from proxsql.api.signatures import with_options
from proxsql.errors import ProxsqlError, whole_number
from proxsql.plot.colors import BLUE
from proxsql.plot.subject import counted, read
from proxsql.tables.keywords import Keywords

_MOST_POINTS = 2000


@with_options(without=("keep",))
def distances(
    data: Frame, other: Frame = None, *, k: int = 1, label: str | None = None, **options: Unpack[Keywords]
) -> alt.LayerChart:
    """The distances from each row to its kth nearest, in rising order, for choosing a radius.

    The curve's height at 90% is the radius within which 90% of the rows have k neighbours. For `dbscan`, k is
    `min_samples` − 1. `label` is a column that names the rows.

    >>> proxsql.plot.distances(pl.DataFrame({"x": [0, 1, 3, 10]})).data["dist"].to_list()
    [1.0, 1.0, 2.0, 7.0]
    """
    with read("plot.distances", data, other, options, label, whole_table=False) as subject:
        k = whole_number("k", k)
        found = subject.problem.nearest(min(k, len(subject.problem.right) + 1))
        is_kth = (found.rank == k) & np.isfinite(found.dist)
        if not is_kth.any():
            raise ProxsqlError(f"no row has {counted(k, 'neighbour')}" + "; lower k" * (k > 1))
    order = np.argsort(found.dist[is_kth], kind="stable")
    rows, dist = found.left[is_kth][order], found.dist[is_kth][order]
    subject.note_left_out(rows, f"fewer than {counted(k, 'neighbour')}" if k > 1 else "no neighbour")
    shown = _evenly_along(dist)
    if len(shown) < len(rows):
        subject.notes.append(f"The curve is drawn through {counted(len(shown))}")
    table = pl.DataFrame(
        {"label": [subject.name(row) for row in rows[shown]], "share": (shown + 1) / len(rows), "dist": dist[shown]}
    )
    nearest = "nearest row" if k == 1 else f"farthest of the {k:,} nearest rows"
    base = alt.Chart().encode(
        x=alt.X(
            "share:Q", title="share of rows", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", grid=False)
        ),
        y=alt.Y("dist:Q", title=f"distance ({subject.measure})"),
    )
    tooltip = ["label:N", alt.Tooltip("dist:Q", format=".4~g"), alt.Tooltip("share:Q", format=".1%")]
    dots = base.mark_circle(color=BLUE, size=float(np.clip(4000 / len(shown), 10, 40)), aria=False)
    return alt.LayerChart(
        data=table,
        layer=[base.mark_line(color=BLUE, strokeWidth=1.5), dots.encode(tooltip=tooltip)],
        title=subject.title(f"Distance to the {nearest}, for {counted(len(rows))}"),
        width=480,
        height=300,
    )


def _evenly_along(dist: np.ndarray) -> np.ndarray:
    """Places at even steps along the curve, and not along its base, so that its steep ends keep their detail."""
    if len(dist) <= _MOST_POINTS:
        return np.arange(len(dist))
    length = np.linspace(0, 1, len(dist)) + (dist - dist[0]) / (dist[-1] - dist[0] or 1.0)
    return np.unique(np.searchsorted(length, np.linspace(0, length[-1], _MOST_POINTS)))
