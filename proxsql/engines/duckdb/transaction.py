"""Functions for a transaction that is already under way.

A transaction sees only the functions that existed when it first used one, and those that it adds itself. So it gets
its own under private names, with temporary macros that forward the public names to them.
"""

import itertools

import duckdb

from proxsql.engines.duckdb.macros.functions import FUNCTIONS
from proxsql.engines.duckdb.udfs import Udf, compare, create
from proxsql.maths import registry

_numbers = itertools.count()


def is_behind(con: duckdb.DuckDBPyConnection) -> bool:
    """Whether an open transaction cannot see the functions. Simply calling one would abort it."""
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    listed = "SELECT count(*) FROM duckdb_functions() WHERE function_name = '__proxsql_backend'"
    return first == second and con.execute(listed).fetchall() == [(0,)]


def _compare(name, a_is_bit, b_is_bit, *columns):  # type: ignore[no-untyped-def]
    return compare(name[0].as_py(), (a_is_bit[0].as_py(), b_is_bit[0].as_py()), columns)


def _parameters(count: int) -> str:
    return ", ".join(f"x{i}" for i in range(count))


def forward(con: duckdb.DuckDBPyConnection) -> None:
    suffix = f"_{next(_numbers)}"
    create(con, f"__proxsql_compare{suffix}", Udf(_compare, "DOUBLE"))
    for function in registry.functions():
        call = f"__proxsql_compare{suffix}('{function.name}', typeof(x0) = 'BIT', typeof(x1) = 'BIT'"
        overloads = [f"({_parameters(count)}) AS {call}, {_parameters(count)})" for count in range(2, 6)]
        con.execute(f"CREATE OR REPLACE TEMP MACRO {function.name}{', '.join(overloads)}")
    for name, driver in FUNCTIONS.items():
        create(con, name + suffix, driver)
        parameters = _parameters(driver.call.__code__.co_argcount)
        con.execute(f"CREATE OR REPLACE TEMP MACRO {name}({parameters}) AS {name}{suffix}({parameters})")


def stop_forwarding(con: duckdb.DuckDBPyConnection) -> None:
    for name in (*FUNCTIONS, *(function.name for function in registry.functions())):
        con.execute(f"DROP MACRO IF EXISTS temp.{name}")
