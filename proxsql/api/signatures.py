"""Showing the shared options in the signature and the docstring of each function that takes them."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from textwrap import fill
from typing import Any, TypeVar, overload

from proxsql.engines.duckdb.macros.script import describe
from proxsql.operations.registry import OPERATIONS
from proxsql.tables.keywords import KEYWORDS

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def with_options(function: Function, /) -> Function: ...
@overload
def with_options(*, without: Collection[str]) -> Callable[[Function], Function]: ...
def with_options(function: Any = None, /, *, without: Collection[str] = ()) -> Any:
    """Spell out a function's `**options` for `help` and `inspect.signature`. The function itself stays as it is."""
    if function is None:
        return partial(with_options, without=without)  # type: ignore[call-overload]
    signature = inspect.signature(function)
    own = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
    operation = OPERATIONS.get(function.__name__) if function.__module__.startswith("proxsql.api") else None
    if operation:
        describe(operation.name, inspect.cleandoc(function.__doc__ or ""))
    left_out = {*own, *without, *(() if "other" in own else ("other_on", "other_id"))}
    options = {
        name: each for name, each in (operation.keywords if operation else KEYWORDS).items() if name not in left_out
    }
    defaults = operation.defaults if operation else {}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=kind)
        for name, (kind, _) in options.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own.values(), *added])
    lines = [
        fill(
            f"{name}: {keyword.meaning}" + f" Here the default is {defaults.get(name)!r}." * (name in defaults),
            width=100,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
        )
        for name, (_, keyword) in options.items()
    ]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Options:", *lines])
    return function
