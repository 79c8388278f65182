"""The operations that SQL has, and which of their options are columns there and which are values."""

from collections.abc import Container, Mapping

import pyarrow as pa

from proxsql.operations.joins import KNN_JOIN, RADIUS_JOIN
from proxsql.operations.operation import REQUIRED, Argument, Operation
from proxsql.operations.registry import OPERATIONS
from proxsql.tables.keywords import Names

PREFIX = "__proxsql_"  # a macro's own names would otherwise capture the caller's
SEPARATOR = "\x1f"

# Python has the class Index in its place. It has no problem to solve, so calls.py runs it.
CREATE_INDEX = Operation(
    "create_index",
    lambda problem: (),
    {"path": pa.string(), "row_count": pa.int64()},
    {"path": Argument(lambda name, value, options: value, REQUIRED)},
)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def operations() -> Mapping[str, Operation]:
    return {**OPERATIONS, CREATE_INDEX.name: CREATE_INDEX}


def sql_name(operation: Operation) -> str:
    return operation.sql_name or operation.name


def column_options(operation: Operation) -> list[str]:
    declared = [name for name, (_, keyword) in operation.keywords.items() if keyword.in_sql == "column"]
    return declared + ["keep"] * (operation is CREATE_INDEX)


def key_options(operation: Operation) -> list[str]:
    """The column options that take several columns."""
    return [name for name in column_options(operation) if operation.keywords[name][0] == Names]


def value_options(operation: Operation) -> list[str]:
    return [*(name for name, (_, keyword) in operation.keywords.items() if keyword.in_sql == "value"), "spec"]


def roles_of(operation: Operation) -> list[str]:
    """What a macro reads from each table, besides the columns that it compares."""
    return ["id", *["label"] * bool(operation.label), *column_options(operation)]


def right_input(given: Container[str]) -> str:
    """A macro's name for the right table, as it is read when these arguments are given."""
    return "_".join(["right", *(name for name in ("other_id", "other_on") if name in given)])


def has_row(operation: Operation) -> bool:
    """Whether its query may need columns that no argument spells out."""
    return operation.takes_conditions or operation.fills


def is_search(operation: Operation) -> bool:
    """Whether it only searches for each left row, so that a chunk of them costs no pass over the right table."""
    return operation is KNN_JOIN or operation is RADIUS_JOIN


def can_stream(operation: Operation) -> bool:
    """Whether it can answer for some left rows before it has seen the rest."""
    return is_search(operation) or (operation.fits_on_other and not operation.fills)
