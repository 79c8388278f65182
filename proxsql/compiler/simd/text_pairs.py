"""A text measure for unrelated pairs. Comparing a word's characters at once needs no table, in any script."""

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
PAIRS = 16  # in a group
LONGEST_A, LONGEST_B = _WORD, 2 * _WORD  # in a group


def _zeroed(flow: Flow, size: Integer) -> Integer:
    memory = flow.builder.alloca(I8, size.value)
    cgutils.memset(flow.builder, memory, size.value, 0)
    return Integer(flow.builder, flow.builder.ptrtoint(memory, I64))


def _matches(characters: Lanes, text: Integer, position: Integer) -> Bits:
    """A bit for each of the characters that equals the text's at this position."""
    count = len(characters)
    equal = Bits(characters).truths("==", Bits(text.load(position, 1, characters.value.type.element).spread(count)))
    return Bits(equal.convert("bitcast", ir.IntType(count), 1))


def _answer(measure: Measure, pair: Pair, similarity: Integer) -> Lanes:
    scan: Any = measure.maths
    counts = [each.as_float() for each in (pair.a_length, pair.b_length, *scan.count(pair))]
    return bounded(measure, scan.finish(*counts), similarity)


def text_group_kernel(measure: Measure) -> int:
    """`(pairs, count, b's length, similarity)` for up to `PAIRS` pairs of bytes whose b's are equally long.

    A pair is four words: a, its length, b, and the address for the answer. One scan spends most of its time waiting for
    its previous step, so a lane for each pair costs little more than one pair does.
    """

    def trace(flow: Flow, pairs: Integer, count: Integer, b_length: Integer, similarity: Integer) -> Integer:
        table, answers = flow.stack(LONGEST_B * PAIRS), flow.stack(PAIRS)
        with flow.range(0, count) as lane:
            a, a_length, b = (pairs.load_integer(lane * 4 + word) for word in range(3))
            characters = load_characters(flow, a, a_length, LONGEST_A, I8)
            with flow.range(0, b_length) as position:
                table.store(position * PAIRS + lane, _matches(characters, b, position).lanes)
        lengths = Bits(pairs.load(0, 4 * PAIRS, I64).pick([*range(1, 4 * PAIRS, 4)]))

        def match_at(position: Integer) -> Bits:
            return Bits(table.load(position * PAIRS, PAIRS, I64)) & lengths.low_bits()

        notes = flow.stack(LONGEST_B * PAIRS // 8), flow.stack(PAIRS)
        pair = Pair(flow, lengths, b_length, None, lambda word: match_at, *notes, I8)
        answers.store(0, _answer(measure, pair, similarity))
        with flow.range(0, count) as lane:
            pairs.load_integer(lane * 4 + 3).store(0, answers.load(lane))
        return count

    return traced(("text_group", measure), trace)


def text_pair_kernel(measure: Measure, unit_bytes: int = 4) -> int:
    """`(a, a's length, b, b's length, similarity)`, for characters of 4 bytes or of 1."""
    unit = ir.IntType(8 * unit_bytes)
    widths = (2 * _WORD,) if unit_bytes == 1 else (_WORD // 2, _WORD, 2 * _WORD)  # shorter bytes go in groups

    def trace(flow: Flow, x: Integer, x_length: Integer, y: Integer, y_length: Integer, similarity: Integer) -> Lanes:
        builder, result = flow.builder, Variable(flow.constant(0.0))
        swap = x_length < y_length  # the longer text lies along the bits, which leaves fewer columns
        a, a_length = chosen(swap, y, x), chosen(swap, y_length, x_length)
        b, b_length = chosen(swap, x, y), chosen(swap, x_length, y_length)

        def run(width: int, words: Integer | None, column_notes: Integer, word_notes: Integer) -> None:
            element = ir.IntType(max(width, _WORD))
            length = Bits(Lanes(builder, a_length.value)).resized(element)

            def matcher(word: Integer) -> Callable[[Integer], Bits]:
                known = a_length - word * width
                characters = load_characters(flow, a + word * (width * unit_bytes), known, width, unit)
                inside = length.like(known).low_bits()
                return lambda position: _matches(characters, b, position).resized(element) & inside

            pair = Pair(flow, length, b_length, words, matcher, column_notes, word_notes, I8)
            result.set(_answer(measure, pair, similarity))

        notes = flow.stack(2 * _WORD // 8), flow.stack(2)
        with flow.block() as leave_if:
            for width in widths:
                with builder.if_then(a_length < width + 1):
                    run(width, None, *notes)
                leave_if(a_length < width + 1)
            words = Integer(builder, builder.udiv((a_length + (2 * _WORD - 1)).value, I64(2 * _WORD)))
            run(2 * _WORD, words, _zeroed(flow, b_length), _zeroed(flow, words * 16))
        return result.get()

    return traced(("text_pair", measure, unit_bytes), trace)
