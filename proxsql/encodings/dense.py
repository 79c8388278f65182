"""Reading vector columns into dense rows of floats, or of packed bits."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_bit, is_list, is_packed, is_text, present, whole
from proxsql.columns.buffers import BYTE_STRINGS
from proxsql.columns.describe import accepts, as_rows, describe, holds_numbers, not_a_vector
from proxsql.columns.faults import Fault, fault_error
from proxsql.columns.interleave import interleave
from proxsql.columns.labels import as_coded_vectors
from proxsql.compiler.addresses import Record
from proxsql.encodings import reshape
from proxsql.errors import ProxsqlError
from proxsql.maths.model import LARGEST, Fold, Measure
from proxsql.rows.slow_path import traits_of
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers

_EXACT_AS_FLOAT32 = ("float32", "bool", "int8", "uint8", "int16", "uint16", "blob", "bit")


def _is_string(array: pa.Array) -> bool:
    return is_text(array.type) or is_packed(array.type)


def readable(arrays: list[pa.Array], measure: Measure) -> list[pa.Array]:
    """Check that the columns are vectors of one sort, and turn labels into numbers where the measure allows them."""
    known = [array for array in arrays if not pa.types.is_null(array.type)]
    for array in known:
        if not (is_list(array.type) or pa.types.is_struct(array.type) or _is_string(array)):
            raise not_a_vector(array, measure)
        if _is_string(array) and not accepts(measure, "text" if is_text(array.type) else "blob"):
            raise not_a_vector(array, measure)
    if len({is_text(array.type) for array in known}) > 1:
        raise ProxsqlError(f"cannot compare {example(known[0])} with {example(known[1])}")
    if measure.family == "position" and not any(map(_is_string, known)):
        if any(pa.types.is_struct(array.type) for array in known) and not all(map(_holds_floats, known)):
            return as_coded_vectors(arrays)
        if not all(map(holds_numbers, known)):
            return as_coded_vectors(arrays)
    return arrays


def _holds_floats(array: pa.Array) -> bool:
    return all(pa.types.is_floating(array.type.field(i).type) for i in range(array.type.num_fields))


def dense_rows(arrays: Sequence[pa.Array], measure: Measure, workers: Workers) -> list[np.ndarray]:
    """Each column as a matrix of one width and float type, with NaN for what is NULL. Floats are not copied."""
    arrays = [
        as_rows(each, measure) if pa.types.is_struct(each.type) else each for each in readable(list(arrays), measure)
    ]
    columns = [describe(array, measure, exact=measure.family == "position") for array in arrays]
    widths: dict[int, None] = {}
    for array, column in zip(arrays, columns, strict=True):
        lengths = np.empty(len(array), np.int64)
        reshape.row_lengths(column.record.address, lengths, column.element in BYTE_STRINGS)
        lengths = lengths[lengths >= 0]
        widths |= dict.fromkeys([*lengths[:1].tolist(), *lengths[lengths != lengths[:1]][:1].tolist()])
    if len(widths) > 1:
        raise fault_error(Fault.LENGTHS, measure, *list(widths)[:2])
    width = next(iter(widths), measure.domain.width)
    if measure.domain.width and width != measure.domain.width:
        raise fault_error(Fault.WIDTH, measure, width)

    single = all(column.element in _EXACT_AS_FLOAT32 and column.record.value["divisor"] <= 1 for column in columns)
    dtype = np.dtype(np.float32 if single and isinstance(measure.maths, Fold) else np.float64)
    matrices = []
    for array, column in zip(arrays, columns, strict=True):
        values = _complete_values(array) if column.element == dtype.name else None
        if values is not None:
            matrices.append(values.to_numpy().reshape(len(array), width))
            continue
        require_memory(
            len(array) * width * dtype.itemsize, f"{len(array):,} rows of {width:,} values", "use fewer rows"
        )
        rows = np.empty((len(array), width), dtype)
        if not all(workers.by_rows(len(rows), width, partial(_load, column.record, rows))):
            return dense_rows(as_coded_vectors(arrays), measure, workers)
        matrices.append(rows)
    return matrices


def _load(column: Record, rows: np.ndarray, part: slice) -> bool:
    return reshape.load_rows(column.address, part.start, rows[part])


def _complete_values(array: pa.Array) -> pa.Array | None:
    """A list column's values, if nothing in it is NULL."""
    if array.null_count or not is_list(array.type):
        return None
    values = whole(array.flatten())
    return None if values.null_count or not len(values) else values


class Survey(NamedTuple):
    gaps: list[np.ndarray]  # each row's number of missing values
    magnitudes: tuple[float, float]


def survey(matrices: Sequence[np.ndarray], measure: Measure, workers: Workers, *, domain: bool = True) -> Survey:
    """Check that every value is finite and in the measure's `domain`, and note what the strategies need to know."""
    traits = traits_of(measure, weighted=False).copy()
    if not domain:
        traits.update(low=-LARGEST)
    gaps, findings = [np.zeros(len(rows), np.int64) for rows in matrices], [(np.nan, 1.0, 1.0)]
    for rows, counts in zip(matrices, gaps, strict=True):

        def look(part: slice, rows: np.ndarray = rows, counts: np.ndarray = counts) -> tuple[float, float, float]:
            return reshape.survey(traits.value, rows[part], counts[part], rows[part].view(f"i{rows.itemsize}"))

        findings += workers.by_rows(len(rows) if rows.size else 0, rows.shape[1], look)
    violations, smallest, largest = zip(*findings, strict=True)
    for value in violations:
        if value == value:
            raise fault_error(Fault.VALUE, measure, value)
    return Survey(gaps, (min(smallest), max(largest)))


def as_words(packed: np.ndarray) -> np.ndarray:
    """Rows of bytes as rows of 64-bit words, filled up with zeros."""
    words = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    words[:, : packed.shape[1]] = packed
    return words.view(np.uint64)


def packed_rows(arrays: Sequence[pa.Array]) -> tuple[list[np.ndarray], int] | None:
    """Columns of plain bits as rows of words, and their number of bits; None if they need the general reading."""
    found = [_packed(array) for array in arrays]
    if any(each is None for each in found) or len({each[1] for each in found if each}) > 1:
        return None
    return [as_words(each[0]) for each in found if each], found[0][1]  # type: ignore[index]


def _packed(array: pa.Array) -> tuple[np.ndarray, int] | None:
    if len(array) == 0 or not present(array).all():
        return None
    if is_packed(array.type):
        strings = (array.storage if is_bit(array.type) else array).cast(pa.large_binary())
        offsets = np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1, 8 * strings.offset)
        if np.ptp(np.diff(offsets)) or offsets[1] == offsets[0]:
            return None
        rows = np.frombuffer(strings.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].reshape(len(array), -1)
        if is_bit(array.type) and rows[:, 0].any():  # padded
            return None
        return rows[:, is_bit(array.type) :], 8 * (rows.shape[1] - is_bit(array.type))
    if pa.types.is_struct(array.type):
        columns = array.flatten()
        if not columns or any(column.type != pa.bool_() or column.null_count for column in columns):
            return None
        flags = interleave([column.to_numpy(zero_copy_only=False) for column in columns])
    else:
        values = _complete_values(array)
        if not values or values.type not in (pa.bool_(), pa.int8(), pa.uint8()) or np.ptp(array.value_lengths()):
            return None
        flags = values.to_numpy(zero_copy_only=False).view(np.uint8).reshape(len(array), -1)
    return (np.packbits(flags, axis=1), flags.shape[1]) if flags.max() <= 1 else None
