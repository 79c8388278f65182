"""Plans: the kernels that a function needs for one list of argument types, compiled when it first meets them."""

import ctypes
import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from proxsql.columns.buffers import COLUMN, element_fields
from proxsql.compiler.addresses import Record
from proxsql.encodings.registry import encoding_of
from proxsql.encodings.text import Text
from proxsql.engines.duckdb import chunk
from proxsql.engines.duckdb.bridge import compare_in_python, message_for
from proxsql.engines.duckdb.capi import Handle, TypeId
from proxsql.errors import ProxsqlError
from proxsql.maths import registry
from proxsql.maths.model import Function
from proxsql.rowwise.kernel_choice import call_for
from proxsql.rowwise.loop import compare_rows_address
from proxsql.rowwise.scalar import roles
from proxsql.rowwise.text import text_loop

ELEMENTS = {
    TypeId.BOOLEAN: "uint8",
    TypeId.TINYINT: "int8",
    TypeId.SMALLINT: "int16",
    TypeId.INTEGER: "int32",
    TypeId.BIGINT: "int64",
    TypeId.UTINYINT: "uint8",
    TypeId.USMALLINT: "uint16",
    TypeId.UINTEGER: "uint32",
    TypeId.UBIGINT: "uint64",
    TypeId.HUGEINT: "int128",
    TypeId.UHUGEINT: "uint128",
    TypeId.FLOAT: "float32",
    TypeId.DOUBLE: "float64",
}
_STRINGS = {TypeId.VARCHAR: "text", TypeId.BLOB: "blob", TypeId.BIT: "bit"}


class _Argument(NamedTuple):
    sort: str  # as `roles` takes it
    element: str | None = None  # None if no loader reads it
    scale: int = 0


def _argument(word: int) -> _Argument:
    type_id, scale, depth = word & 0xFF, word >> 8 & 0xFF, word >> 16
    if type_id in ELEMENTS and depth <= 2:
        return _Argument(("number", "vector", "matrix")[depth], ELEMENTS[TypeId(type_id)], scale)
    if type_id in _STRINGS and not depth:
        return _Argument("text" if type_id == TypeId.VARCHAR else "packed", _STRINGS[TypeId(type_id)])
    return _Argument("null" if type_id == TypeId.NULL and not depth else "other")


def _is_compiled(function: Function, arguments: dict[str, _Argument]) -> bool:
    """Whether the compiled loop can take these arguments; anything doubtful is left to the Arrow code."""
    measure, a, b = function.measure, arguments["a"], arguments["b"]
    square = measure.coefficients is not None and measure.coefficients.square
    options = {"w": ["vector"], "spread": ["vector", "matrix"] if square else ["vector"]}
    return (
        all(each.element is not None for each in arguments.values())
        and all(
            each.sort not in ("number", "matrix") and encoding_of(measure).reads_in_place(each.element or "")
            for each in (a, b)
        )
        and (a.sort == "text") == (b.sort == "text")
        and all(arguments[role].sort in sorts for role, sorts in options.items() if role in arguments)
        and ("w" not in arguments or measure.weighted)
    )


def _plan(function: Function, words: np.ndarray) -> Record:
    plan, arguments = Record(chunk.PLAN, count=len(words), types=words), list(map(_argument, words.tolist()))
    try:
        order = roles(function, [argument.sort for argument in arguments])
    except ProxsqlError:
        return plan
    by_role = {role: argument for role, argument in zip(order, arguments, strict=True) if role}
    offsets = np.array([chunk.OFFSETS.get(role or "", -1) for role in order], np.int64)
    if encoding_of(function.measure) is Text:
        if all(argument.sort == "text" for argument in by_role.values()):
            call, address = text_loop(function)
            plan.update(call=call, compare_rows=address, offsets=offsets)
    elif _is_compiled(function, by_role):
        elements = {role: str(argument.element) for role, argument in by_role.items()}
        call = call_for(function, {role: "decimal" if by_role[role].scale else name for role, name in elements.items()})
        for role, element in elements.items():
            is_label = role in "ab" and encoding_of(function.measure).holds_labels
            call.update(**{role: Record(COLUMN, **element_fields(element, by_role[role].scale, is_label))})
        plan.update(call=call, compare_rows=compare_rows_address(), offsets=offsets)
    return plan


_plans: dict[tuple[bytes, bytes], Record] = {}  # compiled code points into it for as long as the process runs
_linking = threading.Lock()


@ctypes.CFUNCTYPE(Handle, ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64), Handle)
def _add_plan(name: bytes, types: Any, count: int) -> int:
    try:
        words = np.array(types[:count], np.int64)
        plan = _plan(registry.function(name.decode()), words)
    except BaseException as error:
        message_for(error)
        return 0  # the chunk goes to Python, where an error can be reported
    with _linking:
        if _plans.setdefault((name, words.tobytes()), plan) is plan:
            record = function_record(name.decode())
            plan.update(next=record.value["plans"])
            record.update(plans=plan.address)
    return _plans[name, words.tobytes()].address


@cache
def function_record(name: str) -> Record:
    callbacks = {"add_plan": _add_plan, "in_python": compare_in_python}
    addresses = {field: ctypes.cast(callback, ctypes.c_void_p).value for field, callback in callbacks.items()}
    return Record(chunk.FUNCTION, name=np.frombuffer(name.encode() + b"\0", np.uint8), **addresses)
