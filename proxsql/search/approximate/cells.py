"""Points divided into cells by k-means. Each is stored as its difference from its cell's centre, rounded to bytes."""

import math
from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, call_int, layout, view
from proxsql.compiler.jit import allocating, helper, inline, loop
from proxsql.compiler.simd import rounded
from proxsql.compiler.simd.rounded import TERMS, Term, estimate_tile, rounding_kernel
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.rows.groups import Slots
from proxsql.runtime.workers import Workers

_CELLS_BY_ROOT = 1.5
_TRAINING_POINTS_A_CELL = 32
_ROUNDS = 5
_POINTS_IN_A_TASK = 2048
CENTRE_ERROR = 1e-4  # of a squared distance to a centre, as a share of the product of the two lengths

# Rounded points in panels, with the kernels that round a query and compare it: `STRIP` at a time, or one.
SHELF = layout("panels words stored_words round_stored round_query strip_tile single_tile")
CELLS = layout("count width origin centres lengths closeness first_panels rows", coarse=SHELF, fine=SHELF)


def new_shelf(panels: int, width: int, bits: int) -> Record:
    words = width * bits // 32
    stored, query = (rounded.PRECISE,) * 2 if bits == 16 else (rounded.STORED_BYTES, rounded.QUERY_BYTES)
    memory = np.zeros(panels * (words + TERMS) * PANEL + 16, np.int32)
    memory = memory[-memory.ctypes.data % 64 // 4 :][: len(memory) - 16]  # starts on a cache line
    memory.view(np.float32).reshape(panels, words + TERMS, PANEL)[:, words + Term.SQUARE] = np.inf  # empty places
    return Record(
        SHELF,
        panels=memory,
        words=width * query.bits // 32,
        stored_words=words,
        round_stored=rounding_kernel(stored),
        round_query=rounding_kernel(query),
        strip_tile=estimate_tile(bits, STRIP),
        single_tile=estimate_tile(bits, 1),
    )


class Cells:
    """Built from float32 points about the origin. `rows` names them, and `ordered_rows` lists those cell by cell."""

    def __init__(self, points: np.ndarray, rows: np.ndarray, workers: Workers) -> None:
        width = points.shape[1]
        self.record = Record(CELLS, width=width, origin=np.zeros(width, np.float32))
        self._train(points, workers)
        members = Slots.of(self._homes(points, workers), self.count)
        first_panels = np.append(0, np.cumsum(-(-members.sizes // PANEL)))
        self.ordered_rows, self.panel_count = rows[members.rows], int(first_panels[-1])
        places = np.arange(len(rows)) + np.repeat(first_panels[:-1] * PANEL - members.starts[:-1], members.sizes)
        by_place = np.zeros(first_panels[-1] * PANEL, np.int64)
        by_place[places] = self.ordered_rows
        fine = new_shelf(first_panels[-1], width, 8)
        self.record.update(fine=fine, first_panels=first_panels, rows=by_place)
        store, homes = partial(_store, self.record.value["fine"], points), members.groups
        workers.by_rows(len(rows), width, lambda at: store(members.rows[at], self._centres, homes[at], places[at]))
        self.record.update(closeness=self._closeness())

    def _train(self, points: np.ndarray, workers: Workers) -> None:
        count = math.ceil(_CELLS_BY_ROOT * math.sqrt(len(points)) / PANEL) * PANEL
        size = min(_TRAINING_POINTS_A_CELL * count, len(points))
        sample = points[np.random.default_rng(0).choice(len(points), size, replace=False)]
        self._move_centres(sample[:count])
        # A sampled point pulls its centre so near that it searches too few other cells. Where that would be common,
        # the last round takes all points.
        for members in [sample] * (_ROUNDS - 1) + [points if len(points) < 16 * size else sample]:
            homes = self._homes(members, workers)
            sizes = np.bincount(homes, minlength=self.count)
            self._move_centres(_sums(members, homes, self.count)[sizes > 0] / sizes[sizes > 0, None])

    def _move_centres(self, centres: np.ndarray) -> None:
        self._centres, self.count = centres.astype(np.float32), len(centres)
        coarse = new_shelf(-(-self.count // PANEL), centres.shape[1], 16)
        each, origin = np.arange(self.count), np.zeros((1, centres.shape[1]), np.float32)
        _store(coarse.value, self._centres, each, origin, np.zeros_like(each), each)
        lengths = np.linalg.norm(self._centres, axis=1)
        self.record.update(count=self.count, centres=self._centres, lengths=lengths, coarse=coarse)

    def _homes(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        parts = np.split(points, range(_POINTS_IN_A_TASK, len(points), _POINTS_IN_A_TASK))
        return np.concatenate(workers.run([partial(_find_homes, self.record.value, part) for part in parts]))

    def _closeness(self) -> np.ndarray:
        """For each two centres, 1 over twice their distance."""
        squares = _to_all_centres(self.record.value, self._centres)[: self.count, : self.count]
        lengths = np.linalg.norm(self._centres, axis=1)
        return 0.5 / np.sqrt(squares + CENTRE_ERROR * np.outer(lengths, lengths) + np.float32(1e-30))


@loop
def _sums(points: np.ndarray, homes: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, points.shape[1]))
    for row in range(len(points)):
        total, point = sums[homes[row]], points[row]
        for i in range(len(point)):
            total[i] += point[i]
    return sums


@loop
def _store(
    shelf: Any, points: np.ndarray, chosen: np.ndarray, origins: np.ndarray, homes: np.ndarray, places: np.ndarray
) -> None:
    line = np.zeros(shelf.words + TERMS, np.int32)
    for at in range(len(chosen)):
        point, origin = address_of(points[chosen[at]]), address_of(origins[homes[at]])
        call_int(shelf.round_stored, point, origin, points.shape[1], address_of(line))
        panel = view(panel_address(shelf, places[at] // PANEL), np.int32, len(line) * PANEL)[places[at] % PANEL :]
        for word in range(len(line)):
            panel[word * PANEL] = line[word]


@inline
def panel_address(shelf: Any, panel: int) -> int:
    return shelf.panels + panel * (shelf.stored_words + TERMS) * PANEL * 4


@inline
def padded_count(cells: Any) -> int:
    return -(-cells.count // PANEL) * PANEL


@allocating
def centre_bench(cells: Any) -> np.ndarray:
    """Room for a strip of rounded points, and for their hits among the centres."""
    return np.zeros(STRIP * (cells.coarse.words + TERMS + 2 * padded_count(cells) // PANEL), np.int32)


@helper
def to_centres(cells: Any, points: np.ndarray, bench: np.ndarray, out: np.ndarray) -> None:
    """Squared distances from up to `STRIP` points to every centre. `out` needs `STRIP` rows, or one for one point."""
    shelf, strip = cells.coarse, address_of(bench)
    line = 4 * (shelf.words + TERMS)
    for row in range(len(points)):
        call_int(shelf.round_query, address_of(points[row]), cells.origin, cells.width, strip + row * line)
    tile, panels = shelf.single_tile if len(points) == 1 else shelf.strip_tile, padded_count(cells) // PANEL
    call_int(tile, strip, shelf.panels, panels, shelf.words, address_of(out), strip + STRIP * line)


@helper
def smallest(squares: np.ndarray) -> np.int32:
    """The first place of the least value. Floats of 0 or more sort as their bits do, which SIMD can compare."""
    bits, least, place = view(address_of(squares), np.int32, len(squares)), np.int32(0x7FFFFFFF), np.int32(len(squares))
    for i in range(len(bits)):
        least = min(least, bits[i])
    for i in range(len(bits)):
        place = min(place, np.int32(i) if bits[i] == least else np.int32(len(bits)))
    return place


@loop
def _find_homes(cells: Any, points: np.ndarray) -> np.ndarray:
    homes, bench = np.empty(len(points), np.int64), centre_bench(cells)
    squares = np.empty((STRIP, padded_count(cells)), np.float32)
    for first in range(0, len(points), STRIP):
        to_centres(cells, points[first : first + STRIP], bench, squares)
        for row in range(first, min(first + STRIP, len(points))):
            homes[row] = smallest(squares[row - first, : cells.count])
    return homes


@loop
def _to_all_centres(cells: Any, points: np.ndarray) -> np.ndarray:
    squares, bench = np.empty((len(points) + STRIP, padded_count(cells)), np.float32), centre_bench(cells)
    for first in range(0, len(points), STRIP):
        to_centres(cells, points[first : first + STRIP], bench, squares[first:])
    return squares
