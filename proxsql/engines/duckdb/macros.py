"""The macro files, and how a batch of results travels from Python to them."""

from functools import cache
from pathlib import Path

import pyarrow as pa

from proxsql.operations.operation import Operation, Taken

# A function has one result type, so every operation's batch travels in the same lists: name, SQL type, and how many.
SLOTS = {
    "row": ("INTEGER", 3),
    "count": ("BIGINT", 2),
    "number": ("DOUBLE", 2),
    "text": ("VARCHAR", 3),
    "flag": ("BOOLEAN", 1),
}
_SORTS = {pa.int64(): "count", pa.float64(): "number", pa.string(): "text", pa.bool_(): "flag"}


def slots_of(operation: Operation) -> list[str]:
    sorts = ["row" if isinstance(kind, Taken) else _SORTS[kind] for kind in operation.columns.values()]
    return [f"{sort}{sorts[:position].count(sort)}" for position, sort in enumerate(sorts)]


def folder() -> Path:
    package = Path(__file__).parents[2]
    return package / "sql" if (package / "sql").is_dir() else package.parent / "sql"  # a wheel, or a checkout


@cache
def script() -> str:
    """Every macro; the driver comes first, because DuckDB checks what a macro calls."""
    files = sorted(folder().glob("*.sql"), key=lambda file: (file.stem != "driver", file.stem))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)
