"""A result that is the input table itself, with its gaps filled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.engines.frames.call import Call
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Operation


def filled(operation: Operation, call: Call, arguments: Mapping[str, Any]) -> Any:
    """Even a lazy frame is read now, since a column's type depends on whether a mean went into it."""
    if call.left.keep:
        raise ProxsqlError("its result has every column already, so it takes no keep; choose columns with on=")
    source, on = call.left.source, call.left.on
    held = replace(call.left, source=source.held())
    tables = [call.read(held), *map(call.read, call.inputs[1:])]
    before = tables[0].rows
    batches = list(operation.batches(call.problem(tables=tables), arguments))
    after = batches[0][-1] if batches and len(before) else before
    if pa.types.is_struct(before.type) and before.type.names == on:
        columns = zip(on, before.flatten(), after.flatten(), strict=True)
    else:
        columns = zip(on, [before], [after], strict=True)
    changed = {name: whole(new) for name, old, new in columns if name in source.columns and not _same(old, new)}
    return source.with_columns(held.source, changed)


def _same(old: pa.Array, new: pa.Array) -> bool:
    return whole(old).equals(whole(new))
