"""NumPy arrays and SciPy's sparse matrices as Arrow tables."""

from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.sparse_inputs import sparse_rows
from proxsql.errors import ProxsqlError


def as_vectors(array: np.ndarray) -> pa.Array:
    """Each row of a 2-D array of numbers as a list, without a copy if its rows are contiguous."""
    return pa.FixedSizeListArray.from_arrays(pa.array(array.ravel()), array.shape[1])


def numpy_table(array: np.ndarray, by_column: bool) -> pa.Table:
    """A 2-D array as one vector column, or as columns named by position."""
    _require_rows_and_columns(array)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64 if array.dtype.kind in "biuf" else object), np.nan)
    array = np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="))
    try:
        if by_column or array.dtype.kind not in "biuf":
            return pa.table({str(i): pa.array(column, from_pandas=True) for i, column in enumerate(array.T)})
        return pa.Table.from_arrays([as_vectors(array)], ["v"])
    except pa.ArrowException as error:
        raise ProxsqlError(f"cannot read an array of {array.dtype} ({error})") from None


def _require_rows_and_columns(array: Any) -> None:
    if array.ndim != 2 or array.shape[1] == 0:
        raise ProxsqlError(f"the array has shape {array.shape}; it needs one row for each item and at least one column")


def is_sparse_matrix(data: Any) -> bool:
    return hasattr(type(data), "tocsr")


def as_sparse_as(array: np.ndarray, matrix: Any) -> Any:
    """A dense array in the form of the sparse matrix that it meets."""
    _require_rows_and_columns(array)
    return type(matrix.tocsr())(np.nan_to_num(array))


def require_same_width(data: Any, other: Any) -> None:
    """Sparse rows do not show their width, and columns from two vocabularies would pair by accident."""
    widths = [each.shape[-1] for each in (data, other) if is_sparse_matrix(each) or isinstance(each, np.ndarray)]
    if len(set(widths)) > 1:
        raise ProxsqlError(
            f"data has {widths[0]} columns and other has {widths[1]}; build both with the same columns, "
            "as one fitted vectorizer does"
        )


def sparse_table(matrix: Any, options: Options, *, beside_dense: bool) -> pa.Table:
    _require_rows_and_columns(matrix)
    if matrix.dtype.kind not in "biuf":
        raise ProxsqlError(f"cannot read a sparse matrix of {matrix.dtype}")
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:  # SciPy adds up the repeats of a cell
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return pa.table({"v": sparse_rows(matrix, options, beside_dense=beside_dense)})
