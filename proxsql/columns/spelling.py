"""Text labels that differ only in letter case, spacing or Unicode form are one label; sql/nominal.sql is the twin."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import Column, is_text, whole
from proxsql.columns.labels import NO_LABEL, codes
from proxsql.errors import ProxsqlError

# Ligatures and wide or narrow forms. The rest of NFKC would change meanings, such as 10² into 102.
_OTHER_FORMS = {
    point: unicodedata.normalize("NFKC", chr(point))
    for point in (*range(0xFB00, 0xFB05), *range(0xFF01, 0xFF5F), *range(0xFF61, 0xFFA0))
} | dict.fromkeys((0x200B, 0xFEFF))  # spaces of no width
_LOWER_FORMS = str.maketrans({"ß": "ss", "ς": "σ", "µ": "μ"})
_PLAIN_WORDS = r"^[!-~]+( [!-~]+)*$"
_REMEDY = "give such labels different names or numbers, or put them in one case"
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


def _folded(spellings: pa.Array) -> pa.Array:
    """Each one's `fold`, or NULL for a blank. Arrow takes the plain ones, of which there may be very many."""
    odd = pc.invert(pc.match_substring_regex(spellings, _PLAIN_WORDS))
    labels = pa.array([fold(each) or None for each in spellings.filter(odd).to_pylist()], spellings.type)
    return pc.replace_with_mask(pc.ascii_lower(spellings), odd, labels)


def _spelt_variously(labels: np.ndarray) -> list[np.ndarray]:
    """For each label that has several spellings, their places."""
    places = np.flatnonzero((np.bincount(labels + 1)[labels + 1] > 1) & (labels != NO_LABEL))
    places = places[np.argsort(labels[places], kind="stable")]
    return np.split(places, np.flatnonzero(np.diff(labels[places])) + 1) if len(places) else []


def merge_spellings(spellings: pa.Array, remedy: str) -> tuple[np.ndarray, pa.Array]:
    """The number of each distinct spelling's label, or `NO_LABEL` for a blank, and those labels, folded."""
    encoded = _folded(spellings).dictionary_encode()
    labels = encoded.indices.fill_null(NO_LABEL).to_numpy().astype(np.int64)
    for same in _spelt_variously(labels):
        refuse_meaningful_case([spellings[at].as_py() for at in same.tolist()], remedy)
    return labels, encoded.dictionary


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
    spellings, counts = column.take(pa.array(rows[:count])), np.bincount(numbers + 1)[1:].tolist()
    try:
        labels, folded = merge_spellings(spellings, _REMEDY)
    except ProxsqlError as error:
        raise ProxsqlError(f"column {name!r}: {error.args[0]}") from None
    shown = np.empty(len(folded) + 1, np.int64)  # for each label, the place of its spelling
    shown[labels] = np.arange(count)
    for same in _spelt_variously(labels):
        shown[labels[same[0]]] = min(same.tolist(), key=lambda at: _preference(spellings[at].as_py(), counts[at]))
    ranks = np.append(np.argsort(np.argsort(shown[:-1])), NO_LABEL)
    return Labels(np.append(ranks[labels], NO_LABEL)[numbers], rows[np.sort(shown[:-1])])
