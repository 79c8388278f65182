"""Reading the left side part by part, so that it need not fit in memory."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from proxsql.encodings.base import InMemory
from proxsql.encodings.registry import fit
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.source import Source
from proxsql.errors import ProxsqlError
from proxsql.index.snapshot import Names, Snapshot
from proxsql.operations.joins import KNN_JOIN, PAIRWISE, RADIUS_JOIN
from proxsql.operations.operation import Operation
from proxsql.operations.problem import Problem
from proxsql.tables.table import Table, id_order

PART_BYTES = 1 << 24
PART_PAIRS = 1 << 19
_PAIRS_WITHIN_A_RADIUS = 4  # a guess, for each row
_JOINS = (PAIRWISE, KNN_JOIN, RADIUS_JOIN)


def applies(operation: Operation, call: Call) -> bool:
    """Whether a left row's answer is the same whichever left rows are read with it."""
    if call.is_self or not call.left.source.can_stream:
        return False
    if operation.fits_on_other:
        return True
    return any(operation is each for each in _JOINS) and (call.snapshot is not None or not call.options.fits_on_values)


def problems(operation: Operation, call: Call, arguments: Mapping[str, Any]) -> Iterator[tuple[list[Table], Problem]]:
    """The tables and the problem of each part."""
    left, right = call.left, call.read(call.right, by_name=False)
    _ = call.collations  # asking for them is a query, which cannot run while another reads the parts
    most_rows = max(PART_PAIRS // min(arguments.get("k") or _PAIRS_WITHIN_A_RADIUS, max(len(right), 1)), 1)
    with closing(_parts(left.source, left.columns, most_rows)) as parts:
        first_two = list(islice(parts, 2))
    if len(first_two) < 2:
        tables = [call.read(left, by_name=False, part=Source(first_two[0]) if first_two else None), right]
        yield tables, call.problem(True, tables)
        return
    del first_two
    is_sorted = left.id is None or _ids_rise(call, left.id, None)
    if not is_sorted:
        _ids_rise(call, left.id, left.id)  # a repeated id now follows its twin
    sort_by = None if is_sorted or operation.per_row else left.id
    with closing(_parts(left.source, left.columns, most_rows, sort_by)) as parts:
        yield from _against_one_fit(operation, call, parts, right)


def _against_one_fit(
    operation: Operation, call: Call, parts: Iterator[pa.Table], right: Table
) -> Iterator[tuple[list[Table], Problem]]:
    """A plain right table becomes an index, so that it is encoded and arranged once."""
    index, first, shared = call.snapshot, 0, None
    emptiness: ProxsqlError | None = None  # an error only if it is true of every part
    looks_for_values = index is None and not operation.fits_on_other
    for part in parts:
        left = call.read(call.left, by_name=False, part=Source(part), first=first)
        first += len(part)
        problem = call.problem(True, [left, right])
        if looks_for_values:
            emptiness = _refusal(problem)
            looks_for_values = emptiness is not None
        if index is None and shared is None:
            shared, right = _prepared(call, problem, right)
        yield [left, right], replace(problem, **(shared or {}))
    if emptiness:
        raise emptiness


def _prepared(call: Call, problem: Problem, as_read: Table) -> tuple[dict[str, Any], Table]:
    """What every part's problem has in common, and the right table's own values in the order that it has there."""
    right, roles = problem.right.by_id(), call.right
    if not len(right):
        return {"fitted": fit(call.options, [InMemory(right.rows, problem.workers)])}, as_read
    names = Names(roles.id, roles.on, roles.partition, list(right.extras))
    index = Snapshot.build(replace(right, label=None, order=None), names, call.keywords, problem.workers)
    shared = {"index": index, "other": replace(index.table(), label=right.label)}
    return shared, as_read if right.order is None else as_read.take(right.order)


def _refusal(problem: Problem) -> ProxsqlError | None:
    """What a fit says of the left rows, which it would see if they were read whole."""
    try:
        fit(problem.options, [InMemory(problem.left.rows, problem.workers, problem.left.name)])
    except ProxsqlError as error:
        return error
    return None


def _parts(
    source: Source, names: Sequence[str], most_rows: int, sort_by: str | None = None
) -> Generator[pa.Table, None, None]:
    held: list[pa.Table] = []
    rows = size = 0
    with closing(source.batches(names, sort_by)) as batches:
        for batch in batches:
            for first in range(0, len(batch), most_rows):
                held.append(batch.slice(first, most_rows))
                rows, size = rows + len(held[-1]), size + held[-1].nbytes
                if rows >= most_rows or size >= PART_BYTES:
                    yield pa.concat_tables(held)
                    held, rows, size = [], 0, 0
    if held:
        yield pa.concat_tables(held)


def _ids_rise(call: Call, id: Any, sort_by: str | None) -> bool:
    """Raises for a NULL id, and for one that is repeated within a part or across the seam between two."""
    last: list[pa.Table] = []
    with closing(_parts(call.left.source, [id], PART_PAIRS, sort_by)) as parts:
        for part in parts:
            ids = call.left.as_ids(pa.concat_tables([*last, part]).column(0))
            ids = call.collations.of_ids(0, ids) if call.collations else ids
            if id_order(ids, call.left.id_note) is not None and sort_by is None:
                return False
            last = [part.slice(len(part) - 1)]
    return True
