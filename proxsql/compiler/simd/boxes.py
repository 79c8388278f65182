"""Kernels for a tree whose nodes are panels: a leaf has a point in each lane, and any other node a child's box.

A box is NaN along an axis where no point has a value, and has no ends where only some do.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import numpy as np
from llvmlite import ir

from proxsql.compiler.addresses import layout
from proxsql.compiler.simd.fields import Fields
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import I1, I64, Lanes, instruction, maximum, minimum, multiply_add, where
from proxsql.compiler.simd.tiles import PANEL, power_case
from proxsql.maths.model import LARGEST

# A sieve has a key for each cell, which a hit's must pass against the probe's own. The side is what all the points
# below a cell share, and the others are the lowest below it.
SIDE, RANK, SPAN_LOW, SPAN_HIGH = range(4)
_SIEVE_TESTS = "!=", "<=", "<=", "<="
SHORTLIST_STEP = 16
SLOT_MASK = (1 << 32) - 1  # a shortlist's entry is a value with a slot in place of these bits

# A tree, and one thread's walk through it for one point. A cell is a node × PANEL + a lane.
PROBE = layout(
    "width leaves lows highs "  # [node, axis, lane]; leaves come first, and have no highs
    "present firsts parents children roots "  # by node: its lanes in use, first slot and cell; by cell; by group
    "patterns "  # by node: a bit for each axis that all its points have, if they have no others; or else 0
    "address value_kernel nearest_lane enclose "
    "point stride known weights shares "  # the weights of the axes in the sum, and in what two rows have in common
    "masses "  # by cell: the least below it
    "pending depth path lanes frames "  # by depth: a node, its hits that are still to visit, and its values
    "unordered visits "  # whether the bound stays as it is, so that the order does not matter; a count of nodes
    "first values hits",  # of the latest leaf
    "exponent total_share least_share own_cover their_cover "  # a cover is a part of what that row knows
    "mass floor bound",  # values are raised to the floor, and a hit is below the bound
    keys=np.dtype((np.int64, len(_SIEVE_TESTS))),  # each sieve's address, or 0
    own_keys=np.dtype((np.int64, len(_SIEVE_TESTS))),
)

_add, _and, _or = map(instruction, ("add", "and_", "or_"))


class Valuing(NamedTuple):
    """A lane's value is Σw|x−y|^p to its nearest point, or the largest difference if p is infinite."""

    p: float
    weighted: bool = False
    skipping: bool = False  # gaps are left out, and the sum is scaled up for them
    capped: bool = False  # no difference counts as more than 1
    masses: Literal["floors", "ward"] | None = None  # values are at least the masses, or are Ward's costs


def _integers(flow: Flow, integer: Integer) -> Lanes:
    return Lanes(flow.builder, integer.value)


def _lane_numbers(flow: Flow) -> Lanes:
    return Lanes(flow.builder, ir.Constant(ir.VectorType(I64, PANEL), [I64(lane) for lane in range(PANEL)]))


def _lowest_bit(flow: Flow, word: ir.Value) -> Integer:
    return Integer(flow.builder, flow.builder.cttz(word, I1(0)))


@contextmanager
def _set_bits(flow: Flow, word: Integer) -> Iterator[Integer]:
    rest = Variable(_integers(flow, word))
    with flow.range(0, Integer(flow.builder, flow.builder.ctpop(word.value))):
        yield _lowest_bit(flow, rest.get().lane())
        rest.set(_and(rest.get(), _add(rest.get(), flow.constant(-1, 1, I64))))


def _mask(flow: Flow, bits: Integer) -> Lanes:
    low_bits = flow.builder.trunc(bits.value, ir.IntType(PANEL))
    return Lanes(flow.builder, flow.builder.bitcast(low_bits, ir.VectorType(I1, PANEL)))


def _panel(probe: Fields, name: str, node: Integer) -> Integer:
    return probe[name] + node * probe["width"] * (8 * PANEL)


def _with_axis(probe: Fields, valuing: Valuing, total: Lanes, gap: Lanes, axis: Integer) -> Lanes:
    p, weight = valuing.p, probe["weights"].load(axis) if valuing.weighted else gap.constant(1.0)
    gap = minimum(abs(gap), 1.0) if valuing.capped else gap if p == 2 else abs(gap)
    if p == math.inf:
        return maximum(total, where(weight > 0.0, gap, 0.0))
    if p == 2 and not valuing.weighted:
        return multiply_add(gap, gap, total)
    return multiply_add(gap ** (p or probe.floats("exponent")), weight, total)


def _powers(flow: Flow, probe: Fields, node: Integer, valuing: Valuing, is_leaf: bool) -> tuple[Lanes, Lanes]:
    """The lanes' values, and which lanes have enough in common with the point."""
    lows, highs = _panel(probe, "lows", node), _panel(probe, "highs", node)
    total, is_enough = Variable(flow.constant(0.0, PANEL)), Variable(flow.constant(1, PANEL, I1))

    def read(axis: Integer) -> tuple[Lanes, Lanes, Lanes]:
        """The point's value, the lanes' lowest, and the total with this axis."""
        x, low = probe["point"].load(axis * probe["stride"]), lows.load(axis * PANEL, PANEL)
        nearest = low if is_leaf else minimum(maximum(x, low), highs.load(axis * PANEL, PANEL))
        return x, low, _with_axis(probe, valuing, total.get(), x - nearest, axis)

    def scale_up(shared: Variable) -> None:
        if valuing.p != math.inf:
            total.set(total.get() * (probe.floats("total_share") / shared.get()))

    if not valuing.skipping:
        with flow.range(0, probe["width"]) as axis:
            total.set(read(axis)[2])
        return total.get(), is_enough.get()
    pattern = probe["patterns"].load_integer(node)
    with flow.builder.if_else(pattern.equals(0)) as (mixed, alike):
        with alike:  # its lane of its parent has passed the rule on gaps
            shared = Variable(flow.constant(0.0))
            with _set_bits(flow, pattern & probe["known"]) as axis:
                total.set(read(axis)[2])
                shared.set(shared.get() + probe["shares"].load(axis))
            scale_up(shared)
        with mixed:
            shared, own, theirs = (Variable(flow.constant(0.0, count)) for count in (PANEL, 1, PANEL))
            with flow.range(0, probe["width"]) as axis:
                x, low, added = read(axis)
                total.set(where(x.unordered(low), total.get(), added))
                for sums, counts in (shared, ~x.unordered(low)), (own, x == x), (theirs, low > -math.inf):
                    sums.set(where(counts, sums.get() + probe["shares"].load(axis), sums.get()))
            needed = maximum(own.get() * probe.floats("own_cover"), probe.floats("least_share"))
            is_enough.set(shared.get() >= maximum(needed, theirs.get() * probe.floats("their_cover")))
            scale_up(shared)
    return total.get(), is_enough.get()


def value_kernel(valuing: Valuing) -> int:
    """`(probe, node, values)`: write the lanes' values, and give a bit for each hit.

    A value of NaN rules nothing out, and becomes the floor.
    """
    valuing = valuing._replace(p=power_case(valuing.p) or 0.0)

    def trace(flow: Flow, address: Integer, node: Integer, values: Integer) -> Integer:
        probe, cell, hits = Fields(address, PROBE), node * PANEL, Variable(flow.constant(0, 1, I64))
        with flow.builder.if_else(node < probe["leaves"]) as branches:
            for is_leaf, branch in zip((True, False), branches, strict=True):
                with branch:
                    value, is_open = _powers(flow, probe, node, valuing, is_leaf)
                    if valuing.masses:
                        own, theirs = probe.floats("mass"), probe["masses"].load(cell, PANEL)
                        by_ward = value * (theirs * own / (theirs + own))
                        value = by_ward if valuing.masses == "ward" else maximum(maximum(value, theirs), own)
                    values.store(0, value := minimum(maximum(probe.floats("floor"), value), LARGEST))
                    near = Lanes(flow.builder, (is_open & (value < probe.floats("bound"))).bits())
                    hits.set(_and(near, probe["present"].load(node, 1, I64)))
        for sieve, test in enumerate(_SIEVE_TESTS):
            keys, own_key = probe.at("keys").load_integer(sieve), probe.at("own_keys").load(sieve, 1, I64)
            with flow.builder.if_then(flow.builder.not_(keys.equals(0))):
                passes = instruction("icmp_signed", test)(keys.load(cell, PANEL, I64), own_key)
                hits.set(_and(hits.get(), Lanes(flow.builder, passes.bits())))
        return Integer(flow.builder, hits.get().lane())

    return traced(("box_values", *valuing), trace)


def nearest_lane_kernel() -> int:
    """`(values, lanes, bound)`: the first of the lanes with the least value; −1 if that is not below the bound."""

    def trace(flow: Flow, address: Integer, lanes: Integer, bound: Lanes) -> Integer:
        values = where(_mask(flow, lanes), address.load(0, PANEL), math.inf)
        found = Variable(flow.constant(-1, 1, I64))
        with flow.builder.if_then((values < bound).any()):
            found.set(_integers(flow, _lowest_bit(flow, (values == values.reduce(minimum, 1)).bits())))
        return Integer(flow.builder, found.get().lane())

    return traced(("nearest_lane",), trace)


def enclose_kernel() -> int:
    """`(probe, node, parent, lane)`: fit the parent's lane to the node's lanes in use, and say whether it changed."""

    def trace(flow: Flow, address: Integer, node: Integer, parent: Integer, lane: Integer) -> Integer:
        probe, changed = Fields(address, PROBE), Variable(flow.constant(0, 1, I1))
        lows, present = _panel(probe, "lows", node), _mask(flow, probe["present"].load_integer(node))
        highs = flow.builder.select(node < probe["leaves"], lows.value, _panel(probe, "highs", node).value)
        with flow.range(0, probe["width"]) as axis:
            own_lows, own_highs = lows.load(axis * PANEL, PANEL), Integer(flow.builder, highs).load(axis * PANEL, PANEL)
            known = present & (own_lows == own_lows)
            has_gaps, has_values = (Lanes(flow.builder, each.any()) for each in (present & ~known, known))
            for name, ends, outer, far in ("lows", own_lows, minimum, -np.inf), ("highs", own_highs, maximum, np.inf):
                end = where(has_gaps, far, where(known, ends, -far).reduce(outer, 1))
                target = _panel(probe, name, parent) + (axis * PANEL + lane) * 8
                before, end = target.load(0), where(has_values, end, math.nan)
                changed.set(changed.get() | ((before != end) & (has_values | (before == before))))
                target.store(0, end)
        return Integer(flow.builder, changed.get().bits())

    return traced(("enclose",), trace)


def shortlist_kernel() -> int:
    """`(entries, count, values, hits, first slot)`: merge a leaf's hits into ascending entries, without branching.

    It overwrites the values. The entries have room for a multiple of `SHORTLIST_STEP`.
    """

    def trace(flow: Flow, entries: Integer, count: Integer, values: Integer, hits: Integer, first: Integer) -> Integer:
        words = values.load(0, PANEL, I64)
        slots = _add(_lane_numbers(flow), _integers(flow, first))
        values.store(0, _or(_and(words, words.constant(~SLOT_MASK)), slots))
        with flow.range(0, count, SHORTLIST_STEP) as start:
            kept = Variable(entries.load(start, SHORTLIST_STEP))
            with _set_bits(flow, hits) as lane:
                before, new = kept.get(), values.load(lane)
                moved_up = before.pick([SHORTLIST_STEP, *range(SHORTLIST_STEP - 1)], before.constant(0.0))
                kept.set(minimum(maximum(moved_up, new), before))
                values.store(lane, maximum(before.pick([SHORTLIST_STEP - 1]), new))  # it goes on to the next entries
            entries.store(start, kept.get())
        return count

    return traced(("shortlist_hits",), trace)
