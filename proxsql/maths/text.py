"""Measures on text, as bit-parallel scans: one text lies along the bits of words, and the other is read across it.

compiler/simd/scans.py defines the `pair`, `word` and `column` that a scan is given. It traces the same scan for one
pair of any length and for many short pairs side by side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from proxsql.maths import binary  # noqa: F401  (declares set_jaccard)
from proxsql.maths.model import Maths, Measure, Ratio, dissimilarity, similarity
from proxsql.maths.registry import declare, lookup

_PREFIX = 4  # the most characters that earn Winkler's bonus, of a tenth each


@dataclass(frozen=True)
class Scan:
    """Bit-parallel counts over two texts, and a finish `(a's length, b's length, *counts)`."""

    count: Maths
    finish: Maths
    at_best: Maths  # the best counts that (the two lengths, the characters in common in any order) allow
    sorts_words: bool = False  # it reads the sorted words of clean_text, and text with no word is missing


def _no_swaps(column: Any, last: Any) -> Any:
    return 0


def _adjacent_swaps(column: Any, last: Any) -> Any:
    """The rows whose last two characters are the column's, swapped, where that saves an edit."""
    return column.shift(~last.level & column.match) & last.match


def _any_swaps(column: Any, last: Any) -> Any:
    """The same with characters between the two, which only pays if they are all in one of the texts.

    Each of those costs an edit, so a swap stays worthwhile along an unbroken rise, down a column or across a row.
    """
    started = column.shift(~last.level & column.match)
    down = (column.add(started & last.rises, last.rises) ^ last.rises) | started
    last.across = (last.across & last.grows) | (column.shift(~last.level) & last.match)
    return (down & last.match) | (last.across & column.shift(column.match))


def _count_edits(swaps: Any, pair: Any) -> tuple[Any, ...]:
    """Myers' algorithm. Of the table of edits it keeps one column, as the rows where that rises or falls by 1."""
    total = pair.state(edits=pair.b_length)
    for word in pair.words():
        last = pair.state(rises=-1, falls=0, level=0, match=0, grows=0, across=0)
        for column in word.columns():
            free = column.match | swaps(column, last)
            level = (column.add(free & last.rises, last.rises) ^ last.rises) | free | last.falls  # with the diagonal
            grows = ~column.shift(~last.falls & (level | last.rises))
            shrinks = column.shift(level & last.rises)
            last.rises, last.falls = shrinks | ~(level | grows), level & grows
            last.level, last.match, last.grows = level, column.match, grows
        total.edits += word.count(last.rises) - word.count(last.falls)
    return (total.edits,)


def _count_subsequence(pair: Any) -> tuple[Any, ...]:
    """The length of the longest common subsequence."""
    total = pair.state(length=0)
    for word in pair.words():
        last = pair.state(unused=-1)
        for column in word.columns():
            last.unused = column.add(last.unused, last.unused & column.match) | (last.unused & ~column.match)
        total.length += word.count(~last.unused)
    return (total.length,)


def _jaro_counts(pair: Any) -> Iterator[Any]:
    """How many characters find an equal within reach, then how many of those come in another order."""
    reach = ((pair.a_length.at_least(pair.b_length) >> 1) - 1).at_least(0)
    total = pair.state(matched=0, misplaced=0)
    for word in pair.words():
        last = pair.state(free=-1, window=(reach + 1 - word.start).low_bits())
        for column in word.columns():
            offered = column.match & last.window & ~column.inherited & last.free
            last.free &= ~offered | (offered - 1)
            column.note = column.inherited | ~offered.equals(0)
            last.window = (last.window << 1) - abs(word.start - column.position - 1).is_at_most(reach)
        word.note = ~last.free
        total.matched += word.count(~last.free)
    yield total.matched
    for word in pair.words():
        last = pair.state(waiting=word.note, misplaced=0)
        for column in word.columns():
            rest = last.waiting & (last.waiting + column.note)  # a note of −1 takes the lowest bit
            last.misplaced |= (last.waiting ^ rest) & ~column.match
            column.hand_on(column.note & last.waiting.equals(0))
            last.waiting = rest
        total.misplaced += word.count(last.misplaced)
    yield total.misplaced


def _winkler_counts(pair: Any) -> Iterator[Any]:
    yield from _jaro_counts(pair)
    word, last = pair.first_word(), pair.state(next=1, prefix=0)
    for column in word.columns(_PREFIX):
        last.prefix |= last.next & column.match
        last.next = (last.next & column.match) << 1
    yield word.count(last.prefix)


def _jaro(a: Any, b: Any, matched: Any, misplaced: Any) -> Ratio:
    alike = matched * matched * (a + b) + (matched - np.floor(misplaced / 2)) * (a * b)
    return similarity(alike, np.maximum(3 * matched * (a * b), 1.0)).or_identical(a + b == 0)


def _winkler(a: Any, b: Any, matched: Any, misplaced: Any, prefix: Any) -> Ratio:
    alike, unlike, whole = _jaro(a, b, matched, misplaced)
    return dissimilarity(unlike * np.where(10 * alike > 7 * whole, 10 - prefix, 10.0), 10 * whole)


def _edits(swaps: Any) -> Scan:
    return Scan(partial(_count_edits, swaps), lambda a, b, edits: edits, lambda a, b, both: (np.maximum(a, b) - both,))


def _on_text(name: str, formula: str, scan: Any, **facts: Any) -> None:
    declare(Measure(name, "text", formula, scan, **facts))


_SHARE: dict[str, Any] = {"high": 1.0, "has_similarity": True}
_LEVENSHTEIN = _edits(_no_swaps)
_INDEL = Scan(
    _count_subsequence,
    lambda a, b, length: similarity(2 * length, a + b).or_identical(a + b == 0),
    lambda a, b, both: (both,),
)

_on_text("levenshtein", "the fewest insertions, deletions and substitutions", _LEVENSHTEIN, metric=True)
_on_text("osa", "levenshtein, with swaps of neighbours that are not edited again", _edits(_adjacent_swaps))
_on_text("damerau", "levenshtein, with swaps of neighbours", _edits(_any_swaps), metric=True)
_on_text(
    "edit",
    "levenshtein/the longer length",
    replace(_LEVENSHTEIN, finish=lambda a, b, edits: dissimilarity(edits, np.maximum(np.maximum(a, b), 1.0))),
    **_SHARE,
)
_on_text("indel", "sim = 2·longest common subsequence/the sum of the lengths", _INDEL, **_SHARE)
_on_text(
    "jaro",
    "sim = (m/|a| + m/|b| + (m − t)/m)/3, for m matches and t transpositions",
    Scan(_jaro_counts, _jaro, lambda a, b, both: (both, 0 * both)),
    **_SHARE,
)
_on_text(
    "jaro_winkler",
    "jaro; above 0.7, each of up to 4 equal first characters closes a tenth of the gap",
    Scan(_winkler_counts, _winkler, lambda a, b, both: (both, 0 * both, np.minimum(both, _PREFIX))),
    **_SHARE,
)
declare(replace(lookup("set_jaccard"), name="trigram", family="trigram", formula="set_jaccard of the words' trigrams"))
_on_text("fuzzy", "indel on the sorted words of clean_text", replace(_INDEL, sorts_words=True), **_SHARE)
