"""A model's decisions as a table, in text or HTML."""

import datetime
import html
import math
from contextlib import suppress
from fractions import Fraction

from proxsql.columns.words import shown
from proxsql.encodings.gower.attribute import Attribute
from proxsql.encodings.gower.model import Model

_HEADINGS = ("column", "kind", "weight", "detail")


def _end(attribute: Attribute, value: Fraction) -> str:
    number = math.exp(value) if attribute.kind == "log_ratio" else float(value)
    if attribute.quantity == "number":
        return f"{number:.12g}"
    with suppress(OverflowError):
        elapsed = datetime.timedelta(microseconds=number / 1000)
        if attribute.quantity != "instant":
            return str(elapsed)
        return str(datetime.datetime(1970, 1, 1) + elapsed).removesuffix(" 00:00:00")
    return f"{number:.12g} ns"


def _detail(attribute: Attribute) -> str:
    values = list(map(shown, attribute.values))
    if attribute.kind == "places":
        extent = "" if attribute.high is None else f", up to {float(attribute.high):.6g} km apart"
        return " and ".join(attribute.columns) + extent
    if attribute.low is not None and attribute.high is not None:
        return f"{_end(attribute, attribute.low)} to {_end(attribute, attribute.high)}"
    if attribute.kind == "asymmetric":
        return f"present when {values[0]}"
    return (" < " if attribute.kind == "ordinal" else " or ").join(values)


def _title(model: Model) -> str:
    state = "fitted" if model.fitted else "not fitted; other columns are inferred"
    least = f", min_compared={model.min_compared}" if model.min_compared else ""
    return f"Gower ({state}){', balanced weights' * model.balanced}{least}"


def _rows(model: Model) -> list[tuple[str, ...]]:
    return [
        (each.name, (each.kind or "inferred") + " (inferred)" * each.inferred, f"{each.weight:g}", _detail(each))
        for each in model.attributes
    ]


def as_text(model: Model) -> str:
    rows = [_HEADINGS, *_rows(model)] if model.attributes else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([_title(model), *lines])


def as_html(model: Model) -> str:
    def line(cells: tuple[str, ...], tag: str) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells) + "</tr>"
        )

    body = "".join(line(row, "td") for row in _rows(model))
    return (
        f"<table><caption>{_title(model)}</caption><thead>{line(_HEADINGS, 'th')}</thead><tbody>{body}</tbody></table>"
    )
