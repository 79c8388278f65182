"""The counts q, r, s and t of packed bits.

A binary measure's weighted kernel turns counts into its answer: the rows (1,1,0,0) and (1,0,1,0), weighted by q, r, s
and t, have exactly those counts.
"""

import numpy as np

from proxsql.compiler.addresses import popcount, view
from proxsql.compiler.jit import helper, inline

COUNT_PATTERN = np.array([1.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0])


@inline
def write_counts(out: int, both: float, a_size: float, b_size: float, total: float) -> None:
    counts = view(out, np.float64, 4)
    counts[0], counts[1], counts[2], counts[3] = both, a_size - both, b_size - both, total - a_size - b_size + both


@helper
def count_bytes(a: int, b: int, size: int, padding: int, out: int) -> None:
    """Count two strings of `size` bytes whose first `padding` bits are ones that do not belong to them."""
    both = a_size = b_size = -padding
    a_words, b_words = view(a, np.uint64, size >> 3), view(b, np.uint64, size >> 3)
    for i in range(size >> 3):
        both += popcount(a_words[i] & b_words[i])
        a_size += popcount(a_words[i])
        b_size += popcount(b_words[i])
    for i in range(size & ~7, size):
        x, y = np.uint64(view(a, np.uint8, size)[i]), np.uint64(view(b, np.uint8, size)[i])
        both += popcount(x & y)
        a_size += popcount(x)
        b_size += popcount(y)
    write_counts(out, float(both), float(a_size), float(b_size), float(8 * size - padding))
