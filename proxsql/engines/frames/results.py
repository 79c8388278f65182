"""Running an operation on frames, and putting the inputs' own values into its result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from proxsql.columns.arrow import printed
from proxsql.columns.names import is_among, plain_name
from proxsql.engines.frames import filling, streaming
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import read_pairs
from proxsql.engines.frames.reading import Input
from proxsql.engines.frames.source import Batch, Origin, Picked, Result, Source
from proxsql.errors import ProxsqlError, blame
from proxsql.operations.joins import PAIRWISE
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.tables.table import Table

_ROW_NUMBERS = pa.int64()
Kept = Mapping[str, tuple[str, int, str]]  # for each result column: the id column that it follows, its side and name


def run(operation: Operation, data: Any, other: Any, keywords: Mapping[str, Any], **given: Any) -> Any:
    """The operation's result as the same kind of frame as `data`."""
    with blame(operation.name):
        if operation.label and given[operation.label] is None:
            raise ProxsqlError(f"{operation.label} is missing; name its column")
        call = Call(operation.name, data, other, keywords, given.get(operation.label or ""))
        arguments = operation.read_arguments(given, call.options)
        if operation.fills:
            return filling.filled(operation, call, arguments)
        pairs = read_pairs(given["pairs"]) if operation.takes_pairs else None
        kept, source = kept_columns(operation, call), call.left.source
        # The connection of a relation would be busy with the query that reads a result too large to store.
        in_parts = streaming.applies(operation, call) and (source.is_lazy or operation is not PAIRWISE)
        by_name = operation.takes_pairs
        ready = None if source.is_lazy or in_parts else call.tables(by_name=by_name)

        def problems(streams: bool) -> Iterator[tuple[Sequence[Table], Problem]]:
            if in_parts:
                yield from streaming.problems(operation, call, arguments)
            else:
                tables = ready or call.tables(by_name=by_name)
                yield tables, call.problem(streams, tables)

        def batches(streams: bool) -> Iterator[Batch]:
            with blame(operation.name):
                for tables, problem in problems(streams):
                    if pairs:
                        problem.pairs = call.as_ids(pairs, problem)
                    for batch in operation.batches(problem, arguments):
                        yield _with_values(operation, call, batch, tables, kept)

        columns = _columns(operation, call, kept)
        result = Result(columns, batches, operation.per_row, operation is PAIRWISE, in_parts)
        return source.deliver(_in_types_of(source, result))


def _in_types_of(source: Source, result: Result) -> Result:
    """Values of `other` become text if this kind of frame lacks their type, and would show counts or bytes."""
    names = [
        name
        for name, origin in result.origins.items()
        if type(origin.source) is not type(source) and source.lacks(origin)
    ]

    def batches(streams: bool) -> Iterator[Batch]:
        for batch in result.batches(streams):
            yield batch | {name: printed(batch[name].as_arrow()) for name in names}

    columns = result.columns | dict.fromkeys(names, pa.string())
    return replace(result, columns=columns, batches=batches) if names else result


def kept_columns(operation: Operation, call: Call) -> Kept:
    """The columns that `keep` adds to the result."""
    if not (call.left.keep or call.right.keep):
        return {}
    if operation.per_row and "id" in operation.columns:
        for name in call.right.keep:
            if not is_among(name, call.left.keep):
                raise ProxsqlError(
                    f"keep names {name!r}, which only other has, and the result's rows are those of data"
                )
        kept = {name: ("id", 0, name) for name in call.left.keep}
    elif "right_id" in operation.columns:
        sides = (("left", 0, call.left), ("right", -1, call.right))
        order = list(map(plain_name, call.left.keep + call.right.keep))
        found = [(f"{word}_{name}", (f"{word}_id", side, name)) for word, side, each in sides for name in each.keep]
        kept = dict(sorted(found, key=lambda each: order.index(plain_name(each[1][2]))))
    else:
        raise ProxsqlError("its result has no row for a row or a pair of rows, so it takes no keep")
    for column, (follows, side, name) in list(kept.items()):
        if column.lower() == follows and name == call.inputs[side].id:
            del kept[column]
        elif column.lower() in operation.columns:
            raise ProxsqlError(f"keep would add a second column {column!r} to the result; rename {name!r} first")
    return kept


def _origin(roles: Input, column: str | Origin | None) -> pa.DataType | Origin:
    return _ROW_NUMBERS if column is None else Origin(roles.source, column) if isinstance(column, str) else column


def _columns(operation: Operation, call: Call, kept: Kept) -> dict[str, pa.DataType | Origin]:
    taken = {
        Taken.LEFT_ID: _origin(call.left, call.left.id),
        Taken.RIGHT_ID: _origin(call.right, call.right.id),
        Taken.LABEL: _origin(call.right, call.right.label),
    }
    columns = {name: taken[kind] if isinstance(kind, Taken) else kind for name, kind in operation.columns.items()}
    return columns | {column: _origin(call.inputs[side], name) for column, (_, side, name) in kept.items()}


def _with_values(operation: Operation, call: Call, batch: list[pa.Array], tables: Sequence[Table], kept: Kept) -> Batch:
    values = {Taken.LEFT_ID: tables[0].ids, Taken.RIGHT_ID: tables[-1].ids, Taken.LABEL: tables[-1].label}
    rows = dict(zip(operation.columns, batch, strict=True))
    columns: Batch = {
        name: Picked(values[kind], rows[name]) if isinstance(kind, Taken) else rows[name]
        for name, kind in operation.columns.items()
    }
    for column, (follows, side, name) in kept.items():
        columns[column] = Picked(tables[side].extras[name], rows[follows])
    return columns
