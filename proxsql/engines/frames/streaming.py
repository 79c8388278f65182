"""Reading the left side part by part, so that it need not fit in memory."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import pyarrow as pa

from proxsql.engines.frames.call import Call
from proxsql.engines.frames.source import Source
from proxsql.operations.joins import KNN_JOIN, PAIRWISE, RADIUS_JOIN
from proxsql.operations.operation import Operation
from proxsql.operations.problem import Problem
from proxsql.tables.table import Table, id_order

PART_BYTES = 1 << 24
PART_PAIRS = 1 << 19
_JOINS = (PAIRWISE, KNN_JOIN, RADIUS_JOIN)


def applies(operation: Operation, call: Call) -> bool:
    """Whether a left row's answer is the same whichever left rows are read with it."""
    if call.is_self or not call.left.source.can_stream:
        return False
    if operation.fits_on_other:
        return True
    options = call.options
    fits = options.scale or options.measure.coefficients or (options.model and not options.model.fitted)
    return any(operation is each for each in _JOINS) and (call.snapshot is not None or not fits)


def problems(operation: Operation, call: Call, arguments: Mapping[str, Any]) -> Iterator[tuple[list[Table], Problem]]:
    """The tables and the problem of each part."""
    right, left = call.read(call.right), call.left
    _ = call.collations  # asking for them is a query, which would end the one that reads the parts
    most_rows = max(PART_PAIRS // min(arguments.get("k") or 4, max(len(right), 1)), 1)
    with closing(_parts(left.source, left.columns, most_rows)) as parts:
        first_two = list(islice(parts, 2))
    if len(first_two) < 2:
        tables = [call.read(left, part=Source(first_two[0]) if first_two else None), right]
        yield tables, call.problem(True, tables)
        return
    del first_two
    is_sorted = left.id is None or _ids_rise(call, left.id, None)
    if not is_sorted:
        _ids_rise(call, left.id, left.id)  # a repeated id now follows its twin
    first = 0
    with closing(
        _parts(left.source, left.columns, most_rows, None if is_sorted or operation.per_row else left.id)
    ) as parts:
        for part in parts:
            tables = [call.read(left, part=Source(part), first=first), right]
            first += len(part)
            yield tables, call.problem(True, tables)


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
