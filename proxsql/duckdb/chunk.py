"""The compiled callback that DuckDB runs for each chunk: it finds the chunk's buffers and calls the row-wise loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from proxsql.duckdb.capi import TypeId, symbol
from proxsql.kernels.buffers import COLUMN, Layout
from proxsql.kernels.jit import entry_point, helper
from proxsql.kernels.memory import address_of, call_int, layout, scratch, view
from proxsql.kernels.rowwise import CALL, ROLES, Fault

# `arguments` has two entries for each SQL argument: its column's offset in the call (−1 to ignore it), and its
# element's type. Without `compare_rows`, every chunk goes to `in_python`.
PLAN = layout("compare_rows in_python arguments", call=CALL)
_CALL_OFFSET = PLAN.fields["call"][1]  # type: ignore[index]
_CALL_WORDS = CALL.itemsize // 8
OFFSETS = {role: CALL.fields[role][1] for role in ROLES}  # type: ignore[index]


def _external(name: str, result: Any = types.int64) -> Any:
    return types.ExternalFunction(symbol(name), result(types.int64))


_bind_data = _external("scalar_function_get_bind_data")
_chunk_size = _external("data_chunk_get_size")
_column_count = _external("data_chunk_get_column_count")
_vector = types.ExternalFunction(symbol("data_chunk_get_vector"), types.int64(types.int64, types.int64))
_type_of = _external("vector_get_column_type")
_type_id = _external("get_type_id", types.int32)
_array_size = _external("array_type_array_size")
_destroy_type = _external("destroy_logical_type", types.void)
_data = _external("vector_get_data")
_validity = _external("vector_get_validity")
_make_validity_writable = _external("vector_ensure_validity_writable", types.void)
_list_child = _external("list_vector_get_child")
_list_size = _external("list_vector_get_size")
_array_child = _external("array_vector_get_child")


@helper
def _shape(vector: int) -> tuple[int, int]:
    """A vector's type, and its width if it is an ARRAY."""
    slot = scratch(1)
    handle = view(slot, np.int64, 1)
    handle[0] = _type_of(vector)
    kind = np.int64(_type_id(handle[0]))
    width = _array_size(handle[0]) if kind == TypeId.ARRAY else 1
    _destroy_type(slot)
    return kind, width


@helper
def _find_buffers(column: Any, vector: int, count: int, element: int) -> bool:
    """Fill in the column; False if the vector is not of the type that its loader was chosen for."""
    kind, column.width = _shape(vector)
    column.valid, column.step, column.layout = _validity(vector), 1, Layout.FIXED.value
    if kind == TypeId.LIST or kind == TypeId.ARRAY:
        child = _list_child(vector) if kind == TypeId.LIST else _array_child(vector)
        column.data, column.item_valid, column.size = _data(child), _validity(child), count * column.width
        if kind == TypeId.LIST:
            column.layout, column.rows, column.size = Layout.ENTRIES.value, _data(vector), _list_size(vector)
        return _shape(child)[0] == element
    if kind == TypeId.VARCHAR or kind == TypeId.BLOB or kind == TypeId.BIT:
        column.layout, column.rows = Layout.STRINGS.value, _data(vector)
    else:
        column.data, column.size = _data(vector), count
    return kind == element


@helper
def _compare(plan_address: int, chunk: int, out: np.ndarray) -> bool:
    plan = view(plan_address, PLAN, 1)[0]
    call = scratch(_CALL_WORDS)  # each thread fills its own copy
    for word in range(_CALL_WORDS):
        view(call, np.int64, _CALL_WORDS)[word] = view(plan_address + _CALL_OFFSET, np.int64, _CALL_WORDS)[word]
    for index in range(_column_count(chunk)):
        argument = view(plan.arguments + 16 * index, np.int64, 2)
        if argument[0] >= 0 and not _find_buffers(
            view(call + argument[0], COLUMN, 1)[0], _vector(chunk, index), len(out), argument[1]
        ):
            return False
    return call_int(plan.compare_rows, call, len(out), address_of(out)) == Fault.NONE


def _execute(info: int, chunk: int, result: int) -> None:
    plan_address = _bind_data(info)
    plan = view(plan_address, PLAN, 1)[0]
    out = view(_data(result), np.float64, _chunk_size(chunk))
    if plan.compare_rows == 0 or not _compare(plan_address, chunk, out):
        call_int(plan.in_python, info, chunk, address_of(out))  # which also words any error
    undefined = False
    for value in out:
        undefined |= value != value
    if undefined:
        _make_validity_writable(result)
        valid = view(_validity(result), np.uint8, (len(out) + 7) >> 3)
        for row in range(len(out)):
            if out[row] != out[row]:
                valid[row >> 3] &= ~(1 << (row & 7))


def _same(plan_address: int) -> int:
    return plan_address


def _address(function: Callable[..., Any], signature: Any) -> int:
    return entry_point((function.__name__,), signature, lambda: function)


def execute_address() -> int:
    return _address(_execute, types.void(types.int64, types.int64, types.int64))


def copy_plan_address() -> int:
    """Plans last as long as the process, so a copy is the plan itself."""
    return _address(_same, types.int64(types.int64))
