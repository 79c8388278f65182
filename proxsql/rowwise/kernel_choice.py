"""Choosing the kernels that a scalar function needs for its arguments' element types."""

from functools import cache

from numba import types

from proxsql.columns.buffers import PACKED
from proxsql.compiler.addresses import Record
from proxsql.compiler.jit import entry_point
from proxsql.compiler.simd.batches import batch_kernel
from proxsql.compiler.simd.pairs import ELEMENTS, Variant, pair_kernel
from proxsql.encodings.registry import encoding_of
from proxsql.maths.model import Fold, Function, Loop
from proxsql.rows.slow_path import traits_of
from proxsql.rowwise.arguments import CALL
from proxsql.rowwise.unusual_rows import compare_unusual_row


def call_for(function: Function, elements: dict[str, str]) -> Record:
    """A call with its kernels compiled for the element type of each argument, and its columns still to be filled."""
    return _blank_call(function, tuple(elements.items())).copy()


@cache
def _blank_call(function: Function, element_of_role: tuple[tuple[str, str], ...]) -> Record:
    measure, elements = function.measure, dict(element_of_role)
    packed = elements.get("a") in PACKED and elements.get("b") in PACKED and "w" not in elements
    loads_all = measure.prepare is not None or isinstance(measure.maths, Loop)
    a, b = (elements[role] if elements[role] in ELEMENTS and not loads_all else "float64" for role in "ab")
    variant = Variant(a, b, weighted=packed or "w" in elements)
    return Record(
        CALL,
        traits=traits_of(measure, weighted="w" in elements, similarity=function.similarity),
        batch=batch_kernel(measure, variant) if isinstance(measure.maths, Fold) else 0,
        pair=0 if isinstance(measure.maths, Fold) else pair_kernel(measure, variant),
        compare_unusual_row=entry_point(
            ("compare_unusual_row",), types.int64(*[types.int64] * 3), lambda: compare_unusual_row
        ),
        loads_all=loads_all,
        packed=packed,
        skips=encoding_of(measure).always_skips,
        square=measure.coefficients is not None and measure.coefficients.square,
    )
