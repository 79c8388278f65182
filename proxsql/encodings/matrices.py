"""Loading a column of vectors into a matrix, and looking its values over."""

from functools import partial

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_list, whole
from proxsql.columns.buffers import BYTE_STRINGS
from proxsql.columns.describe import describe
from proxsql.columns.faults import Fault, fault_error
from proxsql.compiler.addresses import Record
from proxsql.compiler.simd.pairs import prepare_kernel
from proxsql.encodings import reshape
from proxsql.maths.model import LARGEST, Fold, Measure
from proxsql.rows.slow_path import traits_of
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers

_EXACT_AS_FLOAT32 = ("float32", "bool", "int8", "uint8", "int16", "uint16", "blob", "bit")


class Inexact(Exception):
    """Floats cannot tell the column's integers apart."""


def load(array: pa.Array, measure: Measure, width: int | None, workers: Workers, *, exact: bool = False) -> np.ndarray:
    """Lists of numbers, or strings, as a matrix with NaN for what is NULL. Floats are not copied."""
    values = complete_values(array)
    if values is not None and pa.types.is_fixed_size_list(array.type):
        widths = [array.type.list_size]
    else:
        widths = _widths(array)
    widths = list(dict.fromkeys(widths if width is None else [width, *widths])) or [measure.domain.width]
    if len(widths) > 1:
        raise fault_error(Fault.LENGTHS, measure, *widths[:2])
    if measure.domain.width and widths != [measure.domain.width]:
        raise fault_error(Fault.WIDTH, measure, widths[0])
    shape, is_fold = (len(array), widths[0]), isinstance(measure.maths, Fold)
    if values is not None and (values.type == pa.float64() or (values.type == pa.float32() and is_fold)):
        return values.to_numpy().reshape(shape)
    column = describe(array, exact=exact)
    single = is_fold and column.element in _EXACT_AS_FLOAT32
    dtype = np.dtype(np.float32 if single else np.float64)
    require_memory(shape[0] * shape[1] * dtype.itemsize, f"{shape[0]:,} rows of {shape[1]:,} values", "use fewer rows")
    rows = np.empty(shape, dtype)
    if not all(workers.by_rows(*shape, partial(_load, column.record, rows))):
        raise Inexact
    return rows


def _widths(array: pa.Array) -> list[int]:
    """The first row's number of values, and the first other number."""
    column, lengths = describe(array), np.empty(len(array), np.int64)
    reshape.row_lengths(column.record.address, lengths, column.element in BYTE_STRINGS)
    lengths = lengths[lengths >= 0]
    return [*lengths[:1].tolist(), *lengths[lengths != lengths[:1]][:1].tolist()]


def _load(column: Record, rows: np.ndarray, part: slice) -> bool:
    return reshape.load_rows(column.address, part.start, rows[part])


def complete_values(array: pa.Array) -> pa.Array | None:
    """A list column's values, if nothing in it is NULL."""
    if array.null_count or not is_list(array.type):
        return None
    is_all = isinstance(array, pa.FixedSizeListArray) and len(array.values) == len(array) * array.type.list_size
    values = whole(array.values if is_all else array.flatten())
    return None if values.null_count or not len(values) else values


def survey(
    rows: np.ndarray, measure: Measure, workers: Workers, *, domain: bool = True
) -> tuple[np.ndarray, tuple[float, float]]:
    """Check that values are finite and in the measure's `domain`. Give each row's gaps, and the extreme magnitudes."""
    traits, gaps = traits_of(measure, weighted=False), np.zeros(len(rows), np.int64)
    if not domain:
        traits = traits.copy()
        traits.update(low=-LARGEST)

    def look(part: slice) -> tuple[float, float, float]:
        return reshape.survey(traits.value, rows[part], gaps[part], rows[part].view(f"i{rows.itemsize}"))

    findings = workers.by_rows(len(rows) if rows.size else 0, rows.shape[1], look)
    violations, smallest, largest = zip((np.nan, 1.0, 1.0), *findings, strict=True)
    for value in violations:
        if value == value:
            raise fault_error(Fault.VALUE, measure, value)
    return gaps, (min(smallest), max(largest))


def prepared(rows: np.ndarray, measure: Measure, weights: np.ndarray | None, workers: Workers) -> np.ndarray | None:
    """A float64 copy after the measure's `prepare`, if it has one."""
    if measure.prepare is None:
        return None
    copy, kernel = np.empty(rows.shape), prepare_kernel(measure)

    def prepare(part: slice) -> None:
        copy[part] = rows[part]
        reshape.prepare_rows(kernel, copy[part], 0 if weights is None else weights.ctypes.data)

    workers.by_rows(len(rows), rows.shape[1], prepare)
    return copy
