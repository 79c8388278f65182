"""Users' own measures."""

import ctypes
import inspect
import math
import re
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numba
import numpy as np
from numba import types

from proxsql.compiler.simd.lanes import Lanes, aligned
from proxsql.encodings.options import choice
from proxsql.engines.duckdb.connection import add_everywhere
from proxsql.errors import ProxsqlError, blame, defer
from proxsql.maths import registry
from proxsql.maths.binary import ZERO_OR_ONE, over_counts
from proxsql.maths.model import Fold, Loop, Maths, Measure
from proxsql.maths.model import similarity as similarity_ratio

# <name>_dist is a DuckDB function or one of proxsql's macros.
_RESERVED = ("cume", "explain", "nominal", "ordinal", "symmetric_binary", "asymmetric_binary")
_FAMILIES = {"numbers": "numeric", "text": "text", "series": "series"}
_ROW = types.Array(types.float64, 1, "C", readonly=True)  # it may be the user's own memory


def measure(
    function: Maths | None = None,
    *,
    name: str | None = None,
    input: Literal["numbers", "text", "series"] = "numbers",
    per_coordinate: bool = False,
    finish: Maths | None = None,
    similarity: bool = False,
    symmetric: bool = False,
    metric: bool = False,
    replace: bool = False,
) -> Any:
    """Compile a function into a measure that works by name in SQL, Polars and every table function.

    The function takes two float64 rows `(a, b)`, or the four binary counts `(q, r, s, t)`. With `input="series"` the
    rows' lengths may differ, and with `input="text"` they are strings. With `per_coordinate` it takes two numbers
    `(x, y)`; their terms are summed, with weights, and passed to `finish`. It returns a distance, or with `similarity`
    a similarity whose distance is 1 minus it. Declaring it `symmetric` (or a `metric`) halves the work of a self-join.
    `replace` allows a new definition of one of your own measures.

    >>> import numpy as np, proxsql
    >>> @proxsql.measure(metric=True, replace=True)
    ... def largest_gap(a, b):
    ...     return np.abs(a - b).max()
    >>> proxsql.matrix(np.array([[0, 0], [3, 4]]), measure="largest_gap", condensed=True)
    array([4.])
    """

    def declare(function: Maths) -> Maths:
        with blame("measure"):
            chosen = str(name or getattr(function, "__name__", "")).lower().removesuffix("_dist")
            _check_name(chosen, replace)
            declared = registry.declare(
                build(function, chosen, input, per_coordinate, finish, similarity, symmetric, metric)
            )
        add_everywhere(declared)
        return function

    return declare if function is None else declare(function)


def _check_name(name: str, may_replace: bool) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ProxsqlError(f"{name!r} cannot name a SQL function; pass name= with letters, digits and underscores")
    existing = registry.find(name)
    if name in _RESERVED or (existing and existing.built_in):
        raise ProxsqlError(f"the name {name!r} belongs to a built-in function; choose another")
    if existing and not may_replace:
        raise ProxsqlError(f"there is already a measure named {name!r}; choose another name, or pass replace=True")


def build(
    function: Maths,
    name: str,
    input: str,
    per_coordinate: bool,
    finish: Maths | None,
    similarity: bool,
    symmetric: bool,
    metric: bool,
) -> Measure:
    """The compiled measure, not yet in the registry."""
    arity, input = len(inspect.signature(function).parameters), choice("input", input, tuple(_FAMILIES))
    if input != "numbers" and (per_coordinate or arity != 2):
        raise ProxsqlError(f"a measure of {input} takes two whole rows (a, b), whose lengths may differ")
    if arity not in ((2,) if per_coordinate else (2, 4)):
        raise ProxsqlError(f"{name} takes {arity} arguments; a measure takes (a, b), (x, y) or (q, r, s, t)")
    if finish is not None and not per_coordinate:
        raise ProxsqlError("finish applies to a sum of terms; pass per_coordinate=True")
    compiler = _Compiler(name)

    def oriented(value: Any) -> Any:
        return similarity_ratio(value, 1.0) if similarity else value

    declared = Measure(
        name,
        _FAMILIES[input],
        (inspect.getdoc(function) or "a user's measure").partition("\n")[0],
        Loop(compiler.on_rows(function, input), similarity) if arity == 2 and not per_coordinate else Fold(max),
        low=0.0 if metric else -math.inf,
        has_similarity=similarity,
        metric=metric,
        symmetric=symmetric or metric,
        zero_on_copy=metric,
        recipe=partial(build, function, name, input, per_coordinate, finish, similarity, symmetric, metric),
    )
    if arity == 4:
        formula = compiler.on_numbers(function, 4)
        fold = over_counts(lambda *counts: oriented(formula(*counts)))
        return replace(declared, family="binary", maths=fold, domain=ZERO_OR_ONE, weighted=True)
    if per_coordinate:
        last = compiler.on_numbers(finish, 1) if finish else lambda total: total
        fold = Fold(
            compiler.on_numbers(function, 2), lambda total: oriented(last(total)), plain_sum=True, hides_nan=True
        )
        return replace(declared, maths=fold, weighted=True, additive=int(finish is None and not similarity))
    return declared


class _Compiler:
    """Compiles a measure's functions. No exception can leave a kernel, so one is deferred."""

    def __init__(self, name: str) -> None:
        message = f"the measure {name} raised an exception; call it on your rows in Python to see why"
        self._name, self._report = name, ctypes.CFUNCTYPE(None)(lambda: defer(ProxsqlError(message)))

    def _guarded(self, function: Maths, *parameters: Any) -> Maths:
        try:
            plain = getattr(function, "py_func", function)
            compiled = numba.njit(types.float64(*parameters), boundscheck=True, error_model="numpy")(plain)
        except Exception as error:
            reason = "\n".join(line for line in re.sub(r"\x1b\[\d+m", "", str(error)).splitlines()[:12] if line.strip())
            raise ProxsqlError(
                f"{self._name} cannot be compiled; it must return one number, leave its arguments unchanged, and use "
                f"only the Python and NumPy that Numba supports. Numba says:\n{reason}"
            ) from None
        report = self._report

        @numba.njit
        def guarded(arguments: Any) -> float:
            try:
                return compiled(*arguments)
            except Exception:
                report()
                return np.nan

        return guarded

    def on_rows(self, function: Maths, input: str) -> Maths:
        row = types.unicode_type if input == "text" else _ROW
        guarded = self._guarded(function, row, row)
        return lambda a, b, unused: guarded((a, b))

    def on_numbers(self, function: Maths, arity: int) -> Maths:
        """The function for traced lanes or NumPy arrays, applied to one number at a time."""
        guarded = self._guarded(function, *[types.float64] * arity)
        packed = types.UniTuple(types.float64, arity)

        def one(arguments: Any) -> float:
            return guarded(arguments)

        def apply(*values: Any) -> Any:
            if not any(isinstance(value, Lanes) for value in values):
                return np.vectorize(lambda *numbers: guarded(tuple(map(float, numbers))), otypes=[float])(*values)
            first, *rest = aligned(*values)
            builder, context = first.builder, first.builder.numba_context

            def call(*numbers: Any) -> Any:
                return context.compile_internal(
                    builder, one, types.float64(packed), [context.make_tuple(builder, packed, numbers)]
                )

            return first.by_lane(call, *rest)

        return apply
