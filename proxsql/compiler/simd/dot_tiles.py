"""Kernels that bound a distance by a dot product: of rounded dense rows, or the overlap of sparse ones."""

from collections.abc import Hashable
from typing import Any

from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.fold import bounded
from proxsql.compiler.simd.lanes import F64, I8, I16, I32, Lanes, multiply_add
from proxsql.compiler.simd.rounded import add_products
from proxsql.compiler.simd.tiles import PANEL, QUANTUM, ROWS_IN_REGISTERS, TileFields, TileMaths, traced_tile
from proxsql.maths.model import Maths, Measure


def _from_dot(measure: Measure) -> tuple[Hashable, Maths]:
    """What a tile compares, from the overlap and the two sizes: the norm's power, or else the distance."""
    if measure.from_dot is None:
        return "norm", lambda overlap, a, b: multiply_add(overlap, -2.0, a + b)
    formula = measure.from_dot
    return measure, lambda *sums: bounded(measure, formula(*sums))


def shortlist_tile(measure: Measure) -> int:
    """Rows are pairs of int16 and sizes are lengths; values are lower bounds, given the cosine's error `rounding`."""
    name, from_dot = _from_dot(measure)

    def describe(flow: Flow, tile: TileFields) -> TileMaths:
        error = (tile.rounding * QUANTUM**2 + 1).convert("fptosi", I32).spread(PANEL)

        def add(running: list[Variable], x: Lanes, y: Lanes, position: Integer) -> None:
            running[0].set(add_products(running[0].get(), x, y, 16))

        def finish(running: list[Lanes], a: Lanes, b: Lanes) -> Any:
            highest, unit = running[0].convert("sitofp", F64), a * QUANTUM**-2
            if measure.from_dot is None:  # a² + b² − 2ab·cos in two instructions
                return multiply_add(multiply_add(highest, unit * -2.0, b), b, a * a)
            return from_dot(highest * b * unit, a * a, b * b)

        return TileMaths(lambda: [Variable(error)], add, finish, I32, 2 * ROWS_IN_REGISTERS, sized=True)

    return traced_tile(("shortlist", name), describe)


def overlap_kernel(measure: Measure) -> int:
    """`(overlaps, sizes, size, limit, values)` for `PANEL` sparse rows against one; returns the hits as bits."""
    name, from_dot = _from_dot(measure)

    def trace(flow: Flow, overlaps: Integer, sizes: Integer, size: Lanes, limit: Lanes, values: Integer) -> Integer:
        value = from_dot(overlaps.load(0, PANEL), size.spread(PANEL), sizes.load(0, PANEL))
        values.store(0, value)
        return Integer(flow.builder, (~(value > limit)).bits())

    return traced(("overlap", name), trace)


def byte_panel_kernel(measure: Measure) -> int:
    """`(query, length, panel, pairs, limit, values)`: lower bounds for one row and a panel; returns the hits as bits.

    The query is its direction as pairs of int16. The panel is pairs of int8, then three numbers for each row: what a
    unit of the integer product stands for, the most that rounding hides of it, and the row's squared length.
    """
    name, from_dot = _from_dot(measure)

    def trace(
        flow: Flow, query: Integer, length: Lanes, panel: Integer, pairs: Integer, limit: Lanes, values: Integer
    ) -> Integer:
        total = Variable(flow.constant(0, PANEL, I32))
        with flow.range(0, pairs) as pair:
            (panel + pair * (2 * PANEL)).prefetch(1)
            stored = panel.load(pair * (2 * PANEL), 2 * PANEL, I8).convert("sext", I16)
            total.set(add_products(total.get(), query.load(pair, 1, I32).spread(PANEL), stored, 16))
        unit, hidden, square = ((panel + pairs * (2 * PANEL)).load(at * PANEL, PANEL) for at in range(3))
        highest = multiply_add(total.get().convert("sitofp", F64), unit, hidden) * length
        value = from_dot(highest, (length * length).spread(PANEL), square)
        values.store(0, value)
        return Integer(flow.builder, (~(value > limit)).bits())

    return traced(("byte_panel", name), trace)
