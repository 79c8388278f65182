"""Filling the kernel cache, by running every measure and operation on made-up rows."""

from collections.abc import Iterator, Sequence
from functools import partial

import duckdb

from proxsql.engines.duckdb.connection import connect
from proxsql.maths import registry
from proxsql.maths.model import Measure
from proxsql.operations.operation import REQUIRED, Operation
from proxsql.operations.registry import GOWER_FIT, OPERATIONS
from proxsql.runtime.workers import Workers

_FOR_ANALYSES = ("euclidean", "gower")  # their own kernels do not depend on the measure
# Kernels depend on the type of a row, and searches on its width and the number of rows.
_SIZES = (20, 3000)
_ROWS = (
    *(f"[random() FOR _ IN range({width})]::{element}[]" for element in ("DOUBLE", "FLOAT") for width in (2, 64)),
    "[(random() < 0.5) FOR _ IN range(64)]",
    "[(random() * 99)::INTEGER FOR _ IN range(8)]",
    "[CASE WHEN random() < 0.9 THEN random() END FOR _ IN range(4)]",
    "MAP([range % 7, 7 + range % 90], [random(), random()])",
    "md5(range::VARCHAR)[:5 + range % 12]",
    "repeat(md5(range::VARCHAR), 3)",
    "{'size': random(), 'kind': chr(65 + (range % 3)::INTEGER), 'flag': range % 2 = 0}",
)


def _try(con: duckdb.DuckDBPyConnection, query: str) -> bool:
    """False if the measure refuses these rows or options, as each does most."""
    try:
        con.execute(query).fetchall()
    except duckdb.InvalidInputException:
        return False
    return True


def _calls(operation: Operation, table: str, options: str) -> Iterator[str]:
    required = [name for name, argument in operation.arguments.items() if argument.default is REQUIRED]
    given = [f'"{name}" := {0.1 if name == "radius" else 3}' for name in required or {"k"} & {*operation.arguments}]
    given += [f'"{operation.label}" := id % 3'] * bool(operation.label) + ["pairs := 'pairs'"] * operation.takes_pairs
    for other in {"never": [""], "optional": ["", table], "required": [table]}[operation.other]:
        arguments = [f"'{table}'", "id", "v", *given, options, *[f"other := '{other}'"] * bool(other)]
        yield f"SELECT count(*) FROM (FROM {operation.sql_name or operation.name}({', '.join(arguments)}) LIMIT 9999)"


def _compile(con: duckdb.DuckDBPyConnection, measure: Measure, operations: Sequence[Operation]) -> None:
    for kind, row in enumerate(_ROWS):
        options = f"measure := '{measure.name}'" + ", missing := 'skip'" * ("CASE" in row)
        for function in registry.functions_of(measure):
            _try(con, f"SELECT sum({function.name}(v, v)) FROM rows_{kind}_{_SIZES[0]}")
        if _try(con, f"FROM pairwise('rows_{kind}_{_SIZES[0]}', id, v, {options})"):
            for size in _SIZES:
                for operation in operations:
                    for call in _calls(operation, f"rows_{kind}_{size}", options):
                        _try(con, call)


def compile_kernels(measures: Sequence[str] | None = None) -> None:
    """By default for every measure."""
    chosen = registry.declared() if measures is None else list(map(registry.lookup, measures))
    everything = [operation for operation in OPERATIONS.values() if operation is not GOWER_FIT]
    searches = [OPERATIONS[name] for name in ("knn_join", "radius_join")]
    with connect() as con:
        con.execute("SET enable_progress_bar = false; CREATE TABLE pairs AS SELECT 0 AS left_id, 1 AS right_id")
        for size in _SIZES:
            for kind, row in enumerate(_ROWS):
                con.execute(f"CREATE TABLE rows_{kind}_{size} AS SELECT range AS id, {row} AS v FROM range({size})")
        tasks = [
            partial(_compile, con, each, everything if each.name in _FOR_ANALYSES else searches) for each in chosen
        ]
        for _ in Workers(1, None, "compiling").stream(tasks, 1):
            pass
