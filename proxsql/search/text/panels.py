"""Setting up a panel of texts, for searches and matrices alike."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, view
from proxsql.compiler.jit import helper, inline
from proxsql.compiler.simd.text_panels import LANE_BITS, LANES, LONGEST, MOST_CHOSEN, NOTE_BYTES, PANEL, scan_kernel
from proxsql.maths.model import Measure
from proxsql.search.text.signatures import Alphabet, Arranged

_WORD_BYTES = 8 * LANES


def _aligned(size: int, allocate: Any = np.empty) -> np.ndarray:
    memory = allocate(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :]


class Panels:
    """Makes panels for these left texts. Only the widths of lane that they need are compiled."""

    def __init__(self, measure: Measure, alphabet: Alphabet, lengths: np.ndarray) -> None:
        lengths = lengths[lengths <= LONGEST]
        needed = np.bincount(np.searchsorted(LANE_BITS[:-1], lengths), minlength=len(LANE_BITS))
        self._scans = [
            scan_kernel(measure, bits) if count else 0 for bits, count in zip(LANE_BITS, needed, strict=True)
        ]
        self._word_bytes, self._words = alphabet.size * _WORD_BYTES, int(lengths.max(initial=0)) // 64 + 1

    def new(self, left: Arranged, right: Arranged, room: int = MOST_CHOSEN) -> Record:
        """An empty panel for one thread, with room for the distances to this many right texts."""
        panel = Record(
            PANEL,
            table=_aligned(self._word_bytes * self._words, np.zeros),
            word_bytes=self._word_bytes,
            notes=_aligned(NOTE_BYTES),
            chosen=np.arange(room),
            masks=np.empty(room, np.int64),
            values=_aligned(room * _WORD_BYTES),
            left=left.record,
            right=right.record,
        )
        panel.value["scans"] = self._scans
        return panel


@inline
def length_of(texts: Any, slot: int) -> int:
    ends = view(texts.offsets + 8 * slot, np.int64, 2)
    return ends[1] - ends[0]


@helper
def toggle(panel: Any, slots: np.ndarray) -> None:
    """Put the packed texts in the table, or take them out again; the table is otherwise all 0."""
    width = min(panel.lane_bits, 64)
    for lane in range(len(slots) if panel.scan else 0):
        start = view(panel.left.offsets + 8 * slots[lane], np.int64, 1)[0]
        codes = view(panel.left.codes + 4 * start, np.int32, panel.lengths[lane])
        for at in range(len(codes)):
            bit = (codes[at] * LANES + lane) * width + (at & 63)
            view(panel.table + (at >> 6) * panel.word_bytes + (bit >> 3), np.uint8, 1)[0] ^= 1 << (bit & 7)


@helper
def pack(panel: Any, slots: np.ndarray) -> None:
    """Give each lane one of these left texts, which are in order of length. `scan` is 0 if they are too long for it."""
    words = panel.left.signature_words + 1
    for lane in range(LANES):
        slot = slots[min(lane, len(slots) - 1)]
        panel.lengths[lane], panel.limits[lane] = length_of(panel.left, slot), -np.inf
        for word in range(words):
            panel.signatures[word * LANES + lane] = view(panel.left.signatures + 4 * words * slot, np.uint32, words)[
                word
            ]
    panel.shortest, panel.longest = panel.lengths[0], panel.lengths[LANES - 1]
    kind = (panel.longest > LANE_BITS[0]) + (panel.longest > LANE_BITS[1]) + (panel.longest > LANE_BITS[2])
    panel.lane_bits, panel.word_count = LANE_BITS[0] << kind, (panel.longest + 63) >> 6
    panel.scan = panel.scans[kind] if panel.longest <= LONGEST else 0
    toggle(panel, slots)
