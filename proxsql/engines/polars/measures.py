"""The measures as Polars expressions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import polars as pl
import pyarrow as pa

from proxsql.columns.faults import Fault, fault_error, refuse_weights, skips
from proxsql.columns.words import number
from proxsql.encodings.gower.encoding import require_fitted
from proxsql.encodings.options import read_model
from proxsql.engines.frames.polars_values import to_arrow
from proxsql.engines.polars.arguments import IntoVector, vector
from proxsql.errors import blame
from proxsql.maths.model import DEFAULT_P, Function
from proxsql.rowwise.scalar import evaluate


def _expression(
    function: Function, vectors: dict[str, Any], missing: Any = None, p: Any = None, model: Any = None
) -> pl.Expr:
    constants = {}
    with blame(function.name):
        if vectors.get("w") is not None and not function.measure.weighted:
            raise refuse_weights(function.measure)
        columns = {role: vector(given) for role, given in vectors.items() if given is not None or role != "w"}
        if skips(missing):
            constants["missing"] = pa.array(["skip"])
        if isinstance(p, str | pl.Expr):
            columns["p"] = pl.col(p) if isinstance(p, str) else p
        elif p is not None:
            if not number(p) > 0:
                raise fault_error(Fault.EXPONENT, function.measure, number(p))
            constants["p"] = pa.array([float(p)])
        if function.measure.family == "mixed":
            constants["model"] = pa.array([require_fitted(read_model(model)).to_json()])

    def compute(batch: Sequence[pl.Series]) -> pl.Series:
        arguments = dict(zip(columns, map(to_arrow, batch), strict=True)) | constants
        return pl.Series(batch[0].name, evaluate(function, arguments, pl.thread_pool_size()))

    return pl.map_batches(list(columns.values()), compute, pl.Float64, is_elementwise=True)


@cache
def helper_for(function: Function) -> Callable[..., pl.Expr]:
    """The function with the parameters that its measure takes."""
    measure = function.measure

    def plain(a: IntoVector, b: IntoVector, w: IntoVector | None = None, missing: str = "null") -> pl.Expr:
        return _expression(function, {"a": a, "b": b, "w": w}, missing)

    def with_p(
        a: IntoVector,
        b: IntoVector,
        p: float | str | pl.Expr = DEFAULT_P,
        w: IntoVector | None = None,
        missing: str = "null",
    ) -> pl.Expr:
        return _expression(function, {"a": a, "b": b, "w": w}, missing, p)

    def with_spread(a: IntoVector, b: IntoVector, spread: IntoVector, w: None = None, missing: str = "null") -> pl.Expr:
        return _expression(function, {"a": a, "b": b, "spread": spread, "w": w}, missing)

    def with_model(a: IntoVector, b: IntoVector, model: Any) -> pl.Expr:
        return _expression(function, {"a": a, "b": b}, model=model)

    special = {measure.takes_p: with_p, bool(measure.coefficients): with_spread, measure.family == "mixed": with_model}
    helper: Any = special.get(True, plain)
    helper.__name__ = helper.__qualname__ = function.name
    helper.__doc__ = f"The {measure.name} {'similarity' if function.similarity else 'distance'}: {measure.formula}."
    return helper
