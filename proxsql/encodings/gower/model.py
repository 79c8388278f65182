"""A Gower spec, before and after it is fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from proxsql.columns.names import is_among
from proxsql.columns.words import Levels, items, number
from proxsql.encodings.gower import stored
from proxsql.encodings.gower.attribute import EMPTY, KINDS, UNDECIDED, Attribute, about
from proxsql.errors import ProxsqlError, unknown, whole_number

_ENTRIES = (*KINDS, "weights", "min_compared")
_MAPPINGS = {
    "ordinal": "a mapping of column to levels",
    "weights": "a mapping of column to weight, or 'balanced'",
    "places": "a mapping of a name to its latitude and longitude columns",
}


@dataclass(frozen=True)
class Model:
    """Unfitted, it holds the columns that the spec names; one that only has a weight is `UNDECIDED`."""

    attributes: tuple[Attribute, ...] = ()
    min_compared: int | None = None
    fitted: bool = False
    balanced: bool = False  # the fit sets the weights
    other_columns: str = UNDECIDED  # the kind of every column that has none declared

    @staticmethod
    def of(spec: Mapping[str, Any]) -> "Model":
        for key in spec:
            if key not in _ENTRIES:
                raise unknown("spec entry", key, _ENTRIES)
        declared: dict[str, Attribute] = {}
        for kind in KINDS:
            for name, detail in _entries(kind, spec.get(kind)).items():
                if name in declared:
                    raise ProxsqlError(f"column {name!r} is declared both {declared[name].kind} and {kind}")
                with about(name):
                    declared[name] = _declared(name, kind, detail)
        weights, least = spec.get("weights"), spec.get("min_compared")
        balanced = isinstance(weights, str) and weights.strip().lower() == "balanced"
        for name, weight in _entries("weights", None if balanced else weights).items():
            if not 0 <= number(weight) < math.inf:
                raise ProxsqlError(f"column {name!r}: weight {weight!r} is not a finite number of 0 or more")
            name = name if name in declared else next((each for each in declared if is_among(name, [each])), name)
            for place in declared.values() if name not in declared else ():
                if is_among(name, place.coordinates):
                    raise ProxsqlError(f"column {name!r} is part of the place {place.name!r}; give that the weight")
            declared[name] = replace(declared.get(name, Attribute(name, UNDECIDED)), weight=float(weight))
        least = None if least is None else whole_number("min_compared", least)
        return Model(tuple(declared.values()), least, balanced=balanced)

    @staticmethod
    @lru_cache(maxsize=16)
    def from_json(text: str) -> "Model":
        return Model(**stored.loads(text)._asdict())

    def to_json(self) -> str:
        return stored.dumps(stored.Fields(self.attributes, self.min_compared, self.fitted, self.balanced))

    @cached_property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(name for each in self.attributes for name in each.columns))

    def unfitted(self) -> "Model":
        """The same kinds, levels and declared weights, ready to take ranges and states from other data."""
        kept = {"ordinal": None, "asymmetric": 1}
        attributes = [
            replace(
                each,
                kind="places" if each.coordinates else UNDECIDED if each.kind == EMPTY else each.kind,
                weight=1.0 if self.balanced else each.weight,
                values=each.values[: kept.get(each.kind, 0)],
            )
            for each in self.attributes
        ]
        return replace(self, attributes=tuple(attributes), fitted=False)


def _declared(name: str, kind: str, detail: Any) -> Attribute:
    if kind in ("ordinal", "asymmetric"):
        return Attribute(name, kind, values=tuple(Levels(detail if kind == "ordinal" else [detail]).levels))
    if kind != "places":
        return Attribute(name, kind)
    columns = [detail] if isinstance(detail, str) else items(detail)
    if not 1 <= len(columns) == len({each for each in columns if isinstance(each, str)}) <= 2:
        raise ProxsqlError(f"a place needs its latitude and longitude columns, or one that holds both; got {detail!r}")
    return Attribute(name, kind, coordinates=tuple(columns))


def _entries(key: str, given: Any) -> dict[str, Any]:
    """A spec entry as names with their details; a bare name in `asymmetric` is present when true."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and key in ("asymmetric", *_MAPPINGS):
        return {str(name): detail for name, detail in given.items()}
    names = [given] if isinstance(given, str) else items(sorted(given) if isinstance(given, set) else given)
    if (names and key in _MAPPINGS) or (not names and given not in ([], (), set())):
        raise ProxsqlError(f"{key} must be {_MAPPINGS.get(key, 'a list of column names')}, got {given!r}")
    return dict.fromkeys(map(str, names), True)
