"""The Arrow path: the measures as Python functions, for databases that cannot load the stub."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from proxsql.columns.describe import accepts
from proxsql.duckdb.values import as_bits
from proxsql.measures import registry
from proxsql.measures.model import Measure
from proxsql.scalar import evaluate_positional

# Python cannot declare a parameter of any type beside one of type BIT, so these name BIT's likely partners.
_WITH_BITS = [
    ("BIT", "BIT"),
    *[pair for other in ("BLOB", "BOOLEAN[]", "DOUBLE[]") for pair in (("BIT", other), (other, "BIT"))],
]


def add_function(
    con: duckdb.DuckDBPyConnection,
    name: str,
    function: Callable[..., pa.Array],
    result: str,
    parameters: Sequence[str] | None = None,
    *,
    volatile: bool = False,
) -> None:
    """Add an Arrow function, or an overload of one, to the database. The caller must keep `function` alive."""
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special", "side_effects": volatile}
    with con.cursor() as cursor:  # on `con` itself it would roll back an open transaction
        cursor.create_function(name, function, parameters and list(parameters), result, **options)  # type: ignore


@cache
def _any_types(name: str) -> Callable[..., pa.Array]:
    def compare(a, *rest):  # type: ignore[no-untyped-def]  # DuckDB would read annotations as SQL types
        return evaluate_positional(registry.function(name), [a, *rest])

    return compare


@cache
def _with_bits(name: str, a_is_bit: bool, b_is_bit: bool) -> Callable[..., pa.Array]:
    """BIT reaches Python looking like a BLOB, so only an overload can tell them apart."""

    def compare(a, *rest):  # type: ignore[no-untyped-def]
        return _any_types(name)(as_bits(a) if a_is_bit else a, as_bits(rest[0]) if b_is_bit else rest[0], *rest[1:])

    return compare


def add_measure(con: duckdb.DuckDBPyConnection, measure: Measure) -> None:
    for function in registry.functions_of(measure):
        add_function(con, function.name, _any_types(function.name), "DOUBLE")
        if accepts(measure, "bit"):
            for pair in _WITH_BITS:
                add_function(
                    con, function.name, _with_bits(function.name, *(each == "BIT" for each in pair)), "DOUBLE", pair
                )
