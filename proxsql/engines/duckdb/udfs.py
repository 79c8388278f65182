"""The Arrow path: the measures as Python functions, for databases that cannot load the stub."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import duckdb
import duckdb.sqltypes
import pyarrow as pa

from proxsql.encodings.registry import encoding_of
from proxsql.engines.frames.duckdb_values import as_bits
from proxsql.maths import registry
from proxsql.maths.model import Measure
from proxsql.rowwise.scalar import evaluate_positional

ArrowFunction = Callable[..., pa.Array]


class Udf(NamedTuple):
    """Keep `call` alive: DuckDB lets go of it with the connection that added it, while the database still calls it."""

    call: Callable[..., Any]
    result: str
    volatile: bool = False
    takes_arrow: bool = True  # or else plain values, row by row


def create(con: duckdb.DuckDBPyConnection, name: str, function: Udf) -> None:
    options: dict[str, Any] = {"type": "arrow" if function.takes_arrow else "native", "null_handling": "special"}
    con.create_function(name, function.call, None, function.result, side_effects=function.volatile, **options)  # type: ignore[call-overload]


def add_function(con: duckdb.DuckDBPyConnection, name: str, function: Udf) -> None:
    """Add a function, or an overload of one, to the database. A cursor keeps it out of the user's transaction."""
    with con.cursor() as cursor:
        create(cursor, name, function)


def compare(name: str, bits: Sequence[bool], columns: Sequence[pa.ChunkedArray]) -> pa.Array:
    """`bits` says which of the first two columns are BIT."""
    pair = [as_bits(column) if is_bit else column for column, is_bit in zip(columns, bits, strict=False)]
    return evaluate_positional(registry.function(name), [*pair, *columns[2:]])


@cache
def _overload(name: str, bits: tuple[bool, bool], *, options: bool) -> ArrowFunction:
    """DuckDB reads the signature: `*rest` is one or more arguments, and no annotation is any type."""

    def function(*columns: pa.ChunkedArray) -> pa.Array:
        return compare(name, bits, columns)

    plain = inspect.Parameter
    parameters = [
        plain(side, plain.POSITIONAL_ONLY, annotation=duckdb.sqltypes.BIT if is_bit else plain.empty)
        for side, is_bit in zip("ab", bits, strict=True)
    ]
    function.__signature__ = inspect.Signature(parameters + [plain("rest", plain.VAR_POSITIONAL)] * options)  # type: ignore[attr-defined]
    return function


def add_measure(con: duckdb.DuckDBPyConnection, measure: Measure) -> None:
    # BIT reaches Python looking like a BLOB, so only an overload can tell them apart.
    sides = (False, True) if "bit" in encoding_of(measure).strings else (False,)
    for function in registry.functions_of(measure):
        for bits in [(a, b) for a in sides for b in sides]:
            for options in (False, True):
                add_function(con, function.name, Udf(_overload(function.name, bits, options=options), "DOUBLE"))
