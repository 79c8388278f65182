"""Which of an operation's options are columns in SQL, and which are values."""

from proxsql.operations.operation import Operation
from proxsql.tables.keywords import Names

PREFIX = "__proxsql_"  # a macro's own names would otherwise capture the caller's
SEPARATOR = "\x1f"


def column_options(operation: Operation) -> list[str]:
    return [name for name, (_, keyword) in operation.keywords.items() if keyword.in_sql == "column"]


def key_options(operation: Operation) -> list[str]:
    """The column options that take several columns, which are only tested for equality."""
    return [name for name in column_options(operation) if operation.keywords[name][0] == Names]


def value_options(operation: Operation) -> list[str]:
    return [*(name for name, (_, keyword) in operation.keywords.items() if keyword.in_sql == "value"), "spec"]


def roles_of(operation: Operation) -> list[str]:
    """What a macro reads from each table, besides the columns that it compares."""
    return ["id", *["label"] * bool(operation.label), *column_options(operation)]


def has_row(operation: Operation) -> bool:
    """Whether its query may need columns that no argument spells out."""
    return operation.takes_conditions or operation.fills
