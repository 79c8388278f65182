"""Scalar functions whose rows are encoded first, as a table function's are."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.faults import refuse_weights
from proxsql.encodings.base import Encoding
from proxsql.encodings.options import read_options
from proxsql.maths.model import Function
from proxsql.runtime.workers import Workers

_OPTION_OF = {"model": "spec"}


def compare_encoded(
    function: Function, kind: type[Encoding], arguments: Mapping[str, pa.Array], out: np.ndarray
) -> bool:
    """Write the function's value for each row, NaN for NULL. An argument with one row is compared with every row."""
    if "w" in arguments:
        raise refuse_weights(function.measure)
    choices = {_OPTION_OF.get(name, name): column for name, column in arguments.items() if name not in ("a", "b")}
    for rows in _rows_by_choice(list(choices.values()), len(out)):
        chosen = {name: column[int(rows[0]) % len(column)].as_py() for name, column in choices.items()}
        options = read_options({"measure": function.measure, **chosen})
        sides = [arguments[role] for role in "ab"]
        sides = [side if len(side) in (1, len(rows)) else side.take(rows) for side in sides]
        comparison = kind.for_scalars(options, sides).comparison_of(sides, Workers())
        comparison = replace(comparison, similarity=function.similarity)
        out[rows] = comparison.distances(*(np.arange(len(rows)) % len(side) for side in sides))
    return True


def _rows_by_choice(choices: list[pa.Array], count: int) -> list[np.ndarray]:
    """The rows that share each combination of options."""
    combined = np.zeros(count, np.int64)
    for column in choices:
        if len(column) > 1 and not pa.types.is_nested(column.type):
            encoded = pc.dictionary_encode(column, "encode")
            combined = combined * len(encoded.dictionary) + encoded.indices.fill_null(0).to_numpy()
    if not combined.any():
        return [np.arange(count)]
    order = np.argsort(combined, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(combined[order])) + 1)
