"""What each attribute adds to a pair's distance, as bars."""

import re
from typing import Any, Unpack

import altair as alt
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.api.running import Frame
from proxsql.api.signatures import with_options
from proxsql.engines.frames.inputs import read_pairs
from proxsql.errors import ProxsqlError
from proxsql.operations.explanation import EXPLAIN
from proxsql.plot.colors import BLUE
from proxsql.plot.margins import LABEL_WIDTH, down
from proxsql.plot.subject import Subject, as_text, clipped, counted, read
from proxsql.tables.keywords import Keywords

_MOST_PAIRS = 8
_MOST_BARS = 12  # for each pair
_WIDTH = 360


@with_options(without=("keep", "recall"))
def explain(
    data: Frame, other: Frame = None, *, pairs: Any, label: str | None = None, **options: Unpack[Keywords]
) -> alt.LayerChart:
    """The terms of `proxsql.explain` for the first 8 pairs, largest first, with both rows' values.

    `pairs` is a frame with left_id and right_id, or a list of pairs of ids. `label` is a column that names the rows.

    >>> shops = pl.DataFrame({"id": ["a", "b", "c", "d"], "area": [20, 25, 90, 99], "staff": [1, 2, 9, 8]})
    >>> proxsql.plot.explain(shops, pairs=[("a", "b")], measure="manhattan").data.select("attribute", "term").rows()
    [('area', 5.0), ('staff', 1.0)]
    """
    with read("plot.explain", data, other, options, label, whole_table=False) as subject:
        problem = subject.problem
        problem.pairs = _pairs_to_draw(subject, *subject.call.as_ids(read_pairs(pairs), problem))
        batches = list(EXPLAIN.batches(problem, {}))
        if not batches:
            raise ProxsqlError("the rows have no attributes to explain")
        # Its ids are still row numbers here.
        terms = pl.DataFrame(pa.table(batches[0], names=list(EXPLAIN.columns)))
        width = len(terms) // len(problem.pairs[0])
        lefts, rights = (terms[name].to_numpy()[::width] for name in ("left_id", "right_id"))
        distances = problem.comparison.distances(lefts, rights)

    if width > _MOST_BARS:
        subject.notes.append(f"The {width - _MOST_BARS + 1:,} smallest of each pair's {width:,} terms share one bar")
    bars, headings, line = [], [], 0
    for part, left, right, dist in zip(terms.iter_slices(width), lefts, rights, distances, strict=True):
        outcome = "no distance" if np.isnan(dist) else f"distance {dist:.4g}"
        pair = f"{clipped(subject.name(left), 40)} and {clipped(subject.name(right, -1), 40)}: {outcome}"
        headings.append((line + 0.9, pair))
        bars.append(_bars(part).with_columns(pair=pl.lit(pair), place=pl.int_range(pl.len()) + line + 2.0))
        line += len(bars[-1]) + 2

    y, tooltip = down("place", line), ["pair:N", "attribute:N", "values:N"]
    tooltip_numbers = [alt.Tooltip("term:Q", format=".4~g"), alt.Tooltip("share:Q", format=".1%")]
    base = alt.Chart().encode(y=y, tooltip=[*tooltip, *tooltip_numbers])
    x = alt.X("term:Q", title=_term_title(subject), stack=None, axis=alt.Axis(grid=False, tickCount=5))
    layers = [
        base.mark_bar(orient="horizontal", size=12, color=BLUE).encode(x=x),
        base.mark_text(align="right", limit=LABEL_WIDTH).encode(x=alt.value(-6), text="attribute:N"),
        base.transform_calculate(end="max(datum.term, 0)")
        .mark_text(align="left", dx=5, color="#555555", limit=260)
        .encode(x="end:Q", text="values:N"),
        alt.Chart(pl.DataFrame(headings, schema=["place", "pair"], orient="row"))
        .mark_text(align="left", fontWeight="bold")
        .encode(x=alt.value(0), y=y, text="pair:N"),
    ]
    return alt.LayerChart(
        data=pl.concat(bars),
        layer=layers,
        title=subject.title(f"What each attribute adds to the {subject.measure} distance"),
        width=_WIDTH,
        height=16 * line,
        view=alt.ViewBackground(stroke=None),
    )


def _pairs_to_draw(subject: Subject, left: pa.Array, right: pa.Array) -> tuple[pa.Array, pa.Array]:
    complete = pc.and_(left.is_valid(), right.is_valid())
    count = complete.true_count
    if not count:
        raise ProxsqlError("pairs holds no pair of ids; give at least one")
    if count < len(left):
        subject.notes.append(f"Left out {counted(len(left) - count, 'pair')} with a NULL id")
    if count > _MOST_PAIRS:
        subject.notes.append(f"Only the first {_MOST_PAIRS} of {count:,} pairs are shown")
    return left.filter(complete)[:_MOST_PAIRS], right.filter(complete)[:_MOST_PAIRS]


def _bars(terms: pl.DataFrame) -> pl.DataFrame:
    terms = terms.sort(pl.col("term").abs(), descending=True, nulls_last=True, maintain_order=True)
    shown = len(terms) if len(terms) <= _MOST_BARS else _MOST_BARS - 1
    bars = [
        (as_text(attribute), _versus(left, right) + ": not compared" * (term is None), term, share)
        for _, _, attribute, left, right, term, share in terms[:shown].iter_rows()
    ]
    if len(rest := terms[shown:]):
        bars.append((f"({len(rest):,} others)", "", rest["term"].sum(), rest["share"].sum()))
    schema = {"attribute": pl.String, "values": pl.String, "term": pl.Float64, "share": pl.Float64}
    return pl.DataFrame(bars, schema, orient="row")


def _versus(left: str | None, right: str | None) -> str:
    """Long decimals are rounded, unless that would hide their difference."""
    full = [as_text(left), as_text(right)]
    short = [f"{float(each):.5g}" if re.fullmatch(r"-?\d+\.\d{7,}(e-?\d+)?", each) else each for each in full]
    return " vs ".join(short if len(set(short)) == len(set(full)) else full)


def _term_title(subject: Subject) -> str:
    options = subject.problem.options
    power = options.p if options.measure.takes_p else options.measure.additive
    return "part of the " + {1.0: "distance", 2.0: "squared distance"}.get(power, f"distance to the power {power:g}")
