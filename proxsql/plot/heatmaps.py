"""The distance matrix as a picture, with similar rows side by side."""

import math
from typing import Any, Unpack

import altair as alt
import numpy as np
import polars as pl

from proxsql.api.running import Frame
from proxsql.api.signatures import with_options
from proxsql.plot.colors import color_rows
from proxsql.plot.margins import LABEL_WIDTH, color_strip, down, left_names, name_table
from proxsql.plot.subject import Subject, counted, read
from proxsql.plot.tree import grow_tree
from proxsql.tables.keywords import Keywords

_MOST_BANDS = 70  # 4,900 cells
_MOST_AVERAGED = 100  # rows of a band


@with_options(without=("partition_by", "keep", "recall"))
def heatmap(
    data: Frame,
    *,
    label: str | None = None,
    color: Any = None,
    k: int | None = None,
    method: str = "average",
    **options: Unpack[Keywords],
) -> alt.LayerChart:
    """Every distance, in the order of a hierarchical clustering. Above 70 rows, a cell is a mean over bands of rows.

    `label` is a column that names the rows. A strip beside them shows `color`, a column or a value for each row, or
    else `k` clusters.

    >>> shops = pl.DataFrame({"id": ["a", "b", "c", "d"], "area": [20, 25, 90, 99], "staff": [1, 2, 9, 8]})
    >>> proxsql.plot.heatmap(shops, measure="manhattan").data.filter(left="a", right="b")["dist"].item()
    6.0
    """
    with read("plot.heatmap", data, None, options, label, color) as subject:
        tree = grow_tree(subject, method)
        rows = tree.ordered_rows()
        coloring = color_rows(subject, rows, k, lambda: tree)
        subject.note_left_out(rows)
        bands = np.array_split(rows, math.ceil(len(rows) / math.ceil(len(rows) / _MOST_BANDS)))
        means = _mean_distances(subject, bands)

    count, names = len(bands), [subject.group_name(band) for band in bands]
    is_named = count == len(rows)
    row, column = np.divmod(np.arange(count * count), count)
    cells = pl.DataFrame(
        {
            "row": row,
            "column": column,
            "left": pl.Series(names).gather(row),
            "right": pl.Series(names).gather(column),
            "dist": pl.Series(means.ravel(), nan_to_null=True),
        }
    )
    layers = [_cells(count, "distance" if is_named else "mean distance")]
    if is_named:
        layers += [left_names(names, coloring is not None), _top_names(names)]
    if coloring:
        layers.append(color_strip(bands, coloring))
    side = count * min(max(420 // count, 11 if is_named else 7), 48)  # whole pixels leave no seams between cells
    return alt.LayerChart(
        data=cells,
        layer=layers,
        title=subject.title(f"Distances between {counted(len(rows))} ({subject.measure})"),
        width=side,
        height=side,
        view=alt.ViewBackground(fill="#cccccc", stroke=None),
    ).resolve_scale(color="independent")


def _mean_distances(subject: Subject, bands: list[np.ndarray]) -> np.ndarray:
    """The mean of the defined distances in each block of the matrix."""
    largest, smallest = len(bands[0]), len(bands[-1])
    if largest > 1:
        sizes = f"{largest:,}" if largest == smallest else f"{smallest:,} or {largest:,}"
        estimate = f", estimated from {_MOST_AVERAGED} of each" * (largest > _MOST_AVERAGED)
        subject.notes.append(f"A cell is the mean over two bands of {sizes} rows{estimate}")
    taken = [band[np.linspace(0, len(band) - 1, min(len(band), _MOST_AVERAGED)).round().astype(int)] for band in bands]
    columns, starts = np.concatenate(taken), np.cumsum([0, *map(len, taken[:-1])])
    means = np.empty((len(bands), len(bands)))
    for at, rows in enumerate(taken):
        block = subject.matrices.block(rows, columns)
        defined = np.isfinite(block)
        sums, counts = (np.add.reduceat(each.sum(axis=0), starts) for each in (np.where(defined, block, 0), defined))
        means[at] = sums / np.where(counts, counts, np.nan)
    if np.isnan(means).any():
        subject.notes.append("Grey cells have no distance")
    return means


def _across(field: str, count: int) -> alt.X:
    return alt.X(f"{field}:Q", scale=alt.Scale(domain=[0, count], nice=False), axis=None)


def _cells(count: int, title: str) -> alt.Chart:
    return (
        alt.Chart()
        .transform_calculate(next_row="datum.row + 1", next_column="datum.column + 1")
        .mark_rect(aria=False)
        .encode(
            x=_across("column", count),
            x2="next_column:Q",
            y=down("row", count),
            y2="next_row:Q",
            color=alt.Color("dist:Q", title=title, scale=alt.Scale(scheme="yellowgreenblue", reverse=True, zero=True)),
            tooltip=["left:N", "right:N", alt.Tooltip("dist:Q", title=title, format=".4~g")],
        )
    )


def _top_names(names: list[str]) -> alt.Chart:
    is_short = max(map(len, names)) <= 2 and len(names) <= 30
    turn: dict[str, Any] = {"baseline": "bottom"} if is_short else {"angle": 270, "align": "left"}
    return (
        alt.Chart(name_table(names))
        .mark_text(fontSize=10, limit=LABEL_WIDTH, **turn)
        .encode(x=_across("place", len(names)), y=alt.value(-4), text="label:N", tooltip=["label:N"])
    )
