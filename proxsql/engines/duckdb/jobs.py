"""The functions behind sql/driver.sql."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import fields, whole
from proxsql.encodings.options import Options, read_options
from proxsql.engines.duckdb.background import Job
from proxsql.engines.duckdb.macros import SLOTS, slots_of
from proxsql.engines.duckdb.sessions import Session, sessions
from proxsql.engines.duckdb.udfs import ArrowFunction
from proxsql.engines.frames.duckdb_values import as_bits, enum_in_order
from proxsql.errors import ProxsqlError, blame
from proxsql.maths import registry
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.operations.registry import OPERATIONS
from proxsql.tables.table import Table, as_rows, one_chunk

_ROW_BITS = 16  # a ticket is a chunk's number, then a row's place in it
_BATCH_ROWS = 1 << 17  # DuckDB copies a batch several times, so it should fit a cache
_SLOT_TYPES = {f"{sort}{i}": kind for sort, (kind, count) in SLOTS.items() for i in range(count)}
_BATCH = f"STRUCT(job BIGINT, {', '.join(f'{name} {kind}[]' for name, kind in _SLOT_TYPES.items())})"
_CATALOGUE = (
    "STRUCT(name VARCHAR, aliases VARCHAR[], input VARCHAR, formula VARCHAR, min_dist DOUBLE, max_dist DOUBLE, "
    "is_metric BOOLEAN, has_sim BOOLEAN, weighted BOOLEAN)[]"
)


def _first(column: pa.ChunkedArray) -> Any:
    return column[0].as_py()


# DuckDB would read annotations on these functions as SQL types.
def _feed(session, query, ids, v, key, label):  # type: ignore[no-untyped-def]
    number = sessions[_first(session)].enter(_first(query)).add_chunk([ids, v, key, label])
    return pa.array(np.arange(len(session)) + (number << _ROW_BITS))


def _gathered(session: Session, rows: pa.ChunkedArray, options: Options) -> tuple[Table, np.ndarray]:
    """A table from its chunks, and each row's 1-based place in SQL's lists of ids and labels."""
    parts = fields(whole(rows))
    tickets = parts["tickets"].flatten().to_numpy()
    if not len(tickets):
        return Table(pa.nulls(0), pa.nulls(0), pa.nulls(0), pa.nulls(0)), np.zeros(1, np.int32)
    places = np.argsort(tickets, kind="stable")
    numbers = np.sort(tickets[tickets % (1 << _ROW_BITS) == 0]) >> _ROW_BITS
    chunks = [session.chunks.pop(number) for number in numbers.tolist()]
    written = _first(parts["written"])
    for text in written:
        if text.startswith("'") and text.endswith("'"):
            raise ProxsqlError(f'{text} is a constant, not a column; write {text[1:-1]} or "{text[1:-1]}"')
    ids, v, key, label = (
        one_chunk(pa.chunked_array([part for chunk in column for part in chunk.chunks]))
        for column in zip(*chunks, strict=True)
    )
    v = as_bits(v) if _first(parts["type"]) == "BIT" else v
    rows = as_rows(pa.StructArray.from_arrays([v], [written[1]]), options)
    return Table(rows, enum_in_order(ids), None if written[2] == "NULL" else key, label), (places + 1).astype(np.int32)


def _in_slots(operation: Operation, batch: list[pa.Array], places: dict[Taken, np.ndarray]) -> dict[str, pa.Array]:
    lists = {}
    for slot, kind, column in zip(slots_of(operation), operation.columns.values(), batch, strict=True):
        if isinstance(kind, Taken):  # place 0 is outside a list, which SQL reads as NULL
            column = pc.take(places[kind], column).fill_null(0)
        lists[slot] = pa.ListArray.from_arrays([0, len(column)], column)
    return lists


def _open(token, query, name, given, threads, has_other, left, right):  # type: ignore[no-untyped-def]
    session, operation = sessions[_first(token)].enter(_first(query)), OPERATIONS[_first(name)]
    job = Job(_first(threads), operation.sql_name or operation.name)
    with blame(job.label):
        if len(token) > 1:
            raise ProxsqlError("its options must be constants, not columns of an outer query")
        columns = fields(whole(given))
        pairs = columns.pop("pairs", None)
        values = {option: column[0].as_py(maps_as_pydicts="strict") for option, column in columns.items()}
        options = read_options(values)
        arguments = operation.read_arguments(values, options)
        right_table, right_places = _gathered(session, right, options)
        left_table, left_places = (
            _gathered(session, left, options) if _first(has_other) else (right_table, right_places)
        )
    problem = Problem(left_table, right_table if _first(has_other) else None, options, job, streams=True)
    if pairs is not None:
        problem.pairs = tuple(pairs.flatten().flatten())
    places = {Taken.LEFT_ID: left_places, Taken.RIGHT_ID: right_places, Taken.LABEL: right_places}

    def compute() -> Iterator[dict[str, pa.Array]]:
        for batch in operation.batches(problem, arguments):
            for first in range(0, len(batch[0]), _BATCH_ROWS):
                yield _in_slots(operation, [column.slice(first, _BATCH_ROWS) for column in batch], places)

    job.start(compute)
    return _next_batch(session, session.add_job(job))


def _step(token, number):  # type: ignore[no-untyped-def]
    return _next_batch(sessions[_first(token)], _first(number))


def _next_batch(session: Session, number: int) -> pa.Array:
    lists, done = session.next_result(number)
    columns = (
        {"job": pa.array([None if done else number], pa.int64())}
        | dict.fromkeys(_SLOT_TYPES, pa.nulls(1))
        | (lists or {})
    )
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))


def _catalogue(rows):  # type: ignore[no-untyped-def]
    return pa.array([registry.catalogue()] * len(rows))


FUNCTIONS: dict[str, tuple[ArrowFunction, str]] = {
    "__proxsql_feed": (_feed, "BIGINT"),
    "__proxsql_open": (_open, _BATCH),
    "__proxsql_step": (_step, _BATCH),
    "__proxsql_catalogue": (_catalogue, _CATALOGUE),
}
