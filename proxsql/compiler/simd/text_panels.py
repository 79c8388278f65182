"""Kernels for a panel: up to 16 texts side by side in SIMD lanes, against which other texts of one length are read."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from proxsql.compiler.addresses import layout
from proxsql.compiler.cache import TARGET_FEATURES
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.fold import bounded
from proxsql.compiler.simd.lanes import I32, I64, Lanes, minimum, where
from proxsql.compiler.simd.scans import Bits, Pair
from proxsql.maths.model import Measure

LANES = 16
LANE_BITS = (16, 32, 64, 128)  # the last stands for any number of 64-bit words
LONGEST = 4096  # longer texts are compared a pair at a time
MOST_SIGNATURE_WORDS = 8
BLOCK_BITS = (4, 8)  # signatures are summarised in blocks of 16 and 256
ENOUGH = 64  # a sieve stops soon after choosing this many, so that their distances can tighten the limits
MOST_CHOSEN = ENOUGH + (1 << BLOCK_BITS[1]) + LANES
_BITS_TOGETHER = 128 if "+avx512f" in TARGET_FEATURES else 64  # several texts at once hide each step's latency
NOTE_BYTES = (LONGEST + LONGEST // 64) * LANES * _BITS_TOGETHER // 8

# A text's signature is its words, then their count of ones. A block's is the OR, the AND, and the AND's count.
TEXTS = layout("offsets codes signatures small_blocks large_blocks signature_words")
PANEL = layout(
    # `table` holds, for each word and character, each lane's bits where it has that character.
    "scan sieve table word_bytes lane_bits word_count shortest longest notes chosen masks values count",
    scans=np.dtype((np.int64, len(LANE_BITS))),
    limits=np.dtype((np.float64, LANES)),
    lengths=np.dtype((np.int32, LANES)),
    signatures=np.dtype((np.uint32, (MOST_SIGNATURE_WORDS + 1) * LANES)),
    left=TEXTS,
    right=TEXTS,
)
OUT_OF_REACH = -1


def _at(panel: Integer, *path: str) -> Integer:
    kind: Any = PANEL
    for name in path:
        kind, offset = kind.fields[name]
        panel = panel + offset
    return panel


def _field(panel: Integer, *path: str) -> Integer:
    return _at(panel, *path).load_integer(0)


def _joined(parts: list[Lanes]) -> Lanes:
    while len(parts) > 1:
        parts = [x.pick([*range(2 * len(x))], y) for x, y in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def scan_kernel(measure: Measure, lane_bits: int) -> int:
    """`(panel, length)`: write the distances to the chosen texts, and masks of the lanes within their limits."""
    scan: Any = measure.maths
    element = ir.IntType(min(lane_bits, 64))
    together = _BITS_TOGETHER // element.width

    def trace(flow: Flow, panel: Integer, length: Integer) -> Integer:
        chosen, count, notes = (_field(panel, name) for name in ("chosen", "count", "notes"))
        table, word_bytes, values, masks = (_field(panel, name) for name in ("table", "word_bytes", "values", "masks"))
        offsets, codes = _field(panel, "right", "offsets"), _field(panel, "right", "codes")
        lengths, limits = Bits(_at(panel, "lengths").load(0, LANES, I32)), _at(panel, "limits").load(0, LANES)
        words = _field(panel, "word_count") if lane_bits > 64 else None
        with flow.range(0, count, together) as first:
            slots = [chosen.load_integer((first + each).at_most(count - 1)) for each in range(together)]
            texts = [codes + offsets.load_integer(slot) * 4 for slot in slots]

            def matcher(word: Integer) -> Callable[[Integer], Bits]:
                def lanes_with(text: Integer, position: Integer) -> Lanes:
                    code = Integer(flow.builder, text.load(position, 1, I32).convert("zext", I64).lane())
                    return (table + word * word_bytes).load(code * LANES, LANES, element)

                return lambda position: Bits(_joined([lanes_with(text, position) for text in texts]))

            a_length = Bits(_joined([lengths.resized(element).lanes] * together))
            word_notes = notes + LONGEST * LANES * _BITS_TOGETHER // 8
            pair = Pair(flow, a_length, length, words, matcher, notes, word_notes, element)
            if words is not None:
                with flow.range(0, length) as position:
                    pair.write(notes, position, element, a_length.like(0))
            counts = list(scan.count(pair))
            for each in range(together):
                own = [Bits(found.lanes.pick([*range(each * LANES, (each + 1) * LANES)])) for found in counts]
                result = scan.finish(lengths.as_float(), length.as_float(), *(found.as_float() for found in own))
                dist = bounded(measure, result)
                values.store((first + each) * LANES, dist)
                masks.store(first + each, Lanes(flow.builder, (dist <= limits).bits()))
        return count

    return traced(("text_scan", measure, lane_bits), trace)


def _fewest_in_common(flow: Flow, measure: Measure, lengths: Lanes, length: Integer, limits: Lanes) -> Lanes:
    """By bisection, the characters that each lane must share with a text of this length to be within its limit."""
    scan: Any = measure.maths
    most, too_few = minimum(lengths, length.as_float()), Variable(flow.constant(-1.0, LANES))
    step = Variable(flow.constant(2.0**17))
    with flow.range(0, 18):
        with flow.builder.if_then((step.get() <= length.as_float() + 1).any()):
            tried, sizes = too_few.get() + step.get(), (lengths, length.as_float())
            best = bounded(measure, scan.finish(*sizes, *scan.at_best(*sizes, tried)))
            too_few.set(where((tried <= most) & (best > limits), tried, too_few.get()))
        step.set(step.get() / 2)
    return too_few.get() + 1


def sieve_kernel(measure: Measure, words: int) -> int:
    """`(panel, first, stop, length)`: choose the texts that some lane's signature allows, and say where it stopped.

    A bit that one signature has and the other lacks is a character that the two texts do not have in common.
    """

    def trace(flow: Flow, panel: Integer, first: Integer, stop: Integer, length: Integer) -> Integer:
        builder, lengths = flow.builder, Bits(_at(panel, "lengths").load(0, LANES, I32))
        *own, own_ones = (Bits(_at(panel, "signatures").load(word * LANES, LANES, I32)) for word in range(words + 1))
        fewest = _fewest_in_common(flow, measure, lengths.as_float(), length, _at(panel, "limits").load(0, LANES))
        needed = Bits(fewest.convert("fptosi", I32))
        for_own, for_other = needed - (lengths - own_ones), needed - length
        chosen, masks = _field(panel, "chosen"), _field(panel, "masks")
        signatures, *blocks = (_field(panel, "right", name) for name in ("signatures", "small_blocks", "large_blocks"))

        def word_at(signature: Integer, word: int) -> Bits:
            return Bits(signature.load(word, 1, I32).spread(LANES))

        def shared(signature: Integer) -> Bits:
            ones = [(own[word] & word_at(signature, word)).ones() for word in range(words)]
            return sum(ones[1:], ones[0])

        def allows_block(level: int, block: Integer) -> ir.Value:
            any_has = blocks[level] + block * (4 * (2 * words + 1))
            all_have = any_has + 4 * words
            enough = shared(all_have).truths(">=", for_other + word_at(all_have, words))
            return (shared(any_has).truths(">=", for_own) & enough).any()

        def spans(level: int, start: Integer, end: Integer, visit: Callable[[Integer, Integer], None]) -> None:
            size, bits = 1 << BLOCK_BITS[level], I64(BLOCK_BITS[level])
            with flow.range(start & -size, end, size) as at:
                block = Integer(builder, builder.lshr(at.value, bits))
                with builder.if_then(allows_block(level, block)):
                    visit(Integer(builder, builder.select(at < start, start.value, at.value)), end.at_most(at + size))

        count, reached = Variable(flow.constant(0, 1, I64)), Variable(flow.constant(OUT_OF_REACH, 1, I64))

        def small_block(start: Integer, end: Integer) -> None:
            with flow.range(start, end) as slot:
                signature, found = signatures + slot * (4 * (words + 1)), Integer(builder, count.get().lane())
                allowed = shared(signature).truths(">=", for_own.at_least(for_other + word_at(signature, words)))
                chosen.store(found, Lanes(builder, slot.value))
                masks.store(found, Lanes(builder, allowed.bits()))
                count.set(Lanes(builder, builder.add(found.value, builder.zext(allowed.any(), I64))))

        with flow.block() as leave_if:

            def large_block(start: Integer, end: Integer) -> None:
                spans(0, start, end, small_block)
                reached.set(Lanes(builder, end.value))
                leave_if(Bits(count.get()).truths(">=", ENOUGH).any())

            leave_if(builder.not_(needed.truths("<=", lengths.at_most(length)).any()))
            spans(1, first, stop, large_block)
            reached.set(Lanes(builder, stop.value))
        _at(panel, "count").store(0, count.get())
        return Integer(builder, reached.get().lane())

    return traced(("text_sieve", measure, words), trace)
