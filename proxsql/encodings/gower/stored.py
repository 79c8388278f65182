"""A Gower model as JSON. Users keep these, so every later release must read each format version."""

import json
import math
from fractions import Fraction
from typing import Any, NamedTuple

from proxsql.columns.words import Levels
from proxsql.encodings.gower.attribute import EMPTY, KINDS, NUMBERS, UNDECIDED, Attribute
from proxsql.errors import ProxsqlError, whole_number

FORMAT, VERSION = "proxsql.gower", 2
_QUANTITIES = ("number", "instant", "duration", "time of day")


class Fields(NamedTuple):
    attributes: tuple[Attribute, ...]
    min_compared: int | None
    fitted: bool
    balanced: bool


def _exact_text(value: Fraction) -> int | float | str:
    """A JSON number where a double holds the value, else its exact digits as a string."""
    if Fraction(float(value)) == value:
        return int(value) if value.denominator == 1 and abs(value) < 2**53 else float(value)
    return str(value)


def _plain(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else str(value)


def _column(attribute: Attribute) -> dict[str, Any]:
    column = {name: getattr(attribute, name) for name in ("name", "kind", "weight", "inferred")}
    if attribute.values:
        column["values"] = list(map(_plain, attribute.values))
    if attribute.coordinates:
        column["coordinates"] = attribute.coordinates
    if attribute.low is not None and attribute.high is not None:
        column |= {"quantity": attribute.quantity, "range": [_exact_text(attribute.low), _exact_text(attribute.high)]}
    return column


def dumps(fields: Fields) -> str:
    model = {"format": FORMAT, "version": VERSION, "fitted": fields.fitted, "min_compared": fields.min_compared}
    model |= {"balanced": fields.balanced, "columns": list(map(_column, fields.attributes))}
    return json.dumps(model, ensure_ascii=False)


def _attribute(column: dict[str, Any], fitted: bool) -> Attribute:
    name, kind, weight, values = column["name"], column["kind"], column["weight"], column.get("values", [])
    low, high = map(Fraction, column["range"]) if column.get("range") is not None else (None, None)
    coordinates, quantity = column.get("coordinates", []), column.get("quantity")
    kinds = (*KINDS, EMPTY if fitted else UNDECIDED)
    if not isinstance(name, str) or kind not in kinds or not isinstance(values, list):
        raise ValueError(f"column {name!r} has the kind {kind!r} and the values {values!r}")
    if not 0 <= weight < math.inf or (low is not None and high is not None and low > high):
        raise ValueError(f"column {name!r} has the weight {weight!r} and the range {column.get('range')}")
    if fitted and kind in (*NUMBERS, "places") and (low is None or quantity not in _QUANTITIES):
        raise ValueError(f"column {name!r} is {kind}, yet has no {'range' if low is None else 'known quantity'}")
    is_place = isinstance(coordinates, list) and [*map(type, coordinates)] in ([str], [str, str])
    if not (is_place if kind == "places" else coordinates == [] or (is_place and kind == EMPTY)):
        raise ValueError(f"column {name!r} has the coordinates {coordinates!r}")
    if kind in ("ordinal", "asymmetric"):
        Levels(values)
    inferred = bool(column["inferred"])
    return Attribute(name, kind, float(weight), inferred, tuple(values), quantity, low, high, tuple(coordinates))


def _from_version_1(model: dict[str, Any]) -> dict[str, Any]:
    """It compared labels as they were, wrote no range for a column with no values, and wrote 1 as the default count."""

    def kind_of(column: dict[str, Any]) -> str:
        if column["kind"] in NUMBERS and model["fitted"] and "range" not in column and "quantity" not in column:
            return EMPTY
        return "exact" if column["kind"] == "nominal" else column["kind"]

    columns = [column | {"kind": kind_of(column)} for column in model["columns"]]
    least = None if model["min_compared"] == 1 else model["min_compared"]
    return model | {"columns": columns, "min_compared": least}


def loads(text: str) -> Fields:
    try:
        model = json.loads(text)
        if not isinstance(model, dict) or model.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if model["version"] not in range(1, VERSION + 1):
            raise ValueError(
                f"its format version is {model['version']!r} and this release reads up to {VERSION}; upgrade proxsql"
            )
        model = _from_version_1(model) if model["version"] == 1 else model
        fitted, least = bool(model["fitted"]), model["min_compared"]
        attributes = tuple(_attribute(column, fitted) for column in model["columns"])
        if len({attribute.name for attribute in attributes}) < len(attributes):
            raise ValueError("it names a column twice")
        if fitted and not attributes:
            raise ValueError("it is fitted, yet has no columns")
        least = None if least is None else whole_number("min_compared", least)
        return Fields(attributes, least, fitted, bool(model.get("balanced")))
    except KeyError as error:
        raise ProxsqlError(f"this is not a Gower model's JSON: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ProxsqlError(f"this is not a Gower model's JSON: {error}") from None
