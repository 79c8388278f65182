"""The text of proxsql/polars.pyi, by which editors complete the functions that the registry makes at run time."""

import inspect
import subprocess
import sys
from pathlib import Path

import proxsql.polars as px
from proxsql.maths import registry

STUB = Path(px.__file__).with_suffix(".pyi")
HEAD = """# Written by `python tests/test_docs.py`.

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from proxsql.engines.polars.arguments import IntoVector

def __getattr__(name: str) -> Callable[..., pl.Expr]: ...

class Expr(pl.Expr):
    prox: Namespace

def col(name: Any, *more_names: Any) -> Expr: ...
"""


def _parameters(function):
    def written(parameter):
        annotation = parameter.annotation if isinstance(parameter.annotation, str) else "Any"
        return f"{parameter.name}: {annotation}" + f" = {parameter.default!r}" * (
            parameter.default is not parameter.empty
        )

    return list(map(written, inspect.signature(function).parameters.values()))


def _definitions(names, as_methods):
    """Functions with the same parameters share one definition."""
    lines, first_with = [], {}
    for name in names:
        parameters = _parameters(getattr(px, name))
        listed = ", ".join(["self", *parameters[1:]] if as_methods else parameters)
        twin = first_with.setdefault(listed, name)
        lines.append(f"def {name}({listed}) -> pl.Expr: ..." if twin == name else f"{name} = {twin}")
    return lines


def text():
    users = {function.name for function in registry.functions() if not function.measure.built_in}
    names = [name for name in dir(px) if name not in users]
    methods = ["def __getattr__(self, name: str) -> Callable[..., pl.Expr]: ...", *_definitions(names, True)]
    stub = "\n".join([HEAD, *_definitions(names, False), "class Namespace:", *(f"    {line}" for line in methods)])
    for step in (["check", "--quiet", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--stdin-filename", STUB]
        stub = subprocess.run(command, input=stub, capture_output=True, encoding="utf-8", check=True).stdout
    return stub
