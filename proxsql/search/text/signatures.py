"""Texts arranged for panels: in runs of one length, with signatures that bound the characters two texts share.

A feature is a character's nth occurrence. A signature has a bit for each of the features that best split the texts.
"""

from dataclasses import dataclass

import numpy as np

from proxsql.compiler.addresses import Record, address_of, popcount, view
from proxsql.compiler.jit import inline, loop
from proxsql.compiler.simd.text_panels import BLOCK_BITS, TEXTS
from proxsql.rows.text import TextRows

_CLASSES, _OCCURRENCES = 256, 32  # characters of one class count as equal, which only loosens the bound
_SAMPLE = 1024
_GATHER = np.uint64(0x8040201008040201)  # moves the low bits of 8 bytes into the top byte, the first highest
_LENGTH_BITS, _ORDER_BITS = 19, 28


@dataclass(frozen=True)
class Alphabet:
    """What the right texts decide: each character's code (0 if they lack it), and each feature's bit, if any."""

    codes: np.ndarray
    bits: np.ndarray  # one past the last, for a feature with none
    words: int  # of 32 bits, in a signature

    @staticmethod
    def of(texts: TextRows, rows: np.ndarray) -> "Alphabet":
        codes = np.zeros(int(texts.values.max(initial=0)) + 2, np.int32)  # the last stands for all higher characters
        _number_characters(texts.values, codes)
        sample, counts = rows[:: len(rows) // _SAMPLE + 1].copy(), np.zeros(_CLASSES * _OCCURRENCES, np.int64)
        _count_features(texts.offsets, texts.values, sample, codes, counts)
        mean_length = counts.sum() / max(len(sample), 1)
        words = 2 if mean_length <= 12 else 4 if mean_length <= 48 else 8
        size, bits = 32 * words, np.full(len(counts), 32 * words, np.uint16)
        best = np.argsort(-counts * (len(sample) - counts), kind="stable")
        rare = best[size:][counts[best[size:]] < len(sample) / 4]
        bits[best[:size]] = np.arange(size)
        bits[rare] = size - 1 - np.arange(len(rare)) % (size // 2)  # they share the least telling bits
        return Alphabet(codes, bits, words)

    @property
    def size(self) -> int:
        return int(self.codes[-2]) + 1


class Arranged:
    """Rows by group, then length, then signature, which makes neighbouring signatures alike."""

    def __init__(self, texts: TextRows, rows: np.ndarray, groups: np.ndarray, alphabet: Alphabet) -> None:
        words, lengths = alphabet.words, texts.offsets[rows + 1] - texts.offsets[rows]
        signatures = np.zeros((len(rows), words + 1), np.uint32)
        _sign(texts.offsets, texts.values, rows, alphabet.codes, alphabet.bits, signatures)
        runs = groups << _LENGTH_BITS | lengths
        kept = min(_ORDER_BITS, 63 - int(runs.max(initial=0)).bit_length())
        self.order = np.argsort(runs << kept | signatures[:, 0] >> (32 - kept))
        self.rows, self.lengths = rows[self.order], lengths[self.order]
        self.run_starts = np.flatnonzero(np.diff(runs[self.order], prepend=-1, append=-1))
        signatures, offsets = signatures.take(self.order, axis=0), np.append(0, np.cumsum(self.lengths))
        codes = np.empty(offsets[-1], np.int32)
        _copy_codes(texts.offsets, texts.values, self.rows, alphabet.codes, codes)
        small = _summaries(signatures[:, :words], signatures[:, :words], 1 << BLOCK_BITS[0])
        large = _summaries(small[:, :words], small[:, words:-1], 1 << (BLOCK_BITS[1] - BLOCK_BITS[0]))
        self.record = Record(
            TEXTS,
            offsets=offsets,
            codes=codes,
            signatures=signatures,
            small_blocks=small,
            large_blocks=large,
            signature_words=words,
        )


def _summaries(any_has: np.ndarray, all_have: np.ndarray, size: int) -> np.ndarray:
    starts = np.arange(0, len(any_has), size)
    any_has, all_have = np.bitwise_or.reduceat(any_has, starts), np.bitwise_and.reduceat(all_have, starts)
    return np.ascontiguousarray(np.column_stack([any_has, all_have, np.bitwise_count(all_have).sum(1)]), np.uint32)


@inline
def _code(codes: np.ndarray, character: int) -> int:
    return codes[np.uint64(min(character, len(codes) - 1))]


@inline
def _feature(code: int, row: int, seen: np.ndarray) -> np.uint64:
    """`seen` holds each class's latest row and its occurrences there, so it needs no clearing between rows."""
    kind = np.uint64(code & (_CLASSES - 1))
    seen[kind] = max(seen[kind] + 1, row << 32)
    return np.uint64(np.int64(kind) * _OCCURRENCES + min(seen[kind] - (row << 32), _OCCURRENCES - 1))


@loop
def _number_characters(values: np.ndarray, codes: np.ndarray) -> None:
    for character in values:
        codes[character] = 1
    count = 0
    for character in range(len(codes)):
        count += codes[character]
        codes[character] *= count


@loop
def _count_features(
    offsets: np.ndarray, values: np.ndarray, rows: np.ndarray, codes: np.ndarray, counts: np.ndarray
) -> None:
    seen, latest = np.zeros(_CLASSES, np.int64), np.full(len(counts), -1)
    for place, row in enumerate(rows):
        for at in range(offsets[row], offsets[row + 1]):
            feature = _feature(_code(codes, values[at]), place + 1, seen)
            counts[feature] += latest[feature] != place
            latest[feature] = place


@loop
def _sign(
    offsets: np.ndarray, values: np.ndarray, rows: np.ndarray, codes: np.ndarray, bits: np.ndarray, out: np.ndarray
) -> None:
    seen, words = np.zeros(_CLASSES, np.int64), out.shape[1] - 1
    eights = np.zeros(4 * words + 1, np.uint64)  # a byte for each bit, and a spare one
    flags = view(address_of(eights), np.uint8, 8 * len(eights))
    for place, row in enumerate(rows):
        for at in range(offsets[row], offsets[row + 1]):
            flags[bits[_feature(_code(codes, values[np.uint64(at)]), place + 1, seen)]] = 1
        for word in range(words):
            packed = np.uint64(0)
            for eight in range(4 * word, 4 * word + 4):
                packed = packed << np.uint64(8) | eights[eight] * _GATHER >> np.uint64(56)
                eights[eight] = 0
            out[place, word] = packed
            out[place, words] += popcount(packed)


@loop
def _copy_codes(offsets: np.ndarray, values: np.ndarray, rows: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    written = 0
    for row in rows:
        for at in range(offsets[row], offsets[row + 1]):
            out[np.uint64(written)] = _code(codes, values[np.uint64(at)])
            written += 1
