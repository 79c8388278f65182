"""Attributes with a few distinct values: binary states, ordinal levels, and the doubts about text."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import example
from proxsql.columns.labels import hashable
from proxsql.columns.words import folded, listed, number, truth
from proxsql.errors import ProxsqlError

_IDENTIFIER_FROM_ROWS = 50
_NUMBER_AS_TYPED = r"^[(+\-−]?\s*[$€£¥]?\s*[+-]?[.,]?\d[\d.,'\s\x{A0}\x{202F}]*([eE][+-]?\d+)?\s*[%$€£¥)]?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DATES = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    rf"\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE_AS_TYPED = rf"^({'|'.join(_DATES)})([ T]\d\d?:\d\d.*)?$"
_PLACEHOLDER = r"(?i)^(n/?a|#n/a|n\.a\.|nan|null|none|missing|unknown|[-–—?.]+)$"


def _distinct(column: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The values that occur, and each row's place among them (−1 if missing)."""
    if pa.types.is_nested(column.type):
        raise ProxsqlError(f"{example(column)} is not a single value")
    encoded = hashable(column).dictionary_encode()
    values = encoded.dictionary
    if column.type == pa.float32():
        values = values.cast(pa.float32()).cast(pa.string()).cast(pa.float64())  # a float32 0.1 stays 0.1
    return values.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


def distinct_values(columns: Iterable[pa.Array]) -> list[Any]:
    return [value for column in columns for value in _distinct(column)[0]]


def translate(column: pa.Array, meaning: Callable[[Any], float]) -> np.ndarray:
    """Each row's number, NaN if missing; `meaning` is asked once for each distinct value."""
    values, places = _distinct(column)
    return np.array([*map(meaning, values), np.nan], np.float64)[places]


def state_of(value: Any) -> bool | float | str:
    """What a binary value says, however it is spelt."""
    word = folded(value)
    if (said := truth(word)) is not None:
        return said
    return number(word) if re.fullmatch(r"[+-]?[\d.]+", word) and number(word) == number(word) else word


def binary_states(values: Sequence[Any], positive: Any = None) -> list[Any]:
    """One value for each state that occurs, the positive first. A third state is an error."""
    states: dict[Any, Any] = {}
    for value in [positive] * (positive is not None) + sorted(values, key=str):
        states.setdefault(state_of(value), value)
    if len(states) > 2:
        found = listed(list(states.values())[:4])
        raise ProxsqlError(f"a binary column has two states, but this has {found}; correct it, or declare it nominal")
    letters = {word[0] for word in map(folded, values) if word.isalpha() and word not in ("true", "false")}
    if len(states) == 1 and len(letters) > 1:
        raise ProxsqlError(
            f"{listed(sorted(set(map(str, values))))} all read as {next(iter(states))}; declare it nominal"
        )
    return list(states.values())


def _matching(labels: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(pc.utf8_trim_whitespace(labels), pattern).to_numpy(zero_copy_only=False)


def looks(labels: pa.Array) -> np.ndarray:
    """A number shared by labels that count alike towards "mostly dates" and "mostly numbers"."""
    patterns = (_PLACEHOLDER, _DATE_AS_TYPED, _NUMBER_AS_TYPED, ",")
    return np.packbits([_matching(labels, pattern) for pattern in patterns], axis=0)[0]


def squeezed(labels: pa.Array) -> pa.Array:
    """The labels without their differences in case and spacing."""
    return pc.replace_substring_regex(
        pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(labels), "NFKC")), r"[\s\pZ]+", " "
    )


def refuse_doubtful(name: str, columns: Sequence[pa.Array], *, declared_as_labels: bool) -> None:
    """Refuse to guess that text is nominal when it looks like something else. An enum's labels are taken as meant."""
    counted = pa.chunked_array([column.cast(pa.large_string()) for column in columns]).drop_null().value_counts()
    labels, counts = counted.field("values"), counted.field("counts").to_numpy()
    refuse_counted(name, labels, counts, len(labels), declared_as_labels=declared_as_labels)


def refuse_counted(name: str, labels: pa.Array, counts: np.ndarray, distinct: int, *, declared_as_labels: bool) -> None:
    """The same from counts. Of the `distinct` labels, one may stand for all that have its `looks`."""
    as_it_is = f"or declare it nominal to compare it as it is: Gower(nominal=[{name!r}])"
    matching = partial(_matching, labels)
    if not declared_as_labels:
        telling = counts[~matching(_PLACEHOLDER)].sum()
        for pattern, what in ((_DATE_AS_TYPED, "dates"), (_NUMBER_AS_TYPED, "numbers")):
            alike = matching(pattern)
            if 2 * counts[alike].sum() > telling:
                odd = np.flatnonzero(~alike if not alike.all() else matching(","))
                value = labels[int(odd[0]) if len(odd) else 0].as_py()
                raise ProxsqlError(
                    f"it is text but mostly {what}, with values such as {value!r}; read it as {what}, {as_it_is}"
                )
        if distinct == counts.sum() >= _IDENTIFIER_FROM_ROWS:
            raise ProxsqlError(
                f"it has a new value in every row, such as {labels[0].as_py()!r}; "
                f"make it the id, leave it out, {as_it_is}"
            )
    spellings = squeezed(labels).dictionary_encode()
    if len(spellings.dictionary) < len(labels):
        places = spellings.indices.to_numpy()
        first, second = labels.filter(places == np.argmax(np.bincount(places) > 1)).to_pylist()[:2]
        raise ProxsqlError(
            f"its labels {first!r} and {second!r} differ only in case or spacing or Unicode form; "
            f"clean them, {as_it_is}"
        )
