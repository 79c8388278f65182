"""One column of a Gower model: what is decided about it, how that is fitted, and how its values are encoded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_text, whole
from proxsql.columns.labels import NO_LABEL, codes, refuse_infinite, without_blanks
from proxsql.columns.words import Levels
from proxsql.encodings.gower import numbers, states
from proxsql.errors import ProxsqlError
from proxsql.maths.gower import ABSENT

KINDS = ("numeric", "log_ratio", "nominal", "symmetric", "asymmetric", "ordinal")


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    weight: float = 1.0
    inferred: bool = False
    values: tuple[Any, ...] = ()  # ordinal levels, or binary states with an asymmetric one's positive first
    quantity: str | None = None  # what a numeric column measures
    low: Fraction | None = None  # its range; of the logarithms for log_ratio
    high: Fraction | None = None


@contextmanager
def about(name: str) -> Iterator[None]:
    try:
        yield
    except ProxsqlError as error:
        raise ProxsqlError(f"column {name!r}: {error.args[0]}") from None


def infer(name: str, columns: Sequence[pa.Array]) -> Attribute:
    """Decide a column's kind from its type in each table."""
    filled = [column for column in columns if column.null_count < len(column)] or list(columns)
    if ordered := [column for column in filled if getattr(column.type, "ordered", False)]:
        longest = max((column.dictionary.to_pylist() for column in ordered), key=len)
        for levels in (column.dictionary.to_pylist() for column in ordered):
            if [level for level in longest if level in levels] != levels:
                raise ProxsqlError("its ordered categories differ between the tables; declare its levels as ordinal")
        return Attribute(name, "ordinal" if longest else "nominal", inferred=True, values=tuple(longest))
    is_enum = any(pa.types.is_dictionary(column.type) for column in filled)
    plain = [without_blanks(column) for column in filled]
    kinds = [column.type for column in plain if column.null_count < len(column)] or [plain[0].type]
    if any(kind == pa.bool_() for kind in kinds):
        return Attribute(name, "symmetric", inferred=True)
    if not is_enum and any(map(numbers.quantity_of, kinds)):
        return Attribute(name, "numeric", inferred=True)
    if any(map(pa.types.is_nested, kinds)):
        raise ProxsqlError(f"it holds {example(plain[0])}, which is no kind of attribute; leave it out")
    if all(map(is_text, kinds)):
        states.refuse_doubtful(name, plain, declared_as_labels=is_enum)
    return Attribute(name, "nominal", inferred=True)


def fit(attribute: Attribute, columns: Sequence[pa.Array]) -> Attribute:
    """Take the range or the states from the data."""
    if attribute.kind in ("numeric", "log_ratio"):
        parts, quantity = numbers.read(list(map(without_blanks, columns)), logarithm=attribute.kind == "log_ratio")
        ends = [end for part in parts for end in part.extent()]
        return replace(attribute, quantity=quantity, low=min(ends, default=None), high=max(ends, default=None))
    if attribute.kind in ("symmetric", "asymmetric"):
        return replace(attribute, values=tuple(_states(attribute, list(map(without_blanks, columns)))))
    return attribute


def _states(attribute: Attribute, columns: Sequence[pa.Array]) -> list[Any]:
    if attribute.kind == "symmetric":
        return states.binary_states([*attribute.values, *states.distinct_values(columns)])
    return states.binary_states([*attribute.values[1:], *states.distinct_values(columns)], attribute.values[0])


def encode(attribute: Attribute, columns: Sequence[pa.Array]) -> tuple[list[np.ndarray], float]:
    """Each table's column as floats with NaN for missing, and the difference that counts as 1."""
    columns = [without_blanks(whole(column)) for column in columns]
    if attribute.kind in ("numeric", "log_ratio"):
        parts, quantity = numbers.read(columns, logarithm=attribute.kind == "log_ratio")
        if quantity and attribute.quantity and quantity != attribute.quantity:
            raise ProxsqlError(f"the model was fitted on values of the sort {attribute.quantity!r}, not {quantity!r}")
        placed = [numbers.on_range(part, attribute.low, attribute.high) for part in parts]
        return [values for values, _ in placed], placed[0][1]
    if attribute.kind == "ordinal":
        rank = Levels(attribute.values).rank
        return [states.translate(column, rank) for column in columns], max(len(attribute.values) - 1, 1)
    if attribute.kind == "nominal":
        for column in columns:
            refuse_infinite(column)
        return [np.where(each == NO_LABEL, np.nan, each) for each in codes(columns, "labels")[0]], 1.0
    first = [states.state_of(state) for state in _states(attribute, columns)[:1]]
    other = ABSENT if attribute.kind == "asymmetric" else 0.0
    return [
        states.translate(column, lambda value: 1.0 if [states.state_of(value)] == first else other)
        for column in columns
    ], 1.0
