"""Kernels that compare a strip of rows with panels of rows, with lanes running across a panel's rows.

A strip is the addresses of `STRIP` rows; a panel is `PANEL` rows transposed. A tile writes a value for each pair, at
an address given for each row. It sets a bit for each value that is NaN or not above its row's or its column's limit.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from llvmlite import ir

from proxsql.compiler.addresses import layout
from proxsql.compiler.cache import TARGET_FEATURES
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.fold import Folder, bounded
from proxsql.compiler.simd.lanes import F32, F64, I64, Lanes, instruction, maximum, multiply_add
from proxsql.maths.model import Fold, Measure

STRIP = 8
# Sized so that a tile's running sums fill half of the vector registers.
PANEL, ROWS_IN_REGISTERS = (32, 4) if "+avx512f" in TARGET_FEATURES else (16, 2)
QUANTUM = 32767  # the length of a quantised row: every product then fits 32 bits
_EXACT_POWERS = (0.5, 1, 2, 3, 4)

# All that a tile reads. The limits and sizes are those of the strip's rows and of the panels' columns, and `targets`
# holds the address for each row's values. The numbers each serve the kinds of tile that name them.
TILE = layout(
    "strip panels panel_count width row_limits column_limits row_sizes column_sizes targets hits weights coefficients",
    "exponent total_weight smallest_sum rounding",
)

_add, _and = map(instruction, ("add", "and_"))


@dataclass
class TileMaths:
    """What a kind of tile computes."""

    start: Callable[[], list[Variable]]
    add: Callable[[list[Variable], Lanes, Lanes, Integer], None]  # (running, row value, panel values, position)
    finish: Callable[..., Lanes]  # (running), then if `sized` the row's size and the panel's sizes
    element: ir.Type = F64
    rows_in_registers: int = ROWS_IN_REGISTERS
    abandon_every: int = 0  # where values only grow: how often to check whether the whole tile is already too far
    sized: bool = False


class TileFields:
    """The fields of a `TILE` in traced code."""

    def __init__(self, address: Integer) -> None:
        self._address = address

    def __getattr__(self, name: str) -> Any:
        kind, offset = TILE.fields[name][:2]  # type: ignore[index]
        return self._address.load(offset // 8) if kind.kind == "f" else self._address.load_integer(offset // 8)


def traced_tile(
    key: tuple[Hashable, ...], describe: Callable[[Flow, TileFields], TileMaths], stored: bool = True
) -> int:
    """`(address of a TILE)`: whether there is any hit."""

    def trace(flow: Flow, address: Integer) -> Integer:
        tile = TileFields(address)
        strip, panels, count, width = tile.strip, tile.panels, tile.panel_count, tile.width
        row_limits, column_limits, targets, hits = tile.row_limits, tile.column_limits, tile.targets, tile.hits
        row_sizes, column_sizes = tile.row_sizes, tile.column_sizes
        maths = describe(flow, tile)
        together = max(1, maths.rows_in_registers >> (len(maths.start()) - 1))
        any_hit = Variable(flow.constant(0, 1, I64))

        with flow.range(0, count) as panel, flow.range(0, STRIP, together) as first:
            column = panel * PANEL
            running = [maths.start() for _ in range(together)]
            rows = [strip.load_integer(first + offset) for offset in range(together)]

            def near(offset: int, value: Lanes) -> Lanes:
                return ~(value > maximum(column_limits.load(column, PANEL), row_limits.load(first + offset)))

            def value_of(offset: int) -> Lanes:
                sizes = (row_sizes.load(first + offset), column_sizes.load(column, PANEL)) if maths.sized else ()
                return maths.finish([variable.get() for variable in running[offset]], *sizes)

            def accumulate(start: Integer | int, stop: Integer) -> None:
                with flow.range(start, stop) as position:
                    across = panels.load((panel * width + position) * PANEL, PANEL, maths.element)
                    for row, sums in zip(rows, running, strict=True):
                        maths.add(sums, row.load(position, 1, maths.element).spread(PANEL), across, position)

            if maths.abandon_every:
                with flow.block() as leave_if, flow.range(0, width, maths.abandon_every) as start:
                    accumulate(start, (start + maths.abandon_every).at_most(width))
                    leave_if(width < start + (maths.abandon_every + 1))
                    alive = near(0, value_of(0))
                    for offset in range(1, together):
                        alive = alive | near(offset, value_of(offset))
                    leave_if(flow.builder.not_(alive.any()))
            else:
                accumulate(0, width)

            for offset in range(together):
                row, value = first + offset, value_of(offset)
                targets.load_integer(row).store(column, value)
                hit = Lanes(flow.builder, near(offset, value).bits())
                hits.store(row * count + panel, hit)
                any_hit.set(any_hit.get() | hit)
        return Integer(flow.builder, any_hit.get().lane())

    return traced(key, trace, stored=stored)


def _folding(folder: Folder, tile: TileFields, weighted: bool, finish: Callable[..., Lanes]) -> TileMaths:
    weights, coefficients = tile.weights, tile.coefficients

    def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
        weight = weights.load(position) if weighted else None
        coefficient = coefficients.load(position) if folder.needs_c else None
        if coefficient is not None:
            coefficient.invertible = True
        folder.add(running, x, y, weight, coefficient)

    return TileMaths(lambda: folder.start(PANEL), add, finish)


def distance_tile(measure: Measure, exponent: float, weighted: bool, skipping: bool, embedded: bool = False) -> int:
    """Values are the measure's distances, to within rounding, or NaN where a sum is below `smallest_sum`.

    `embedded` is for rows that its norm has embedded.
    """
    if embedded:
        assert measure.norm is not None and measure.norm.from_square is not None
        fold = replace(_power_fold(2), finish=measure.norm.from_square, guarded=lambda square: (square,))
    else:
        assert isinstance(measure.maths, Fold)
        fold = measure.maths.cases.get(exponent, measure.maths)
    case = "embedded" if embedded else None if fold is measure.maths else float(exponent)

    def describe(flow: Flow, tile: TileFields) -> TileMaths:
        folder, total, smallest = Folder(flow, fold, tile.exponent, skipping), tile.total_weight, tile.smallest_sum
        return _folding(folder, tile, weighted, lambda sums: folder.finish(measure, sums, total, smallest))

    return traced_tile(("tile", measure, case, weighted, skipping), describe, measure.built_in)


def power_case(exponent: float) -> float | None:
    return float(exponent) if exponent in (*_EXACT_POWERS, math.inf) else None


def _power_fold(case: float | None) -> Fold:
    if case == math.inf:
        return Fold(lambda x, y: abs(x - y), largest=True)
    if case is None:
        return Fold(lambda x, y, *, p: abs(x - y) ** p)
    return Fold(lambda x, y: (x - y if case % 2 == 0 else abs(x - y)) ** case)


def _scaled_up(folder: Folder, total_weight: Lanes, sums: list[Lanes]) -> Lanes:
    """A norm's power, as if the positions that were skipped differed like the others."""
    return sums[0] * (total_weight / sums[1]) if folder.skipping and not folder.fold.largest else sums[0]


def power_tile(exponent: float, weighted: bool, skipping: bool) -> int:
    """Values are Σw|x−y|^p (the largest difference if p is infinite), or part of it once that passes the limits."""
    case = power_case(exponent)

    def describe(flow: Flow, tile: TileFields) -> TileMaths:
        folder, total = Folder(flow, _power_fold(case), tile.exponent, skipping), tile.total_weight
        maths = _folding(folder, tile, weighted, partial(_scaled_up, folder, total))
        return replace(maths, abandon_every=0 if skipping else 16)

    return traced_tile(("power", case, weighted, skipping), describe)


def single_tile(exponent: float) -> int:
    """`power_tile` on float32 rows for a p of 1 or infinity, twice as fast. Values shrink by the share `rounding`."""

    def describe(flow: Flow, tile: TileFields) -> TileMaths:
        shrink, one = 1 - tile.rounding, tile.exponent.convert("fptrunc", F32)

        def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
            # Multiplying by a 1 that the compiler cannot see spreads the sums over the units that multiply as well.
            total, gap = running[0].get(), abs(x - y)
            running[0].set(maximum(total, gap) if exponent == math.inf else multiply_add(gap, one, total))

        def finish(running: list[Lanes]) -> Lanes:
            return running[0].convert("fpext", F64) * shrink

        return TileMaths(
            lambda: [Variable(flow.constant(0.0, PANEL, F32))], add, finish, F32, 2 * ROWS_IN_REGISTERS, 64
        )

    return traced_tile(("single", float(exponent)), describe)


def limit_kernel(measure: Measure, exponent: float) -> int:
    """`(dist, exponent, slack)`: a value of `power_tile` above which a pair is certainly further than `dist`."""
    assert measure.norm is not None
    reach, case = measure.norm.reach, power_case(exponent)
    tolerance = 1e-12 if measure.high < math.inf else 0.0

    def trace(flow: Flow, dist: Lanes, power: Lanes, slack: Lanes) -> Lanes:
        norm = reach(maximum(dist, 0.0) * (1 + 1e-9) + tolerance) * (1 + 1e-9) + slack
        return (norm if case == math.inf else norm ** (case or power)) * (1 + 1e-9) + 1e-300

    return traced(("limit", measure, case), trace)


def bits_tile(measure: Measure) -> int:
    """Values are distances. Rows are 64-bit words, sizes are counts of ones and `total_weight` counts the bits."""
    assert isinstance(measure.maths, Fold)
    formula = measure.maths.finish

    def describe(flow: Flow, tile: TileFields) -> TileMaths:
        total = tile.total_weight

        def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
            running[0].set(_add(running[0].get(), _and(x, y).intrinsic("ctpop")))

        def finish(running: list[Lanes], a: Lanes, b: Lanes) -> Lanes:
            both = running[0].convert("sitofp", F64)
            return bounded(measure, formula(both, a - both, b - both, (total - a) - (b - both)))

        return TileMaths(lambda: [Variable(flow.constant(0, PANEL, I64))], add, finish, I64, sized=True)

    return traced_tile(("bits", measure), describe, measure.built_in)
