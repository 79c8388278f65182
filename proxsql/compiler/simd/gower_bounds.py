"""Kernels that bound Gower's distance from a strip of rows, side by side in SIMD lanes, to a box or to single rows.

A distance is at most L exactly when Σ w·(difference − L) is at most 0 over the attributes compared. That sum splits by
attribute, so one that a box's rows may lack adds the lower of its own term and 0.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from proxsql.compiler.addresses import layout
from proxsql.compiler.simd.fields import Fields
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import F32, F64, I32, I64, Lanes, maximum, minimum, multiply_add, where
from proxsql.compiler.simd.scans import Bits, Pair
from proxsql.maths.gower import ABSENT
from proxsql.maths.registry import lookup

LANES = 16
TABLE_ROWS = 1024  # items that are equal modulo this count as equal, which can only lower a bound
WORD = 64  # a text's later characters all count as matched
_TOGETHER = 4  # several texts at once hide each step's latency
_BELOW_ROUNDING = 1 - 2.0**-21  # of float32
_SUMS = ("unlike", "compared", "shared")

# `values` and `weights` hold each axis's lanes, both 0 for a gap. `scales` turn an axis's differences into shares.
# `columns` holds the right slots' points, an axis every `stride` values.
STRIP = layout(
    "width scales values weights parts part_count columns stride varying varying_count stack",
    "searched reach",  # a walk proposes the slots whose bounds lie between these
    limits=np.dtype((np.float64, LANES)),
    needs=np.dtype((np.float64, LANES)),  # the least weight that a row must share
    unlike=np.dtype((np.float64, LANES)),  # the sums over a leaf's constant axes
    compared=np.dtype((np.float64, LANES)),
    shared=np.dtype((np.float64, LANES)),
)
# A text or set attribute. `table` holds, for each item, each lane's positions that have it; for a set, 1.
PART = layout("axis is_text table left_offsets left_items offsets entries", lengths=np.dtype((np.int64, LANES)))
# One axis of a box. `cap` is 0 if some row has a gap there, else infinite; `known` is 0 if all have, else 1.
EDGE = layout("", "low high cap known")


def _edge(box: Integer, axis: Integer) -> list[Lanes]:
    return [Fields(box + axis * EDGE.itemsize, EDGE).floats(name) for name in ("low", "high", "cap", "known")]


def box_kernel(asymmetric: bool) -> int:
    """`(strip, box)`: the lanes for which the box may hold a row within the limit."""

    def trace(flow: Flow, address: Integer, box: Integer) -> Integer:
        strip = Fields(address, STRIP)
        limits, excess, shared = strip.floats("limits", LANES), *(Variable(flow.constant(0.0, LANES)) for _ in range(2))
        with flow.range(0, strip["width"]) as axis:
            low, high, cap, known = _edge(box, axis)
            x, weights = strip["values"].load(axis * LANES, LANES), strip["weights"].load(axis * LANES, LANES) * known
            gap = minimum(abs(x - minimum(maximum(x, low), high)) * strip["scales"].load(axis), 1.0)
            term = minimum(gap - limits, cap)
            term = where(maximum(x, low) > ABSENT, term, 0.0) if asymmetric else term
            excess.set(multiply_add(weights, term, excess.get()))
            shared.set(shared.get() + weights)
        return Integer(flow.builder, ((excess.get() <= 0.0) & (shared.get() >= strip.floats("needs", LANES))).bits())

    return traced(("gower_box", asymmetric), trace)


def table_entries(offsets: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where in a table each item is, and the new offsets. After each text or set comes the table's empty last row."""
    entries = np.insert(items % TABLE_ROWS, offsets[1:], TABLE_ROWS) * LANES
    return entries.astype(np.int32), offsets + np.arange(len(offsets))


def _side_by_side(parts: Sequence[Lanes]) -> Bits:
    first, second = (x.pick([*range(2 * LANES)], y) for x, y in (parts[:2], parts[2:]))
    return Bits(first.pick([*range(_TOGETHER * LANES)], second))


def _part_differences(flow: Flow, part: Fields, numbers: Sequence[Lanes]) -> list[Lanes]:
    """At most each lane's difference from some texts or sets, which are read in step; 0 from a missing one."""
    builder, table, offsets = flow.builder, part["table"], part["offsets"]
    own = Bits(part.at("lengths").load(0, LANES, I64))
    starts, lengths = [], []
    for number in numbers:
        row = Integer(builder, builder.fptosi(maximum(number.constant(0.0), number).lane(), I64))
        starts.append(part["entries"] + offsets.load_integer(row) * 4)
        lengths.append(offsets.load_integer(row + 1) - offsets.load_integer(row) - 1)
    longest = reduce(lambda x, y: x + y - x.at_most(y), lengths)

    def lanes_with(position: Integer) -> Bits:
        entries = [start.load(position.at_most(length), 1, I32) for start, length in zip(starts, lengths, strict=True)]
        places = [Integer(builder, entry.convert("zext", I64).lane()) for entry in entries]
        return _side_by_side([table.load(place, LANES, I64) for place in places])

    repeated, is_text = _side_by_side([own.lanes] * _TOGETHER), part["is_text"].equals(1)
    common = Variable(repeated.like(0).lanes)
    with builder.if_else(is_text) as (text, members):
        with text:
            scan: Any = lookup("fuzzy").maths
            (count,) = scan.count(Pair(flow, repeated, longest, None, lambda word: lanes_with, table, table, I64))
            common.set((count + (repeated - WORD).at_least(0)).lanes)
        with members, flow.range(0, longest) as position:
            common.set((Bits(common.get()) + lanes_with(position)).lanes)
    differences, counts, own = [], Bits(common.get()).resized(I32).lanes, own.resized(I32)
    for at, (number, length) in enumerate(zip(numbers, lengths, strict=True)):
        both = Bits(counts.pick([*range(at * LANES, (at + 1) * LANES)])).at_most(own).at_most(length)
        union = own + length - both
        whole = (union + (both & own.like(part["is_text"]).equals(1))).at_least(1)
        share = (union - both).lanes.convert("sitofp", F32) / whole.lanes.convert("sitofp", F32)  # the quicker division
        differences.append(share.convert("fpext", F64) * where(number == number, _BELOW_ROUNDING, 0.0))
    return differences


class _Sums:
    """Σ w·difference, the weight compared, and the weight known on both sides, which counts absent pairs too."""

    def __init__(self, asymmetric: bool, start: Callable[[str], Lanes]) -> None:
        self.variables = {
            name: Variable(start(name).spread(LANES)) for name in _SUMS if asymmetric or name != "compared"
        }
        self.unlike, self.shared = self.variables["unlike"], self.variables["shared"]
        self.compared = self.variables.get("compared", self.shared)

    def add(self, x: Lanes, y: Lanes, weights: Lanes, scale: Lanes) -> None:
        gap = minimum(scale.constant(1.0), abs(x - y) * scale)  # in this order, it is never NaN
        self.unlike.set(multiply_add(weights, gap, self.unlike.get()))
        self.shared.set(self.shared.get() + weights)
        if self.compared is not self.shared:
            self.compared.set(self.compared.get() + where(maximum(x, y) > ABSENT, weights, 0.0))


def leaf_kernel(asymmetric: bool) -> int:
    """`(strip, box)`: sum over the axes on which a leaf's rows agree, as most labels do, and list the others."""

    def trace(flow: Flow, address: Integer, box: Integer) -> Integer:
        strip, builder = Fields(address, STRIP), flow.builder
        sums, count = _Sums(asymmetric, lambda name: flow.constant(0.0)), Variable(flow.constant(0, 1, I64))
        values, weights, scales, varying = (strip[name] for name in ("values", "weights", "scales", "varying"))
        with flow.range(0, strip["width"]) as axis:
            low, high, cap, known = _edge(box, axis)
            varies = (known > 0.0) & ((low < high) | (cap == 0.0))
            counted = weights.load(axis * LANES, LANES) * where(varies, 0.0, known)
            sums.add(values.load(axis * LANES, LANES), low, counted, scales.load(axis))
            varying.store(Integer(builder, count.get().lane()), Lanes(builder, axis.value))
            count.set((Bits(count.get()) + Bits(varies.convert("zext", I64))).lanes)
        for name, variable in (sums.variables | {"varying_count": count}).items():
            strip.at(name).store(0, variable.get())
        return box

    return traced(("gower_leaf", asymmetric), trace)


def _finish(flow: Flow, strip: Fields, slot: Integer, lane: Integer | None, asymmetric: bool) -> tuple[_Sums, Lanes]:
    """A leaf's sums over every axis, and the most that `unlike` may be.

    They are of the strip's rows against one right slot or, given a `lane`, of that row against the slots from there.
    """

    def own(start: Integer, index: Integer | int = 0) -> Lanes:
        return start.load(index, LANES) if lane is None else start.load(lane + index)

    sums, columns = _Sums(asymmetric, lambda name: own(strip.at(name))), strip["columns"] + slot * 8
    with flow.range(0, strip["varying_count"]) as index:
        axis = strip["varying"].load_integer(index)
        y = columns.load(axis * strip["stride"], 1 if lane is None else LANES)
        weights = where(y == y, own(strip["weights"], axis * LANES), 0.0)
        sums.add(own(strip["values"], axis * LANES), y, weights, strip["scales"].load(axis))
    return sums, where(sums.shared.get() >= own(strip.at("needs")), own(strip.at("limits")) * sums.compared.get(), -1.0)


def lane_kernel(asymmetric: bool) -> int:
    """`(strip, lane, first, stop, bounds)`: a bit, and a bound, for each right slot that may be within a lane's limit.

    Few of a strip's lanes reach any one leaf, so this is the quicker way. It may set bits past the last slot.
    """

    def trace(flow: Flow, address: Integer, lane: Integer, first: Integer, stop: Integer, bounds: Integer) -> Integer:
        builder, near = flow.builder, Variable(flow.constant(0, 1, I64))
        with flow.range(first, stop, LANES) as slot:
            sums, allowance = _finish(flow, Fields(address, STRIP), slot, lane, asymmetric)
            within = sums.unlike.get() <= allowance
            with builder.if_then(within.any()):
                near.set(near.get() | Lanes(builder, builder.shl(within.bits(), (slot - first).value)))
                bounds.store(slot - first, sums.unlike.get() / sums.compared.get())
        return Integer(builder, near.get().lane())

    return traced(("gower_lane", asymmetric), trace)


def parts_kernel(asymmetric: bool) -> int:
    """`(strip, first, stop, bounds, near)`: write the same for every lane at once, now with the texts and sets."""

    def trace(flow: Flow, address: Integer, first: Integer, stop: Integer, bounds: Integer, near: Integer) -> Integer:
        strip, builder, found = Fields(address, STRIP), flow.builder, Variable(flow.constant(0, LANES, I64))
        with flow.range(first, stop, _TOGETHER) as start:
            slots = [(start + at).at_most(stop - 1) for at in range(_TOGETHER)]
            sums, allowances = zip(*(_finish(flow, strip, slot, None, asymmetric) for slot in slots), strict=True)

            def within() -> list[Lanes]:
                return [each.unlike.get() <= most for each, most in zip(sums, allowances, strict=True)]

            with flow.block() as leave_if, flow.range(0, strip["part_count"]) as index:
                leave_if(builder.not_(reduce(or_, within()).any()))
                part = Fields(strip["parts"] + index * PART.itemsize, PART)
                numbers = [strip["columns"].load(part["axis"] * strip["stride"] + slot) for slot in slots]
                weights = strip["weights"].load(part["axis"] * LANES, LANES)
                with builder.if_then(reduce(or_, [number == number for number in numbers]).any()):
                    for each, gap in zip(sums, _part_differences(flow, part, numbers), strict=True):
                        each.unlike.set(multiply_add(weights, gap, each.unlike.get()))
            for slot, each, lanes in zip(slots, sums, within(), strict=True):
                with builder.if_then(lanes.any()):
                    bounds.store((slot - first) * LANES, each.unlike.get() / each.compared.get())
                    found.set(found.get() | (Bits(lanes.convert("zext", I64)) << slot - first).lanes)
        near.store(0, found.get())
        return stop

    return traced(("gower_parts", asymmetric), trace)
