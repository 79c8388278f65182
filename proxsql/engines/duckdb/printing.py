"""Printing the results of SQL statements: as tables for a person, and as CSV for a program."""

import csv
from typing import TextIO

import duckdb
import polars as pl

_NO_ROWS = (["Count"], ["Success"])  # what DuckDB answers to other statements
_SHOWN_ROWS = 40
_BATCH_ROWS = 1 << 16


def _write_csv(result: duckdb.DuckDBPyRelation, out: TextIO) -> None:
    """Values are spelt as DuckDB spells them, so that it reads them back. The rows are never all held."""
    as_text = ", ".join(f"#{number}::VARCHAR AS c{number}" for number in range(1, len(result.columns) + 1))
    batches = iter(result.project(as_text).to_arrow_reader(_BATCH_ROWS))
    batch = next(batches, None)  # a query that fails prints nothing
    csv.writer(out, lineterminator="\n").writerow(result.columns)
    out.flush()
    while batch is not None:
        out.buffer.write(pl.DataFrame(batch).write_csv(include_header=False).encode())
        batch = next(batches, None)
    out.flush()


def print_results(con: duckdb.DuckDBPyConnection, sql: str, out: TextIO) -> None:
    """Run each statement in turn, and print those that give rows."""
    con.execute(f"SET enable_progress_bar = {out.isatty()}")
    for statement in con.extract_statements(sql):
        result = con.sql(statement)
        if result is None or (statement.type != duckdb.StatementType.SELECT and result.columns in _NO_ROWS):
            continue
        if out.isatty():
            result.show(max_rows=_SHOWN_ROWS)
        else:
            _write_csv(result, out)
