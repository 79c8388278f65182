"""Matrices of text distances: a panel of rows is scanned against a chunk of columns, one length at a time."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int, layout, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.text_panels import LANES, LONGEST, PANEL
from proxsql.maths.text import Scan
from proxsql.rows.comparison import Comparison, distance
from proxsql.search.collect import item, put, stopped
from proxsql.search.filling import Filler, FillKernel, row_address
from proxsql.search.text.panels import Panels, length_of, pack, toggle
from proxsql.search.text.signatures import Alphabet, Arranged

_ROWS, _CHUNK = 256, 2048  # each is sorted by length on its own
_COPIED_TOGETHER = 64  # columns whose distances stay in the first cache while each row takes its own
_FROM_PAIRS = 1 << 14
# `rows` and `columns` give each slot's place in the block, and `slots` each column's slot.
_BLOCK = layout("panel rows columns slots")


class TextFiller(Filler):
    rows_in_a_task = _ROWS
    is_cheap = True

    @classmethod
    def applies(cls, comparison: Comparison) -> bool:
        left, right = len(comparison.left), len(comparison.right)
        is_large = left * right >= _FROM_PAIRS and left >= LANES // 2
        return isinstance(comparison.measure.maths, Scan) and is_large and not comparison.similarity

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> FillKernel:
        sides: Any = self.comparison.left, self.comparison.right
        alphabet = Alphabet.of(sides[1], columns)
        left = Arranged(sides[0], rows, np.arange(len(rows)) // _ROWS, alphabet)
        right = Arranged(sides[1], columns, np.arange(len(columns)) // _CHUNK, alphabet)
        panels, slots = Panels(self.comparison.measure, alphabet, left.lengths), np.argsort(right.order)

        def run(fill: Any, first: int, stop: int) -> None:
            panel = panels.new(left, right, _CHUNK + LANES)
            block = Record(_BLOCK, panel=panel.address, rows=left.order, columns=right.order, slots=slots)
            _fill(fill, block.value, np.arange(first, stop), first)

        return run


@helper
def _scan_chunk(fill: Any, block: Any, lanes: np.ndarray, chunk: int, end: int) -> None:
    """Write the distances to the chunk's slots in the panel's `values`."""
    panel = view(block.panel, PANEL, 1)[0]
    values, first = panel.values, chunk
    while first < end and not stopped(fill):
        length, panel.count = length_of(panel.right, first), 0
        panel.values = values + 8 * LANES * (first - chunk)
        is_scanned = panel.scan != 0 and length <= LONGEST
        while first < end and length_of(panel.right, first) == length and (is_scanned or not panel.count):
            put(panel.chosen, np.int64, panel.count, first)
            panel.count, first = panel.count + 1, first + 1
        if is_scanned:
            call_int(panel.scan, block.panel, length)
        for lane in range(0 if is_scanned else len(lanes)):
            row, column = item(block.rows, np.int64, lanes[lane]), item(block.columns, np.int64, first - 1)
            if column >= row_address(fill, row)[1] and not stopped(fill):
                i, j = item(fill.left_rows, np.int64, row), item(fill.right_rows, np.int64, column)
                put(panel.values, np.float64, lane, distance(fill.scorer, i, j))
    panel.values = values


@loop
def _fill(fill: Any, block: Any, left_slots: np.ndarray, first_row: int) -> None:
    panel = view(block.panel, PANEL, 1)[0]
    for first in range(0, len(left_slots), LANES):
        lanes = left_slots[first : first + LANES]
        pack(panel, lanes)
        for chunk in range(first_row // _CHUNK * _CHUNK if fill.upper else 0, fill.columns, _CHUNK):
            end = min(chunk + _CHUNK, fill.columns)
            _scan_chunk(fill, block, lanes, chunk, end)
            for start in range(chunk, end, _COPIED_TOGETHER):
                for lane in range(len(lanes)):
                    cells, first_column = row_address(fill, item(block.rows, np.int64, lanes[lane]))
                    values, slots = panel.values + 8 * (lane - chunk * LANES), block.slots
                    for column in range(max(start, first_column), min(start + _COPIED_TOGETHER, end)):
                        dist = item(values, np.float64, item(slots, np.int64, column) * LANES)
                        put(cells, np.float64, column, dist)
        toggle(panel, lanes)
