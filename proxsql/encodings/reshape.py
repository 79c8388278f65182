"""Loops that lay a table's values out as dense rows."""

from typing import Any

import numpy as np

from proxsql.columns.buffers import COLUMN, load, span
from proxsql.compiler.addresses import address_of, call_int, view
from proxsql.compiler.jit import loop
from proxsql.rows.slow_path import first_violation


@loop
def row_lengths(address: int, lengths: np.ndarray, counted: bool) -> None:
    """Each row's number of values, −1 for NULL. Strings have to be `counted` by reading them."""
    column = view(address, COLUMN, 1)[0]
    room = np.empty(0)
    for row in range(len(lengths)):
        start, length = span(column, row)
        if counted and length > 0:
            if length * column.growth > len(room):
                room = np.empty(2 * length * column.growth)
            length = load(column, address, start, length, address_of(room))
        lengths[row] = length
    room[:] = 0.0  # keeps the memory alive until here


@loop
def load_rows(address: int, first: int, rows: np.ndarray) -> bool:
    """Fill `rows` from row `first` on, NULL rows with NaN; False if a column that must be exact is not."""
    column = view(address, COLUMN, 1)[0]
    room = np.empty(4 * rows.shape[1] + 8)  # a character takes up to four bytes
    for row in range(len(rows)):
        start, length = span(column, first + row)
        if length < 0:
            room[:] = np.nan
        elif load(column, address, start, length, address_of(room)) < 0:
            return False
        for position in range(rows.shape[1]):
            rows[row, position] = room[position]
    return True


@loop
def survey(traits: Any, rows: np.ndarray, gaps: np.ndarray, sizes: np.ndarray) -> tuple[float, float, float]:
    """Count each row's NaNs. Return a value outside the domain (else NaN), and the extreme magnitudes other than 0.

    `sizes` views the same rows as integers, whose order is that of the magnitudes and which vectorise.
    """
    kind = sizes.dtype.type
    magnitude, infinite = kind(np.iinfo(sizes.dtype).max), np.full(1, np.inf, rows.dtype).view(sizes.dtype)[0]
    smallest, largest = infinite, kind(0)
    for row in range(len(rows)):
        line, unknown = sizes[row], kind(0)
        for position in range(len(line)):
            size = kind(line[position] & magnitude)
            unknown = kind(unknown + (size > infinite))
            smallest = min(smallest, size if size else infinite)
            largest = max(largest, size if size <= infinite else kind(0))
        gaps[row] = unknown
        if (traits.restricted or largest == infinite) and first_violation(traits, rows[row]) >= 0:
            return float(rows[row, first_violation(traits, rows[row])]), 0.0, 0.0
    extremes = np.array([smallest, largest], sizes.dtype).view(rows.dtype)
    return np.nan, float(extremes[0]), float(extremes[1])


@loop
def prepare_rows(prepare: int, rows: np.ndarray, weights: int) -> None:
    for row in range(len(rows)):
        call_int(prepare, address_of(rows[row]), rows.shape[1], weights)


@loop
def sort_entries(
    offsets: np.ndarray, keys: np.ndarray, values: np.ndarray, key_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Sort each sparse row by key, dropping negative keys and repeats; also return a repeated key, or −1.

    It files the entries by key and then deals them back to their rows, which is linear.
    """
    starts, last_row = np.zeros(key_count + 2, np.int64), np.full(key_count, -1)
    new_offsets, repeated = np.zeros(len(offsets) + 1, np.int64), -1
    kept = np.zeros(len(keys), np.bool_)
    for row in range(len(offsets) - 1):
        size = 0
        for entry in range(offsets[row], offsets[row + 1]):
            key = keys[entry]
            if key >= 0 and last_row[key] == row:
                repeated = key
            elif key >= 0:
                last_row[key], kept[entry] = row, True
                starts[key + 2] += 1
                size += 1
        new_offsets[row + 2] = new_offsets[row + 1] + size
    for key in range(key_count):
        starts[key + 2] += starts[key + 1]
    total = new_offsets[-1]
    filed_rows, filed_values = np.empty(total, np.int32), np.empty(total if len(values) else 0)
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            if kept[entry]:
                at = starts[keys[entry] + 1]
                starts[keys[entry] + 1], filed_rows[at] = at + 1, row
                if len(values):
                    filed_values[at] = values[entry]
    new_keys, new_values = np.empty(total, np.int32), np.empty(len(filed_values))
    for key in range(key_count):
        for entry in range(starts[key], starts[key + 1]):
            at = new_offsets[filed_rows[entry] + 1]
            new_offsets[filed_rows[entry] + 1], new_keys[at] = at + 1, key
            if len(values):
                new_values[at] = filed_values[entry]
    return new_offsets[:-1], new_keys, new_values, repeated
