"""What a strategy's compiled code works with: the record of a search, and `confirm`, to which it proposes pairs.

Strategies name rows by slot, their place in the order of the search. Each left slot has a limit, above which a pair
cannot be kept. It is a distance, unless the strategy's `Limit` turns distances into values of its own.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import call_int, layout
from proxsql.compiler.jit import entry_point, inline, intrinsic

NO_NEIGHBOUR = -1
PAIR = np.dtype([("left", np.int64), ("right", np.int64), ("dist", np.float64)])
UNKNOWN = np.nan
# After `TOO_FAR`, a higher row at that distance or more would be too far as well.
KEPT, TOO_FAR, NOT_A_PAIR, UNDEFINED = range(4)

# A slot stands for `rows[first:stop]`, its row's copies, with (first, stop) in `ranges`. Without ranges, for one row.
COPIES = layout("rows ranges")
# Each slot's span of integers, ends included. Two slots can meet the conditions only if their spans overlap.
SPANS = layout("lows highs")
SEARCH = layout(
    "address confirm scorer stop left_rows right_rows limits limit_kernel "
    "plain "  # there are no copies, mask, conditions or gaps
    "self_join "  # a row is no neighbour of itself
    "skips_own_slot "  # nor is a slot proposed to itself for the sake of its copies
    "mirror "  # both sides have the same slots, and a pair is proposed once
    "k heaps heap_starts "  # a kNN search has a heap for each of `left_copies.rows`
    "ceilings "  # a slot whose k nearest are all at the `lowest` distance can only take rows below its ceiling
    "pairs capacity found flush either_way "  # a radius search lists pairs, and calls `flush` when the list is full
    "conditions allowed",  # the second is a mask of right rows
    "radius lowest tolerance exponent slack",
    left_copies=COPIES,
    right_copies=COPIES,
    left_spans=SPANS,
    right_spans=SPANS,
)


def _pointer(context: Any, builder: Any, kind: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, context.get_data_type(kind).as_pointer()), [index])


@intrinsic
def item(typing_context: Any, address: Any, dtype: Any, index: Any) -> Any:
    """One number of an array that starts at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, dtype.dtype, arguments[0], arguments[2]))

    return dtype.dtype(types.int64, dtype, types.int64), emit


@intrinsic
def put(typing_context: Any, address: Any, dtype: Any, index: Any, value: Any) -> Any:
    """Write what `item` reads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _pointer(context, builder, dtype.dtype, arguments[0], arguments[2]))
        return context.get_dummy_value()

    return types.none(types.int64, dtype, types.int64, dtype.dtype), emit


@cache
def of_integers(function: Callable[..., int], *variant: str) -> int:
    """The address of a compiled function that takes integers and gives one."""
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    return entry_point((function.__module__, function.__name__, *variant), signature, lambda: function)


@inline
def stopped(search: Any) -> bool:
    return item(search.stop, np.int64, 0) != 0


@inline
def limit_of(search: Any, a: int) -> float:
    return item(search.limits, np.float64, a)


@inline
def confirm(search: Any, a: int, b: int, dist: float) -> int:
    """Keep a pair of slots if it qualifies. Its true distance is computed here if the caller gives `UNKNOWN`."""
    return call_int(search.confirm, search.address, a, b, dist)
