"""The measures as Polars expressions."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl
import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.columns.faults import refuse_weights
from proxsql.columns.names import field_names, rearranged
from proxsql.encodings.base import Encoding
from proxsql.encodings.options import read_options
from proxsql.encodings.registry import encoding_of
from proxsql.engines.frames.polars_values import to_arrow
from proxsql.engines.polars.arguments import is_written_out, literal, names_columns, vector
from proxsql.errors import blame
from proxsql.maths.model import DEFAULT_P, Function
from proxsql.rowwise.scalar import evaluate

_ANNOTATIONS = {"other": "IntoVector", "number": "float | str | pl.Expr", "text": "str"}
_DEFAULTS = {"p": DEFAULT_P, "missing": "null"}
_busy: set[int] = set()  # the threads that are inside a batch; they share Polars' allowance of threads


def _constant(function: Function, role: str, given: Any) -> pa.Array:
    """An option that is the same for every row, checked now and not when the query runs."""
    options = read_options({"measure": function.measure, "spec" if role == "model" else role: given})
    if role == "model":
        assert options.model is not None
        encoding_of(function.measure).for_scalars(options, [])
        return pa.array([options.model.to_json()])
    if role == "w":
        return pa.array([options.weights], pa.map_(pa.string(), pa.float64()))
    return pa.array([("skip" if options.skip else "null") if role == "missing" else float(given)])


def _in_written_order(kind: type[Encoding], arguments: dict[str, Any], written: set[str]) -> None:
    """Lists of columns that the caller wrote out pair by position, where structs would pair by name."""
    names = {role: field_names(arguments[role].type) for role in written}
    renamed: dict[str, Sequence[str]] = {role: [""] * len(names[role]) for role in written - {"a", "b"}}
    if {"a", "b"} <= written:
        renamed["b"] = kind.names_as_written(names["a"], names["b"])
    for role, new in renamed.items():
        if tuple(new) != names[role]:
            arguments[role] = rearranged(whole(arguments[role]), range(len(new)), new)


def _expression(function: Function, sorts: Mapping[str, str], given: Mapping[str, Any]) -> pl.Expr:
    columns, constants, kind = {}, {}, encoding_of(function.measure)
    with blame(function.name):
        if given.get("w") is not None and not function.measure.weighted:
            raise refuse_weights(function.measure)
        for role, value in given.items():
            if sorts[role] == "other" and not (role == "w" and isinstance(value, Mapping)):
                if role == "a" or names_columns(value):
                    columns[role] = vector(value)
                else:  # as an expression, the streaming engine would copy it for each row
                    constants[role] = whole(to_arrow(literal(value).implode()))
            elif sorts[role] == "number" and isinstance(value, str | pl.Expr):
                columns[role] = pl.col(value) if isinstance(value, str) else value
            else:
                constants[role] = _constant(function, role, value)
    written = {role for role in columns if is_written_out(given[role])}

    def compute(batch: Sequence[pl.Series], **_: Any) -> pl.Series:
        _busy.add(threading.get_ident())
        try:
            arguments = dict(zip(columns, map(to_arrow, batch), strict=True)) | constants
            if written:
                blame(function.name)(_in_written_order)(kind, arguments, written)
            threads = max(pl.thread_pool_size() // len(_busy), 1)
            return pl.Series(batch[0].name, evaluate(function, arguments, threads))
        finally:
            _busy.discard(threading.get_ident())

    return pl.map_batches(list(columns.values()), compute, pl.Float64, is_elementwise=True)


@cache
def helper_for(function: Function) -> Callable[..., pl.Expr]:
    """The function with the parameters that its measure takes."""
    measure, plain = function.measure, inspect.Parameter
    required, allowed = encoding_of(measure).scalar_arguments(measure)
    sorts = {"a": "other", "b": "other", **required, **allowed}

    def parameter(role: str) -> inspect.Parameter:
        annotation = "Any" if role in ("model", "w") else _ANNOTATIONS[sorts[role]]
        default = _DEFAULTS.get(role) if role in allowed else plain.empty
        return plain(
            role,
            plain.POSITIONAL_OR_KEYWORD,
            default=default,
            annotation=annotation + " | None" * (default is None and annotation != "Any"),
        )

    signature = inspect.Signature(list(map(parameter, sorts)), return_annotation="pl.Expr")

    def helper(*positional: Any, **named: Any) -> pl.Expr:
        given = signature.bind(*positional, **named).arguments
        return _expression(
            function, sorts, {role: value for role, value in given.items() if value is not None or role not in allowed}
        )

    helper.__signature__ = signature  # type: ignore[attr-defined]
    helper.__name__ = helper.__qualname__ = function.name
    helper.__doc__ = f"""The {measure.name} {"similarity" if function.similarity else "distance"}: {measure.formula}.

    It compares {encoding_of(measure).wanted}, row by row. For example:

        frame.select(px.{function.name}({", ".join(['"a"', '"b"', *required])}))
    """
    return helper
