"""The functions that the table macros' queries call. DuckDB would read annotations on them as SQL types."""

import time
from collections.abc import Iterator

import pyarrow as pa

from proxsql.engines.duckdb.macros.background import STEP_SECONDS, Job
from proxsql.engines.duckdb.macros.batches import batch_type, packed
from proxsql.engines.duckdb.macros.calls import Call
from proxsql.engines.duckdb.macros.queries import Query
from proxsql.engines.duckdb.macros.sessions import Session, sessions
from proxsql.engines.duckdb.udfs import Udf
from proxsql.errors import blame
from proxsql.maths import registry
from proxsql.operations.registry import OPERATIONS

_CATALOGUE = (
    "STRUCT(name VARCHAR, aliases VARCHAR[], input VARCHAR, formula VARCHAR, min_dist DOUBLE, max_dist DOUBLE, "
    "is_metric BOOLEAN, has_sim BOOLEAN, weighted BOOLEAN)[]"
)


def _session(token: pa.ChunkedArray, query: pa.ChunkedArray) -> Session:
    return sessions[token[0].as_py()].enter(query[0].as_py())


def _query(token, shape):  # type: ignore[no-untyped-def]
    operation = OPERATIONS[shape["operation"]]
    with blame(operation.sql_name or operation.name):
        return Query.of(token, shape).text()


def _feed(token, query, rows):  # type: ignore[no-untyped-def]
    return pa.array(_session(token, query).held.add(rows))


def _calls(session: Session, described: pa.ChunkedArray) -> Iterator[Call]:
    """A correlated subquery makes a call for each outer row."""
    for call in described:
        given = {name: value for name, value in call["given"].items() if value.is_valid}
        pairs = given.pop("pairs").values if "pairs" in given else None
        yield Call(
            OPERATIONS[call["operation"].as_py()],
            {name: value.as_py(maps_as_pydicts="strict") for name, value in given.items()},
            session.held.gather(call["left"].values) if "left" in call else None,
            session.held.gather(call["right"].values),
            call["as_written"].as_py(),
            pairs,
        )


def _open(token, query, described):  # type: ignore[no-untyped-def]
    session, threads = _session(token, query), described[0]["threads"].as_py()
    session.watch_for_ctrl_c()
    calls = list(_calls(session, described))
    numbers = [session.add_job(Job(threads, call.name, call.batches)) for call in calls]
    # Only a step shows that no more calls will come for these tables, so large ones wait for it to be let go.
    tables = [side for call in calls for side in (call.left, call.right) if side]
    if all(table.is_small for table in tables):
        return _next_batches(session, numbers)
    session.held.release_with(numbers[0], tables)
    return packed([None] * len(numbers), numbers)


def _step(token, numbers):  # type: ignore[no-untyped-def]
    session, numbers = sessions[token[0].as_py()], numbers.to_pylist()
    session.watch_for_ctrl_c()
    session.held.release(numbers)
    return _next_batches(session, numbers)


def _next_batches(session: Session, numbers: list[int]) -> pa.Array:
    """Jobs take their turns until the step's time is up, so only the first few of many are running."""
    deadline = time.monotonic() + STEP_SECONDS
    results = [session.next_result(number, deadline) for number in numbers]
    unfinished = [None if done else number for number, (_, done) in zip(numbers, results, strict=True)]
    return packed([batch for batch, _ in results], unfinished)


def _catalogue(rows):  # type: ignore[no-untyped-def]
    return pa.array([registry.catalogue()] * len(rows))


FUNCTIONS = {
    "__proxsql_query": Udf(_query, "VARCHAR", takes_arrow=False),
    "__proxsql_feed": Udf(_feed, "BIGINT", volatile=True),
    "__proxsql_open": Udf(_open, batch_type(), volatile=True),
    "__proxsql_step": Udf(_step, batch_type(), volatile=True),
    "__proxsql_catalogue": Udf(_catalogue, _CATALOGUE, volatile=True),
}
