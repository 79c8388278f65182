"""Kernels that compare a strip of rows with panels of rows, with lanes running across a panel's rows.

A strip is `STRIP` rows one after another; a panel is `PANEL` rows transposed. A tile writes a value for each pair, at
an address given for each row. It sets a bit for each value that is NaN or not above its row's or its column's limit.
"""

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir

from proxsql.compiler.cache import TARGET_FEATURES
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.fold import Folder, bounded
from proxsql.compiler.simd.lanes import F32, F64, I16, I32, I64, Lanes, instruction, maximum, minimum, multiply_add
from proxsql.maths.model import Fold, Maths, Measure

STRIP = 8
# Sized so that a tile's running sums fill half of the vector registers.
PANEL, _ROWS_IN_REGISTERS = (32, 4) if "+avx512f" in TARGET_FEATURES else (16, 2)
QUANTUM = 32767  # the length of a quantised row: every product then fits 32 bits
_EXACT_POWERS = (0.5, 1, 2, 3, 4)

_add, _multiply, _and = map(instruction, ("add", "mul", "and_"))


@dataclass
class _Maths:
    """What a kind of tile computes."""

    start: Callable[[], list[Variable]]
    add: Callable[[list[Variable], Lanes, Lanes, Integer], None]  # (running, row value, panel values, position)
    finish: Callable[[list[Lanes], Lanes, Lanes], Lanes]  # (running, row size, panel sizes)
    element: ir.Type = F64
    rows_in_registers: int = _ROWS_IN_REGISTERS
    abandon_every: int = 0  # where values only grow: how often to check whether the whole tile is already too far


def _tile(key: tuple[Hashable, ...], describe: Callable[..., _Maths], stored: bool = True) -> int:
    def trace(
        flow: Flow,
        strip: Integer,
        panels: Integer,
        count: Integer,
        width: Integer,
        row_limits: Integer,
        column_limits: Integer,
        row_sizes: Integer,
        column_sizes: Integer,
        values: Integer,
        hits: Integer,
        w: Integer,
        c: Integer,
        p: Lanes,
        floor: Lanes,
        total: Lanes,
    ) -> Integer:
        maths = describe(flow, w, c, p, floor, total)
        together = max(1, maths.rows_in_registers >> (len(maths.start()) - 1))
        any_hit = Variable(flow.constant(0, 1, I64))

        with flow.range(0, count) as panel, flow.range(0, STRIP, together) as first:
            column = panel * PANEL
            running = [maths.start() for _ in range(together)]

            def near(offset: int, value: Lanes) -> Lanes:
                return ~(value > maximum(column_limits.load(column, PANEL), row_limits.load(first + offset)))

            def value_of(offset: int) -> Lanes:
                sizes = row_sizes.load(first + offset), column_sizes.load(column, PANEL)
                return maths.finish([variable.get() for variable in running[offset]], *sizes)

            def accumulate(start: Integer | int, stop: Integer) -> None:
                with flow.range(start, stop) as position:
                    across = panels.load((panel * width + position) * PANEL, PANEL, maths.element)
                    for offset, sums in enumerate(running):
                        own = strip.load((first + offset) * width + position, 1, maths.element)
                        maths.add(sums, own.spread(PANEL), across, position)

            if maths.abandon_every:
                with flow.block() as leave_if, flow.range(0, width, maths.abandon_every) as start:
                    accumulate(start, (start + maths.abandon_every).at_most(width))
                    alive = near(0, value_of(0))
                    for offset in range(1, together):
                        alive = alive | near(offset, value_of(offset))
                    leave_if(flow.builder.not_(alive.any()))
            else:
                accumulate(0, width)

            for offset in range(together):
                row, value = first + offset, value_of(offset)
                values.load_integer(row).store(column, value)
                hit = Lanes(flow.builder, near(offset, value).bits())
                hits.store(row * count + panel, hit)
                any_hit.set(any_hit.get() | hit)
        return Integer(flow.builder, any_hit.get().lane())

    return traced(key, trace, stored=stored)


def _folding(folder: Folder, w: Integer | None, c: Integer, finish: Callable[..., Lanes]) -> _Maths:
    def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
        weight = None if w is None else w.load(position)
        coefficient = c.load(position) if folder.needs_c else None
        if coefficient is not None:
            coefficient.invertible = True
        folder.add(running, x, y, weight, coefficient)

    return _Maths(lambda: folder.start(PANEL), add, finish)


def distance_tile(measure: Measure, p: float, weighted: bool, skipping: bool, embedded: bool = False) -> int:
    """Values are the measure's distances, to within rounding. `embedded` is for rows that its norm has embedded."""
    if embedded:
        assert measure.norm is not None and measure.norm.from_square is not None
        fold = replace(_power_fold(2), finish=measure.norm.from_square, guarded=lambda square: (square,))
    else:
        assert isinstance(measure.maths, Fold)
        fold = measure.maths.cases.get(p, measure.maths)
    case = "embedded" if embedded else None if fold is measure.maths else float(p)

    def describe(flow: Flow, w: Integer, c: Integer, p: Lanes, floor: Lanes, total: Lanes) -> _Maths:
        folder = Folder(flow, fold, p, skipping)
        return _folding(folder, w if weighted else None, c, lambda sums, *_: folder.finish(measure, sums, total, floor))

    return _tile(("tile", measure, case, weighted, skipping), describe, measure.built_in)


def _power_case(p: float) -> float | None:
    return float(p) if p in (*_EXACT_POWERS, math.inf) else None


def _power_fold(case: float | None) -> Fold:
    if case == math.inf:
        return Fold(lambda x, y: abs(x - y), largest=True)
    if case is None:
        return Fold(lambda x, y, *, p: abs(x - y) ** p)
    return Fold(lambda x, y: (x - y if case % 2 == 0 else abs(x - y)) ** case)


def power_tile(p: float, weighted: bool) -> int:
    """Values are Σw|x−y|^p (the largest difference if p is infinite), or part of it once that passes the limits."""
    case = _power_case(p)

    def describe(flow: Flow, w: Integer, c: Integer, p: Lanes, floor: Lanes, total: Lanes) -> _Maths:
        maths = _folding(Folder(flow, _power_fold(case), p, False), w if weighted else None, c, lambda s, *_: s[0])
        return replace(maths, abandon_every=16)

    return _tile(("power", case, weighted), describe)


def single_tile(p: float) -> int:
    """`power_tile` on float32 rows for a p of 1 or infinity, twice as fast. `floor` shrinks away its rounding."""
    combine: Any = maximum if p == math.inf else operator.add

    def describe(flow: Flow, w: Integer, c: Integer, p: Lanes, shrink: Lanes, total: Lanes) -> _Maths:
        def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
            running[0].set(combine(running[0].get(), abs(x - y)))

        def finish(running: list[Lanes], *sizes: Lanes) -> Lanes:
            return running[0].convert("fpext", F64) * shrink

        return _Maths(lambda: [Variable(flow.constant(0.0, PANEL, F32))], add, finish, F32, 2 * _ROWS_IN_REGISTERS, 64)

    return _tile(("single", float(p)), describe)


def box_kernel(p: float, weighted: bool) -> int:
    """`(strip transposed, low corner, high corner, width, limits, w, p)`: can the box hold a row within a limit?"""
    case = _power_case(p)

    def trace(
        flow: Flow, strip: Integer, low: Integer, high: Integer, width: Integer, limits: Integer, w: Integer, p: Lanes
    ) -> Integer:
        folder = Folder(flow, _power_fold(case), p, False)
        running = folder.start(STRIP)
        with flow.range(0, width) as position:
            x = strip.load(position * STRIP, STRIP)
            nearest = minimum(maximum(x, low.load(position)), high.load(position))
            folder.add(running, x, nearest, w.load(position) if weighted else None, None)
        return Integer(flow.builder, (~(running[0].get() > limits.load(0, STRIP))).bits())

    return traced(("box", case, weighted), trace)


def limit_kernel(measure: Measure, p: float) -> int:
    """`(dist, p, slack)`: a value of `power_tile` above which a pair is certainly further than `dist`."""
    assert measure.norm is not None
    reach, case = measure.norm.reach, _power_case(p)
    tolerance = 1e-12 if measure.high < math.inf else 0.0

    def trace(flow: Flow, dist: Lanes, p: Lanes, slack: Lanes) -> Lanes:
        norm = reach(maximum(dist, 0.0) * (1 + 1e-9) + tolerance) * (1 + 1e-9) + slack
        return (norm if case == math.inf else norm ** (case or p)) * (1 + 1e-9) + 1e-300

    return traced(("limit", measure, case), trace)


def bits_tile(measure: Measure) -> int:
    """Rows are 64-bit words, sizes are counts of ones and `total` is the number of bits; values are distances."""
    assert isinstance(measure.maths, Fold)
    formula = measure.maths.finish

    def describe(flow: Flow, w: Integer, c: Integer, p: Lanes, floor: Lanes, total: Lanes) -> _Maths:
        def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
            running[0].set(_add(running[0].get(), _and(x, y).intrinsic("ctpop")))

        def finish(running: list[Lanes], a: Lanes, b: Lanes) -> Lanes:
            both = running[0].convert("sitofp", F64)
            return bounded(measure, formula(both, a - both, b - both, (total - a) - (b - both)))

        return _Maths(lambda: [Variable(flow.constant(0, PANEL, I64))], add, finish, I64)

    return _tile(("bits", measure), describe, measure.built_in)


def _from_dot(measure: Measure) -> tuple[Hashable, Maths]:
    """What a screen compares, from the overlap and the two sizes: the norm's power, or else the distance."""
    if measure.from_dot is None:
        return "norm", lambda overlap, a, b: multiply_add(overlap, -2.0, a + b)
    formula = measure.from_dot
    return measure, lambda *sums: bounded(measure, formula(*sums))


def shortlist_tile(measure: Measure) -> int:
    """Rows are pairs of int16 and sizes are lengths; values are lower bounds, given the quantising error `floor`."""
    name, from_dot = _from_dot(measure)

    def describe(flow: Flow, w: Integer, c: Integer, p: Lanes, error: Lanes, total: Lanes) -> _Maths:
        def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
            # LLVM recognises this shape as one multiply-add of pairs.
            products = _multiply(*(each.convert("bitcast", I16, 2 * PANEL).convert("sext", I32) for each in (x, y)))
            even, odd = (products.pick([*range(first, 2 * PANEL, 2)]) for first in (0, 1))
            running[0].set(_add(running[0].get(), _add(even, odd)))

        def finish(running: list[Lanes], a: Lanes, b: Lanes) -> Any:
            highest_cosine = multiply_add(running[0].convert("sitofp", F64), 1 / QUANTUM**2, error)
            return from_dot(highest_cosine * b * a, a * a, b * b)

        return _Maths(lambda: [Variable(flow.constant(0, PANEL, I32))], add, finish, I32, 2 * _ROWS_IN_REGISTERS)

    return _tile(("shortlist", name), describe)


def overlap_kernel(measure: Measure) -> int:
    """`(overlaps, sizes, size, limit, values)` for `PANEL` sparse rows against one; returns the hits as bits."""
    name, from_dot = _from_dot(measure)

    def trace(flow: Flow, overlaps: Integer, sizes: Integer, size: Lanes, limit: Lanes, values: Integer) -> Integer:
        value = from_dot(overlaps.load(0, PANEL), size.spread(PANEL), sizes.load(0, PANEL))
        values.store(0, value)
        return Integer(flow.builder, (~(value > limit)).bits())

    return traced(("overlap", name), trace)
