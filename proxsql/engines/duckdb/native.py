"""The native path: scalar functions registered through DuckDB's C extension API, with no GIL and no copies."""

import ctypes
from functools import cache
from pathlib import Path

import duckdb

from proxsql.encodings.registry import encoding_of
from proxsql.engines.duckdb import chunk
from proxsql.engines.duckdb.bridge import message_for
from proxsql.engines.duckdb.capi import VERSION, Handle, TypeId, api
from proxsql.engines.duckdb.plans import function_record
from proxsql.maths import registry
from proxsql.maths.model import Measure

STUB = Path(__file__).with_name("proxsql.duckdb_extension")
_MAGIC_FIELD = slice(-288, -256)  # of the footer that build_hook.py writes
# By the strings that a kind of input takes: text alone goes with no lists, and packed bits with lists of flags.
_LISTS_BESIDE: dict[tuple[str, ...], tuple[TypeId, ...]] = {
    ("text",): (),
    ("blob", "bit"): (TypeId.BOOLEAN, TypeId.TINYINT, TypeId.UTINYINT, TypeId.INTEGER, TypeId.FLOAT),
}
_LISTS_OF_NUMBERS = (TypeId.FLOAT, TypeId.DOUBLE, TypeId.INTEGER, TypeId.BIGINT, TypeId.TINYINT, TypeId.UTINYINT)


class _Access(ctypes.Structure):
    _fields_ = (
        ("set_error", ctypes.CFUNCTYPE(None, Handle, ctypes.c_char_p)),
        ("get_database", ctypes.CFUNCTYPE(ctypes.POINTER(Handle), Handle)),
        ("get_api", ctypes.CFUNCTYPE(Handle, Handle, ctypes.c_char_p)),
    )


@cache
def _parameter_type(element: TypeId | None) -> int:
    """A list of the element, or else ANY."""
    return api.create_list_type(api.create_logical_type(element)) if element else api.create_logical_type(TypeId.ANY)


@cache
def _overloads(name: str) -> int:
    """A function's definition, which each database copies. It is kept, since making it is most of registering it."""
    # ANY takes every type uncast, so no value is rounded. The LIST overloads only win for two ARRAYs of their element
    # type, and turn them into LISTs, whose constant side DuckDB does not copy in a join.
    overloads = api.create_scalar_function_set(name.encode())
    with api.owning(api.create_logical_type(TypeId.DOUBLE), "logical_type") as result:
        for element in (None, *_list_elements(registry.function(name).measure)):
            with api.owning(api.create_scalar_function(), "scalar_function") as overload:
                api.scalar_function_set_name(overload, name.encode())
                api.scalar_function_add_parameter(overload, _parameter_type(element))
                api.scalar_function_add_parameter(overload, _parameter_type(element))
                api.scalar_function_set_varargs(overload, _parameter_type(None))
                api.scalar_function_set_return_type(overload, result)
                api.scalar_function_set_special_handling(overload)
                api.scalar_function_set_extra_info(overload, function_record(name).address, None)
                api.scalar_function_set_function(overload, chunk.execute_address())
                api.add_scalar_function_to_set(overloads, overload)
    return overloads


def _list_elements(measure: Measure) -> tuple[TypeId, ...]:
    return _LISTS_BESIDE.get(encoding_of(measure).strings, _LISTS_OF_NUMBERS)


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
        try:
            for function in registry.functions():
                if function.measure.built_in and api.register_scalar_function_set(
                    connection, _overloads(function.name)
                ):
                    raise RuntimeError(f"DuckDB refused the function {function.name}")
        finally:
            api.disconnect(ctypes.byref(connection))  # a connection left open keeps the file locked
    except BaseException as error:
        access.set_error(info, message_for(error))  # returning false without it would invalidate the database
        return False
    return True


@cache
def _opened(stub: Path) -> ctypes.CDLL | None:
    """None if the stub was not built, is damaged or is for another system."""
    try:
        if stub.read_bytes()[_MAGIC_FIELD].rstrip(b"\0") != b"4":  # a library that is cut short can crash the loader
            return None
        library = ctypes.CDLL(str(stub))
        ctypes.c_void_p.in_dll(library, "proxsql_callback").value = ctypes.cast(_initialise, ctypes.c_void_p).value
    except (OSError, ValueError):
        return None
    return library


def is_available() -> bool:
    return _opened(STUB) is not None


def load(con: duckdb.DuckDBPyConnection) -> bool:
    """Give the database the measures natively; False if the stub will not load or the database does not allow it."""
    allowed = "SELECT current_setting('allow_unsigned_extensions') AND current_setting('enable_external_access')"
    if not is_available() or con.execute(allowed).fetchall() != [(True,)]:
        return False
    try:
        con.load_extension(str(STUB))
    except duckdb.Error:  # built for another platform or C API, or the local file system is disabled
        return False
    return True
