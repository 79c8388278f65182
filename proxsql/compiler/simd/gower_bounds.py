"""Kernels that bound Gower's distance from a strip of rows, side by side in SIMD lanes, to a box or to single rows.

A distance is at most L exactly when Σ w·(difference − L) is at most 0 over the attributes compared. That sum splits by
attribute, so one that a box's rows may lack adds the lower of its own term and 0.
"""

from collections.abc import Callable

import numpy as np

from proxsql.compiler.addresses import layout
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import I32, I64, Lanes, maximum, minimum, multiply_add, where
from proxsql.compiler.simd.scans import Bits, Pair
from proxsql.maths.gower import ABSENT
from proxsql.maths.registry import lookup

LANES = 16
TABLE_ROWS = 1024  # items that are equal modulo this count as equal, which can only lower a bound
WORD = 64  # a text's later characters all count as matched
_SUMS = ("unlike", "compared", "shared")

# `values` and `weights` hold each axis's lanes, both 0 for a gap. `scales` turn an axis's differences into shares.
# `columns` holds the right slots' points, an axis every `stride` values.
STRIP = layout(
    "width scales values weights parts part_count columns stride varying varying_count",
    limits=np.dtype((np.float64, LANES)),
    needs=np.dtype((np.float64, LANES)),  # the least weight that a row must share
    unlike=np.dtype((np.float64, LANES)),  # the sums over a leaf's constant axes
    compared=np.dtype((np.float64, LANES)),
    shared=np.dtype((np.float64, LANES)),
)
# A text or set attribute. `table` holds, for each item, each lane's positions that have it; for a set, 1.
PART = layout("axis is_text table left_offsets left_items offsets items", lengths=np.dtype((np.int64, LANES)))
# One axis of a box. `cap` is 0 if some row has a gap there, else infinite; `known` is 0 if all have, else 1.
EDGE = layout("", "low high cap known")


class _Fields:
    """A record in traced code."""

    def __init__(self, address: Integer, kind: np.dtype) -> None:
        self._address, self._kind = address, kind

    def at(self, name: str) -> Integer:
        return self._address + self._kind.fields[name][1]  # type: ignore[index]

    def __getitem__(self, name: str) -> Integer:
        return self.at(name).load_integer(0)

    def floats(self, name: str, count: int = LANES) -> Lanes:
        return self.at(name).load(0, count)

    def integers(self, name: str) -> Bits:
        return Bits(self.at(name).load(0, LANES, I64))


def _edge(box: Integer, axis: Integer) -> list[Lanes]:
    return [_Fields(box + axis * EDGE.itemsize, EDGE).floats(name, 1) for name in ("low", "high", "cap", "known")]


def box_kernel(asymmetric: bool) -> int:
    """`(strip, box)`: the lanes for which the box may hold a row within the limit."""

    def trace(flow: Flow, address: Integer, box: Integer) -> Integer:
        strip = _Fields(address, STRIP)
        limits, excess, shared = strip.floats("limits"), *(Variable(flow.constant(0.0, LANES)) for _ in range(2))
        with flow.range(0, strip["width"]) as axis:
            low, high, cap, known = _edge(box, axis)
            x, weights = strip["values"].load(axis * LANES, LANES), strip["weights"].load(axis * LANES, LANES) * known
            gap = minimum(abs(x - minimum(maximum(x, low), high)) * strip["scales"].load(axis), 1.0)
            term = minimum(gap - limits, cap)
            term = where(maximum(x, low) > ABSENT, term, 0.0) if asymmetric else term
            excess.set(multiply_add(weights, term, excess.get()))
            shared.set(shared.get() + weights)
        return Integer(flow.builder, ((excess.get() <= 0.0) & (shared.get() >= strip.floats("needs"))).bits())

    return traced(("gower_box", asymmetric), trace)


def _part_differences(flow: Flow, part: _Fields, number: Integer) -> Lanes:
    """At most each lane's difference from one text or set."""
    start = part["offsets"].load_integer(number)
    length, items, table = part["offsets"].load_integer(number + 1) - start, part["items"] + start * 4, part["table"]
    lengths, found = part.integers("lengths"), Variable(flow.constant(0.0, LANES))

    def lanes_with(position: Integer) -> Bits:
        item = Integer(flow.builder, items.load(position, 1, I32).convert("zext", I64).lane())
        return Bits(table.load((item & TABLE_ROWS - 1) * LANES, LANES, I64))

    a, b = lengths.as_float(), length.as_float()
    with flow.builder.if_else(part["is_text"].equals(1)) as (text, members):
        with text:
            scan = lookup("fuzzy").maths
            (common,) = scan.count(Pair(flow, lengths, length, None, lambda word: lanes_with, table, table, I64))  # type: ignore[union-attr]
            common = (common + (lengths - WORD).at_least(0)).at_most(length)
            found.set(1 - 2 * common.as_float() / maximum(a + b, 1.0))
        with members:
            count = Variable(flow.constant(0, LANES, I64))
            with flow.range(0, length) as position:
                count.set((Bits(count.get()) + lanes_with(position)).lanes)
            both = Bits(count.get()).at_most(lengths).as_float()
            found.set((a + b - 2 * both) / maximum(a + b - both, 1.0))
    return found.get()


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
        strip, builder = _Fields(address, STRIP), flow.builder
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


def _finish(flow: Flow, strip: _Fields, slot: Integer, lane: Integer | None, asymmetric: bool) -> tuple[_Sums, Lanes]:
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
            sums, allowance = _finish(flow, _Fields(address, STRIP), slot, lane, asymmetric)
            within = sums.unlike.get() <= allowance
            with builder.if_then(within.any()):
                near.set(near.get() | Lanes(builder, builder.shl(within.bits(), (slot - first).value)))
                bounds.store(slot - first, sums.unlike.get() / sums.compared.get())
        return Integer(builder, near.get().lane())

    return traced(("gower_lane", asymmetric), trace)


def parts_kernel(asymmetric: bool) -> int:
    """`(strip, first, stop, bounds, near)`: write the same for every lane at once, now with the texts and sets."""

    def trace(flow: Flow, address: Integer, first: Integer, stop: Integer, bounds: Integer, near: Integer) -> Integer:
        strip, builder, found = _Fields(address, STRIP), flow.builder, Variable(flow.constant(0, LANES, I64))
        with flow.range(first, stop) as slot:
            sums, allowance = _finish(flow, strip, slot, None, asymmetric)
            unlike = sums.unlike
            with flow.block() as leave_if, flow.range(0, strip["part_count"]) as index:
                leave_if(builder.not_((unlike.get() <= allowance).any()))
                part = _Fields(strip["parts"] + index * PART.itemsize, PART)
                number = strip["columns"].load(part["axis"] * strip["stride"] + slot)
                with builder.if_then((number == number).any()):
                    gap = _part_differences(flow, part, Integer(builder, builder.fptosi(number.lane(), I64)))
                    unlike.set(multiply_add(strip["weights"].load(part["axis"] * LANES, LANES), gap, unlike.get()))
            bounds.store((slot - first) * LANES, unlike.get() / sums.compared.get())
            found.set(found.get() | (Bits((unlike.get() <= allowance).convert("zext", I64)) << slot - first).lanes)
        near.store(0, found.get())
        return stop

    return traced(("gower_parts", asymmetric), trace)
