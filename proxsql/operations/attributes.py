"""The compared columns as they were given, for the functions that read their values."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import is_list, is_number, is_text, whole
from proxsql.columns.describe import as_floats
from proxsql.columns.labels import codes, without_blanks
from proxsql.columns.names import plain_name
from proxsql.columns.spelling import Labels, read_labels
from proxsql.encodings.base import Options
from proxsql.encodings.bits import Bits
from proxsql.encodings.gower.attribute import EMPTY, NUMBERS
from proxsql.encodings.gower.encoding import Mixed, attribute_tables
from proxsql.encodings.gower.numbers import ISO_DATE
from proxsql.encodings.registry import encoding_of
from proxsql.errors import ProxsqlError
from proxsql.operations.problem import Problem


class Attribute(NamedTuple):
    name: str
    left: pa.Array
    right: pa.Array
    is_quantity: bool  # it has a mean; otherwise it holds labels
    is_exact: bool  # its text is compared as it is

    def labels(self, column: pa.Array) -> Labels:
        if not self.is_exact:
            return read_labels(column, self.name)
        (numbers,), _ = codes([without_blanks(column)], "labels", ordered=True)
        found, rows = np.unique(numbers, return_index=True)
        return Labels(numbers, rows[found >= 0])

    def floats(self, column: pa.Array) -> np.ndarray:
        """A quantity with NaN for a gap; times count in their own unit."""
        column = without_blanks(column)
        if is_time(column.type):
            return as_floats(ticks(column))
        try:
            is_plain = is_number(column.type)
            return as_floats(column if is_plain else _trimmed(column).cast(pa.float64()))
        except pa.ArrowException as error:
            raise ProxsqlError(f"column {self.name!r} does not hold numbers ({error})") from None


def with_dates_read(column: pa.Array) -> pa.Array:
    """ISO dates in text, as Gower reads them. In the coarsest type, a mean prints as they were written."""
    if not is_text(column.type):
        return column
    text = _trimmed(without_blanks(column))
    if pc.all(pc.match_substring_regex(text, ISO_DATE)).as_py():
        for kind in (pa.date32(), pa.timestamp("s"), pa.timestamp("us")):
            with suppress(pa.ArrowInvalid):
                return text.cast(kind)
    return column


def _trimmed(column: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(column) if is_text(column.type) else column


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def ticks(times: pa.Array) -> pa.Array:
    return times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())


def gaps_in(column: pa.Array) -> np.ndarray:
    """NULL, NaN and blank text."""
    return without_blanks(column).is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def attributes_of(problem: Problem) -> list[Attribute]:
    """In the order of the left table's columns."""
    kind = problem.left.rows.type
    if not pa.types.is_struct(kind) and not (is_list(kind) and problem.comparison.right.offsets is None):
        raise ProxsqlError(
            f"under {problem.options.measure.name}, these rows have no fixed attributes; "
            "give plain columns or lists of one length, and a measure for those"
        )
    left, right = attribute_tables([problem.left.rows, problem.right.rows], ())
    fitted = problem.encoding if problem.options.model else None
    decided = fitted.model.attributes if isinstance(fitted, Mixed) else ()
    kinds = {plain_name(column): each.kind for each in decided for column in each.columns if each.kind != EMPTY}
    return [
        _described(name, column, right[name], kinds.get(plain_name(name)), problem.options)
        for name, column in left.items()
    ]


def _described(name: str, left: pa.Array, right: pa.Array, gower_kind: str | None, options: Options) -> Attribute:
    example, encoding = left if right.null_count == len(right) else right, encoding_of(options.measure)
    if gower_kind:
        has_mean = gower_kind in NUMBERS and not pa.types.is_interval(example.type)
        return Attribute(name, left, right, has_mean, gower_kind in ("exact", "text"))
    has_mean = not pa.types.is_dictionary(example.type) and (is_number(whole(example).type) or is_time(example.type))
    holds_codes = encoding.holds_labels or encoding is Bits
    return Attribute(name, left, right, has_mean and not holds_codes, encoding.holds_labels)
