"""Every public function has a real signature and an example, and the example is true."""

import doctest
import inspect

import numpy as np
import polars as pl
import pytest

import proxsql
from proxsql.maths import registry

NAMED = {name: getattr(proxsql, name) for name in proxsql.__all__ if name != "ProxsqlError"}
NAMED |= {f"plot.{name}": getattr(proxsql.plot, name) for name in proxsql.plot.__all__}
PUBLIC = {name: each for name, each in NAMED.items() if callable(each)}
METHODS = {
    f"{name}.{method}": function
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for method, function in inspect.getmembers(kind, inspect.isroutine)
    if not method.startswith("_")
}


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_the_example_is_true(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_BY_NAME", dict(registry._BY_NAME))
    text, scope = inspect.getdoc((PUBLIC | METHODS)[name]), {"proxsql": proxsql, "pl": pl, "np": np}
    example = doctest.DocTestParser().get_doctest(text or "", scope, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    assert text and not failed and (tried or name in METHODS)


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_the_signature_hides_no_option(name):
    parameters = inspect.signature((PUBLIC | METHODS)[name]).parameters.values()
    assert all(each.kind is not each.VAR_KEYWORD for each in parameters)
