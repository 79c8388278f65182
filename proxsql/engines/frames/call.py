"""One call of a Python table function: from its arguments to a problem, and from an operation's batches to a frame."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from proxsql.encodings.options import read_options
from proxsql.engines.frames.inputs import Input, library_of, open_source, read_pairs
from proxsql.engines.frames.source import Result
from proxsql.errors import ProxsqlError, blame, unknown, whole_number
from proxsql.operations.joins import PAIRWISE
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers

KEYWORDS = (
    "on",
    "id",
    "other_on",
    "other_id",
    "partition_by",
    "measure",
    "p",
    "w",
    "missing",
    "scale",
    "threads",
    "progress",
)


def check_keywords(keywords: Mapping[str, Any]) -> None:
    for name in keywords:
        if name not in KEYWORDS:
            raise unknown("option", name, KEYWORDS)


class Call:
    """Names and options are checked at once; data is read by `problem`."""

    def __init__(self, name: str, data: Any, other: Any, keywords: Mapping[str, Any], label: Any = None) -> None:
        check_keywords(keywords)
        self.name, self.options = name, read_options(keywords)
        on, id, other_on, other_id, partition_by = map(keywords.get, KEYWORDS[:5])
        by_column = any(each is not None for each in (on, id, other_on, partition_by, self.options.model))
        by_column |= isinstance(label, str | int)
        source = open_source(data, by_column=by_column)
        self.left = self.right = Input.of(
            source, self.options, on, id, partition_by, label if other is None else None, label
        )
        self.is_self = other is None
        if other is not None:
            other_source = open_source(other, by_column=by_column)
            if other_on is None and (
                on is not None or set(self.left.on) <= set(other_source.names) or _is_named(data, other)
            ):
                other_on = self.left.on
            self.right = Input.of(
                other_source, self.options, other_on, id if other_id is None else other_id, partition_by, label
            )
        elif other_on is not None or other_id is not None:
            raise ProxsqlError("other_on and other_id name columns of other, which is not given")
        threads = keywords.get("threads")
        self._threads = source.threads() if threads is None else whole_number("threads", threads)
        self._progress = keywords.get("progress")

    def problem(self, streams: bool = False) -> Problem:
        other = None if self.is_self else self.right.read(self.options)
        workers = Workers(self._threads, self._progress, self.name)
        return Problem(self.left.read(self.options), other, self.options, workers, streams)


def _is_named(*tables: Any) -> bool:
    """Whether all have column names; a NumPy array is paired with a frame by position."""
    return not any(hasattr(table, "__array_interface__") and not library_of(table) for table in tables)


def run(operation: Operation, data: Any, other: Any, keywords: Mapping[str, Any], **given: Any) -> Any:
    """The operation's result as the same kind of frame as `data`."""
    with blame(operation.name):
        if operation.label and given[operation.label] is None:
            raise ProxsqlError(f"{operation.label} is missing; name its column")
        call = Call(operation.name, data, other, keywords, given.get(operation.label or ""))
        arguments = operation.read_arguments(given, call.options)
        # A relation cannot be read while its connection runs the query that asks for the result.
        is_lazy = call.left.source.is_lazy
        ready = None if is_lazy else call.problem()
        pairs = read_pairs(given["pairs"]) if operation.takes_pairs else None

        def batches(streams: bool) -> Iterator[pa.RecordBatch]:
            with blame(operation.name):
                problem = ready.afresh(streams) if ready else call.problem(streams)
            problem.pairs = pairs or problem.pairs
            values = {
                Taken.LEFT_ID: problem.left.ids,
                Taken.RIGHT_ID: problem.right.ids,
                Taken.LABEL: problem.right.label,
            }
            for batch in operation.batches(problem, arguments):
                columns = zip(batch, operation.columns.values(), strict=True)
                arrays = [values[kind].take(column) if isinstance(kind, Taken) else column for column, kind in columns]
                yield pa.record_batch(arrays, names=list(operation.columns))

        return call.left.source.deliver(Result(*_describe(operation, call), batches, operation is PAIRWISE))


def _describe(operation: Operation, call: Call) -> tuple[dict[str, pa.DataType], dict[str, Any]]:
    roles = {
        Taken.LEFT_ID: (call.left.source, call.left.id),
        Taken.RIGHT_ID: (call.right.source, call.right.id),
        Taken.LABEL: (call.right.source, call.right.label),
    }
    types, origins = {}, {}
    for name, kind in operation.columns.items():
        source, column = roles[kind] if isinstance(kind, Taken) else (None, None)
        if source is not None and isinstance(column, str):
            types[name], origins[name] = source.field(column).type, (source, column)
        else:
            types[name] = kind if source is None else getattr(column, "type", pa.int64())
    return types, origins
