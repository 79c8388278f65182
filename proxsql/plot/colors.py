"""Colouring rows by a column or by cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import altair as alt
import numpy as np
import pyarrow as pa

from proxsql.columns.labels import NO_LABEL, codes, without_blanks
from proxsql.columns.spelling import read_labels
from proxsql.errors import ProxsqlError, whole_number
from proxsql.operations.operation import NULL
from proxsql.plot.subject import MISSING, Subject, as_text
from proxsql.plot.tree import Tree

BLUE, GREY = "#4c78a8", "#bbbbbb"
_DISTINCT = [
    *(BLUE, "#f58518", "#54a24b", "#e45756", "#b279a2", "#72b7b2", "#eeca3b", "#9d755d", "#ff9da6"),
    *("#1b3a5c", "#a04a00", "#1f5c2e", "#8c1c2b", "#5e3c99", "#9ecae9", "#88d27a", "#ffbf79", "#d6a5c9"),
]
_RISING = ["#c6d93b", "#6ccd5a", "#25a584", "#2a788e", "#414487", "#440154"]


@dataclass(frozen=True)
class Coloring:
    title: str | None
    groups: np.ndarray  # for each row, its place in `names`
    names: list[str]
    colors: list[str]

    def encoding(self) -> alt.Color:
        return alt.Color(
            "color:N",
            scale=alt.Scale(domain=self.names, range=self.colors),
            legend=alt.Legend(title=self.title, symbolOpacity=1),
        )

    def of(self, shown: np.ndarray) -> "Coloring":
        """Without the legend entries that none of these rows has."""
        used = np.unique(self.groups[shown])
        names, colors = ([each[group] for group in used] for each in (self.names, self.colors))
        return Coloring(self.title, np.searchsorted(used, self.groups), names, colors)


def color_rows(subject: Subject, shown: np.ndarray, k: Any, tree: Callable[[], Tree]) -> Coloring | None:
    values = subject.problem.left.label
    if k is None:
        return None if values is None else _by_values(subject, without_blanks(values)).of(shown)
    if values is not None:
        raise ProxsqlError("give either color, a column, or k, a number of clusters, but not both")
    k = whole_number("k", k)
    clusters = tree().clusters(k)
    return _by_category(subject, "cluster", pa.array(clusters, mask=clusters == NULL)).of(shown)


def _by_values(subject: Subject, values: pa.Array) -> Coloring:
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        distinct = np.unique(numbers[np.isfinite(numbers)])
        if len(distinct) > (len(_DISTINCT) if (distinct % 1 == 0).all() else len(_RISING)):
            return _by_range(subject.color_title, numbers, distinct[0], distinct[-1])
    return _by_category(subject, subject.color_title, values)


def _by_range(title: str | None, numbers: np.ndarray, low: float, high: float) -> Coloring:
    edges = np.linspace(low, high, len(_RISING) + 1)
    digits = next((each for each in range(3, 17) if len({f"{edge:.{each}g}" for edge in edges}) == len(edges)), 17)
    texts = [f"{float(f'{edge:.{digits}g}'):,.{max(digits, 12)}g}" for edge in edges]  # 2,700 rather than 2.7e+03
    groups = np.where(np.isnan(numbers), NO_LABEL, np.digitize(numbers, edges[1:-1]))
    return _with_missing(title, groups, [f"{a} to {b}" for a, b in pairwise(texts)], _RISING)


def _labels(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, and a row that shows each label."""
    try:
        return read_labels(values, "color")
    except ProxsqlError:  # letter case looks meaningful, and the legend shows that it was kept
        [groups], _ = codes([values], "colors", ordered=True)
        labels, firsts = np.unique(groups, return_index=True)
        return groups, firsts[labels != NO_LABEL]


def _by_category(subject: Subject, title: str | None, values: pa.Array) -> Coloring:
    groups, shown = _labels(values)
    count, sizes = len(shown), np.bincount(groups[groups != NO_LABEL], minlength=len(shown))
    kept = np.sort(np.argsort(-sizes, kind="stable")[: len(_DISTINCT)])
    names = [as_text(value) for value in values.take(shown[kept]).to_pylist()]
    colors = _DISTINCT[: len(kept)]
    if count > len(kept):
        subject.notes.append(f"Only the {len(kept)} commonest of {count:,} groups have a color of their own")
        names, colors = [*names, "(other)"], [*colors, "#666666"]
    places = np.full(count + 1, len(kept))
    places[kept], places[NO_LABEL] = np.arange(len(kept)), NO_LABEL
    return _with_missing(title, places[groups], names, colors)


def _with_missing(title: str | None, groups: np.ndarray, names: list[str], colors: list[str]) -> Coloring:
    if (groups == NO_LABEL).any():
        groups, names, colors = np.where(groups == NO_LABEL, len(names), groups), [*names, MISSING], [*colors, GREY]
    # A legend merges equal names, which would shift the later colours; a label may itself be "(other)".
    names = [name + f" ({names[:at].count(name) + 1})" * (name in names[:at]) for at, name in enumerate(names)]
    return Coloring(title, groups, names, colors)
