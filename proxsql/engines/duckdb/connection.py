"""Opening a connection and giving one proxsql's functions."""

import os
import threading
import weakref
from functools import cache
from typing import Any, Literal

import duckdb
import pyarrow as pa

from proxsql.engines.duckdb import native, transaction
from proxsql.engines.duckdb.macros.functions import FUNCTIONS
from proxsql.engines.duckdb.macros.script import add_comments, add_macros
from proxsql.engines.duckdb.macros.sessions import session_macro
from proxsql.engines.duckdb.macros.signatures import FROM_NAME
from proxsql.engines.duckdb.udfs import Udf, add_function, add_measure
from proxsql.errors import ProxsqlError, blame
from proxsql.maths import registry
from proxsql.maths.model import Measure

Connection = duckdb.DuckDBPyConnection
Backend = Literal["native", "arrow"]

# Settings that would stop the stub from loading, in the order in which they can be applied afterwards.
_AFTER_LOADING = ("allow_unsigned_extensions", "enable_external_access", "lock_configuration")

_setting_up = threading.RLock()
_default: list[Connection] = []  # DuckDB keeps this one open, so its session must not end with the caller's object
_forwarding: "weakref.WeakSet[Connection]" = weakref.WeakSet()
_registered: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def connect(
    database: str | os.PathLike[str] = ":memory:", read_only: bool = False, config: dict[str, Any] | None = None
) -> Connection:
    """Open a plain DuckDB connection, as `duckdb.connect` does, with proxsql's functions and macros.

    >>> proxsql.connect().sql("SELECT euclidean_dist([0, 0], [3, 4])").fetchall()
    [(5.0,)]
    """
    with _setting_up:
        con = _opened(os.fspath(database), read_only, {name.lower(): value for name, value in (config or {}).items()})
        add_comments(con)
    return con


def _opened(database: str, read_only: bool, config: dict[str, Any]) -> Connection:
    if database == ":default:":
        _default[:] = [register(duckdb.connect(database, read_only, config))]
        return _default[0]
    if not native.is_available():
        return register(duckdb.connect(database, read_only, config))
    opening = {name: value for name, value in config.items() if name not in _AFTER_LOADING}
    try:
        con = duckdb.connect(database, read_only, opening | {"allow_unsigned_extensions": True})
    except duckdb.ConnectionException:  # the file is already open in this process with other settings
        return register(duckdb.connect(database, read_only, config))
    register(con)
    wanted = {"allow_unsigned_extensions": False} | config
    for name in _AFTER_LOADING:
        differs = f"SELECT current_setting('{name}') <> $1::BOOLEAN"
        if name in wanted and con.execute(differs, [wanted[name]]).fetchall() == [(True,)]:
            con.execute(f"SET {name} = $1", [wanted[name]])
    return con


def register(con: Connection) -> Connection:
    """Give a connection or cursor proxsql's functions and macros, and return it. Nothing is written to its file.

    >>> cursor = proxsql.register(proxsql.connect().cursor())
    >>> cursor.sql("SELECT as_binary('yes')").fetchall()
    [(True,)]
    """
    return register_with(con, FROM_NAME)


def register_with(con: Connection, reading: str) -> Connection:
    """`reading` is the SQL by which the table macros read the `{table}` that they are given."""
    with _setting_up, blame("register"):
        if _status(con) is None:
            _add_functions(con)
        for measure in registry.declared():
            if not measure.built_in:
                _add_users_measure(con, measure)
        if transaction.is_behind(con):
            transaction.forward(con)
            _forwarding.add(con)
        elif con in _forwarding:
            transaction.stop_forwarding(con)
            _forwarding.discard(con)
        con.execute(session_macro(con))
        add_macros(con, reading)
        _registered.add(con)
    return con


def backend(con: Connection) -> Backend:
    """Which path the measures take on this connection: "native" or "arrow".

    >>> import duckdb
    >>> proxsql.backend(proxsql.register(duckdb.connect()))
    'arrow'
    """
    with blame("backend"):
        found = _status(con)
        if found is None:
            raise ProxsqlError("this connection has no proxsql functions; call proxsql.register(con)")
    return "arrow" if con in _forwarding else found


def add_everywhere(measure: Measure) -> None:
    """Give a user's new measure to the databases that are already open."""
    with _setting_up:
        for con in list(_registered):
            try:
                _add_users_measure(con, measure)
            except duckdb.ConnectionException:  # closed
                _registered.discard(con)


def _answer(con: Connection, query: str) -> Any:
    """The query's one value, or None if it names a missing function. A cursor keeps the user's transaction safe."""
    with con.cursor() as cursor:
        try:
            return cursor.execute(query).fetchall()[0][0]
        except duckdb.CatalogException:
            return None


def _status(con: Connection) -> Backend | None:
    return _answer(con, "SELECT __proxsql_backend(0)")


@cache
def _constant(text: str) -> Any:
    return lambda rows: pa.array([text] * len(rows))


def _add_functions(con: Connection) -> None:
    with con.cursor() as cursor:
        loaded = native.load(cursor)
    if not loaded:
        for measure in registry.declared():
            if measure.built_in:
                add_measure(con, measure)
    for name, function in FUNCTIONS.items():
        add_function(con, name, function)
    add_function(con, "__proxsql_backend", Udf(_constant("native" if loaded else "arrow"), "VARCHAR"))


def _add_users_measure(con: Connection, measure: Measure) -> None:
    marker = f"__proxsql_has_{measure.name}_{measure.family}_{measure.has_similarity}"
    if _answer(con, f"SELECT {marker}(0)") is None:
        add_measure(con, measure)
        add_function(con, marker, Udf(_constant(""), "VARCHAR"))
