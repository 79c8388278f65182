"""A text measure for one pair of any lengths. Comparing a word's characters at once needs no table, in any script."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from proxsql.compiler.simd.characters import chosen, load_characters
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.fold import bounded
from proxsql.compiler.simd.lanes import I8, I64, Lanes
from proxsql.compiler.simd.scans import Bits, Pair
from proxsql.maths.model import Measure

_WORD = 64
_MOST_COLUMNS = 512  # against a single word


def _zeroed(flow: Flow, size: Integer) -> Integer:
    memory = flow.builder.alloca(I8, size.value)
    cgutils.memset(flow.builder, memory, size.value, 0)
    return Integer(flow.builder, flow.builder.ptrtoint(memory, I64))


def text_pair_kernel(measure: Measure, unit_bytes: int = 4) -> int:
    """`(a, a's length, b, b's length, similarity)`, for characters of 4 bytes or of 1."""
    scan: Any = measure.maths
    unit = ir.IntType(8 * unit_bytes)
    widths = (_WORD, 2 * _WORD) if unit_bytes == 1 else (_WORD // 2, _WORD, 2 * _WORD)

    def trace(flow: Flow, x: Integer, x_length: Integer, y: Integer, y_length: Integer, similarity: Integer) -> Lanes:
        builder, result = flow.builder, Variable(flow.constant(0.0))
        shorter = x_length.at_most(y_length)
        longer = x_length + y_length - shorter
        # The longer text lies along the bits, which leaves fewer columns, unless the shorter saves a second word.
        saves_word = builder.and_(shorter < _WORD + 1, builder.not_(longer < _WORD + 1))
        swap = builder.xor(x_length < y_length, builder.and_(saves_word, longer < _MOST_COLUMNS + 1))
        a, a_length = chosen(swap, y, x), chosen(swap, y_length, x_length)
        b, b_length = chosen(swap, x, y), chosen(swap, x_length, y_length)

        def run(width: int, words: Integer | None, column_notes: Integer, word_notes: Integer) -> None:
            element = ir.IntType(max(width, _WORD))
            length = Bits(Lanes(builder, a_length.value)).resized(element)

            def matcher(word: Integer) -> Callable[[Integer], Bits]:
                known = a_length - word * width
                characters = Bits(load_characters(flow, a + word * (width * unit_bytes), known, width, unit))
                inside = length.like(known).low_bits()

                def match_at(position: Integer) -> Bits:
                    equal = characters.truths("==", Bits(b.load(position, 1, unit).spread(width)))
                    return Bits(equal.convert("bitcast", ir.IntType(width), 1)).resized(element) & inside

                return match_at

            counts = [
                each.as_float()
                for each in scan.count(Pair(flow, length, b_length, words, matcher, column_notes, word_notes, I8))
            ]
            result.set(bounded(measure, scan.finish(a_length.as_float(), b_length.as_float(), *counts), similarity))

        notes = flow.stack(_MOST_COLUMNS // 8), flow.stack(2)
        with flow.block() as leave_if:
            for width in widths:
                with builder.if_then(a_length < width + 1):
                    run(width, None, *notes)
                leave_if(a_length < width + 1)
            words = Integer(builder, builder.udiv((a_length + (2 * _WORD - 1)).value, I64(2 * _WORD)))
            run(2 * _WORD, words, _zeroed(flow, b_length), _zeroed(flow, words * 16))
        return result.get()

    return traced(("text_pair", measure, unit_bytes), trace)
