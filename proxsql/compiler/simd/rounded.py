"""Kernels that estimate squared distances between float32 points from their roundings to 2, 8 or 16 bits.

A rounded point is a run of 32-bit words: its integers, and then `TERMS` words that say what they stand for. A panel is
`PANEL` rounded points transposed.
"""

from enum import IntEnum
from functools import reduce
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from proxsql.compiler.cache import TARGET_FEATURES
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import F32, I8, I16, I32, I64, Lanes, instruction, maximum, multiply_add
from proxsql.compiler.simd.tiles import PANEL

STEP = 16  # a point's width is a multiple of this
TERMS = 4
_WIDE = "+avx512f" in TARGET_FEATURES
SKETCH_BITS = 2  # a sketch's word holds four words of bytes, each in two bits of every byte
# What stored integers of each size have had added. Processors multiply signed bytes by unsigned ones.
OFFSETS = {16: 0.0, 8: 64.0, SKETCH_BITS: 1.5}

_add, _multiply = instruction("add"), instruction("mul")


class Term(IntEnum):
    SCALE = 0  # the size of one step of the integers, a float32
    SQUARE = 1  # the point's squared length, a float32
    SUM = 2  # of the integers, a float32, with which to undo the other side's offset
    LIMIT = 3  # a query's hits are below this float32


class Rounding(NamedTuple):
    bits: int
    top: int  # the largest magnitude of a byte, or the length of a point of 16-bit integers
    offset: int = 0


PRECISE = Rounding(16, 32767)
QUERY_BYTES = Rounding(8, 127)
STORED_BYTES = Rounding(8, 63, int(OFFSETS[8]))  # seven bits, so that a pair of products fits 16


def rounding_kernel(rounding: Rounding) -> int:
    """`(point, origin, width, out)`: round the point's difference from the origin."""

    def trace(flow: Flow, point: Integer, origin: Integer, width: Integer, out: Integer) -> Integer:
        def number(value: float, lanes: int = 1) -> Lanes:
            return flow.constant(value, lanes, F32)

        def difference(at: Integer) -> Lanes:
            return point.load(at, STEP, F32) - origin.load(at, STEP, F32)

        squares, largest = Variable(number(0.0, STEP)), Variable(number(1e-30, STEP))
        with flow.range(0, width, STEP) as at:
            x = difference(at)
            squares.set(multiply_add(x, x, squares.get()))
            largest.set(maximum(largest.get(), abs(x)))
        square, size = squares.get().reduce(instruction("fadd"), 1), largest.get().reduce(maximum, 1)
        if rounding.bits == 16:
            size = maximum(size, square.intrinsic("sqrt"))
        factor, total = number(rounding.top) / size, Variable(flow.constant(0, STEP, I32))
        with flow.range(0, width, STEP) as at:
            whole = (difference(at) * factor).intrinsic("rint").convert("fptosi", I32)
            total.set(_add(total.get(), whole))
            out.store(at, _add(whole, whole.constant(rounding.offset)).convert("trunc", ir.IntType(rounding.bits)))
        terms = out + width * (rounding.bits // 8)
        terms.store(Term.SCALE, size * number(1 / rounding.top))
        terms.store(Term.SQUARE, square)
        terms.store(Term.SUM, total.get().reduce(_add, 1).convert("sitofp", F32))
        return width

    return traced(("rounding", rounding), trace)


def _native(name: str, result: ir.Type, *operands: Lanes) -> Lanes:
    builder, values = operands[0].builder, [each.value for each in operands]
    prototype = ir.FunctionType(result, [value.type for value in values])
    return Lanes(builder, builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values))


def add_products(total: Lanes, stored: Lanes, query: Lanes, bits: int) -> Lanes:
    """Add to each word the products of the integers in the same word of the other two."""
    lanes, parts = len(total), 32 // bits
    if bits == 8 and ("+avx512vnni" if _WIDE else "+avxvnni") in TARGET_FEATURES:
        return _native(f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", total.value.type, total, stored, query)
    a, b = (each.convert("bitcast", I8 if bits == 8 else I16, parts * lanes) for each in (stored, query))
    if bits == 8 and ("+avx512bw" if _WIDE else "+avx2") in TARGET_FEATURES:
        name = "avx512.pmaddubs.w.512" if _WIDE else "avx2.pmadd.ub.sw"
        a = _native(f"llvm.x86.{name}", ir.VectorType(I16, 2 * lanes), a, b)
        b, parts = a.constant(1), 2
    products = _multiply(a.convert("sext", I32), b.convert("sext", I32))
    sums = [products.pick([*range(first, parts * lanes, parts)]) for first in range(parts)]
    while len(sums) > 1:  # LLVM recognises this shape as one multiply-add of pairs
        sums = [_add(even, odd) for even, odd in zip(sums[::2], sums[1::2], strict=True)]
    return _add(total, sums[0])


def estimate_tile(bits: int, rows: int) -> int:
    """`(queries, panels, count, words, values, hits)` for `rows` rounded queries of `words` and `count` panels.

    Each query gets a run of float32 estimates, none below 0, and a word of bits for each panel. Returns whether any
    estimate is below its query's limit. Panels of `SKETCH_BITS` meet queries of bytes.
    """
    lanes, together, packed = PANEL // 2, min(rows, 8 if _WIDE else 4), max(8 // bits, 1)
    chains = packed if rows == 1 else 1  # separate sums, so that a multiply-add need not wait for the one before

    def unpacked(word: Lanes, part: int) -> Lanes:
        shifted = instruction("lshr")(word, word.constant(bits * part))
        return word if packed == 1 else shifted & word.constant(0x01010101 * (2**bits - 1))

    def trace(
        flow: Flow, queries: Integer, panels: Integer, count: Integer, words: Integer, values: Integer, hits: Integer
    ) -> Integer:
        any_hit, zero = Variable(flow.constant(0, 1, I64)), flow.constant(0, lanes, I32)
        stored_words = Integer(flow.builder, flow.builder.udiv(words.value, I64(packed)))
        with flow.range(0, count) as number, flow.range(0, rows, together) as first:
            panel = panels + number * (stored_words + TERMS) * (4 * PANEL)
            points = [queries + (first + row) * (words + TERMS) * 4 for row in range(together)]
            sums = [[[Variable(zero) for _ in range(chains)] for _ in range(2)] for _ in points]
            with flow.range(0, stored_words) as word:
                for part in range(packed):
                    halves = [unpacked(panel.load(word * PANEL + at, lanes, I32), part) for at in (0, lanes)]
                    for point, pair in zip(points, sums, strict=True):
                        own = point.load(word * packed + part, 1, I32).spread(lanes)
                        for total, half in zip((each[part % chains] for each in pair), halves, strict=True):
                            total.set(add_products(total.get(), half, own, bits * packed))
            scales, squares = (panel.load((stored_words + t) * PANEL, PANEL, F32) for t in (Term.SCALE, Term.SQUARE))
            for row, (point, pair) in enumerate(zip(points, sums, strict=True)):
                scale, square, own_sum, limit = (point.load(words + term, 1, F32) for term in Term)
                low, high = (reduce(_add, [each.get() for each in half]) for half in pair)
                products = low.pick([*range(PANEL)], high).convert("sitofp", F32)
                products = products - own_sum * own_sum.constant(OFFSETS[bits])
                value = multiply_add(products * scales, scale * scale.constant(-2.0), squares + square)
                value = maximum(value.constant(0.0), value)
                values.store(((first + row) * count + number) * PANEL, value)
                hit = Lanes(flow.builder, (value < limit).bits())
                hits.store((first + row) * count + number, hit)
                any_hit.set(any_hit.get() | hit)
        return Integer(flow.builder, any_hit.get().lane())

    return traced(("estimate", bits, rows), trace)
