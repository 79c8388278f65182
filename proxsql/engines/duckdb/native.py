"""The native path: scalar functions registered through DuckDB's C extension API, with no GIL and no copies."""

import ctypes
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import duckdb

from proxsql.engines.duckdb import chunk
from proxsql.engines.duckdb.bridge import message_for
from proxsql.engines.duckdb.capi import VERSION, Handle, TypeId, api
from proxsql.engines.duckdb.plans import ELEMENTS, function_record
from proxsql.maths import registry
from proxsql.maths.model import Function

STUB = Path(__file__).with_name("proxsql.duckdb_extension")
_LISTS_OF = {"binary": (TypeId.BOOLEAN, TypeId.TINYINT, TypeId.UTINYINT, TypeId.INTEGER, TypeId.FLOAT)}
_LISTS_OF_NUMBERS = (TypeId.FLOAT, TypeId.DOUBLE, TypeId.INTEGER, TypeId.BIGINT, TypeId.TINYINT, TypeId.UTINYINT)


class _Access(ctypes.Structure):
    _fields_ = (
        ("set_error", ctypes.CFUNCTYPE(None, Handle, ctypes.c_char_p)),
        ("get_database", ctypes.CFUNCTYPE(ctypes.POINTER(Handle), Handle)),
        ("get_api", ctypes.CFUNCTYPE(Handle, Handle, ctypes.c_char_p)),
    )


def _register(connection: Handle, function: Function, types: dict[TypeId, int], lists: dict[TypeId, int]) -> None:
    # ANY takes every type uncast, so no value is rounded. The LIST overloads only win for two ARRAYs of their element
    # type, and turn them into LISTs, whose constant side DuckDB does not copy in a join.
    elements = _LISTS_OF.get(function.measure.family, _LISTS_OF_NUMBERS)
    name = function.name.encode()
    with api.owning(api.create_scalar_function_set(name), "scalar_function_set") as overloads:
        for parameter in (types[TypeId.ANY], *(lists[element] for element in elements)):
            with api.owning(api.create_scalar_function(), "scalar_function") as overload:
                api.scalar_function_set_name(overload, name)
                api.scalar_function_add_parameter(overload, parameter)
                api.scalar_function_add_parameter(overload, parameter)
                api.scalar_function_set_varargs(overload, types[TypeId.ANY])
                api.scalar_function_set_return_type(overload, types[TypeId.DOUBLE])
                api.scalar_function_set_special_handling(overload)
                api.scalar_function_set_extra_info(overload, function_record(function.name).address, None)
                api.scalar_function_set_function(overload, chunk.execute_address())
                api.add_scalar_function_to_set(overloads, overload)
        if api.register_scalar_function_set(connection, overloads):
            raise RuntimeError(f"DuckDB refused the function {function.name}")


@ctypes.CFUNCTYPE(ctypes.c_bool, Handle, ctypes.POINTER(_Access))
def _initialise(info: int, access_pointer: "ctypes._Pointer[_Access]") -> bool:
    access = access_pointer.contents
    try:
        table = access.get_api(info, VERSION)
        if not table:
            return False  # DuckDB has set the error
        api.bind_to(table)
        connection = Handle()
        api.connect(access.get_database(info)[0], ctypes.byref(connection))
        with ExitStack() as owned:
            owned.callback(api.disconnect, ctypes.byref(connection))  # a connection left open keeps the file locked

            def own(kind: int) -> int:
                return owned.enter_context(api.owning(kind, "logical_type"))

            types = {type_id: own(api.create_logical_type(type_id)) for type_id in (TypeId.ANY, *ELEMENTS)}
            lists = {type_id: own(api.create_list_type(types[type_id])) for type_id in ELEMENTS}
            for function in registry.functions():
                if function.measure.built_in:
                    _register(connection, function, types, lists)
    except BaseException as error:
        access.set_error(info, message_for(error))  # returning false without it would invalidate the database
        return False
    return True


@cache
def _stub() -> ctypes.CDLL:
    library = ctypes.CDLL(str(STUB))
    ctypes.c_void_p.in_dll(library, "proxsql_callback").value = ctypes.cast(_initialise, ctypes.c_void_p).value
    return library


def load(con: duckdb.DuckDBPyConnection) -> bool:
    """Give the database the measures natively; False if the stub was not built or the database does not allow it."""
    if not STUB.exists():
        return False
    _stub()
    allowed = "SELECT current_setting('allow_unsigned_extensions') AND current_setting('enable_external_access')"
    if con.execute(allowed).fetchall() != [(True,)]:
        return False
    con.load_extension(str(STUB))
    return True
