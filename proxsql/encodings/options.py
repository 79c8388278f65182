"""The options that every table function shares, read and checked before any data is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from proxsql.columns.faults import Fault, fault_error, refuse_weights, skips
from proxsql.columns.words import items, number
from proxsql.encodings.gower.model import Model
from proxsql.encodings.statistics import Scaling
from proxsql.errors import ProxsqlError, unknown
from proxsql.maths import registry
from proxsql.maths.gower import GOWER
from proxsql.maths.model import DEFAULT_P, Measure


@dataclass(frozen=True, eq=False)
class Options:
    """How to compare rows. `scaling`, `coefficients` and `model` are fitted on the data unless they already are."""

    measure: Measure
    p: float = DEFAULT_P
    weights: np.ndarray | None = None
    skip: bool = False
    scale: str | None = None
    model: Model | None = None
    scaling: Scaling | None = None
    coefficients: np.ndarray | None = None


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    """Read an option that is one of a few words; the first is the default."""
    word = allowed[0] if value is None else str(value).strip().lower()
    if word not in allowed:
        raise unknown(name, value, allowed)
    return word


def distance_option(name: str, value: Any, measure: Measure) -> float:
    if isinstance(value, str | bool) or not number(value) >= min(measure.low, 0):
        raise ProxsqlError(f"{name} is {value!r}; it must be a distance" + " of 0 or more" * (measure.low >= 0))
    return float(value)


def read_model(spec: Any) -> Model:
    """A model from a spec as SQL writes it, from JSON, or from a `Gower`."""
    if isinstance(spec, str):
        return Model.from_json(spec)
    if spec is None or isinstance(spec, Mapping):
        return Model.of(spec or {})
    if isinstance(model := getattr(spec, "model", spec), Model):
        return model
    raise ProxsqlError(f"{spec!r} is not a Gower spec; give a Gower, a struct such as {{nominal: ['city']}}, or JSON")


def _measure(given: Any, spec: Any) -> tuple[Measure, Model | None]:
    if isinstance(getattr(given, "model", None), Model):
        if spec is not None:
            raise ProxsqlError("give the Gower model as measure or as spec, not as both")
        return GOWER, given.model
    if given is None:
        given = "euclidean" if spec is None else "gower"
    if isinstance(given, Measure):
        measure = given
    elif not isinstance(given, str):
        raise ProxsqlError(
            f"measure is {given!r}; give a name or a Gower, and declare a function with @proxsql.measure"
        )
    elif given.strip().lower() in ("nominal", "nominal_dist"):
        return GOWER, replace(read_model(spec), other_columns="nominal")
    else:
        measure = registry.lookup(given)
    if measure is not GOWER and spec is not None:
        raise ProxsqlError(f"spec is for measure 'gower', not {measure.name!r}")
    return measure, read_model(spec) if measure is GOWER else None


def _weights(given: Any, measure: Measure, model: Model | None) -> np.ndarray:
    if not measure.weighted or (model and (model.fitted or any(each.weight != 1 for each in model.attributes))):
        raise refuse_weights(measure)
    if not items(given):
        raise ProxsqlError(f"w is {given!r}; it must be a list with a weight for each position")
    weights = np.array([number(weight) for weight in items(given)])
    for weight in weights[~((weights >= 0) & (weights < math.inf))]:
        raise fault_error(Fault.WEIGHT, measure, weight)
    return weights


def read_options(given: Mapping[str, Any]) -> Options:
    """None stands for an option's default."""
    measure, model = _measure(given.get("measure"), given.get("spec"))
    p, w, scale = given.get("p"), given.get("w"), given.get("scale")
    if p is not None and not measure.takes_p:
        raise ProxsqlError(f"p is {p!r}, but {measure.name} has no exponent; did you mean measure='minkowski'?")
    if p is not None and not number(p) > 0:
        raise ProxsqlError(f"p is {p!r}; it must be a number above 0")
    if scale is not None and measure.family != "numeric":
        raise ProxsqlError(f"scale is {scale!r}, but only numeric measures are scaled, and {measure.name} is not one")
    return Options(
        measure,
        DEFAULT_P if p is None else float(p),
        None if w is None else _weights(w, measure, model),
        skips(given.get("missing")) or measure.always_skips,
        None if scale is None else choice("scale", scale, ("minmax", "zscore")),
        model,
    )
