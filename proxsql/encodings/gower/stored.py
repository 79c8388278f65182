"""A Gower model as JSON. Users keep these, so every later release must read each format version."""

import json
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from proxsql.columns.words import Levels
from proxsql.encodings.gower.attribute import KINDS, Attribute
from proxsql.errors import ProxsqlError

FORMAT, VERSION = "proxsql.gower", 1


def _exact_text(value: Fraction) -> int | float | str:
    """A JSON number where a double holds the value, else its exact digits as a string."""
    if Fraction(float(value)) == value:
        return int(value) if value.denominator == 1 and abs(value) < 2**53 else float(value)
    return str(value)


def _plain(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else str(value)


def dumps(attributes: Sequence[Attribute], min_compared: int, fitted: bool) -> str:
    columns = []
    for attribute in attributes:
        column = {
            "name": attribute.name,
            "kind": attribute.kind,
            "weight": attribute.weight,
            "inferred": attribute.inferred,
        }
        if attribute.values:
            column["values"] = list(map(_plain, attribute.values))
        if attribute.low is not None and attribute.high is not None:
            column |= {
                "quantity": attribute.quantity,
                "range": [_exact_text(attribute.low), _exact_text(attribute.high)],
            }
        columns.append(column)
    model = {"format": FORMAT, "version": VERSION, "fitted": fitted, "min_compared": min_compared, "columns": columns}
    return json.dumps(model, ensure_ascii=False)


def _attribute(column: dict[str, Any]) -> Attribute:
    name, kind, weight, values = column["name"], column["kind"], column["weight"], column.get("values", [])
    low, high = map(Fraction, column["range"]) if "range" in column else (None, None)
    if not isinstance(name, str) or kind not in (*KINDS, "") or not isinstance(values, list):
        raise ValueError(f"column {name!r} has the kind {kind!r} and the values {values!r}")
    if not 0 <= weight < math.inf or (low is not None and high is not None and low > high):
        raise ValueError(f"column {name!r} has the weight {weight!r} and the range {column.get('range')}")
    if kind in ("ordinal", "asymmetric"):
        Levels(values)
    return Attribute(
        name, kind, float(weight), bool(column["inferred"]), tuple(values), column.get("quantity"), low, high
    )


def loads(text: str) -> tuple[list[Attribute], Any, bool]:
    """The attributes, `min_compared`, and whether the model is fitted."""
    try:
        model = json.loads(text)
        if not isinstance(model, dict) or model.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if model["version"] != VERSION:
            raise ValueError(
                f"its format version is {model['version']!r} and this release reads {VERSION}; upgrade proxsql"
            )
        attributes = [_attribute(column) for column in model["columns"]]
        if len({attribute.name for attribute in attributes}) < len(attributes):
            raise ValueError("it names a column twice")
        if model["fitted"] and not (attributes and all(attribute.kind for attribute in attributes)):
            raise ValueError("it is fitted, yet lacks its columns' kinds")
        return attributes, model["min_compared"], bool(model["fitted"])
    except KeyError as error:
        raise ProxsqlError(f"this is not a Gower model's JSON: it lacks {error}") from None
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise ProxsqlError(f"this is not a Gower model's JSON: {error}") from None
