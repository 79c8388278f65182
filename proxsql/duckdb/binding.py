"""The bind callback: it reads a call's argument types, compiles the kernels they need, and hands DuckDB the plan."""

import ctypes
from typing import NamedTuple

import numpy as np

from proxsql.columns.describe import accepts
from proxsql.duckdb import chunk
from proxsql.duckdb.bridge import compare_in_python, message_for
from proxsql.duckdb.capi import Handle, TypeId, api
from proxsql.errors import ProxsqlError
from proxsql.kernels.buffers import BYTE_STRINGS, COLUMN, element_fields
from proxsql.kernels.memory import Record
from proxsql.kernels.rowwise import call_for, compare_rows_address
from proxsql.measures import registry
from proxsql.measures.model import Function
from proxsql.scalar import roles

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
_LITERALS = {TypeId.STRING_LITERAL: TypeId.VARCHAR, TypeId.INTEGER_LITERAL: TypeId.INTEGER}


class _Argument(NamedTuple):
    sort: str  # as `roles` takes it
    element: str | None = None  # None if no loader reads it
    type_id: int = 0
    scale: int = 0


def _argument(kind: int) -> _Argument:
    type_id = api.get_type_id(kind)
    type_id = _LITERALS.get(type_id, type_id)
    if type_id == TypeId.NULL:
        return _Argument("null")
    if type_id in (TypeId.LIST, TypeId.ARRAY):
        child = api.list_type_child_type(kind) if type_id == TypeId.LIST else api.array_type_child_type(kind)
        with api.owning(child, "logical_type"):
            item = _argument(child)
        return item._replace(sort="vector") if item.sort == "number" else _Argument("other")
    if type_id in _STRINGS:
        return _Argument("text" if type_id == TypeId.VARCHAR else "packed", _STRINGS[type_id], type_id)
    if type_id == TypeId.DECIMAL:
        return _Argument("number", ELEMENTS[api.decimal_internal_type(kind)], type_id, api.decimal_scale(kind))
    return _Argument("number", ELEMENTS[type_id], type_id) if type_id in ELEMENTS else _Argument("other")


def _is_compiled(function: Function, arguments: dict[str, _Argument]) -> bool:
    """Whether the compiled loop can take these arguments; anything doubtful is left to the Arrow code."""
    measure, a, b = function.measure, arguments["a"], arguments["b"]
    return (
        all(each.element is not None for each in arguments.values())
        and all(each.sort != "number" and accepts(measure, each.element or "") for each in (a, b))
        and (a.sort == "text") == (b.sort == "text")
        and all(arguments[role].sort == "vector" for role in ("w", "c") if role in arguments)
        and ("p" not in arguments or arguments["p"].type_id != TypeId.BOOLEAN)
        and ("w" not in arguments or measure.weighted)
        and not (measure.coefficients and measure.coefficients.square)
    )


def _plan(function: Function, arguments: tuple[_Argument, ...]) -> Record:
    plan = Record(chunk.PLAN, in_python=ctypes.cast(compare_in_python, ctypes.c_void_p).value)
    try:
        order = roles(function, [argument.sort for argument in arguments])
    except ProxsqlError:
        return plan
    by_role = {role: argument for role, argument in zip(order, arguments, strict=True) if role}
    if _is_compiled(function, by_role):
        elements = {role: str(argument.element) for role, argument in by_role.items()}
        call = call_for(function, elements)
        for role, element in elements.items():
            is_label = role in "ab" and function.measure.family == "position"
            exact = is_label and element not in ("float32", "float64", *BYTE_STRINGS)
            call.update(**{role: Record(COLUMN, **element_fields(element, by_role[role].scale), exact=exact)})
        table = [(chunk.OFFSETS.get(role or "", -1), each.type_id) for role, each in zip(order, arguments, strict=True)]
        plan.update(call=call, compare_rows=compare_rows_address(), arguments=np.array(table, np.int64))
    return plan


_plans: dict[tuple[Function, tuple[_Argument, ...]], Record] = {}  # never emptied: prepared statements point into it


@ctypes.CFUNCTYPE(None, Handle)
def bind(info: int) -> None:
    try:
        arguments = []
        for index in range(api.scalar_function_bind_get_argument_count(info)):
            with (
                api.owning(api.scalar_function_bind_get_argument(info, index), "expression") as expression,
                api.owning(api.expression_return_type(expression), "logical_type") as kind,
            ):
                arguments.append(_argument(kind))
        function = registry.function(ctypes.string_at(api.scalar_function_bind_get_extra_info(info)).decode())
        key = (function, tuple(arguments))
        plan = _plans.get(key) or _plans.setdefault(key, _plan(*key))
        api.scalar_function_set_bind_data(info, plan.address, None)
        api.scalar_function_set_bind_data_copy(info, chunk.copy_plan_address())
    except BaseException as error:
        api.scalar_function_bind_set_error(info, message_for(error))
