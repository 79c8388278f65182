"""Scalar functions whose rows need encoding together first: sets, sparse maps and Gower."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import is_text
from proxsql.encodings.encode import encode
from proxsql.encodings.gower.model import Model
from proxsql.encodings.options import read_options
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Function
from proxsql.runtime.workers import Workers


def compare_encoded(function: Function, arguments: Mapping[str, pa.Array], out: np.ndarray) -> None:
    """Write the function's value for each row, NaN for NULL. An argument with one row is compared with every row."""
    is_mixed = function.measure.family == "mixed"
    option, choices = ("spec", arguments["c"]) if is_mixed else ("missing", arguments.get("missing", pa.nulls(1)))
    if is_mixed and not is_text(choices.type):
        require_fitted(Model())
    for chosen in pc.unique(choices):
        options = read_options({"measure": function.measure, option: chosen.as_py()})
        if options.model is not None:
            require_fitted(options.model)
        rows = np.arange(len(out))
        if len(choices) > 1:
            same = pc.equal(choices, chosen).fill_null(False) if chosen.is_valid else choices.is_null()
            rows = rows[same.to_numpy(zero_copy_only=False)]
        sides = [arguments[role] for role in "ab"]
        sides = [side if len(side) in (1, len(rows)) else side.take(rows) for side in sides]
        comparison = replace(encode(sides, options, Workers()), similarity=function.similarity)
        out[rows] = comparison.distances(*(np.arange(len(rows)) % len(side) for side in sides))


def require_fitted(model: Model) -> Model:
    if not model.fitted:
        raise ProxsqlError("it needs a fitted model, whose ranges cover all rows; use gower_fit in SQL or Gower.fit")
    return model
