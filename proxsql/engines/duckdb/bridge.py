"""The native path's way to the Arrow code, for types that have no compiled loader and for wording errors."""

import _thread
import ctypes
import threading
from contextlib import ExitStack
from functools import cache

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import BIT
from proxsql.engines.duckdb.capi import Handle, TypeId, api
from proxsql.errors import ProxsqlError
from proxsql.maths import registry
from proxsql.rowwise.scalar import evaluate_positional

_ARROW_STRUCT_WORDS = 10
_converting = threading.Lock()  # the one client context is not for several threads


@cache
def _arrow_options() -> int:
    """Options need a live connection. One to the user's database would keep its file locked, so this has its own."""
    config, database, connection, options = Handle(), Handle(), Handle(), Handle()
    api.create_config(ctypes.byref(config))
    with api.owning(config.value, "config"):
        api.set_config(config, b"threads", b"1")
        api.open_ext(None, ctypes.byref(database), config, None)
    api.connect(database, ctypes.byref(connection))
    api.connection_get_arrow_options(connection, ctypes.byref(options))
    return options.value


def _check(error: int) -> None:
    if error:
        with api.owning(error, "error_data"):
            raise ProxsqlError(api.error_data_message(error).decode())


def _columns(chunk: int) -> list[pa.Array]:
    count = api.data_chunk_get_column_count(chunk)
    schema, array = (Handle * _ARROW_STRUCT_WORDS)(), (Handle * _ARROW_STRUCT_WORDS)()
    with _converting, ExitStack() as owned:
        kinds = [
            owned.enter_context(
                api.owning(api.vector_get_column_type(api.data_chunk_get_vector(chunk, i)), "logical_type")
            )
            for i in range(count)
        ]
        names = (ctypes.c_char_p * count)(*[b"%d" % i for i in range(count)])
        _check(api.to_arrow_schema(_arrow_options(), (Handle * count)(*kinds), names, count, schema))
        _check(api.data_chunk_to_arrow(_arrow_options(), chunk, array))
        bits = [api.get_type_id(kind) == TypeId.BIT for kind in kinds]
    batch = pa.RecordBatch._import_from_c(ctypes.addressof(array), ctypes.addressof(schema))
    return [BIT.wrap_array(column) if bit else column for column, bit in zip(batch.columns, bits, strict=True)]


def message_for(error: BaseException) -> bytes:
    """No exception can cross into DuckDB, so it becomes the query's error; Ctrl-C is also raised again afterwards."""
    if isinstance(error, KeyboardInterrupt):
        threading.Timer(0.01, _thread.interrupt_main).start()
    return (str(error) if isinstance(error, ProxsqlError) else repr(error)).encode()


@ctypes.CFUNCTYPE(Handle, ctypes.c_char_p, Handle, Handle, Handle)
def compare_in_python(name: bytes, info: int, chunk: int, out: int) -> int:
    try:
        values = evaluate_positional(registry.function(name.decode()), _columns(chunk)).to_numpy(zero_copy_only=False)
        ctypes.memmove(out, np.ascontiguousarray(values).ctypes.data, values.nbytes)
    except BaseException as error:
        api.scalar_function_set_error(info, message_for(error))
    return 0
