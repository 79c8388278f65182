"""The distance between two plain Python values."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import InMemory, Options
from proxsql.encodings.options import read_options
from proxsql.encodings.registry import encoding_of, fit
from proxsql.encodings.sparse_inputs import takes_maps, takes_sets
from proxsql.engines.frames.inputs import library_of
from proxsql.engines.frames.objects import as_maps, from_objects, is_missing
from proxsql.errors import ProxsqlError, blame
from proxsql.runtime.workers import Workers


def distance(
    a: Any,
    b: Any,
    measure: Any = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    missing: Literal["null", "skip"] | None = None,
    min_compared: int | None = None,
    band: int | None = None,
) -> float | None:
    """The distance between two lists, arrays, texts, sets or dicts; None where it is undefined.

    Dicts are paired by key. Where their keys differ they are sparse maps, in which an absent key is 0. `measure` is a
    name or a fitted `Gower`, and the options are those of `knn_join`.

    >>> proxsql.distance([0, 0], [3, 4])
    5.0
    >>> proxsql.distance("kitten", "sitting", "levenshtein")
    3.0
    >>> proxsql.distance({"x": 0, "y": 10}, {"y": 10, "x": 1}, "manhattan", w={"x": 2})
    2.0
    """
    with blame("distance"):
        given = {"measure": measure, "p": p, "w": w, "missing": missing, "min_compared": min_compared, "band": band}
        options = read_options(given)
        model = options.model
        only_labels = model is not None and model.other_columns == "nominal" and not model.attributes
        if options.measure.coefficients or (model and not model.fitted and not only_labels):
            remedy = "pass measure=proxsql.Gower().fit(table)" if model else "use matrix, or an Index, on the table"
            raise ProxsqlError(f"{options.measure.name} is fitted on a table, and two rows are too few; {remedy}")
        if is_missing(a) or is_missing(b):
            return None
        rows = [[each] if only_labels and isinstance(each, str) else _plain(each) for each in (a, b)]
        columns = _as_columns(rows, options)
        if only_labels:  # the two rows' own labels are all that there is to fit
            encoding = fit(options, [InMemory(column, Workers()) for column in columns])
        else:
            encoding = encoding_of(options.measure, columns).for_scalars(options, columns)
        [dist] = encoding.comparison_of(columns, Workers()).distances(np.zeros(1), np.zeros(1))
        return None if np.isnan(dist) else float(dist)


def _plain(value: Any) -> Any:
    """A pandas row is a dict, and a single number a row of one."""
    if library_of(value) == "pandas" and hasattr(value, "to_dict") and getattr(value, "ndim", 0) == 1:
        return value.to_dict() if all(isinstance(name, str) for name in value.index) else value.tolist()
    if getattr(value, "ndim", 1) > 1 or hasattr(value, "columns"):
        raise ProxsqlError(
            f"expected one row, got a {type(value).__name__} of shape {value.shape}; use matrix for many"
        )
    if isinstance(value, str | bytes | Mapping | set | frozenset):
        return value
    return value.tolist() if hasattr(value, "__len__") and hasattr(value, "tolist") else _items(value)


def _items(value: Any) -> list[Any]:
    return list(value) if hasattr(value, "__iter__") else [value]


def _as_columns(values: list[Any], options: Options) -> list[pa.Array]:
    if any(isinstance(value, set | frozenset) for value in values) and not takes_sets(options):
        raise ProxsqlError("sets have no order; use measure='set_jaccard'")
    maps = as_maps(values, "a or b", even_if_alike=False) if takes_maps(options) else None
    if maps is not None:
        return [maps[:1], maps[1:]]
    is_plain_row = all(isinstance(each, list) for each in values) and not takes_sets(options)
    if is_plain_row and any(
        len({isinstance(item, str) for item in each if not is_missing(item)}) > 1 for each in values
    ):
        values = [{f"v{place}": item for place, item in enumerate(each, 1)} for each in values]  # no list holds both
    named = [{str(key): item for key, item in each.items()} if isinstance(each, Mapping) else each for each in values]
    return [from_objects([value], name) for value, name in zip(named, "ab", strict=True)]
