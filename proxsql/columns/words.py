"""Reading single values as people type them: letter case, stray spaces, yes and no, and declared levels."""

import re
from collections.abc import Iterable
from contextlib import suppress
from math import nan
from typing import Any

import numpy as np

from proxsql.errors import ProxsqlError

_TRUTHS = dict.fromkeys(("1", "true", "t", "y", "yes", "p", "pos", "positive"), True) | dict.fromkeys(
    ("0", "false", "f", "n", "no", "neg", "negative"), False
)


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def folded(value: object) -> str:
    """Trimmed and lower-cased letter by letter, as in SQL."""
    return as_text(value).strip().replace("İ", "i").lower().replace("ς", "σ")


def truth(word: str) -> bool | None:
    """What a folded word says, if it is a yes or a no."""
    return _TRUTHS.get(word[0] if re.fullmatch(r"[01]\.0+", word) else word)


def number(value: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(value)
    return nan


def shown(value: object) -> str:
    """A value as the SQL macros print it in an error."""
    if value is None:
        return "NULL"
    return f"'{value}'" if isinstance(value, str) else as_text(value)


def listed(values: Iterable[Any]) -> str:
    return f"[{', '.join(map(shown, values))}]"


def items(declared: Any) -> list[Any]:
    """Plain Python values; none for what is not an ordered collection."""
    if isinstance(declared, str | set | frozenset | dict) or not isinstance(declared, Iterable):
        return []
    return [item.item() if isinstance(item, np.generic) else item for item in declared]


def reads_as(value: object, level: object) -> bool:
    """The loose match. Numbers and truths serve a column whose type a CSV reader chose: 01 as 1, Yes as true."""
    word, level_word = folded(value), folded(level)
    if isinstance(value, bool) or isinstance(level, bool):
        return truth(word) == truth(level_word)
    if isinstance(value, str) and isinstance(level, str):
        return word == level_word
    return word == level_word or number(word) == number(level_word)


class Levels:
    """Declared levels, and the rules by which a value finds its own."""

    def __init__(self, levels: Any) -> None:
        self.levels = items(levels)
        if not self.levels:
            raise ProxsqlError("levels must be a non-empty list")
        if any(level is None or level != level or not folded(level) for level in self.levels):
            raise ProxsqlError(f"levels must not be missing or blank, got {listed(self.levels)}")
        self._exact = {as_text(level): rank for rank, level in enumerate(self.levels, 1)}
        if len(self._exact) < len(self.levels) or len(set(self.levels)) < len(self.levels):
            raise ProxsqlError(f"levels must not repeat, got {listed(self.levels)}")

    def rank(self, value: object) -> int:
        if exact := self._exact.get(as_text(value)):
            return exact
        matches = [level for level in self.levels if reads_as(value, level)]
        if not matches:
            raise ProxsqlError(f"unknown level {shown(value)}; the levels are {listed(self.levels)}")
        if len(matches) > 1:
            raise ProxsqlError(f"{shown(value)} is ambiguous; it matches the levels {listed(matches)}")
        return self.levels.index(matches[0]) + 1
