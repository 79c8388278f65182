"""Dynamic time warping of one series against a panel of others, with a lane for each.

It does the sums of maths/series.py in the same order, so its results are those to the last bit.
"""

import math

from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import I64, Lanes, maximum, minimum, where

LANES = 16


def warp_kernel() -> int:
    """`(series, length, panel, lengths, band, limit, sums)`: 0 if every lane's sum is certainly above the limit.

    The panel holds the others transposed and padded with infinity; their `lengths` are floats, in ascending order.
    Afterwards `sums` holds, in the same layout and one step on, the least sum of a path to each of their values.
    """

    def trace(
        flow: Flow,
        series: Integer,
        length: Integer,
        panel: Integer,
        lengths: Integer,
        band: Integer,
        limit: Lanes,
        sums: Integer,
    ) -> Integer:
        infinite, sizes = flow.constant(math.inf, LANES), lengths.load(0, LANES)
        shortest, longest = (Integer(flow.builder, sizes.convert("fptosi", I64).lane(at)) for at in (0, LANES - 1))
        behind, ahead = band + length - length.at_most(shortest), band + longest - longest.at_most(length)
        own_behind = band.as_float() + maximum(length.as_float() - sizes, 0.0)
        own_ahead = band.as_float() + maximum(sizes - length.as_float(), 0.0)
        bands_differ = flow.builder.and_(shortest < longest, band < length + longest)
        sums.store(0, flow.constant(0.0, LANES))
        with flow.range(1, longest + 1) as j:
            sums.store(j * LANES, infinite)
        alive = Variable(flow.constant(1.0))
        with flow.block() as leave_if, flow.range(0, length) as i:
            first, x = i - i.at_most(behind), series.load(i).spread(LANES)
            diagonal, last, least = Variable(sums.load(first * LANES, LANES)), Variable(infinite), Variable(infinite)
            sums.store(first * LANES, infinite)

            def sweep(masked: bool) -> None:
                with flow.range(first, (i + ahead + 1).at_most(longest)) as j:
                    apart, above = x - panel.load(j * LANES, LANES), sums.load((j + 1) * LANES, LANES)
                    square = apart * apart
                    if masked:
                        warp = (j - i).as_float()
                        square = where((warp > own_ahead) | (0 - warp > own_behind), math.inf, square)
                    last.set(square + minimum(last.get(), minimum(above, diagonal.get())))
                    sums.store((j + 1) * LANES, last.get())
                    diagonal.set(above)
                    least.set(minimum(least.get(), last.get()))

            with flow.builder.if_else(bands_differ) as (differ, agree):
                with differ:
                    sweep(True)
                with agree:
                    sweep(False)
            some_near = (least.get() <= limit).any()
            alive.set(where(Lanes(flow.builder, some_near), flow.constant(1.0), 0.0))
            leave_if(flow.builder.not_(some_near))
        return Integer(flow.builder, (alive.get() > 0).bits())

    return traced(("warp",), trace)
