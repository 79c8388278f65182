"""One description for a column's memory, whether Arrow or DuckDB owns it, and the loaders that widen its rows."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import call_int, layout, view
from proxsql.compiler.jit import entry_point, helper, inline
from proxsql.compiler.simd.pairs import ELEMENTS


class Layout(IntEnum):
    """How to find a row's elements."""

    ABSENT = 0  # no such argument, or all NULL
    FIXED = 1
    OFFSETS32 = 2
    OFFSETS64 = 3
    ENTRIES = 4  # DuckDB's (offset, length) pairs
    STRINGS = 5  # DuckDB's 16-byte strings


# Besides NumPy's names for numbers: int128, uint128, packed booleans, UTF-8, BLOB and BIT.
PACKED = ("blob", "bit")
BYTE_STRINGS = ("text", *PACKED)

COLUMN = layout(
    # step is 0 for a constant; valid and item_valid are bitmaps, or 0 when nothing is NULL
    "layout rows step width valid valid_offset data offset size item_valid loader item_bytes growth exact padded",
    "divisor",
)
INEXACT = -1  # a loader's answer when a column must be exact and float64 cannot tell its values apart
_EXACT_UP_TO = 2.0**50
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(np.float64)


@inline
def _bit(bitmap: int, position: int) -> bool:
    return bool(view(bitmap + (position >> 3), np.uint8, 1)[0] >> (position & 7) & 1)


@inline
def span(column: Any, row: int) -> tuple[Any, Any]:
    """Where a row starts among the elements, and its length, which is −1 for NULL."""
    row *= column.step
    kind = column.layout
    if kind == Layout.ABSENT or (column.valid != 0 and not _bit(column.valid, column.valid_offset + row)):
        return 0, -1
    if kind == Layout.FIXED:
        return column.offset + row * column.width, column.width
    if kind == Layout.ENTRIES:
        entry = view(column.rows + 16 * row, np.int64, 2)
        return entry[0], entry[1]
    if kind == Layout.OFFSETS64:
        ends = view(column.rows + 8 * row, np.int64, 2)
        return column.offset + ends[0], ends[1] - ends[0]
    if kind == Layout.OFFSETS32:
        short_ends = view(column.rows + 4 * row, np.int32, 2)
        return column.offset + short_ends[0], np.int64(short_ends[1] - short_ends[0])
    string = column.rows + 16 * row
    length, apart = np.int64(view(string, np.uint32, 1)[0]), view(string + 8, np.int64, 1)[0]
    return string + 4 + (length > 12) * (apart - string - 4), length  # a branch would often be mispredicted


@helper
def all_valid(bitmap: int, start: int, stop: int) -> bool:
    if start >= stop:
        return True
    flags = view(bitmap + (start >> 3), np.uint8, ((stop - 1) >> 3) - (start >> 3) + 1)
    before, after = (1 << (start & 7)) - 1, 0xFE << ((stop - 1) & 7) & 0xFF
    if len(flags) == 1:
        return flags[0] | before | after == 0xFF
    common = np.uint8((flags[0] | before) & (flags[-1] | after))
    for i in range(len(flags) - 2):
        common = np.uint8(common & flags[i + 1])
    return common == 0xFF


@helper
def load(column: Any, address: int, start: int, length: int, out: int) -> int:
    """Write a row of the column at `address` as float64, with NaN for NULL, and return how many values it has."""
    count = call_int(column.loader, address, start, length, out)
    if column.item_valid != 0 and not all_valid(column.item_valid, start, start + count):
        values = view(out, np.float64, count)
        for i in range(count):
            if not _bit(column.item_valid, start + i):
                values[i] = np.nan
    return count


@inline
def _column(address: int) -> Any:
    return view(address, COLUMN, 1)[0]


@helper
def _scaled(column: Any, values: np.ndarray) -> int:
    if column.exact:
        too_large = False
        for i in range(len(values)):
            too_large |= abs(values[i]) > _EXACT_UP_TO
        if too_large:
            return INEXACT
    if column.divisor > 1:
        for i in range(len(values)):
            values[i] /= column.divisor
    return len(values)


def _numbers(name: str) -> Callable[..., int]:
    dtype = getattr(np, name)

    def load_numbers(address: int, start: int, length: int, out: int) -> int:
        column = _column(address)
        source = view(column.data, dtype, column.size)[start : start + length]
        values = view(out, np.float64, length)
        for i in range(length):
            values[i] = source[i]
        return _scaled(column, values)

    return load_numbers


def _huge_integers(signed: bool) -> Callable[..., int]:
    def load_huge_integers(address: int, start: int, length: int, out: int) -> int:
        column = _column(address)
        halves = view(column.data, np.int64, 2 * column.size)
        values = view(out, np.float64, length)
        for i in range(length):
            low, high = halves[2 * (start + i)], halves[2 * (start + i) + 1]
            if signed and high == low >> 63:
                values[i] = low
            else:
                values[i] = (float(high) if signed else float(np.uint64(high))) * 2.0**64 + float(np.uint64(low))
        return _scaled(column, values)

    return load_huge_integers


def _load_booleans(address: int, start: int, length: int, out: int) -> int:
    bitmap, values = _column(address).data, view(out, np.float64, length)
    source, shift = view(bitmap + (start >> 3), np.uint8, (length + (start & 7) + 7) >> 3), start & 7
    for i in range(length >> 3):
        byte = (np.int64(source[i]) | np.int64(source[i + (shift > 0)]) << 8) >> shift & 0xFF
        eight = view(out + 64 * i, np.float64, 8)
        for bit in range(8):
            eight[bit] = _BITS_OF_BYTE[byte, bit]
    for i in range(length & -8, length):
        values[i] = _bit(bitmap, start + i)
    return length


def _load_text(address: int, start: int, length: int, out: int) -> int:
    """A number for each character: its UTF-8 bytes side by side."""
    source, values = view(_column(address).data + start, np.uint8, length), view(out, np.float64, length)
    seen = 0
    for i in range(length):
        values[i] = source[i]
        seen |= source[i]
    if seen < 0x80:
        return length
    count = 0
    for byte in source:
        if byte & 0xC0 == 0x80 and count:
            values[count - 1] = values[count - 1] * 256 + byte
        else:
            values[count] = byte
            count += 1
    return count


@inline
def packed_bits(column: Any, start: int, length: int) -> tuple[int, int, int]:
    """The address and number of a BIT or BLOB value's bytes, and how many leading bits are padding (all ones)."""
    if column.padded and length > 0:
        return column.data + start + 1, length - 1, int(view(column.data + start, np.uint8, 1)[0] & 7)
    return column.data + start, length, 0


def _load_bits(address: int, start: int, length: int, out: int) -> int:
    first, size, padding = packed_bits(_column(address), start, length)
    source, values = view(first, np.uint8, size), view(out, np.float64, max(8 * size - padding, 0))
    for i in range(len(values)):
        values[i] = source[(i + padding) >> 3] >> (7 - ((i + padding) & 7)) & 1
    return len(values)


@cache
def element_fields(element: str, scale: int = 0, labels: bool = False) -> dict[str, Any]:
    """The fields of a column that follow from its element type; `scale` is a decimal's.

    Integers that are `labels` must stay distinct, which float64 cannot promise for large ones.
    """

    def define() -> Callable[..., int]:
        if element.endswith("int128"):
            return _huge_integers(element == "int128")
        special = {"bool": _load_booleans, "text": _load_text, "blob": _load_bits, "bit": _load_bits}
        return special.get(element) or _numbers(element)

    return {
        "loader": entry_point(("load", element), types.int64(*[types.int64] * 4), define),
        "item_bytes": np.dtype(element).itemsize if element in ELEMENTS and not scale else 0,  # 0: it must be loaded
        "growth": 8 if element in PACKED else 1,
        "exact": labels and element.endswith(("int64", "int128")),
        "padded": element == "bit",
        "divisor": 10.0**scale,
    }
