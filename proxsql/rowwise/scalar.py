"""The scalar functions on Arrow columns, as every engine calls them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, is_text, vectors, whole
from proxsql.columns.faults import refuse_weights
from proxsql.encodings.registry import encoding_of
from proxsql.encodings.text import Text
from proxsql.encodings.vectors import Vectors
from proxsql.errors import ProxsqlError, blame
from proxsql.maths.model import Function
from proxsql.rowwise.encoded import compare_encoded
from proxsql.rowwise.matrices import compare_matrices, is_plain_fold
from proxsql.rowwise.text import compare_text
from proxsql.rowwise.vectors import compare_dense
from proxsql.runtime.workers import Workers

# Kinds of input that have a loop of their own, which reads rows where they lie. The others are encoded first.
_IN_PLACE = {Vectors: compare_dense, Text: compare_text}
_VECTOR_SIZE = 2048  # DuckDB's chunks are never worth cutting


def usage(function: Function) -> str:
    measure = function.measure
    required, allowed = encoding_of(measure).scalar_arguments(measure)
    shown = {"spread": measure.coefficients and measure.coefficients.name, "missing": "'skip'"}
    after = [f", {shown.get(role, role)}" for role in required]
    after += [f" [, {shown.get(role, role)}]" for role in allowed if role != "w" or measure.weighted]
    return f"{function.name}(a, b{''.join(after)})"


def roles(function: Function, sorts: Sequence[str]) -> list[str | None]:
    """The role of each argument in SQL, given whether it is "null", "number", "text" or other. None: ignore it."""
    required, allowed = encoding_of(function.measure).scalar_arguments(function.measure)
    found: list[str | None] = ["a", "b", *required]
    open_roles, role_of = list(allowed), {sort: role for role, sort in allowed.items()}
    for sort in sorts[len(found) :]:
        role = None if sort == "null" else role_of.get(sort if sort in ("number", "text") else "other", "")
        if role not in open_roles and (role is not None or not open_roles):
            break
        open_roles = open_roles[open_roles.index(role) + 1 if role else 1 :]
        found.append(role)
    if len(found) != len(sorts):
        raise ProxsqlError(f"these {len(sorts)} arguments do not fit {usage(function)}")
    return found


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
    """The function's value for each row. Arguments are given by role, and a one-row argument is a constant."""
    lengths = {len(column) for column in arguments.values()} - {1}
    with blame(function.name):
        if len(lengths) > 1:
            raise ProxsqlError(f"the columns have different numbers of rows: {sorted(lengths)}")
        # Arrow's allocator reuses memory, where NumPy's would fault in new pages for each call.
        buffer = pa.allocate_buffer(8 * max(lengths, default=1))
        out = np.frombuffer(buffer, np.float64)
        if pieces := _pieces(function, arguments, len(out), threads):
            tasks = [partial(_compare, function, piece, out[rows]) for piece, rows in pieces]
            workers = Workers(threads)
            undefined = any(workers.share(tasks) if is_plain_fold(function.measure) else workers.run(tasks))
        else:
            undefined = len(out) > 0 and _compare(function, arguments, out)
    validity = pa.py_buffer(np.packbits(out == out, bitorder="little")) if undefined else None
    return pa.Array.from_buffers(pa.float64(), len(out), [validity, buffer])


def _bytes_in(column: Column) -> int:
    """Arrow's own count gives up the GIL, which is slow to get back beside an engine's other threads."""
    kind = column.type
    if isinstance(kind, pa.FixedSizeListType) and pa.types.is_floating(kind.value_type):
        return len(column) * kind.list_size * kind.value_type.byte_width
    return column.nbytes


def _pieces(
    function: Function, arguments: Mapping[str, Column], count: int, threads: int
) -> list[tuple[Mapping[str, Column], slice]]:
    """Large arguments cut at their chunks, which spares joining them, and for the threads; nothing for small ones."""
    is_whole = all(getattr(column, "num_chunks", 1) == 1 for column in arguments.values())
    if count <= _VECTOR_SIZE or (threads == 1 and is_whole):
        return []
    columns = {role: column for role, column in arguments.items() if len(column) == count}
    size, piece_bytes = max(map(_bytes_in, columns.values())), encoding_of(function.measure).piece_bytes
    if size < 2 * piece_bytes:
        return []
    shares = min(threads, size // piece_bytes)
    cuts = {count * share // shares for share in range(shares + 1)}
    for column in columns.values():
        if 1 < getattr(column, "num_chunks", 1) <= 16 * size // piece_bytes:
            cuts.update(accumulate(map(len, column.chunks)))
    rows = [slice(*ends) for ends in pairwise(sorted(cuts))]
    return [({**arguments, **{role: column[part] for role, column in columns.items()}}, part) for part in rows]


def _compare(function: Function, arguments: Mapping[str, Column], out: np.ndarray) -> bool:
    """Write the values, with NaN for NULL; False if there is certainly none."""
    unusual = compare_matrices(function, arguments["a"], arguments["b"], out) if len(arguments) == 2 else None
    if unusual is None or 4 * len(unusual) > len(out):
        return _compare_by_kind(function, arguments, out)
    if not len(unusual):
        return False
    answers = np.empty(len(unusual))
    rest = {role: whole(column).take(unusual) if len(column) > 1 else column for role, column in arguments.items()}
    undefined = _compare_by_kind(function, rest, answers)
    out[unusual] = answers
    return undefined


def _compare_by_kind(function: Function, arguments: Mapping[str, Column], out: np.ndarray) -> bool:
    measure = function.measure
    own = encoding_of(measure)
    required = ("a", "b", *own.scalar_arguments(measure)[0])
    arrays = {role: (own.as_argument if role in ("a", "b") else vectors)(column) for role, column in arguments.items()}
    arrays = {role: array for role, array in arrays.items() if role in required or array.null_count < len(array)}
    if "w" in arrays and not measure.weighted:
        raise refuse_weights(measure)
    kind = encoding_of(measure, [arrays["a"], arrays["b"]])
    compare = next((loop for base, loop in _IN_PLACE.items() if issubclass(kind, base)), compare_encoded)
    return compare(function, kind, arrays, out)
