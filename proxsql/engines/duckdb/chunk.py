"""The compiled callback that DuckDB runs for each chunk: it finds the chunk's buffers and calls the row-wise loop."""

from typing import Any

import numpy as np
from numba import types

from proxsql.columns.buffers import COLUMN, Layout, span
from proxsql.columns.faults import Fault
from proxsql.compiler.addresses import address_of, call_int, layout, scratch, view
from proxsql.compiler.jit import entry_point, helper
from proxsql.engines.duckdb.capi import TypeId, symbol
from proxsql.rowwise.arguments import CALL

# What DuckDB hands back for a function: its name, its chain of plans, and two Python callbacks.
FUNCTION = layout("name plans add_plan in_python")
# A plan serves one list of argument types. `offsets` gives each argument's column in the call, or −1 to ignore it.
# Without `compare_rows`, its chunks go to Python.
PLAN = layout("next count types offsets compare_rows", call=CALL)
_CALL_OFFSET = PLAN.fields["call"][1]  # type: ignore[index]
_CALL_WORDS = CALL.itemsize // 8
_MOST_ARGUMENTS = 8
_MOST_ROWS = 2048
_ENTRY_WORDS = 2 * _MOST_ROWS


def _external(name: str, result: Any = types.int64) -> Any:
    return types.ExternalFunction(symbol(name), result(types.int64))


_extra_info = _external("scalar_function_get_extra_info")
_chunk_size = _external("data_chunk_get_size")
_column_count = _external("data_chunk_get_column_count")
_vector: Any = types.ExternalFunction(symbol("data_chunk_get_vector"), types.int64(types.int64, types.int64))
_type_of = _external("vector_get_column_type")
_type_id = _external("get_type_id", types.int32)
_decimal_scale = _external("decimal_scale", types.uint8)
_decimal_storage = _external("decimal_internal_type", types.int32)
_array_size = _external("array_type_array_size")
_destroy_type = _external("destroy_logical_type", types.void)
_data = _external("vector_get_data")
_validity = _external("vector_get_validity")
_make_validity_writable = _external("vector_ensure_validity_writable", types.void)
_list_child = _external("list_vector_get_child")
_list_size = _external("list_vector_get_size")
_array_child = _external("array_vector_get_child")


@helper
def _type(vector: int) -> tuple[Any, Any, Any, Any]:
    """A vector's type, the type that stores it, a DECIMAL's scale and an ARRAY's width."""
    slot = scratch(1)
    handle = view(slot, np.int64, 1)
    handle[0] = _type_of(vector)
    kind = storage = np.int64(_type_id(handle[0]))
    scale, width = np.int64(0), _array_size(handle[0]) if kind == TypeId.ARRAY else 1
    if kind == TypeId.DECIMAL:
        storage, scale = np.int64(_decimal_storage(handle[0])), np.int64(_decimal_scale(handle[0]))
    _destroy_type(slot)
    return kind, storage, scale, width


@helper
def _child(vector: int, kind: int) -> int:
    return _list_child(vector) if kind == TypeId.LIST else _array_child(vector) if kind == TypeId.ARRAY else 0


@helper
def _type_word(vector: int) -> int:
    """The element's storage type in the low byte, then its scale, then how many lists deep it lies."""
    depth = 0
    while True:
        kind, storage, scale, _ = _type(vector)
        vector = _child(vector, kind)
        if not vector:
            return storage | scale << 8 | depth << 16
        depth += 1


@helper
def _find_plan(function: Any, chunk: int) -> int:
    """Types are read here and not when the query is bound, where DuckDB cannot show an argument with a subquery."""
    count, words = _column_count(chunk), scratch(_MOST_ARGUMENTS)
    if count > _MOST_ARGUMENTS:
        return 0
    found = view(words, np.int64, count)
    for index in range(count):
        found[index] = _type_word(_vector(chunk, index))
    address = function.plans
    while address:
        plan = view(address, PLAN, 1)[0]
        same = plan.count == count
        for index in range(count):
            same = same and view(plan.types, np.int64, count)[index] == found[index]
        if same:
            return address
        address = plan.next
    return call_int(function.add_plan, function.name, words, count)


@helper
def _find_buffers(column: Any, vector: int, count: int) -> int:
    """Fill in the column, and return the vector of its elements if it is a list."""
    kind, _, _, column.width = _type(vector)
    column.valid, column.step, column.layout = _validity(vector), 1, Layout.FIXED.value
    child = _child(vector, kind)
    column.data, column.size = _data(child or vector), count * column.width
    if child:
        column.item_valid = _validity(child)
    if kind == TypeId.LIST:
        column.layout, column.rows, column.size = Layout.ENTRIES.value, _data(vector), _list_size(vector)
    elif kind == TypeId.VARCHAR or kind == TypeId.BLOB or kind == TypeId.BIT:
        column.layout, column.rows, column.data = Layout.STRINGS.value, column.data, 0
    return child


@helper
def _flatten(column: Any, lines: int, count: int, entries: int) -> bool:
    """Make a column of square matrices one of flat lists; False unless each one's lines lie one after another."""
    inner = view(scratch(_CALL_WORDS), COLUMN, 1)[0]
    inner.valid_offset = inner.offset = 0
    _find_buffers(inner, lines, column.size)
    flat, checked = view(entries, np.int64, 2 * count), (0, 0)
    for row in range(count):
        first, size = span(column, row)
        start = span(inner, first)[0] if size > 0 else 0
        for line in range(size if (first, size) != checked else 0):
            if span(inner, first + line) != (start + line * size, size):
                return False
        flat[2 * row], flat[2 * row + 1], checked = start, size * size, (first, size)
    column.layout, column.rows = Layout.ENTRIES.value, entries
    column.data, column.item_valid, column.size = inner.data, inner.item_valid, inner.size
    return True


@helper
def _compare(plan_address: int, chunk: int, out: np.ndarray) -> bool:
    plan = view(plan_address, PLAN, 1)[0]
    if not plan.compare_rows:
        return False
    call = scratch(_CALL_WORDS)  # each thread fills its own copy
    for word in range(_CALL_WORDS):
        view(call, np.int64, _CALL_WORDS)[word] = view(plan_address + _CALL_OFFSET, np.int64, _CALL_WORDS)[word]
    for index, offset in enumerate(view(plan.offsets, np.int64, plan.count)):
        if offset >= 0:
            column = view(call + offset, COLUMN, 1)[0]
            child = _find_buffers(column, _vector(chunk, index), len(out))
            is_matrix = view(plan.types, np.int64, plan.count)[index] >> 16 > 1
            if is_matrix and not (len(out) <= _MOST_ROWS and _flatten(column, child, len(out), scratch(_ENTRY_WORDS))):
                return False
    return call_int(plan.compare_rows, call, len(out), address_of(out)) == Fault.NONE


def _execute(info: int, chunk: int, result: int) -> None:
    function = view(_extra_info(info), FUNCTION, 1)[0]
    out, plan = view(_data(result), np.float64, _chunk_size(chunk)), _find_plan(function, chunk)
    if plan == 0 or not _compare(plan, chunk, out):
        call_int(function.in_python, function.name, info, chunk, address_of(out))  # which also words any error
    undefined = False
    for value in out:
        undefined |= value != value
    if undefined:
        _make_validity_writable(result)
        valid = view(_validity(result), np.uint8, (len(out) + 7) >> 3)
        for row in range(len(out)):
            if out[row] != out[row]:
                valid[row >> 3] &= ~(1 << (row & 7))


def execute_address() -> int:
    return entry_point(("execute",), types.void(types.int64, types.int64, types.int64), lambda: _execute)
