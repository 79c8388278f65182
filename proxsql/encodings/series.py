"""Series: lists of numbers whose lengths may differ, or plain columns in their order."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import fields, is_list, is_text, ragged
from proxsql.columns.describe import as_floats, as_list, holds_numbers
from proxsql.columns.labels import refuse_infinite
from proxsql.encodings.base import Encoding
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.series import SeriesRows
from proxsql.runtime.workers import Workers

LONGEST = 20_000  # one pair of these takes about a second, and cannot be interrupted


class Series(Encoding):
    """Where missing values are skipped, a series is compared without them."""

    name = "series"
    wanted = "lists of numbers"
    takes = ("band",)
    piece_bytes = 1 << 15

    @classmethod
    def scalar_arguments(cls, measure: Measure) -> tuple[dict[str, str], dict[str, str]]:
        return {}, ({"band": "number"} if measure.built_in else {}) | {"missing": "text"}

    @classmethod
    def remedy(cls, column: pa.Array, measure: Measure) -> str:
        if is_text(column.type):
            return "names and titles need fuzzy"
        return "collect each series into a list in order of time, as list(value ORDER BY time) does"

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        if pa.types.is_struct(column.type) and column.type.num_fields > 1 and holds_numbers(column):
            column = as_list(list(fields(column).values()), column)
        if not (column.type == pa.null() or (is_list(column.type) and holds_numbers(column))):
            raise self.refusal(column, self.options.measure)
        offsets, numbers, usable = ragged(column)
        if (longest := int(np.diff(offsets).max(initial=0))) > LONGEST:
            raise ProxsqlError(f"a series has {longest:,} values, and the limit is {LONGEST:,}; resample it")
        refuse_infinite(numbers)
        values = np.ascontiguousarray(as_floats(numbers))
        if not (known := values == values).all():
            kept = np.append(0, np.cumsum(known))[offsets]
            usable = usable & (self.options.skip | (np.diff(kept) == np.diff(offsets)))
            values, offsets = values[known], kept
        return SeriesRows(usable=usable & (np.diff(offsets) > 0), values=values, width=longest, offsets=offsets)

    def compare(self, left: Rows, right: Rows) -> Comparison:
        band = LONGEST if self.options.band is None else min(self.options.band, LONGEST)
        return replace(super().compare(left, right), coefficients=np.array([band], np.float64))
