"""Reading one UTF-8 string as characters: as they are, cleaned, or as sorted words."""

from enum import IntEnum

import numpy as np

from proxsql.columns.characters import CHARACTER_BITS, INVISIBLE, KNOWN, LATIN, MARK, MAY_COMPOSE
from proxsql.compiler.addresses import address_of, view
from proxsql.compiler.jit import helper, inline
from proxsql.compiler.simd.characters import WIDENED, widen_ascii

UNSETTLED = -1  # the string has a character that the table lacks, or that NFC may change
SPACE = 32
_CHARACTER = (1 << CHARACTER_BITS) - 1


class Reading(IntEnum):
    PLAIN = 0
    CLEAN = 1  # clean_text
    SORTED_WORDS = 2  # of clean_text
    TRIGRAM_WORDS = 3  # runs of letters and digits, in lower case


@inline
def entry(table: int, character: int) -> int:
    return view(table + 8 * character, np.int64, 1)[0]


@inline
def is_settled(table: int, character: int, is_composed: bool) -> bool:
    return entry(table, character) & (KNOWN if is_composed else KNOWN | MAY_COMPOSE) == KNOWN


@inline
def decode(source: np.ndarray, at: int) -> tuple[int, int]:
    """The character that starts at a byte, and where the next one does."""
    character = np.int64(source[at])
    if character < 0x80:
        return int(character), at + 1
    more = 1 if character < 0xE0 else 2 if character < 0xF0 else 3
    character &= 0x3F >> more
    for following in range(at + 1, min(at + 1 + more, len(source))):
        character = character << 6 | source[following] & 0x3F
    return int(character), at + 1 + more


@inline
def _clean(table: int, text: np.ndarray, for_trigrams: bool) -> int:
    count, last, skipped = 0, SPACE, INVISIBLE
    for at in range(len(text)):
        facts = entry(table, text[np.uint64(at)])
        if for_trigrams:
            facts = facts >> CHARACTER_BITS & _CHARACTER
        if not facts & skipped:
            character = facts & _CHARACTER
            text[np.uint64(count)] = character
            count += (character != SPACE) | (last != SPACE)
            last, skipped = character, INVISIBLE | MARK if facts & LATIN else INVISIBLE
    return count - (count > 0 and last == SPACE)


@inline
def _precedes(text: np.ndarray, word: int, other: int) -> bool:
    while text[np.uint64(word)] == text[np.uint64(other)] and text[np.uint64(word)] != SPACE:
        word, other = word + 1, other + 1
    return text[np.uint64(word)] < text[np.uint64(other)]


@inline
def _sort_words(text: np.ndarray, spare: int) -> None:
    copy, starts = view(spare, np.uint32, len(text) + 1), view(spare + 4 * len(text) + 4, np.int32, len(text) // 2 + 2)
    words, starts[0], copy[len(text)] = 1, 0, SPACE
    for at in range(len(text)):
        copy[at], starts[np.uint64(words)] = text[at], at + 1
        words += text[at] == SPACE
    gap = words
    while gap > 1:  # Shell's sort, which is an insertion sort for the few words of a name
        gap = gap * 3 // 7 | 1 if gap > 12 else 1
        for last in range(gap, words):
            word, place = starts[last], last
            while place >= gap and _precedes(copy, word, starts[place - gap]):
                starts[place], place = starts[place - gap], place - gap
            starts[place] = word
    written = 0
    for place in range(words if words > 1 else 0):
        for at in range(starts[place], starts[place] + len(text) - written):
            text[np.uint64(written)] = copy[np.uint64(at)]
            written += 1
            if copy[np.uint64(at)] == SPACE:
                break


@inline
def room_to_read(size: int) -> int:
    """The characters of memory that `read` needs for a string of this many bytes."""
    return 3 * size + WIDENED


@helper
def read(source: np.ndarray, reading: int, table: int, is_composed: bool, out: int) -> int:
    """Write a string's characters as uint32 and return how many there are, or `UNSETTLED`."""
    text = view(out, np.uint32, len(source))
    count = at = 0
    while at < len(source):
        plain = widen_ascii(address_of(source) + at, len(source) - at, out + 4 * count)
        count, at = count + plain, at + plain
        while at < len(source) and source[np.uint64(at)] >= 0x80:
            character, at = decode(source, at)
            if not is_settled(table, character, is_composed):
                return UNSETTLED
            text[np.uint64(count)] = character
            count += 1
    if reading != Reading.PLAIN:
        count = _clean(table, view(out, np.uint32, count), reading == Reading.TRIGRAM_WORDS)
    if reading == Reading.SORTED_WORDS:
        _sort_words(view(out, np.uint32, count), out + 4 * count)
    return count
