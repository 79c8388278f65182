"""How results travel from Python to SQL. A function has one result type, so all operations share one set of lists."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa

from proxsql.engines.duckdb.macros.roles import operations
from proxsql.operations.operation import Operation, Taken

Slotted = Mapping[str, pa.Array]  # one batch of a result, by slot
_OWN_SLOTS = {pa.int64(): "bigint", pa.float64(): "double", pa.bool_(): "boolean", pa.string(): "varchar"}
_OWN_SLOTS[pa.null()] = "map"  # a struct whose type only the data shows, as text by field name
_SQL_TYPES = {"map": "MAP(VARCHAR, VARCHAR)"}


def slots_of(operation: Operation, *, indexed: bool = False) -> list[str]:
    """Each column's slot: a type and a number. Row numbers stand for SQL's own values; rare types travel as text."""
    own = _OWN_SLOTS | dict.fromkeys([Taken.LEFT_ID] if indexed else Taken, "integer")
    kinds = [own.get(kind, "varchar") for kind in operation.columns.values()]
    return [f"{kind}_{kinds[:position].count(kind)}" for position, kind in enumerate(kinds)]


@cache
def cast_from_slot(kind: pa.DataType) -> str:
    if kind in _OWN_SLOTS:
        return ""
    with duckdb.connect() as scratch:
        return f"::{scratch.from_arrow(pa.table({'column': pa.array([], kind)})).types[0]}"


def lists_type(slots: Iterable[str]) -> str:
    kinds = {slot: slot.partition("_")[0] for slot in slots}
    return ", ".join(f"{slot} {_SQL_TYPES.get(kind, kind)}[]" for slot, kind in kinds.items())


def batch_type() -> str:
    slots = {slot for each in operations().values() for at in (False, True) for slot in slots_of(each, indexed=at)}
    return f"STRUCT(job BIGINT, {lists_type(sorted(slots))})"


def in_rows(columns: Slotted, counts: Sequence[int] | np.ndarray, jobs: pa.Array) -> pa.Array:
    """The columns cut into a list for each row. Slots that are left out are NULL in SQL."""
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    lists = [pa.ListArray.from_arrays(offsets, values) for values in columns.values()]
    return pa.StructArray.from_arrays([jobs, *lists], ["job", *columns])


def joined(batches: Sequence[Slotted | None], jobs: Sequence[int | None]) -> pa.Array:
    """A row for each batch, with the job to ask for the next one."""
    ready = [batch for batch in batches if batch] or [{}]
    columns = (
        ready[0] if len(ready) == 1 else {slot: pa.concat_arrays([each[slot] for each in ready]) for slot in ready[0]}
    )
    counts = [len(next(iter(batch.values()))) if batch else 0 for batch in batches]
    return in_rows(columns, counts, pa.array(jobs, pa.int64()))
