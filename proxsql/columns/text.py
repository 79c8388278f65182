"""Arrow's strings as the characters that text measures compare."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.buffers import COLUMN, Layout, span
from proxsql.columns.characters import PAGE_BITS, TABLE, learn
from proxsql.columns.reading import SPACE, UNSETTLED, Reading, decode, is_settled, read, room_to_read
from proxsql.compiler.addresses import Record, address_of, view
from proxsql.compiler.jit import loop
from proxsql.errors import ProxsqlError

LONGEST_TEXT = 100_000


class Characters(NamedTuple):
    """Row i has the code points `values[offsets[i]:offsets[i + 1]]`; NULL has none."""

    offsets: np.ndarray
    values: np.ndarray


def described(strings: pa.Array, *, constant: bool = False) -> Record:
    """A column of string or large_string for compiled code."""
    valid, offsets, data = strings.buffers()
    is_large = strings.type == pa.large_string()
    return Record(
        COLUMN,
        layout=Layout.OFFSETS64 if is_large else Layout.OFFSETS32,
        rows=offsets.address + strings.offset * (8 if is_large else 4) if offsets else 0,
        step=not constant,
        valid=valid if strings.null_count else None,
        valid_offset=strings.offset,
        data=data,
    ).keeping(strings)


def composed(strings: pa.Array) -> pa.Array:
    """The strings in NFC, with all their characters in the table."""
    rows, pages = np.zeros(len(strings), np.bool_), np.zeros(len(TABLE) >> PAGE_BITS, np.bool_)
    column = described(strings)
    _find_unsettled(column.value, TABLE.ctypes.data, rows, pages)
    if not rows.any():
        return strings
    for page in np.flatnonzero(pages).tolist():
        learn(page)
    before = strings.filter(rows).to_pylist()
    after = [unicodedata.normalize("NFC", each) for each in before]
    if after == before:
        return strings
    for page in {ord(character) >> PAGE_BITS for character in set("".join(after))}:
        learn(page)
    return pc.replace_with_mask(strings, pa.array(rows), pa.array(after, strings.type))


def refuse_long(strings: pa.Array) -> None:
    if (pc.max(pc.binary_length(strings)).as_py() or 0) > LONGEST_TEXT:
        longest = pc.max(pc.utf8_length(strings)).as_py()
        if longest > LONGEST_TEXT:
            raise ProxsqlError(
                f"a text has {longest:,} characters, and the limit is {LONGEST_TEXT:,}; "
                "compare long documents by cosine on tf_idf(term_counts(...))"
            )


def characters(strings: pa.Array, reading: Reading = Reading.PLAIN) -> Characters:
    """Read string or large_string, after NFC."""

    def attempt(strings: pa.Array, is_composed: bool) -> Characters | None:
        sizes, column = pc.binary_length(strings), described(strings)
        room = (pc.sum(sizes).as_py() or 0) + room_to_read(pc.max(sizes).as_py() or 0)
        offsets, values = np.zeros(len(strings) + 1, np.int64), np.empty(room, np.uint32)
        done = _read_all(column.value, int(reading), TABLE.ctypes.data, is_composed, offsets, values)
        return Characters(offsets, values[: offsets[-1]]) if done else None

    found = attempt(strings, False) or attempt(composed(strings), True)
    assert found is not None
    return found


def clean_text(strings: pa.Array) -> pa.Array:
    """Lower case, no accents on Latin letters, and one space for each run of punctuation and spaces."""
    offsets, values = characters(strings, Reading.CLEAN)
    data = values.tobytes().decode("utf-32-le").encode()
    if len(data) > len(values):
        offsets = np.append(0, np.cumsum(np.searchsorted([0, 0x80, 0x800, 0x10000], values, side="right")))[offsets]
    valid = strings.is_valid().buffers()[1] if strings.null_count else None
    return pa.Array.from_buffers(pa.large_string(), len(strings), [valid, pa.py_buffer(offsets), pa.py_buffer(data)])


def trigrams(strings: pa.Array) -> pa.Array:
    """A list of each text's trigrams as integers, as pg_trgm finds them. It is NULL where there are none."""
    words = characters(strings, Reading.TRIGRAM_WORDS)
    lengths = np.diff(words.offsets)
    offsets = np.append(0, np.cumsum(lengths + (lengths > 0)))
    keys = np.empty(offsets[-1], np.int64)
    _write_trigrams(words.offsets, words.values, keys)
    return pa.LargeListArray.from_arrays(offsets, keys, mask=pa.array(lengths == 0))


@loop
def _find_unsettled(column: Any, table: int, rows: np.ndarray, pages: np.ndarray) -> None:
    for row in range(len(rows)):
        start, size = span(column, row)
        source, at = view(column.data + start, np.uint8, max(size, 0)), 0
        while at < size:
            character, at = decode(source, at)
            if not is_settled(table, character, False):
                rows[row] = pages[character >> PAGE_BITS] = True


@loop
def _read_all(column: Any, reading: int, table: int, is_composed: bool, offsets: np.ndarray, out: np.ndarray) -> bool:
    for row in range(len(offsets) - 1):
        start, size = span(column, row)
        source = view(column.data + start, np.uint8, max(size, 0))
        count = read(source, reading, table, is_composed, address_of(out) + 4 * offsets[row])
        if count == UNSETTLED:
            return False
        offsets[row + 1] = offsets[row] + count
    return True


@loop
def _write_trigrams(offsets: np.ndarray, words: np.ndarray, keys: np.ndarray) -> None:
    """Each word has two spaces before it and one after."""
    written = 0
    for row in range(len(offsets) - 1):
        first, second, end = SPACE, SPACE, offsets[row + 1]
        for at in range(offsets[row], end + (end > offsets[row])):
            third: Any = np.int64(words[at]) if at < end else SPACE
            keys[written] = first << 42 | second << 21 | third
            written += 1
            first, second = (SPACE, SPACE) if third == SPACE else (second, third)
