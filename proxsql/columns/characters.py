"""What each Unicode character is to the text measures: a table that is filled in as scripts are met."""

import re
import string
import unicodedata

import numpy as np

# An entry holds the character after cleaning, then its lower case if trigrams count it as a letter, then these flags.
CHARACTER_BITS = 21
KNOWN, MAY_COMPOSE, MARK, LATIN, INVISIBLE = (1 << bit for bit in range(2 * CHARACTER_BITS, 2 * CHARACTER_BITS + 5))
PAGE_BITS = 8
TABLE = np.zeros(1 << CHARACTER_BITS, np.int64)  # the system gives it memory only where it is written

_STROKED = str.maketrans("øłđħŧıς", "oldhtiσ")  # and Greek's final sigma, which no capital tells from the other
_PUNCTUATION = string.punctuation + "´"
# pg_trgm's words follow Unicode's Alphabetic property, which Python lacks. Among marks it nearly follows these
# combining classes; the exceptions in living scripts are listed.
_VOWEL_CLASSES = {0, *range(10, 37), 84, 91, 103, 118, *range(129, 133), 240}
_EXCEPTIONS = re.compile(
    "[\u034f\u05c4\u05c5\u0610-\u0617\u0653-\u0657\u0659-\u065f\u06e3\u06ed\u0730-\u073f\u0b55\u0e3a\u0e47\u0e4c"
    "\u0e4e\u0ecc\u17b4\u17b5\u17c9-\u17d1\u17d3\u24b6-\u24e9]"
)


def _entry(character: str) -> int:
    category, lower = unicodedata.category(character), character.lower()[0]
    name, is_mark = unicodedata.name(character, ""), category[0] == "M"
    is_latin = category[0] == "L" and "LATIN" in name
    cleaned = (unicodedata.normalize("NFD", lower)[0] if is_latin else lower).translate(_STROKED)
    if category[0] in "PZ" or category == "Cc" or character in _PUNCTUATION:
        cleaned = " "
    spells = category in ("Mc", "Mn") and unicodedata.combining(character) in _VOWEL_CLASSES and "SELECTOR" not in name
    is_letter = category[0] == "L" or category in ("Nd", "Nl") or spells != bool(_EXCEPTIONS.match(character))
    is_jamo = name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG"))
    flags = {
        MAY_COMPOSE: is_mark or is_jamo or not unicodedata.is_normalized("NFC", character),
        MARK: is_mark,
        LATIN: is_latin,
        INVISIBLE: category == "Cf",
        KNOWN: True,
    }
    return ord(cleaned) | ord(lower if is_letter else " ") << CHARACTER_BITS | sum(f for f in flags if flags[f])


def learn(page: int) -> None:
    first = page << PAGE_BITS
    if not TABLE[first + (1 << PAGE_BITS) - 1]:
        codes = range(first, first + (1 << PAGE_BITS))
        TABLE[codes.start : codes.stop] = [_entry(chr(code if code <= 0x10FFFF else 0xFFFD)) for code in codes]


learn(0)
