"""The row-wise loop behind every scalar function.

Ordinary rows go through the measure's batch kernel. A row that is unusual in any way comes out as NaN and is then
compared alone.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.columns.buffers import COLUMN, Layout, all_valid, load, packed_bits, span
from proxsql.columns.faults import Fault
from proxsql.compiler.addresses import address_of, aligned, call_float, call_int, scratch, view
from proxsql.compiler.jit import entry_point, helper, inline
from proxsql.compiler.simd.pairs import GROUP
from proxsql.maths.model import LARGEST
from proxsql.rows.counts import COUNT_PATTERN, count_bytes
from proxsql.rows.slow_path import FLOOR, first_violation
from proxsql.rowwise.arguments import (
    AT_A,
    AT_B,
    AT_SPREAD,
    AT_W,
    CALL,
    exponent_of,
    first_below,
    lowest_coefficient,
    skip_choice,
)

_BATCH = 256
_TABLE_WORDS = 9 * _BATCH + 8
_POOL = 2048  # float64 values of one argument that are widened at a time, so that they stay in the first cache
_MOST_COEFFICIENTS = 1 << 20


@cache
def compare_rows_address() -> int:
    """`(call, count, out) -> Fault`; NaN in `out` stands for NULL."""
    return entry_point(("rows",), types.int64(*[types.int64] * 3), lambda: _compare_rows)


@helper
def _point(column: Any, first: int, addresses: np.ndarray, lengths: np.ndarray) -> None:
    """Find rows where they lie. A row that has to be compared alone gets length −1."""
    count, data, item_bytes = len(addresses), column.data, column.item_bytes
    row = column.valid_offset + first * column.step
    complete = column.valid == 0 or all_valid(column.valid, row, row + (count if column.step else 1))
    # The two commonest layouts get loops that vectorise.
    if complete and column.step and column.layout == Layout.ENTRIES:
        entries = view(column.rows + 16 * first, np.int64, 2 * count)
        for i in range(count):
            addresses[i], lengths[i] = entries[2 * i], entries[2 * i + 1]
    elif complete and (column.layout == Layout.FIXED or not column.step):
        start, length = span(column, first)
        step = column.step * length
        for i in range(count):
            addresses[i], lengths[i] = start + i * step, length
    else:
        for i in range(count):
            addresses[i], lengths[i] = span(column, first + i)
    if column.item_valid != 0:
        low, high = addresses[0], 0
        for i in range(count):
            low, high = min(low, addresses[i]), max(high, addresses[i] + lengths[i])
        if high - low > 4 * count * max(lengths[0], 64) or not all_valid(column.item_valid, low, high):
            for i in range(count):
                if not all_valid(column.item_valid, addresses[i], addresses[i] + lengths[i]):
                    lengths[i] = -1
    for i in range(count):
        addresses[i] = data + addresses[i] * item_bytes


@helper
def _widen(
    call: Any, address: int, offset: int, first: int, addresses: np.ndarray, lengths: np.ndarray, pool: int
) -> None:
    """Like `_point` for rows that are copied to the pool; one that repeats the row before is copied once."""
    column = view(address + offset, COLUMN, 1)[0]
    before, reusable = (0, -1), not (call.traits.prepare and call.w.layout != Layout.ABSENT and offset != AT_W)
    for i in range(len(addresses)):
        start, length = span(column, first + i)
        if length >= 0 and (start, length) == before and reusable:
            addresses[i], lengths[i] = addresses[i - 1], lengths[i - 1]
            continue
        before = (start, length)
        if length >= 0:
            length = load(column, address + offset, start, length, pool)
        addresses[i], values = pool, view(pool, np.float64, max(length, 0))
        pool += 8 * len(values)
        if offset in (AT_W, AT_SPREAD):
            plain = first_below(values, 0.0 if offset == AT_W else lowest_coefficient(call)) < 0
        else:
            plain = not call.loads_all or first_below(values, -LARGEST) < 0
            plain = plain and not (
                call.loads_all and call.traits.restricted and first_violation(call.traits, values) >= 0
            )
        lengths[i] = length if plain else -1


@helper
def _count(call: Any, first: int, table: np.ndarray, count: int, pool: int) -> None:
    """Stand each pair of bit strings in for four positions weighted by its counts."""
    pattern = address_of(COUNT_PATTERN)
    for i in range(count):
        (a_start, a_size), (b_start, b_size) = span(call.a, first + i), span(call.b, first + i)
        a, a_size, padding = packed_bits(call.a, a_start, a_size)
        b, b_size, b_padding = packed_bits(call.b, b_start, b_size)
        plain = a_size == b_size and a_size > 0 and padding == b_padding
        if plain:
            count_bytes(a, b, a_size, padding, pool + 32 * i)
        table[i], table[_BATCH + i], table[2 * _BATCH + i] = pattern, pattern + 32, pool + 32 * i
        table[4 * _BATCH + i] = table[5 * _BATCH + i] = 4 if plain else -1


@helper
def _longest(column: Any, count: int) -> int:
    longest = 0
    for row in range(count if column.step and column.layout != Layout.ABSENT else 1):
        longest = max(longest, span(column, row)[1])
    return longest * column.growth


@inline
def _is_copied(call: Any, column: Any) -> bool:
    return call.packed == 0 and (call.loads_all != 0 or column.item_bytes == 0)


@helper
def _prepare(call: Any, table: np.ndarray, count: int) -> None:
    weighted = call.w.layout != Layout.ABSENT
    for side in range(2):
        done = 0
        for i in range(count):
            row, length = table[side * _BATCH + i], table[4 * _BATCH + i]
            if length > 0 and row != done:
                call_int(call.traits.prepare, row, length, table[2 * _BATCH + i] if weighted else 0)
                done = row


@helper
def _compare_batch(call: Any, address: int, first: int, count: int, pool: int, room: int, out: np.ndarray) -> bool:
    """Write the answers of ordinary rows and NaN for the rest; True if there may be any of those."""
    # Addresses of a, b, w and c, then their lengths, a batch of each; then the answers.
    memory = aligned(scratch(_TABLE_WORDS))
    table, answers = view(memory, np.int64, 8 * _BATCH), view(memory + 64 * _BATCH, np.float64, _BATCH)
    weighted, has_c = call.w.layout != Layout.ABSENT, call.spread.layout != Layout.ABSENT
    if call.packed:
        _count(call, first, table, count, pool)
    for slot, offset in enumerate((AT_A, AT_B, AT_W, AT_SPREAD)):
        column = view(address + offset, COLUMN, 1)[0]
        if call.packed or (slot >= 2 and column.layout == Layout.ABSENT):
            continue
        addresses = view(memory + 8 * slot * _BATCH, np.int64, count)
        lengths = view(memory + 8 * (slot + 4) * _BATCH, np.int64, count)
        if slot >= 2 or _is_copied(call, column):
            _widen(call, address, offset, first, addresses, lengths, pool + 8 * slot * room)
        else:
            _point(column, first, addresses, lengths)

    n = view(memory + 32 * _BATCH, np.int64, count)
    for i in range(count):
        n[i] = n[i] if (n[i] == table[5 * _BATCH + i]) & (n[i] > 0) else 0
    p = exponent_of(call, address, first)
    if weighted or has_c or call.traits.width or call.p.layout != Layout.ABSENT or call.missing.layout != Layout.ABSENT:
        for i in range(count):
            if (
                (weighted and table[6 * _BATCH + i] != n[i])
                or (has_c and table[7 * _BATCH + i] != (n[i] * n[i] if call.square else n[i]))
                or (call.traits.width and n[i] != call.traits.width)
                or (not p > 0 or (call.p.step and exponent_of(call, address, first + i) != p))
                or skip_choice(call, first + i) < 0
            ):
                n[i] = 0
    if call.traits.prepare and call.loads_all:
        _prepare(call, table, count)

    similarity = call.traits.similarity
    if not call.batch:
        for i in range(count):
            a, b, c = table[i], table[_BATCH + i], table[3 * _BATCH + i]
            out[i] = call_float(call.pair, a, b, n[i], 0, c, p, FLOOR, similarity) if n[i] else np.nan
        return True
    padded = (count + GROUP - 1) // GROUP * GROUP
    for i in range(count, padded):
        table[4 * _BATCH + i] = 0
    a, b, w, c = memory, memory + 8 * _BATCH, memory + 16 * _BATCH, memory + 24 * _BATCH
    target = address_of(out) if padded == count else address_of(answers)
    any_unusual = call_int(call.batch, padded, a, b, address_of(n), w, c, p, FLOOR, similarity, target)
    for i in range(0 if padded == count else count):
        out[i] = answers[i]
    return any_unusual != 0


def _compare_rows(address: int, count: int, out: int) -> int:
    call = view(address, CALL, 1)[0]
    longest = max(_longest(call.w, count), 1)
    for column in (call.a, call.b):
        if _is_copied(call, column):
            longest = max(longest, _longest(column, count))
    at_once = max(min(_POOL // longest, _MOST_COEFFICIENTS // max(_longest(call.spread, count), 1), _BATCH), 1)
    at_once -= at_once % GROUP if at_once > GROUP else 0
    memory = np.empty(at_once * (3 * longest + _longest(call.spread, count)) + 16)  # the coefficients come last
    pool = aligned(address_of(memory))
    for first in range(0, count, at_once):
        answers = view(out + 8 * first, np.float64, min(at_once, count - first))
        any_unusual = _compare_batch(call, address, first, len(answers), pool, at_once * longest, answers)
        for i in range(len(answers) if any_unusual else 0):
            if answers[i] != answers[i]:
                fault = call_int(call.compare_unusual_row, address, first + i, out + 8 * (first + i))
                if fault != Fault.NONE:
                    return fault
                call.undefined += answers[i] != answers[i]
    memory[0] = 0.0  # keeps it alive until here
    return Fault.NONE.value
