"""Binary rows: lists or columns of 0 and 1, BIT and BLOB. They are packed unless they have gaps or weights."""

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_bit, is_list, is_packed, present
from proxsql.columns.interleave import interleave
from proxsql.encodings.matrices import complete_values
from proxsql.encodings.vectors import Vectors
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.bits import BitRows
from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers


class Bits(Vectors):
    name = "binary"
    wanted = "lists of booleans or 0/1, BIT or BLOB"
    takes = ("min_compared",)
    always_skips = True
    strings = ("blob", "bit")
    for_text_column = "read it with as_binary"

    @classmethod
    def remedy(cls, column: pa.Array, measure: Measure) -> str:
        if is_list(column.type):
            return "did you mean set_jaccard, or as_binary on each value?"
        return super().remedy(column, measure)

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        packs = self.options.weights is None and self.options.min_compared is None
        if packs and (packed := _packed(self.arranged(column))) and packed[1] == self.width:
            return BitRows.of(*packed, present(column))
        rows = super().encode(column, workers, like)
        if packs and rows.width and not rows.gaps:
            return BitRows.of(np.packbits(rows.values > 0, axis=1), rows.width, rows.usable)
        return rows

    def compare(self, left: Rows, right: Rows) -> Comparison:
        if type(left) is not type(right):
            left, right = (side.unpacked if isinstance(side, BitRows) else side for side in (left, right))
        return super().compare(left, right)


def _packed(array: pa.Array) -> tuple[np.ndarray, int] | None:
    """A column of plain bits as rows of bytes, and their number of bits; None if it needs the general reading."""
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
        values = complete_values(array)
        if not values or values.type not in (pa.bool_(), pa.int8(), pa.uint8()) or np.ptp(array.value_lengths()):
            return None
        flags = values.to_numpy(zero_copy_only=False).view(np.uint8).reshape(len(array), -1)
    return (np.packbits(flags, axis=1), flags.shape[1]) if flags.max() <= 1 else None
