"""A result that is the caller's table with its gaps filled. The table stays in SQL, and only new values come back."""

import json
import re
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import whole
from proxsql.engines.duckdb.macros.argument_text import listed_columns, spelt
from proxsql.engines.duckdb.macros.roles import PREFIX
from proxsql.engines.frames.relations import quoted
from proxsql.errors import ProxsqlError
from proxsql.operations.attributes import gaps_in
from proxsql.operations.impute import refuse_rounding
from proxsql.tables.table import Table

_WITHOUT_FRACTIONS = re.compile(r'^(?:U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(.*?\)|"NULL")')


def filled_table(result: str, table: str) -> str:
    """`result` gives each input row as `id`, and its new values as `filled`."""
    compared = f"SELECT struct_pack(*COLUMNS(lambda name: NOT starts_with(name, '{PREFIX}'))) FROM {table}"
    wider = f"from_json('null', {PREFIX}widened(typeof(id), typeof(({compared}))))"  # the way from text to a type
    column = f"COLUMNS(* EXCLUDE ({PREFIX}new))"
    return f"""
        SELECT coalesce(cast_to_type({PREFIX}new[alias({column})], {column}), {column}) FROM (
            SELECT unnest(old), filled AS {PREFIX}new
            FROM (SELECT coalesce(id, {wider}) AS old, filled FROM ({result})))"""


@cache
def widened(row: str, compared: str) -> str:
    """A struct of the compared columns that could not hold a mean. SQL needs types before it has seen any gap."""
    with duckdb.connect() as scratch:
        kinds: dict[str, tuple[str, Any]] = {name.lower(): (name, kind) for name, kind in scratch.sqltype(row).children}
        arguments = [name for name, _ in scratch.sqltype(compared).children]
    wider = []
    for written in arguments:
        names = [written] if written.lower() in kinds else listed_columns(written)
        is_struct = written.lower() in kinds or written.startswith("struct_pack")
        if not (names and is_struct and all(name.lower() in kinds for name in names)):
            example = ", ".join(map(spelt, names or "ab"))
            raise ProxsqlError(
                f"it fills the table's own columns, not {written}; name them as in struct_pack({example})"
            )
        for name, kind in (kinds[name.lower()] for name in names):
            if kind.id == "struct":
                raise ProxsqlError(f"column {name!r} is a struct; unnest it, and name its fields")
            if (new := _WITHOUT_FRACTIONS.sub("DOUBLE", str(kind))) != str(kind):
                wider.append(f"{quoted(name)} {new}")
    return json.dumps(f"STRUCT({', '.join(wider)})" if wider else "NULL")


def new_values(table: Table, filled: pa.Array) -> pa.Array:
    """A struct of the compared columns, NULL wherever the old value stands. SQL widens even those with no gap."""
    if not pa.types.is_struct(filled.type):
        refuse_rounding(table.name, table.rows)
        return pa.StructArray.from_arrays([filled], [table.name])
    new = []
    for name, old, values in zip(filled.type.names, table.rows.flatten(), filled.flatten(), strict=True):
        refuse_rounding(name, old)
        new.append(pc.if_else(gaps_in(whole(old)), whole(values), None))
    return pa.StructArray.from_arrays(new, filled.type.names)
