"""One call of a scalar function as compiled code sees it: its columns, its options and what can be wrong with them."""

from enum import IntEnum
from typing import Any

import numpy as np

from proxsql.kernels.buffers import COLUMN, load, span
from proxsql.kernels.careful import RULE
from proxsql.kernels.jit import helper, inline
from proxsql.kernels.memory import layout, scratch, view
from proxsql.measures.model import LARGEST

ROLES = ("a", "b", "p", "w", "c", "missing")
CALL = layout(
    "batch settle loads_all packed skips square undefined",
    "found expected",
    rule=RULE,
    **dict.fromkeys(ROLES, COLUMN),
)
AT_RULE, AT_A, AT_B, AT_P, AT_W, AT_C = (CALL.fields[name][1] for name in ("rule", "a", "b", "p", "w", "c"))  # type: ignore[index]
DEFAULT_P = 2.0
_SKIP, _NULL = (int.from_bytes(word, "little") for word in (b"skip", b"null"))


class Fault(IntEnum):
    MEMORY = 0  # what a compiled function returns when it cannot allocate
    NONE = 1
    LENGTHS = 2
    WIDTH = 3
    VALUE = 4
    WEIGHT = 5
    WEIGHT_COUNT = 6
    COEFFICIENT = 7
    COEFFICIENT_COUNT = 8
    EXPONENT = 9
    MODE = 10
    INEXACT = 11
    MATRIX = 12


@helper
def exponent_of(call: Any, address: int, row: int) -> float:
    start, length = span(call.p, row)
    if length < 0:
        return DEFAULT_P
    slot = scratch(1)
    load(call.p, address + AT_P, start, 1, slot)
    return view(slot, np.float64, 1)[0]


@helper
def skip_choice(call: Any, row: int) -> int:
    """1 for 'skip', 0 for 'null' or no choice, −1 for anything else."""
    start, length = span(call.missing, row)
    word = view(call.missing.data + start, np.uint32, 1)[0] if length == 4 else 0
    return 1 if word == _SKIP else 0 if word == _NULL or length < 0 else -1


@helper
def first_below(values: np.ndarray, low: float) -> int:
    """The position of the first value that is not finite and at least `low`, or −1."""
    found = False
    for value in values:
        found |= not (low <= value) & (value <= LARGEST)
    if found:
        for i in range(len(values)):
            if not low <= values[i] <= LARGEST:
                return i
    return -1


@inline
def lowest_coefficient(call: Any) -> float:
    return -LARGEST if call.square else 5e-324
