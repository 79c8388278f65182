"""The cells again at two bits a coordinate. A lone query waits for memory, and reads a quarter as much of these."""

import math
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, view
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.rounded import OFFSETS, SKETCH_BITS, TERMS, Term
from proxsql.compiler.simd.tiles import PANEL
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.cells import Cells, new_shelf, panel_address

_BYTE_OFFSET, _SKETCH_OFFSET = OFFSETS[8], OFFSETS[SKETCH_BITS]
_PACKED = 8 // SKETCH_BITS


def sketched(cells: Cells, workers: Workers) -> Record:
    """The cells' record, with sketches in place of their bytes."""
    record, width = cells.record.copy(), int(cells.record.value["width"])
    source, shelf = cells.record.value["fine"], new_shelf(cells.panel_count, width, SKETCH_BITS)
    workers.by_rows(cells.panel_count, width * PANEL, lambda part: _sketch(source, shelf.value, part.start, part.stop))
    record.update(fine=shelf)
    return record


@loop
def _sketch(source: Any, shelf: Any, first: int, stop: int) -> None:
    """Four levels, one standard deviation apart, under the scale that gives a point its own product with itself."""
    for panel in range(first, stop):
        start, target = panel_address(source, panel), panel_address(shelf, panel)
        own, out = view(start, np.uint8, 4 * PANEL * source.words), view(target, np.uint8, PANEL * source.words)
        terms, out_terms = (
            view(start + len(own), np.float32, TERMS * PANEL),
            view(target + len(out), np.float32, TERMS * PANEL),
        )
        for lane in range(PANEL):
            scale, square = terms[Term.SCALE * PANEL + lane], terms[Term.SQUARE * PANEL + lane]
            if not 0 < square < np.inf:
                out_terms[Term.SQUARE * PANEL + lane] = square
                continue
            steps, product = scale / math.sqrt(square / (4 * source.words)), 0.0
            for word in range(source.words):
                for byte in range(4 * lane, 4 * lane + 4):
                    value = own[4 * PANEL * word + byte] - _BYTE_OFFSET
                    level = int(min(max(value * steps + _SKETCH_OFFSET + 0.5, 0.0), 2 * _SKETCH_OFFSET))
                    out[4 * PANEL * (word // _PACKED) + byte] |= level << (SKETCH_BITS * (word % _PACKED))
                    product += value * (level - _SKETCH_OFFSET)
            out_terms[Term.SCALE * PANEL + lane] = square / (product * scale) if product > 0 else 0.0
            out_terms[Term.SQUARE * PANEL + lane] = square
