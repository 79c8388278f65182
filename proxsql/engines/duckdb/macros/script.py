"""The statements that give a connection every macro, with a description for `duckdb_functions()`."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import duckdb

from proxsql.engines.duckdb.macros.roles import CREATE_INDEX, PREFIX, literal, operations, sql_name
from proxsql.engines.duckdb.macros.signatures import table_macros
from proxsql.operations.registry import GOWER_FIT

_DEFINITION = re.compile(r"(?P<comment>(?:^--.*\n)*)(?P<statement>^CREATE .*? MACRO (?P<name>\w+)(?s:.*?);$)", re.M)
_parsed: dict[str, list[duckdb.Statement]] = {}
_summaries = {
    CREATE_INDEX.name: "Write an index of the table to a file, for other_index to search: path, row_count.",
    GOWER_FIT.name: "A Gower model fitted on the table, to give as spec or to gower_dist.",
}


def describe(operation: str, docstring: str) -> None:
    """An operation's macro is described by the first line of its Python function's docstring."""
    _summaries[operation] = docstring.partition("\n")[0]


def folder() -> Path:
    package = Path(__file__).parents[3]
    return package / "sql" if (package / "sql").is_dir() else package.parent / "sql"  # a wheel, or a checkout


def _comment(name: str, text: str, *, is_table: bool) -> str:
    return f"COMMENT ON MACRO {'TABLE ' * is_table}temp.{name} IS {literal(' '.join(text.split()))};"


@cache
def _definitions() -> dict[str, re.Match[str]]:
    """The macros in the files by name, so that a helper that several repeat is made once."""
    files = "\n".join(file.read_text(encoding="utf-8") for file in sorted(folder().glob("*.sql")))
    return {found["name"]: found for found in _DEFINITION.finditer(files)}


def _comments() -> Iterator[str]:
    for name, found in _definitions().items():
        if not name.startswith(PREFIX):
            yield _comment(name, found["comment"].replace("-- ", ""), is_table="AS TABLE" in found["statement"])
    for name, summary in _summaries.items():
        yield _comment(sql_name(operations()[name]), summary, is_table=True)
    yield _comment("proxsql_measures", "Every measure, with its formula, input and range.", is_table=True)


def _run(con: duckdb.DuckDBPyConnection, key: str, statements: Iterable[str]) -> None:
    if key not in _parsed:  # parsing is a third of the time, and need not be repeated for each cursor
        _parsed[key] = con.extract_statements("\n".join(statements))
    for statement in _parsed[key]:
        con.execute(statement)


def add_macros(con: duckdb.DuckDBPyConnection, reading: str) -> None:
    _run(con, reading, chain((found["statement"] for found in _definitions().values()), table_macros(reading)))


def add_comments(con: duckdb.DuckDBPyConnection) -> None:
    """They would add a sixth to what each cursor pays for its macros, so they are a step apart."""
    _run(con, "comments", _comments())
