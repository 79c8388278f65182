"""The statements that give a connection every macro."""

from pathlib import Path

import duckdb

from proxsql.engines.duckdb.macros.signatures import table_macros

_parsed: dict[str, list[duckdb.Statement]] = {}


def folder() -> Path:
    package = Path(__file__).parents[3]
    return package / "sql" if (package / "sql").is_dir() else package.parent / "sql"  # a wheel, or a checkout


def add_macros(con: duckdb.DuckDBPyConnection, reading: str) -> None:
    if reading not in _parsed:  # parsing is a third of the time, and need not be repeated for each cursor
        files = [file.read_text(encoding="utf-8") for file in sorted(folder().glob("*.sql"))]
        _parsed[reading] = con.extract_statements("\n".join([*files, *table_macros(reading)]))
    for statement in _parsed[reading]:
        con.execute(statement)
