"""Numeric attributes: numbers, dates, times and durations, read exactly and placed on a fitted range."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import example, in_one_type, is_text, present
from proxsql.columns.describe import as_floats
from proxsql.columns.labels import refuse_infinite
from proxsql.errors import ProxsqlError

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY = 86_400 * 10**9
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_LARGEST_ENCODED = 2.0**999


def quantity_of(kind: pa.DataType) -> str | None:
    """What a type measures, if it can be a numeric attribute. Times count in nanoseconds."""
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "instant"
    if pa.types.is_duration(kind) or pa.types.is_interval(kind):
        return "duration"
    if pa.types.is_time(kind):
        return "time of day"
    return "number" if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) else None


class Numbers(NamedTuple):
    """A column as multiples of `tick`: floats with NaN for missing, or else integers beside `known`."""

    values: np.ndarray
    tick: Fraction = Fraction(1)
    known: np.ndarray | None = None

    def extent(self) -> list[Fraction]:
        """The smallest and largest value; nothing if all are missing."""
        if self.known is None:
            ends = [np.fmin.reduce(self.values, initial=np.inf), np.fmax.reduce(self.values, initial=-np.inf)]
            return [Fraction(float(end)) for end in ends if math.isfinite(end)]
        values = self.values if self.known.all() else self.values[self.known]
        return [int(end) * self.tick for end in (values.min(), values.max())] if len(values) else []

    def from_origin(self, origin: Fraction) -> np.ndarray:
        """Floats in ticks. Integers count from near the origin, so that a huge offset costs them no digits."""
        if self.known is None:
            return self.values
        start = math.floor(origin / self.tick)
        if self.values.dtype == object or abs(start) >= 2**63:
            floats = (self.values.astype(object) - start).astype(float)
        else:
            high, low = (self.values >> 32).astype(np.int64), (self.values & 0xFFFFFFFF).astype(np.int64)
            floats = (high - (start >> 32)) * 2.0**32 + (low - (start & 0xFFFFFFFF))
        return np.where(self.known, floats, np.nan)


def _from_text(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.equal(pc.utf8_lower(text), "nan"), None, text)
    unreadable = text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN_NUMBER)))
    if len(unreadable):
        value = unreadable[0].as_py()
        remedy = "write it with a decimal point" if "," in value else "correct it, or read it as NULL"
        raise ProxsqlError(f"{value!r} is not a number; {remedy}")
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text.cast(pa.float64())


def _exact(array: pa.Array) -> Numbers:
    kind, known = array.type, present(array)
    if pa.types.is_decimal(kind):
        unscaled = array.view(pa.decimal128(38, 0)).fill_null(0)
        try:
            values = unscaled.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            values = np.array([int(value) for value in unscaled.to_pylist()], object)
        return Numbers(values, Fraction(10) ** -kind.scale, known)
    if pa.types.is_interval(kind):
        layout = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
        parts = np.frombuffer(array.buffers()[1], layout, len(array), layout.itemsize * array.offset)
        days = 30 * parts["months"].astype(np.int64) + parts["days"]  # DuckDB's length of a month
        return Numbers(days * (_DAY // 1000) + parts["nanoseconds"] // 1000, Fraction(1000), known)
    if pa.types.is_integer(kind):
        values = array.fill_null(0).to_numpy()
        return Numbers(values if kind == pa.uint64() else values.astype(np.int64, copy=False), Fraction(1), known)
    values = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).fill_null(0).to_numpy()
    if (abs(values) == np.iinfo(values.dtype).max).any():
        raise ProxsqlError("a date or time is infinite; use NULL for a missing value")
    tick = _DAY if kind == pa.date32() else _NANOSECONDS[getattr(kind, "unit", "ms")]
    return Numbers(values.astype(np.int64, copy=False), Fraction(tick), known)


def read(columns: Sequence[pa.Array], *, logarithm: bool) -> tuple[list[Numbers], str | None]:
    """The columns in one unit, and what they measure; None if they are all missing."""
    columns = [
        _from_text(each) if is_text(each.type) else each.cast(pa.int8()) if each.type == pa.bool_() else each
        for each in columns
    ]
    filled = [each for each in columns if each.null_count < len(each)]
    if not filled:
        return [Numbers(np.full(len(each), np.nan)) for each in columns], None
    for each in filled:
        if quantity_of(each.type) is None or (logarithm and quantity_of(each.type) == "instant"):
            raise ProxsqlError(f"{example(each)} is not a number")
        refuse_infinite(each)
    quantity = quantity_of(filled[0].type)
    if quantity == "instant" and len({each.type for each in filled}) > 1:
        columns = [each.cast(pa.timestamp(getattr(each.type, "unit", "s"))) for each in columns]
    columns = in_one_type(columns, "values")
    numbers = [Numbers(as_floats(each)) if pa.types.is_floating(each.type) else _exact(each) for each in columns]
    return [_logarithms(each) for each in numbers] if logarithm else numbers, quantity


def _logarithms(numbers: Numbers) -> Numbers:
    values = numbers.from_origin(Fraction(0)) * float(numbers.tick)
    if (values <= 0).any():
        raise ProxsqlError(f"{values[values <= 0][0]:g} has no logarithm; log_ratio needs values above 0")
    return Numbers(np.log(values))


def on_range(numbers: Numbers, low: Fraction | None, high: Fraction | None) -> tuple[np.ndarray, float]:
    """Floats whose differences, divided by the second result, are shares of the range."""
    values = numbers.from_origin(low or Fraction(0))
    if low is None or high is None or low == high:
        return np.clip(values, -_LARGEST_ENCODED, _LARGEST_ENCODED), 1e-300  # any difference is beyond the range
    span = (high - low) / numbers.tick
    exponent = span.numerator.bit_length() - span.denominator.bit_length()
    if abs(exponent) > 500:  # a power of two keeps differences and reciprocals inside float64, and changes no digit
        with np.errstate(over="ignore"):
            values, span = np.ldexp(values, -exponent), span / Fraction(2) ** exponent
    return np.clip(values, -_LARGEST_ENCODED, _LARGEST_ENCODED), float(span)
