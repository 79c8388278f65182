"""One call of a scalar function as compiled code sees it: its columns, its options and what can be wrong with them."""

import ctypes
from typing import Any

import numpy as np

from proxsql.columns.buffers import COLUMN, load, span
from proxsql.compiler.addresses import Record, layout, scratch, view
from proxsql.compiler.jit import helper, inline
from proxsql.maths.model import DEFAULT_P, LARGEST
from proxsql.rows.slow_path import TRAITS

ROLES = ("a", "b", "p", "w", "spread", "missing")
CALL = layout(
    "batch pair compare_unusual_row loads_all packed skips square undefined",
    "found expected",
    traits=TRAITS,
    **dict.fromkeys(ROLES, COLUMN),
)
OFFSETS = {name: CALL.fields[name][1] for name in ("traits", *ROLES)}  # type: ignore[index]
AT_TRAITS, AT_A, AT_B, AT_P, AT_W, AT_SPREAD = (OFFSETS[name] for name in ("traits", "a", "b", "p", "w", "spread"))
_SKIP, _NULL = (int.from_bytes(word, "little") for word in (b"skip", b"null"))
_LOOP = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


def run_loop(address: int, call: Record, out: np.ndarray) -> int:
    """Call a compiled `(call, count, out)` from Python."""
    return _LOOP(address)(call.address, len(out), out.ctypes.data)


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
