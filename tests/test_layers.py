"""Imports run one way, and only the adapters import an engine."""

import ast
from pathlib import Path

import proxsql

PACKAGE = Path(proxsql.__file__).parent
CORE = ["errors", "measures", "kernels", "columns", "mixed", "tables", "analysis", "scalar", "operations"]
ENGINES = {"duckdb", "polars", "pyspark", "dbt", "pandas", "altair"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_the_core_imports_only_lower_layers_and_no_engine():
    for height, layer in enumerate(CORE):
        paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
        assert paths
        for path in paths:
            for top, *rest in imported(path):
                assert top not in ENGINES, path
                assert top != "proxsql" or rest[0] in CORE[: height + 1], (path, rest)
