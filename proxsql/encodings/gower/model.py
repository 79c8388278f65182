"""A Gower spec, before and after it is fitted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.names import find_column
from proxsql.columns.words import Levels, items, number
from proxsql.encodings.gower import attribute, stored
from proxsql.encodings.gower.attribute import KINDS, Attribute, about
from proxsql.errors import ProxsqlError, unknown, whole_number

Columns = Mapping[str, pa.Array]


@dataclass(frozen=True)
class Model:
    """Unfitted, it holds the columns that the spec names; one that only has a weight has the kind ""."""

    attributes: tuple[Attribute, ...] = ()
    min_compared: int = 1
    fitted: bool = False
    other_columns: str | None = None  # the kind of every column not named; None infers it

    @staticmethod
    def of(spec: Mapping[str, Any]) -> "Model":
        for key in spec:
            if key not in (*KINDS, "weights", "min_compared"):
                raise unknown("spec entry", key, (*KINDS, "weights", "min_compared"))
        declared: dict[str, Attribute] = {}
        for kind in KINDS:
            for name, detail in _entries(kind, spec.get(kind)).items():
                if name in declared:
                    raise ProxsqlError(f"column {name!r} is declared both {declared[name].kind} and {kind}")
                with about(name):
                    values = Levels(detail if kind == "ordinal" else [detail]).levels if kind in KINDS[-2:] else []
                declared[name] = Attribute(name, kind, values=tuple(values))
        for name, weight in _entries("weights", spec.get("weights")).items():
            if not 0 <= number(weight) < math.inf:
                raise ProxsqlError(f"column {name!r}: weight {weight!r} is not a finite number of 0 or more")
            declared[name] = replace(declared.get(name, Attribute(name, "")), weight=float(weight))
        least = spec.get("min_compared")
        return Model(tuple(declared.values()), 1 if least is None else whole_number("min_compared", least))

    @staticmethod
    @lru_cache(maxsize=16)
    def from_json(text: str) -> "Model":
        attributes, least, fitted = stored.loads(text)
        return Model(tuple(attributes), whole_number("min_compared", least), fitted)

    def to_json(self) -> str:
        return stored.dumps(self.attributes, self.min_compared, self.fitted)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.attributes]

    def unfitted(self) -> "Model":
        """The same kinds, levels and weights, ready to take ranges and states from other data."""
        kept = {"ordinal": None, "asymmetric": 1}
        attributes = [replace(each, values=each.values[: kept.get(each.kind, 0)]) for each in self.attributes]
        return replace(self, attributes=tuple(attributes), fitted=False)

    def fit(self, tables: Sequence[Columns]) -> "Model":
        """Decide every column of the first table, over the rows of all of them. A fitted model stays as it is."""
        if self.fitted:
            return self
        names = list(tables[0])
        if not names:
            raise ProxsqlError("there are no columns to compare")
        declared = {find_column(each.name, names): each for each in self.attributes}
        fitted = []
        for name in names:
            columns = [table[find_column(name, list(table))] for table in tables]
            given = declared.get(name, Attribute(name, self.other_columns or ""))
            with about(name):
                decided = replace(given, name=name) if given.kind else attribute.infer(name, columns)
                fitted.append(attribute.fit(replace(decided, weight=given.weight), columns))
        return Model(tuple(fitted), self.min_compared, True)

    def encode(self, tables: Sequence[Columns]) -> tuple[list[list[np.ndarray]], np.ndarray]:
        """Each table's encoded columns, and for each column the difference that counts as 1."""
        encoded, spans = [], []
        for each in self.attributes:
            columns = [table[find_column(each.name, list(table))] for table in tables]
            with about(each.name):
                parts, span = attribute.encode(each, columns)
            encoded.append(parts)
            spans.append(span)
        return [list(parts) for parts in zip(*encoded, strict=True)], np.array(spans, np.float64)


def _entries(key: str, given: Any) -> dict[str, Any]:
    """A spec entry as column names with their details; a bare name in `asymmetric` is present when true."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and key in ("asymmetric", "ordinal", "weights"):
        return {str(name): detail for name, detail in given.items()}
    names = [given] if isinstance(given, str) else items(sorted(given) if isinstance(given, set) else given)
    if (names and key in ("ordinal", "weights")) or (not names and given not in ([], (), set())):
        wanted = {"ordinal": "a mapping of column to levels", "weights": "a mapping of column to weight"}
        raise ProxsqlError(f"{key} must be {wanted.get(key, 'a list of column names')}, got {given!r}")
    return dict.fromkeys(map(str, names), True)
