"""Imports run one way, late ones included, and only the adapters import an engine."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import proxsql

PACKAGE = Path(proxsql.__file__).parent
CORE = ["errors", "maths", "runtime", "compiler", "columns", "rows", "encodings", "rowwise", "tables", "search"]
CORE += ["index", "operations"]
ADAPTERS = ["engines", "api", "plot", "polars", "spark", "dbt", "sklearn", "__init__", "__main__", "build_hook"]
ENGINES = {"duckdb", "polars", "pyspark", "dbt", "pandas", "altair", "sklearn"}
MODULES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (name for alias in node.names if (name := f"{node.module}.{alias.name}") in MODULES)


def test_a_layer_imports_only_lower_ones():
    layers = CORE + ADAPTERS
    for module, path in MODULES.items():
        layer = module.split(".")[1]
        for name in imported(path):
            top, *rest = name.split(".")
            assert top not in ENGINES or layer in ADAPTERS, (module, name)
            assert top != "proxsql" or layers.index([*rest, "__init__"][0]) <= layers.index(layer), (module, name)


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(imported(path)) for module, path in MODULES.items()}).static_order()
    assert set(MODULES) <= set(order)
