"""DuckDB's stable C extension API, through ctypes."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import llvmlite.binding

VERSION = b"v1.5.6"
Handle = ctypes.c_uint64

# Each function's place in the API's table, and its result where that is not pointer-sized.
_FUNCTIONS: dict[str, Any] = {
    "open_ext": (1, ctypes.c_int),
    "connect": (3, ctypes.c_int),
    "disconnect": 6,
    "create_config": (8, ctypes.c_int),
    "set_config": (11, ctypes.c_int),
    "destroy_config": 12,
    "create_logical_type": 156,
    "create_list_type": 159,
    "get_type_id": (166, ctypes.c_int),
    "decimal_scale": (168, ctypes.c_uint8),
    "decimal_internal_type": (169, ctypes.c_int),
    "array_type_array_size": 175,
    "destroy_logical_type": 184,
    "data_chunk_get_column_count": 189,
    "data_chunk_get_vector": 190,
    "data_chunk_get_size": 191,
    "vector_get_column_type": 193,
    "vector_get_data": 194,
    "vector_get_validity": 195,
    "vector_ensure_validity_writable": 196,
    "list_vector_get_child": 199,
    "list_vector_get_size": 200,
    "array_vector_get_child": 204,
    "create_scalar_function": 209,
    "destroy_scalar_function": 210,
    "scalar_function_set_name": 211,
    "scalar_function_set_varargs": 212,
    "scalar_function_set_special_handling": 213,
    "scalar_function_add_parameter": 215,
    "scalar_function_set_return_type": 216,
    "scalar_function_set_extra_info": 217,
    "scalar_function_set_function": 218,
    "scalar_function_get_extra_info": 220,
    "scalar_function_set_error": 221,
    "create_scalar_function_set": 222,
    "destroy_scalar_function_set": 223,
    "add_scalar_function_to_set": (224, ctypes.c_int),
    "register_scalar_function_set": (225, ctypes.c_int),
    "to_arrow_schema": 411,
    "data_chunk_to_arrow": 412,
    "destroy_error_data": 469,
    "error_data_message": (471, ctypes.c_char_p),
    "connection_get_arrow_options": 504,
}


class TypeId(IntEnum):
    BOOLEAN = 1
    TINYINT = 2
    SMALLINT = 3
    INTEGER = 4
    BIGINT = 5
    UTINYINT = 6
    USMALLINT = 7
    UINTEGER = 8
    UBIGINT = 9
    FLOAT = 10
    DOUBLE = 11
    HUGEINT = 16
    VARCHAR = 17
    BLOB = 18
    DECIMAL = 19
    LIST = 24
    BIT = 29
    UHUGEINT = 32
    ARRAY = 33
    ANY = 34
    NULL = 36


def symbol(name: str) -> str:
    """The name under which compiled code finds an API function."""
    return f"proxsql_duckdb_{name}"


class Api:
    """The API's functions as attributes. Integers pass as 64-bit handles, and bytes as C strings."""

    def bind_to(self, table: int) -> None:
        addresses = ctypes.cast(table, ctypes.POINTER(Handle))
        for name, entry in _FUNCTIONS.items():
            index, result = entry if isinstance(entry, tuple) else (entry, Handle)
            llvmlite.binding.add_symbol(symbol(name), addresses[index])
            setattr(self, name, _taking_handles(ctypes.CFUNCTYPE(result)(addresses[index])))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"DuckDB's C API has no {name} here, or no database has loaded the stub yet")

    @contextmanager
    def owning(self, handle: int, kind: str) -> Iterator[int]:
        """A handle that `destroy_<kind>` frees on the way out."""
        try:
            yield handle
        finally:
            getattr(self, f"destroy_{kind}")(ctypes.byref(Handle(handle)))


def _taking_handles(function: Any) -> Callable[..., Any]:
    return lambda *arguments: function(*[Handle(each) if isinstance(each, int) else each for each in arguments])


api = Api()
