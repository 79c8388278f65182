"""Kernels that thin out a row's flood of hits, or pick the promising few to go first."""

import math

from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import F32, F64, I32, I64, Lanes, instruction, maximum, minimum, where
from proxsql.compiler.simd.tiles import PANEL

KEYS_TOGETHER = 8

_add, _and, _at_most = instruction("add"), instruction("and_"), instruction("icmp_signed", "<=")


def promising_kernel() -> int:
    """`(values, panels, k, hits, chosen)`: move the bits of about the k smallest values from `hits` to `chosen`."""

    def trace(flow: Flow, values: Integer, panels: Integer, k: Integer, hits: Integer, chosen: Integer) -> Integer:
        lowest, memory = Variable(flow.constant(math.inf, PANEL)), flow.stack(PANEL)
        with flow.range(0, panels) as panel:
            lowest.set(minimum(lowest.get(), values.load(panel * PANEL, PANEL)))
        rough, ranks = lowest.get().convert("fptrunc", F32), Variable(flow.constant(0, PANEL, I32))
        memory.store(0, rough)
        with flow.range(0, PANEL) as lane:
            ranks.set(_add(ranks.get(), (memory.load(lane, 1, F32) < rough).convert("zext", I32)))
        # At least k values are no larger than the kth smallest of the lanes' minima.
        cut = where(ranks.get().convert("sitofp", F64) < k.as_float(), lowest.get(), -math.inf).reduce(maximum, 1)
        with flow.range(0, panels) as panel:
            below = Lanes(flow.builder, (values.load(panel * PANEL, PANEL) <= cut).bits())
            before = hits.load(panel, 1, I64)
            chosen.store(panel, _and(before, below))
            hits.store(panel, _and(before, ~below))
        return panels

    return traced(("promising",), trace)


def rank_kernel() -> int:
    """`(dists, rows, count, ranks)`: how many pairs of distance and row come before each. It takes whole vectors."""

    def trace(flow: Flow, dists: Integer, rows: Integer, count: Integer, ranks: Integer) -> Integer:
        with flow.range(0, count, 2 * KEYS_TOGETHER) as first:
            own, own_rows = dists.load(first, 2 * KEYS_TOGETHER), rows.load(first, 2 * KEYS_TOGETHER, I64)
            before = Variable(own_rows.constant(0))
            with flow.range(0, count) as at:
                rival, is_higher = dists.load(at), _at_most(own_rows, rows.load(at, 1, I64))
                before.set(_add(before.get(), ((rival < own) | ((rival == own) & ~is_higher)).convert("zext", I64)))
            ranks.store(first, before.get())
        return count

    return traced(("rank",), trace)


def tighten_kernel() -> int:
    """`(values, panels, limit, hits)`: clear the bits of the values above a new limit."""

    def trace(flow: Flow, values: Integer, panels: Integer, limit: Lanes, hits: Integer) -> Integer:
        with flow.range(0, panels) as panel:
            near = Lanes(flow.builder, (~(values.load(panel * PANEL, PANEL) > limit)).bits())
            hits.store(panel, _and(hits.load(panel, 1, I64), near))
        return panels

    return traced(("tighten",), trace)


def insert_kernel() -> int:
    """`(keys, count, key)`: put a key into a sorted list without branching; returns the one that drops out."""

    def trace(flow: Flow, keys: Integer, count: Integer, key: Lanes) -> Lanes:
        before = Variable(flow.constant(-math.inf, KEYS_TOGETHER))
        with flow.range(0, count, KEYS_TOGETHER) as first:
            own = keys.load(first, KEYS_TOGETHER)
            shifted = before.get().pick([*range(KEYS_TOGETHER - 1, 2 * KEYS_TOGETHER - 1)], own)
            keys.store(first, minimum(own, maximum(shifted, key)))
            before.set(own)
        return maximum(before.get().pick([KEYS_TOGETHER - 1]), key)

    return traced(("insert",), trace)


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
