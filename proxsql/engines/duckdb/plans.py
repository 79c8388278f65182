"""Plans: the kernels that a function needs for one list of argument types, compiled when it first meets them."""

import ctypes
import threading
from functools import cache
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.engines.duckdb import chunk
from proxsql.engines.duckdb.bridge import compare_in_python, message_for
from proxsql.engines.duckdb.capi import Handle, TypeId
from proxsql.errors import ProxsqlError
from proxsql.maths import registry
from proxsql.maths.model import Function
from proxsql.rowwise.arguments import OFFSETS
from proxsql.rowwise.compiled_loops import ArgumentType, compiled_loop
from proxsql.rowwise.scalar import roles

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


def _argument(word: int) -> ArgumentType:
    type_id, scale, depth = word & 0xFF, word >> 8 & 0xFF, word >> 16
    if type_id in ELEMENTS and depth <= 2:
        return ArgumentType(("number", "vector", "matrix")[depth], ELEMENTS[TypeId(type_id)], scale)
    if type_id in _STRINGS and not depth:
        return ArgumentType("text" if type_id == TypeId.VARCHAR else "packed", _STRINGS[TypeId(type_id)])
    return ArgumentType("null" if type_id == TypeId.NULL and not depth else "other")


def _plan(function: Function, words: np.ndarray) -> Record:
    plan, arguments = Record(chunk.PLAN, count=len(words), types=words), list(map(_argument, words.tolist()))
    try:
        order = roles(function, [argument.sort for argument in arguments])
    except ProxsqlError:
        return plan
    by_role = {role: argument for role, argument in zip(order, arguments, strict=True) if role}
    if loop := compiled_loop(function, by_role):
        offsets = np.array([OFFSETS.get(role or "", -1) for role in order], np.int64)
        plan.update(call=loop[0], compare_rows=loop[1], offsets=offsets)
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
