"""An Index in SQL: `create_index`, and the problem that a call with `other_index` poses."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.options import read_options
from proxsql.engines.duckdb.macros.argument_text import is_list_of_values, listed_columns, spelt
from proxsql.engines.duckdb.macros.batches import Slotted, slots_of
from proxsql.engines.duckdb.macros.fed_rows import Gathered
from proxsql.engines.duckdb.macros.index_files import IndexFiles
from proxsql.engines.duckdb.macros.inputs import Input
from proxsql.engines.duckdb.macros.roles import CREATE_INDEX
from proxsql.errors import ProxsqlError, blame
from proxsql.index import file
from proxsql.index.snapshot import Names, Snapshot
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers
from proxsql.tables.conditions import PairRules
from proxsql.tables.table import Table


def _keyed(table: Table, keys: Mapping[str, pa.Array]) -> Table:
    """An index compares keys as it stores them."""
    return replace(table, partition=pa.StructArray.from_arrays(list(keys.values()), list(keys)) if keys else None)


def _compared_names(table: Table) -> list[str]:
    """The columns in which Python's functions look for rows to search this index with."""
    if pa.types.is_struct(table.rows.type) and (not table.name or table.name.startswith("struct_pack(")):
        return table.rows.type.names
    return (is_list_of_values(table.name) and listed_columns(table.name)) or [table.name]


def create_index(fed: Gathered, given: Mapping[str, Any], files: IndexFiles, workers: Workers) -> Iterator[Slotted]:
    with blame(CREATE_INDEX.name):
        path, rows = files.allowed(given.get("path")), Input(CREATE_INDEX, fed.rows)
        if spellings := rows.two_spellings("partition_by"):
            raise ProxsqlError(
                f"the keys {spellings[0]!r} and {spellings[1]!r} are equal under their collation, which an index "
                "does not keep; give partition_by one spelling, as with lower()"
            )
        keys, kept = rows.by_name("partition_by"), rows.by_name("keep")
        table = replace(_keyed(rows.table(read_options(given), {}), keys), extras=kept)
        if given["id_type"] == "UUID" and pa.types.is_string(table.ids.type) and not table.ids.null_count:
            table = replace(table, ids=pa.array([uuid.UUID(each).bytes for each in table.ids.to_pylist()], pa.uuid()))
        names = Names(rows.names.get("id", [""])[0], _compared_names(table), list(keys), list(kept))
        snapshot = Snapshot.build(table, names, given, workers)
        workers.checkpoint()
        file.save(snapshot, path)
    yield dict(zip(slots_of(CREATE_INDEX), [pa.array([given["path"]]), pa.array([len(snapshot)])], strict=True))


def posed_to_index(
    rows: Input, index: Snapshot, label: str | None, given: Mapping[str, Any], options: Options, workers: Workers
) -> Problem:
    """A condition's columns are found among the kept ones by name."""
    keys, wanted = rows.by_name("partition_by"), index.names.partition
    if len(keys) != len(wanted) and not rows.is_empty:
        columns = ", ".join(map(spelt, wanted))
        remedy = f"give partition_by := {columns if len(wanted) == 1 else f'({columns})'}"
        raise ProxsqlError(f"the index has partitions; {remedy}" if wanted else "the index has no partitions")
    within = {str(name): f"within {name}" for name in given.get("within") or ()}
    before, differ_by = rows.by_name("before"), rows.by_name("differ_by")
    left, right = _keyed(rows.table(options, within), keys), index.table(label)
    left = replace(left, extras={**left.extras, **before, **differ_by})
    right = replace(right, extras={**right.extras, **{name: right.extras[index.kept(name)] for name in left.extras}})
    rules = PairRules.read({**given, "before": next(iter(before), None), "differ_by": list(differ_by)})
    return Problem(left, right, options, workers, True, rules=rules, index=index)
