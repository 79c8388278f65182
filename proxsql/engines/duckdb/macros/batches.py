"""How results travel from Python to SQL. A function has one result type, so all operations share one set of lists."""

from collections.abc import Mapping, Sequence
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa

from proxsql.operations.operation import Operation, Taken
from proxsql.operations.registry import OPERATIONS

Slotted = Mapping[str, pa.Array]  # one batch of a result, by slot
_OWN_SLOTS = {pa.int64(): "bigint", pa.float64(): "double", pa.bool_(): "boolean", pa.string(): "varchar"}


def slots_of(operation: Operation) -> list[str]:
    """Each column's slot: a type and a number. Row numbers stand for ids and labels; rare types travel as text."""
    kinds = [
        "integer" if isinstance(kind, Taken) else _OWN_SLOTS.get(kind, "varchar") for kind in operation.columns.values()
    ]
    return [f"{kind}_{kinds[:position].count(kind)}" for position, kind in enumerate(kinds)]


@cache
def cast_from_slot(kind: pa.DataType) -> str:
    if kind in _OWN_SLOTS:
        return ""
    with duckdb.connect() as scratch:
        return f"::{scratch.from_arrow(pa.table({'column': pa.array([], kind)})).types[0]}"


def batch_type() -> str:
    slots = sorted({slot for operation in OPERATIONS.values() for slot in slots_of(operation)})
    lists = [f"{slot} {slot.partition('_')[0]}[]" for slot in slots]
    return f"STRUCT(job BIGINT, {', '.join(lists)})"


def packed(batches: Sequence[Slotted | None], jobs: Sequence[int | None]) -> pa.Array:
    """A row for each batch, with the job to ask for the next one. Slots that are left out are NULL in SQL."""
    columns = {"job": pa.array(jobs, pa.int64())}
    if ready := [batch for batch in batches if batch]:
        offsets = pa.array(np.cumsum([0, *(len(next(iter(each.values()))) if each else 0 for each in batches)]), "i4")
        for slot in ready[0]:
            values = pa.concat_arrays([batch[slot] for batch in ready]) if len(ready) > 1 else ready[0][slot]
            columns[slot] = pa.ListArray.from_arrays(offsets, values)
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))
