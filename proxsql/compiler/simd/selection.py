"""Kernels that thin out a row's flood of hits, or pick the promising few to go first."""

import math

from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import I64, Lanes, instruction, maximum, minimum, where
from proxsql.compiler.simd.tiles import PANEL

_add, _and, _at_most = instruction("add"), instruction("and_"), instruction("icmp_signed", "<=")


def promising_kernel() -> int:
    """`(values, panels, k, hits, chosen)`: move the bits of about the k smallest values from `hits` to `chosen`."""

    def trace(flow: Flow, values: Integer, panels: Integer, k: Integer, hits: Integer, chosen: Integer) -> Integer:
        lowest, memory = Variable(flow.constant(math.inf, PANEL)), flow.stack(PANEL)
        with flow.range(0, panels) as panel:
            lowest.set(minimum(lowest.get(), values.load(panel * PANEL, PANEL)))
        memory.store(0, lowest.get())
        ranks = Variable(flow.constant(0.0, PANEL))
        with flow.range(0, PANEL) as lane:
            ranks.set(where(memory.load(lane) < lowest.get(), ranks.get() + 1, ranks.get()))
        # At least k values are no larger than the kth smallest of the lanes' minima.
        cut = where(ranks.get() < k.as_float(), lowest.get(), -math.inf).reduce(maximum, 1)
        with flow.range(0, panels) as panel:
            below = Lanes(flow.builder, (values.load(panel * PANEL, PANEL) <= cut).bits())
            before = hits.load(panel, 1, I64)
            chosen.store(panel, _and(before, below))
            hits.store(panel, _and(before, ~below))
        return panels

    return traced(("promising",), trace)


def tighten_kernel() -> int:
    """`(values, panels, limit, hits)`: clear the bits of the values above a new limit."""

    def trace(flow: Flow, values: Integer, panels: Integer, limit: Lanes, hits: Integer) -> Integer:
        with flow.range(0, panels) as panel:
            near = Lanes(flow.builder, (~(values.load(panel * PANEL, PANEL) > limit)).bits())
            hits.store(panel, _and(hits.load(panel, 1, I64), near))
        return panels

    return traced(("tighten",), trace)


def sieve_kernel() -> int:
    """`(values, columns, hits, lows, highs, low, high)`: drop the columns whose span of integers misses low to high.

    Returns how many hits are left.
    """

    def trace(
        flow: Flow,
        values: Integer,
        columns: Integer,
        hits: Integer,
        lows: Integer,
        highs: Integer,
        low: Integer,
        high: Integer,
    ) -> Integer:
        own_low, own_high = Lanes(flow.builder, low.value), Lanes(flow.builder, high.value)
        found = Variable(flow.constant(0, 1, I64))
        with flow.range(0, columns, PANEL) as first:
            present = (columns - first).first_lanes(PANEL)
            starts, ends = lows.load(first, PANEL, I64, present), highs.load(first, PANEL, I64, present)
            meets = present & _at_most(own_low, ends) & _at_most(starts, own_high)
            values.store(first, where(meets, values.load(first, PANEL), math.inf))
            panel = Integer(flow.builder, flow.builder.udiv(first.value, I64(PANEL)))
            kept = _and(hits.load(panel, 1, I64), Lanes(flow.builder, meets.bits()))
            hits.store(panel, kept)
            found.set(_add(found.get(), kept.intrinsic("ctpop")))
        return Integer(flow.builder, found.get().lane())

    return traced(("sieve",), trace)
