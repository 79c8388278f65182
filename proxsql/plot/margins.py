"""The left margin of a chart that is laid out in lines: each line's name, and a strip of its rows' colours.

Names are text marks at numbered places, since an axis would merge equal names.
"""

from collections.abc import Sequence

import altair as alt
import numpy as np
import polars as pl

from proxsql.plot.colors import Coloring

LABEL_WIDTH = 200
_STRIP_WIDTH, _GAP = 18, 4


def down(field: str, lines: int) -> alt.Y:
    """Line i reaches from i to i + 1, counted from the top."""
    return alt.Y(f"{field}:Q", scale=alt.Scale(domain=[0, lines], reverse=True, nice=False), axis=None)


def name_table(names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({"place": np.arange(len(names)) + 0.5, "label": names})


def left_names(names: Sequence[str], beside_strip: bool) -> alt.Chart:
    return (
        alt.Chart(name_table(names))
        .mark_text(align="right", fontSize=10, limit=LABEL_WIDTH)
        .encode(
            x=alt.value(-_GAP - beside_strip * (_STRIP_WIDTH + _GAP)),
            y=down("place", len(names)),
            text="label:N",
            tooltip=["label:N"],
        )
    )


def color_strip(lines: Sequence[np.ndarray], coloring: Coloring) -> alt.Chart:
    """Each line's part of the strip is divided among the colours of its rows."""
    pieces = []
    for line, rows in enumerate(lines):
        groups, sizes = np.unique(coloring.groups[rows], return_counts=True)
        edges = _STRIP_WIDTH * (np.cumsum([0, *sizes]) / len(rows) - 1) - _GAP
        pieces += [
            (line, line + 1, float(edges[at]), float(edges[at + 1]), coloring.names[group], int(sizes[at]))
            for at, group in enumerate(groups)
        ]
    table = pl.DataFrame(pieces, schema=["top", "bottom", "from_px", "to_px", "color", "rows"], orient="row")
    return (
        alt.Chart(table)
        .mark_rect()
        .encode(
            x=alt.X("from_px:Q", scale=None),
            x2="to_px:Q",
            y=down("top", len(lines)),
            y2="bottom:Q",
            color=coloring.encoding(),
            tooltip=["color:N", "rows:Q"],
        )
    )
