"""Rows of bits, packed into 64-bit words."""

from functools import cached_property
from typing import Any

import numpy as np

from proxsql.compiler.addresses import address_of, call_float, popcount, scratch, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.pairs import Variant, pair_kernel
from proxsql.maths.model import Measure
from proxsql.rows.base import SCORER, Rows, of_two_rows
from proxsql.rows.counts import COUNT_PATTERN, write_counts
from proxsql.rows.dense import DenseRows


class BitRows(Rows):
    @staticmethod
    def of(packed: np.ndarray, width: int, usable: np.ndarray) -> "BitRows":
        """From rows of bytes."""
        padded, sizes = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8), np.empty(len(packed))
        padded[:, : packed.shape[1]] = packed
        _count_ones(padded.view(np.uint64), sizes)
        return BitRows(usable=usable, values=padded.view(np.uint64), width=width, sizes=sizes)

    @cached_property
    def unpacked(self) -> DenseRows:
        values = np.unpackbits(self.values.view(np.uint8), axis=1, count=self.width)
        return DenseRows(usable=self.usable, values=values.astype(np.float32), width=self.width)

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        return {"distance": of_two_rows(_distance), "pair": pair_kernel(measure, Variant(weighted=True))}


@loop
def _count_ones(words: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(words)):
        size = 0
        for word in words[row]:
            size += popcount(word)
        sizes[row] = size


@helper
def from_counts(scorer: Any, both: float, a_size: float, b_size: float, total: float) -> float:
    counts, pattern = scratch(4), address_of(COUNT_PATTERN)
    write_counts(counts, both, a_size, b_size, total)
    return call_float(scorer.pair, pattern, pattern + 32, 4, counts, 0, 0.0, 0.0, scorer.traits.similarity)


def _distance(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    words = s.left.stride // 8
    a = view(s.left.values + i * s.left.stride, np.uint64, words)
    b = view(s.right.values + j * s.right.stride, np.uint64, words)
    both = 0
    for word in range(words):
        both += popcount(a[word] & b[word])
    a_size, b_size = view(s.left.sizes + 8 * i, np.float64, 1)[0], view(s.right.sizes + 8 * j, np.float64, 1)[0]
    return from_counts(s, float(both), a_size, b_size, float(s.width))
