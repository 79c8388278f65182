"""The options that every table function shares, read and checked before any data is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from proxsql.columns.faults import refuse_weights, skips
from proxsql.columns.words import number
from proxsql.encodings.base import Options
from proxsql.encodings.gower.model import Model
from proxsql.encodings.registry import encoding_of
from proxsql.encodings.weights import read_weights
from proxsql.errors import ProxsqlError, unknown, whole_number
from proxsql.maths import registry
from proxsql.maths.gower import GOWER
from proxsql.maths.model import DEFAULT_P, Measure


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
            f"measure is {given!r}; give a Gower or a name, such as that of a function declared with @proxsql.measure"
        )
    elif given.strip().lower() in ("nominal", "nominal_dist"):
        return GOWER, replace(read_model(spec), other_columns="nominal")
    else:
        measure = registry.lookup(given)
    if measure is not GOWER and spec is not None:
        raise ProxsqlError(f"spec is for measure 'gower', not {measure.name!r}")
    return measure, read_model(spec) if measure is GOWER else None


_ONLY_FOR = {
    "scale": "only numeric measures are scaled",
    "min_compared": "it counts the attributes of rows that can have gaps",
    "band": "only dtw warps",
}


def read_options(given: Mapping[str, Any]) -> Options:
    """None stands for an option's default."""
    measure, model = _measure(given.get("measure"), given.get("spec"))
    kind = encoding_of(measure)
    p, w, scale, least, band, recall = map(given.get, ("p", "w", "scale", "min_compared", "band", "recall"))
    skip = skips(given.get("missing")) or kind.always_skips
    for name, reason in _ONLY_FOR.items():
        if given.get(name) is not None and name not in kind.takes:
            raise ProxsqlError(f"{name} is {given[name]!r}, but {reason}, and the measure is {measure.name}")
    if p is not None and not measure.takes_p:
        raise ProxsqlError(f"p is {p!r}, but {measure.name} has no exponent; did you mean measure='minkowski'?")
    if p is not None and not number(p) > 0:
        raise ProxsqlError(f"p is {p!r}; it must be a number above 0")
    has_weights = model and (model.fitted or any(each.weight != 1 for each in model.attributes))
    if w is not None and (has_weights or not measure.weighted):
        raise refuse_weights(measure)
    if least is not None and not skip:
        raise ProxsqlError(f"min_compared is {least!r}, but gaps are not skipped; add missing='skip'")
    if recall is not None and (isinstance(recall, bool) or not 0 < number(recall) <= 1):
        raise ProxsqlError(f"recall is {recall!r}; it must be a share above 0 and at most 1, such as 0.95")
    return Options(
        measure,
        DEFAULT_P if p is None else float(p),
        None if w is None else read_weights(w, measure),
        skip,
        None if scale is None else choice("scale", scale, ("minmax", "zscore")),
        model,
        None if least is None else whole_number("min_compared", least),
        None if band is None else whole_number("band", band, 0),
        None if recall is None else float(recall),
    )
