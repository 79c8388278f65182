"""Weights, given for each position or by name."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import fields, is_sparse
from proxsql.columns.describe import as_list, holds_numbers
from proxsql.columns.faults import Fault, fault_error
from proxsql.columns.names import field_names, find_column, plain_name
from proxsql.columns.words import items, number
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Measure


def read_weights(given: Any, measure: Measure) -> np.ndarray | dict[str, float]:
    """Read the option `w`. A pandas Series whose index is text counts as a mapping."""
    is_named = isinstance(given, Mapping) or (hasattr(given, "keys") and all(isinstance(k, str) for k in given.keys()))  # noqa: SIM118
    named = {str(name): weight for name, weight in given.items()} if is_named else {}
    weights = np.array([number(weight) for weight in (named.values() if is_named else items(given))])
    if not len(weights):
        raise ProxsqlError(f"w is {given!r}; give a weight for each position, or a mapping of column to weight")
    for weight in weights[~((weights >= 0) & (weights < math.inf))]:
        raise fault_error(Fault.WEIGHT, measure, weight)
    return dict(zip(named, weights.tolist(), strict=True)) if is_named else weights


def _position(name: str, names: Sequence[str]) -> int:
    if not names:
        raise ProxsqlError(f"w names the column {name!r}, but the rows are lists; give a weight for each position")
    return names.index(find_column(name, names))


def by_position(
    weights: np.ndarray | Mapping[str, float] | None, names: Sequence[str], width: int, measure: Measure
) -> np.ndarray | None:
    if isinstance(weights, Mapping):
        placed = np.ones(width)
        placed[[_position(name, names) for name in weights]] = list(weights.values())
        return placed
    if weights is not None and len(weights) != width:
        raise fault_error(Fault.WEIGHT_COUNT, measure, len(weights), width)
    return weights


def column_by_position(weights: pa.Array, names: Sequence[str]) -> pa.Array:
    """A scalar function's weights. A map gives them by name, as does a struct unless it can only be positional."""
    if pa.types.is_map(weights.type) or is_sparse(weights.type):
        weights = weights.cast(pa.map_(pa.string(), pa.float64()))
        given = {key: pc.map_lookup(weights, key, "first").fill_null(1.0) for key in weights.keys.unique().to_pylist()}
    elif (own := field_names(weights.type)) and names and holds_numbers(weights):
        if len(own) == len(names) and not {*map(plain_name, own)} & {*map(plain_name, names)}:
            return weights
        given = fields(weights)
    else:
        return weights
    placed = {_position(name, names): column for name, column in given.items()}
    ones = pa.array(np.ones(len(weights)))
    return as_list([placed.get(position, ones) for position in range(len(names))], weights)
