"""Numbering labels, so that equal values in several columns get equal codes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import Ragged, fields, in_one_type, is_text, present, ragged, whole
from proxsql.errors import ProxsqlError

NO_LABEL = -1


def hashable(array: pa.Array) -> pa.Array:
    """The values in a type that Arrow can hash and sort, with NaN as NULL."""
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.is_nan(array), None, pc.add(array, 0.0))  # adding 0 folds −0 into 0
    if pa.types.is_nested(array.type) or pa.types.is_interval(array.type):
        return pa.array([None if value is None else repr(value) for value in array.to_pylist()], pa.large_string())
    return array.cast(pa.int8()) if pa.types.is_null(array.type) else array


def codes(arrays: Sequence[pa.Array], what: str, *, ordered: bool = False) -> tuple[list[np.ndarray], int]:
    """Each array's codes and the number of labels. `ordered` codes follow the labels' sort order."""
    encoded = pa.concat_arrays([hashable(array) for array in in_one_type(arrays, what)]).dictionary_encode()
    numbers = encoded.indices.fill_null(NO_LABEL).to_numpy().astype(np.int64)
    if ordered:
        ranks = np.full(len(encoded.dictionary) + 1, NO_LABEL)
        ranks[pc.sort_indices(encoded.dictionary).to_numpy()] = np.arange(len(encoded.dictionary))
        numbers = ranks[numbers]
    return np.split(numbers, np.cumsum([len(array) for array in arrays])[:-1]), len(encoded.dictionary)


def refuse_infinite(values: pa.Array) -> None:
    if pa.types.is_floating(values.type) and pc.any(pc.is_inf(values)).as_py():
        raise ProxsqlError(f"value {values.filter(pc.is_inf(values))[0].as_py()} is not finite")


def label_rows(array: pa.Array) -> Ragged:
    """A list column, or a struct's fields read as a list."""
    if not pa.types.is_struct(array.type):
        return ragged(array)
    columns = in_one_type(list(fields(array).values()), "columns")
    by_row = np.arange(len(array) * len(columns)).reshape(len(columns), len(array)).T.ravel()
    return Ragged(np.arange(len(array) + 1) * len(columns), pa.concat_arrays(columns).take(by_row), present(array))


def without_blanks(column: pa.Array) -> pa.Array:
    """A plain column in which blank text is NULL."""
    column = whole(column)
    if not is_text(column.type):
        return column
    blank = pc.or_(pc.utf8_is_space(column), pc.equal(pc.binary_length(column), 0))
    return pc.if_else(blank, None, column) if pc.any(blank).as_py() else column
