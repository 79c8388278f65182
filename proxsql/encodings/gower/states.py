"""Attributes with a few distinct values: binary states and ordinal levels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example
from proxsql.columns.labels import hashable, without_blanks
from proxsql.columns.spelling import fold
from proxsql.columns.words import as_text, listed, number, truth
from proxsql.encodings.gower.attribute import Attribute
from proxsql.errors import ProxsqlError


def distinct(column: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The values that occur, and each row's place among them (−1 if missing)."""
    column = without_blanks(column)
    if pa.types.is_nested(column.type):
        raise ProxsqlError(f"{example(column)} is not a single value")
    encoded = hashable(column).dictionary_encode()
    values = encoded.dictionary
    if column.type == pa.float32():
        values = values.cast(pa.float32()).cast(pa.string()).cast(pa.float64())  # a float32 0.1 stays 0.1
    return values.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


def translate(values: list[Any], places: np.ndarray, meaning: Callable[[Any], float]) -> np.ndarray:
    """Each row's number, NaN if missing; `meaning` is asked once for each distinct value."""
    return np.array([*map(meaning, values), np.nan], np.float64)[places]


def state_of(value: Any) -> bool | float | str:
    """What a binary value says, however it is spelt."""
    word = fold(as_text(value))
    if (said := truth(word)) is not None:
        return said
    return number(word) if re.fullmatch(r"[+-]?[\d.]+", word) and number(word) == number(word) else word


def _one_of_each(values: Sequence[Any], positive: Any = None) -> list[Any]:
    """One value for each state that occurs, the positive first. A third state is an error."""
    states: dict[Any, Any] = {}
    for value in [positive] * (positive is not None) + sorted(values, key=str):
        states.setdefault(state_of(value), value)
    if len(states) > 2:
        found = listed(list(states.values())[:4])
        raise ProxsqlError(f"a binary column has two states, but this has {found}; correct it, or declare it nominal")
    letters = {word[0] for word in map(fold, map(as_text, values)) if word.isalpha() and word not in ("true", "false")}
    if len(states) == 1 and len(letters) > 1:
        raise ProxsqlError(
            f"{listed(sorted(set(map(str, values))))} all read as {next(iter(states))}; declare it nominal"
        )
    return list(states.values())


def binary_states(attribute: Attribute, values: Sequence[Any]) -> list[Any]:
    """The attribute's states once it has also met these values."""
    positive = attribute.values[0] if attribute.kind == "asymmetric" else None
    return _one_of_each([*attribute.values[positive is not None :], *values], positive)


@dataclass(frozen=True)
class Spellings:
    """The values of a binary column in some rows."""

    attribute: Attribute
    values: frozenset[Any]

    def __post_init__(self) -> None:
        self.states()  # a third state stops the fit before the values pile up

    def __add__(self, other: "Spellings") -> "Spellings":
        return Spellings(self.attribute, self.values | other.values)

    def states(self) -> tuple[Any, ...]:
        return tuple(binary_states(self.attribute, list(self.values)))
