"""The command line: run SQL with proxsql's functions."""

import argparse
import os
import re
import sys
from collections.abc import Sequence

import duckdb

import proxsql
from proxsql.engines.duckdb.compiling import compile_kernels
from proxsql.engines.duckdb.printing import print_results

_WRAPPING = re.compile(r"^.*?ProxsqlError: ", re.DOTALL)  # what DuckDB puts before an error from Python


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="proxsql",
        description="Run DuckDB SQL with proxsql's functions. A terminal gets a table, and a pipe or file gets CSV.",
        epilog="""example: proxsql "FROM knn_join('people.csv', id, name, k := 1, measure := 'fuzzy')\"""",
    )
    parser.add_argument("sql", nargs="?", help="one or more statements; by default, read from standard input")
    parser.add_argument("--database", metavar="FILE", default=":memory:", help="the DuckDB file to open or create")
    parser.add_argument("--compile", action="store_true", help="fill the kernel cache, as for a container image")
    parser.add_argument("--version", action="version", version=f"proxsql {proxsql.__version__}")
    return parser


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.compile:
        compile_kernels()
        if options.sql is None:
            return
    if options.sql is None and sys.stdin.isatty():
        parser.error("give SQL as an argument or on standard input")
    sql = sys.stdin.buffer.read().decode("utf-8-sig") if options.sql in (None, "-") else options.sql
    with proxsql.connect(options.database) as con:
        print_results(con, sql, sys.stdout)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 1 for an error, and as a shell reports it for Ctrl-C or a closed pipe."""
    parser = _parser()
    try:
        _run(parser, parser.parse_args(arguments))
    except BrokenPipeError:  # as under `head`; Python would otherwise fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (duckdb.Error, proxsql.ProxsqlError, OSError, UnicodeError, RuntimeError) as error:
        if re.search("Query interrupted|UDF: KeyboardInterrupt", str(error)):
            return 130
        print(_WRAPPING.sub("", str(error)), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
