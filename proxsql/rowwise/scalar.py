"""The scalar functions on Arrow columns, as every engine calls them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, is_sparse, is_text, vectors, whole
from proxsql.columns.faults import refuse_weights
from proxsql.errors import ProxsqlError, blame
from proxsql.maths.model import Function, Measure
from proxsql.rowwise.encoded import compare_encoded
from proxsql.rowwise.vectors import compare_dense
from proxsql.runtime.workers import Workers

_VECTOR_SIZE = 2048  # DuckDB's chunks are never worth cutting
_PIECE_BYTES = 1 << 22


def usage(function: Function) -> str:
    measure = function.measure
    third = ", model" if measure.family == "mixed" else f", {measure.coefficients.name}" if measure.coefficients else ""
    options = [" [, p]"] * measure.takes_p + [" [, w]"] * measure.weighted + [" [, 'skip']"]
    return f"{function.name}(a, b{third}{'' if measure.family == 'mixed' else ''.join(options)})"


def roles(function: Function, sorts: Sequence[str]) -> list[str | None]:
    """The role of each argument in SQL, given whether it is "null", "number", "text" or other. None: ignore it."""
    measure = function.measure
    found: list[str | None] = ["a", "b", *["c"] * _needs_third(measure)]
    open_roles = [] if measure.family == "mixed" else [*["p"] * measure.takes_p, "w", "missing"]
    for sort in sorts[len(found) :]:
        role = None if sort == "null" else {"number": "p", "text": "missing"}.get(sort, "w")
        if role not in open_roles and (role or not open_roles):
            break
        open_roles = open_roles[open_roles.index(role) + 1 if role else 1 :]
        found.append(role)
    if len(found) != len(sorts):
        raise ProxsqlError(f"these {len(sorts)} arguments do not fit {usage(function)}")
    return found


def _needs_third(measure: Measure) -> bool:
    return measure.coefficients is not None or measure.family == "mixed"


def _sort(kind: pa.DataType) -> str:
    if pa.types.is_null(kind):
        return "null"
    return "text" if is_text(kind) else "other" if kind.num_fields else "number"


def evaluate_positional(function: Function, columns: Sequence[Column]) -> pa.Array:
    """`evaluate` for arguments in SQL's order."""
    arrays = [whole(column) for column in columns]
    with blame(function.name):
        named = dict(zip(roles(function, [_sort(array.type) for array in arrays]), arrays, strict=True))
    return evaluate(function, {role: array for role, array in named.items() if role})


def evaluate(function: Function, arguments: Mapping[str, Column], threads: int = 1) -> pa.Array:
    """The function's value for each row. Roles are a, b, p, w, c and missing; a one-row argument is a constant."""
    lengths = {len(column) for column in arguments.values()} - {1}
    with blame(function.name):
        if len(lengths) > 1:
            raise ProxsqlError(f"the columns have different numbers of rows: {sorted(lengths)}")
        # Arrow's allocator reuses memory, where NumPy's would fault in new pages for each call.
        out = np.frombuffer(pa.allocate_buffer(8 * max(lengths, default=1)), np.float64)
        pieces = _pieces(arguments, len(out), threads)
        undefined = Workers(threads).run([partial(_compare, function, piece, out[rows]) for piece, rows in pieces])
        function.measure.check()
    validity = pa.py_buffer(np.packbits(out == out, bitorder="little")) if any(undefined) else None
    return pa.Array.from_buffers(pa.float64(), len(out), [validity, pa.py_buffer(out)])


def _pieces(arguments: Mapping[str, Column], count: int, threads: int) -> list[tuple[Mapping[str, Column], slice]]:
    """Cut large arguments at their chunks, which spares joining them, and into enough pieces for the threads."""
    columns = {role: column for role, column in arguments.items() if len(column) == count}
    size = max(column.nbytes for column in columns.values()) if count > _VECTOR_SIZE else 0
    if size < 2 * _PIECE_BYTES:
        return [(arguments, slice(None))] if count else []
    cuts = set(np.linspace(0, count, min(threads, size // _PIECE_BYTES) + 1).astype(int).tolist())
    for column in columns.values():
        if 1 < getattr(column, "num_chunks", 1) <= 16 * size // _PIECE_BYTES:
            cuts.update(np.cumsum([len(chunk) for chunk in column.chunks]).tolist())
    rows = [slice(*ends) for ends in pairwise(sorted(cuts))]
    return [({**arguments, **{role: column[part] for role, column in columns.items()}}, part) for part in rows]


def _compare(function: Function, arguments: Mapping[str, Column], out: np.ndarray) -> bool:
    """Write the values, with NaN for NULL; False if there is certainly none."""
    measure = function.measure
    arrays = {
        role: whole(column) if measure.family == "mixed" else vectors(column) for role, column in arguments.items()
    }
    arrays = {role: array for role, array in arrays.items() if role in "abc" or array.null_count < len(array)}
    is_encoded = measure.family in ("set", "mixed") or (
        measure.sparse and any(is_sparse(arrays[role].type) for role in "ab")
    )
    if "w" in arrays and (is_encoded or not measure.weighted):
        raise refuse_weights(measure)
    if measure.coefficients and pa.types.is_null(arrays["c"].type):
        out[:] = np.nan
    elif is_encoded:
        compare_encoded(function, arrays, out)
    else:
        return compare_dense(function, arrays, out)
    return True
