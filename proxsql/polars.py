"""proxsql in Polars: `px.cosine_sim("a", "b")`, or `pl.col("a").prox.cosine_sim("b")`.

Every measure in the registry is an attribute of this module, a user's own included.
"""

from collections.abc import Callable
from functools import partial

import polars as pl

from proxsql.engines.polars import binary, nominal, ordinal, scaling, text
from proxsql.engines.polars.measures import helper_for
from proxsql.errors import unknown
from proxsql.maths import registry

col = pl.col  # polars.pyi gives its result a typed `.prox`, so that editors complete it
_HELPERS = {
    name: getattr(module, name) for module in (binary, nominal, ordinal, scaling, text) for name in module.__all__
}


def __dir__() -> list[str]:
    return sorted([*_HELPERS, *(function.name for function in registry.functions())])


def __getattr__(name: str) -> Callable[..., pl.Expr]:
    if name in _HELPERS:
        return _HELPERS[name]
    if name not in __dir__():
        raise AttributeError(str(unknown("function", name, __dir__())))
    return helper_for(registry.function(name))


@pl.api.register_expr_namespace("prox")
class Namespace:
    """The same functions, with the expression as their first argument."""

    def __init__(self, expression: pl.Expr) -> None:
        self._expression = expression

    def __dir__(self) -> list[str]:
        return __dir__()

    def __getattr__(self, name: str) -> Callable[..., pl.Expr]:
        function = __getattr__(name)
        method = partial(function, self._expression)
        method.__doc__ = function.__doc__
        return method
