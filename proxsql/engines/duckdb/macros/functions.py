"""The functions that the table macros' queries call. DuckDB would read annotations on them as SQL types."""

import sys
import time
from functools import partial

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_list
from proxsql.engines.duckdb.macros.background import STEP_SECONDS, Job, QuickJob
from proxsql.engines.duckdb.macros.batches import batch_type, in_rows, joined
from proxsql.engines.duckdb.macros.calls import Call
from proxsql.engines.duckdb.macros.fed_rows import Gathered
from proxsql.engines.duckdb.macros.filling import widened
from proxsql.engines.duckdb.macros.indexes import create_index
from proxsql.engines.duckdb.macros.queries import Query, text_of
from proxsql.engines.duckdb.macros.roles import CREATE_INDEX, operations, sql_name
from proxsql.engines.duckdb.macros.sessions import Session, sessions
from proxsql.engines.duckdb.macros.streams import Stream
from proxsql.engines.duckdb.udfs import Udf
from proxsql.errors import blame
from proxsql.maths import registry
from proxsql.operations.impute import KNN_IMPUTE

_CATALOGUE = (
    "STRUCT(name VARCHAR, aliases VARCHAR[], input VARCHAR, formula VARCHAR, min_dist DOUBLE, max_dist DOUBLE, "
    "is_metric BOOLEAN, has_sim BOOLEAN, weighted BOOLEAN)[]"
)


def _session(token: pa.ChunkedArray, query: pa.ChunkedArray) -> Session:
    return sessions[token[0].as_py()].enter(query[0].as_py())


def _query(token, shape):  # type: ignore[no-untyped-def]
    with blame(sql_name(operations()[shape["operation"]])):
        query = Query.of(token, shape)
        if query.index is not None:  # DuckDB is about to read its types, and would word a fault in terms of Parquet
            sessions[token].files.load(query.index)
        return text_of(query)


def _widened(row, compared):  # type: ignore[no-untyped-def]
    with blame(KNN_IMPUTE.name):
        return widened(row, compared)


def _feed(token, query, rows):  # type: ignore[no-untyped-def]
    return pa.array(_session(token, query).fed.add(rows))


def _call(session: Session, described: pa.StructScalar) -> Call:
    operation = operations()[described["operation"].as_py()]
    given = {name: value for name, value in described["given"].items() if value.is_valid}
    pairs = given.pop("pairs").values if "pairs" in given else None
    with blame(sql_name(operation)):
        index = session.files.load(described["index"].as_py()) if "index" in described else None
    return Call(
        operation,
        {name: value.as_py(maps_as_pydicts="strict") for name, value in given.items()},
        session.fed.gather(described["right"].values) if index is None else index,
        described["threads"].as_py(),
        "as_written" in described,
        pairs,
        described["label"].as_py() if "label" in described else None,
    )


def _open(token, query, calls, lefts):  # type: ignore[no-untyped-def]
    """A job for each call. A correlated subquery makes one for each outer row."""
    session, numbers, tables = _session(token, query), [], []
    for described, tickets in zip(calls, lefts, strict=True):
        is_stream = pa.types.is_integer(calls.type)
        call = session.streams[described.as_py()].call if is_stream else _call(session, described)
        left = session.fed.gather(tickets.values) if is_list(lefts.type) else None
        tables += [side for side in (left, call.right) if isinstance(side, Gathered)]
        compute = partial(call.batches, left)
        if call.operation is CREATE_INDEX:
            compute = partial(create_index, call.right, call.given, session.files)
        is_quick = all(isinstance(side, Gathered) and side.is_tiny for side in (left or call.right, call.right))
        numbers.append(
            session.add_job((QuickJob if is_quick else Job)(call.threads, sql_name(call.operation), compute))
        )
    # Only a step shows that no more calls will come for these tables, so large ones wait for it to be let go.
    if all(table.is_small for table in tables):
        return _next_batches(session, numbers)
    session.fed.release_with(numbers[0], tables)
    return joined([None] * len(numbers), numbers)


def _step(token, numbers):  # type: ignore[no-untyped-def]
    session, numbers = sessions[token[0].as_py()], numbers.to_pylist()
    session.release_inputs(numbers)
    return _next_batches(session, numbers)


def _next_batches(session: Session, numbers: list[int]) -> pa.Array:
    """Jobs take their turns until the step's time is up, so only the first few of many are running."""
    deadline = time.monotonic() + STEP_SECONDS
    results = [session.next_result(number, deadline) for number in numbers]
    unfinished = [None if done else number for number, (_, done) in zip(numbers, results, strict=True)]
    return joined([batch for batch, _ in results], unfinished)


def _prepare(token, query, calls, limits):  # type: ignore[no-untyped-def]
    session, limit = _session(token, query), limits[0].as_py() or sys.maxsize
    return pa.array([session.add_stream(Stream(_call(session, described), limit)) for described in calls])


def _hold(token, query, streams, rows):  # type: ignore[no-untyped-def]
    """The left rows' tickets, or NULL if they are to be answered at once."""
    session = _session(token, query)
    is_held = session.streams[streams[0].as_py()].holds_back(rows)
    return pa.array(session.fed.add(rows)) if is_held else pa.nulls(len(rows), pa.int64())


def _answer(token, query, streams, rows):  # type: ignore[no-untyped-def]
    """Each left row's results."""
    session, numbers = _session(token, query), streams.to_numpy()
    if (numbers == numbers[0]).all():
        return _answered(session, session.streams[numbers[0]], rows)
    own = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]  # the calls of a correlated subquery
    parts = [_answered(session, session.streams[numbers[each[0]]], rows.take(each)) for each in own]
    together = pa.concat_tables(map(pa.Table.from_struct_array, parts), promote_options="default")
    return together.take(np.argsort(np.concatenate(own))).to_struct_array().combine_chunks()


def _answered(session: Session, stream: Stream, rows: pa.ChunkedArray) -> pa.Array:
    call = stream.call
    kind = QuickJob if stream.has_small_right else Job
    number, done = session.add_job(kind(call.threads, sql_name(call.operation), partial(stream.answers, rows))), False
    while not done:
        answers, done = session.next_result(number, time.monotonic() + STEP_SECONDS)
    columns, counts = answers or ({}, [])
    return in_rows(columns, counts, pa.nulls(len(rows), pa.int64()))


def _catalogue(rows):  # type: ignore[no-untyped-def]
    return pa.array([registry.catalogue()] * len(rows))


FUNCTIONS = {
    "__proxsql_query": Udf(_query, "VARCHAR", takes_arrow=False),
    "__proxsql_widened": Udf(_widened, "VARCHAR", takes_arrow=False),
    "__proxsql_feed": Udf(_feed, "BIGINT", volatile=True),
    "__proxsql_open": Udf(_open, batch_type(), volatile=True),
    "__proxsql_step": Udf(_step, batch_type(), volatile=True),
    "__proxsql_prepare": Udf(_prepare, "BIGINT", volatile=True),
    "__proxsql_hold": Udf(_hold, "BIGINT", volatile=True),
    "__proxsql_answer": Udf(_answer, batch_type(), volatile=True),
    "__proxsql_catalogue": Udf(_catalogue, _CATALOGUE, volatile=True),
}
