"""Text labels that differ only in letter case, spacing or Unicode form are one label; sql/nominal.sql is the twin."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, is_text, whole
from proxsql.columns.labels import NO_LABEL, codes
from proxsql.errors import ProxsqlError

# Ligatures and wide or narrow forms. The rest of NFKC would change meanings, such as 10² into 102.
_OTHER_FORMS = {
    point: unicodedata.normalize("NFKC", chr(point))
    for point in (*range(0xFB00, 0xFB05), *range(0xFF01, 0xFF5F), *range(0xFF61, 0xFFA0))
} | dict.fromkeys((0x200B, 0xFEFF))  # spaces of no width
_LOWER_FORMS = str.maketrans({"ß": "ss", "ς": "σ", "µ": "μ"})
_GENOTYPE = re.compile(r"(?:([a-z])/?\1 ?)+")
_INNER_CAPITAL = re.compile(r"[a-z][0-9]*[A-Z]")
_INNER_DIGIT = re.compile(r"[a-zA-Z][0-9]+[a-zA-Z]")


def tidy(text: str) -> str:
    """The text in one Unicode form, with single spaces between its words."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_OTHER_FORMS))
    return " ".join(text.split())


def fold(text: str) -> str:
    """What all spellings of a label share; empty for a blank."""
    text = tidy(text)
    return text.lower() if text.isascii() else text.replace("İ", "i").lower().translate(_LOWER_FORMS)


def _is_code(spelling: str) -> bool:
    """Whether a tidy spelling is like Aa or a0Bx, which nobody types for aa or a0bx by accident."""
    if spelling.islower() or spelling.isupper():
        return False
    return bool(
        _GENOTYPE.fullmatch(spelling.lower()) or (_INNER_CAPITAL.search(spelling) and _INNER_DIGIT.search(spelling))
    )


def case_matters(first: str, second: str) -> bool:
    """Whether two spellings of one label look like different things. McDonald and MCDONALD do not."""
    first, second = tidy(first), tidy(second)
    if first == second:
        return False
    both_odd = _INNER_CAPITAL.search(first) and _INNER_CAPITAL.search(second) and first[1:] != second[1:]
    return bool(both_odd) or _is_code(first) or _is_code(second)


def meaningful_case(first: str, second: str, remedy: str) -> ProxsqlError:
    first, second = sorted((first, second))
    return ProxsqlError(f"{first!r} and {second!r} differ only in letter case, which looks meaningful; {remedy}")


def telling_spellings(spellings: Iterable[str]) -> list[str]:
    """Of one label's spellings, at most four among which `case_matters` for some pair if it does for any."""
    by_case = sorted(set(map(tidy, spellings)), key=lambda each: (not _is_code(each), each))
    odd = {each[1:]: each for each in by_case if _INNER_CAPITAL.search(each)}
    return list(dict.fromkeys([*by_case[:2], *list(odd.values())[:2]]))


def refuse_meaningful_case(spellings: Iterable[str], remedy: str) -> None:
    """Given the spellings of one label."""
    telling = telling_spellings(spellings)
    for at, first in enumerate(telling):
        for second in telling[:at]:
            if case_matters(first, second):
                raise meaningful_case(first, second, remedy)


def spellings_by_label(spellings: Sequence[str], remedy: str) -> dict[str, list[int]]:
    """For each folded label, the places of its spellings among these distinct ones. A blank is no label."""
    places: dict[str, list[int]] = {}
    for place, spelling in enumerate(spellings):
        places.setdefault(fold(spelling), []).append(place)
    places.pop("", None)
    for same in places.values():
        if len(same) > 1:
            refuse_meaningful_case((spellings[place] for place in same), remedy)
    return places


def _preference(spelling: str, count: int) -> tuple[int, bool, bool, bool, str]:
    """The commonest comes first; among equals, Yes before yes, YES and any with stray spaces."""
    return -count, spelling != tidy(spelling), spelling.isupper(), spelling.islower(), spelling


class Labels(NamedTuple):
    codes: np.ndarray  # each row's label, or NO_LABEL for NULL, NaN and blank text
    shown_by: np.ndarray  # for each code, a row that holds its commonest spelling


def read_labels(column: Column, name: str) -> Labels:
    """Number a column of classes or clusters, of any type, in the sort order of the spellings shown."""
    column = whole(column)
    (numbers,), count = codes([column], name, ordered=True)
    rows = np.zeros(count + 1, np.int64)
    rows[numbers[::-1]] = np.arange(len(numbers))[::-1]
    if not is_text(column.type):
        return Labels(numbers, rows[:count])
    spellings, counts = column.take(pa.array(rows[:count])).to_pylist(), np.bincount(numbers + 1)[1:].tolist()
    try:
        labels = spellings_by_label(spellings, "give such labels different names or numbers, or put them in one case")
    except ProxsqlError as error:
        raise ProxsqlError(f"column {name!r}: {error.args[0]}") from None
    shown = {min(same, key=lambda at: _preference(spellings[at], counts[at])): same for same in labels.values()}
    order, merged = sorted(shown), np.full(count + 1, NO_LABEL)
    for code, place in enumerate(order):
        merged[shown[place]] = code
    return Labels(merged[numbers], rows[order])
