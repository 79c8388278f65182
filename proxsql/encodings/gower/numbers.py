"""Numeric attributes: numbers, dates, times and durations, read exactly and placed on a fitted range."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import example, is_text, present
from proxsql.columns.describe import as_floats
from proxsql.columns.labels import refuse_infinite, without_blanks
from proxsql.columns.ticks import as_ticks
from proxsql.encodings.gower.attribute import Attribute
from proxsql.errors import ProxsqlError

_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
ISO_DATE = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
LARGEST_ENCODED = 2.0**999
_NO_RANGE = 1e-300  # any difference is beyond it


def quantity_of(kind: pa.DataType) -> str | None:
    """What a type measures, if it can be a numeric attribute. Times count in nanoseconds."""
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "instant"
    if pa.types.is_duration(kind) or pa.types.is_interval(kind):
        return "duration"
    if pa.types.is_time(kind):
        return "time of day"
    return "number" if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) else None


@dataclass(frozen=True)
class Extent:
    """The range of some values; `quantity` is None if there are none."""

    quantity: str | None = None
    low: Fraction = Fraction(0)
    high: Fraction = Fraction(0)
    rounded: bool = False  # some were floats

    def __add__(self, other: "Extent") -> "Extent":
        if self.quantity is None or other.quantity is None:
            return other if self.quantity is None else self
        if self.quantity != other.quantity:
            raise ProxsqlError(
                f"cannot compare the sorts {self.quantity!r} and {other.quantity!r}; cast them to one type"
            )
        ends, rounded = [self.low, self.high, other.low, other.high], self.rounded or other.rounded
        ends = [Fraction(float(end)) for end in ends] if rounded else ends  # a decimal 0.1 then equals a float's
        return Extent(self.quantity, min(ends), max(ends), rounded)


class Numbers(NamedTuple):
    """A column as multiples of `tick`: floats with NaN for missing, or else integers beside `known`."""

    values: np.ndarray
    tick: Fraction = Fraction(1)
    known: np.ndarray | None = None
    quantity: str | None = "number"

    def extent(self) -> Extent:
        if self.known is None:
            low, high = np.fmin.reduce(self.values, initial=np.inf), np.fmax.reduce(self.values, initial=-np.inf)
            return Extent(self.quantity, Fraction(low), Fraction(high), True) if low <= high else Extent()
        values = self.values if self.known.all() else self.values[self.known]
        return Extent(self.quantity, int(values.min()) * self.tick, int(values.max()) * self.tick)

    def from_origin(self, origin: Fraction) -> np.ndarray:
        """Floats. Integers lose the origin before they are rounded, so that a huge offset costs them no digits."""
        if self.known is None:
            return self.values - float(origin) if origin else self.values
        start, rest = divmod(origin / self.tick, 1)
        if not start:
            ticks = self.values.astype(float)
        elif self.values.dtype == object or abs(start) >= 2**63:
            ticks = (self.values.astype(object) - start).astype(float)
        else:
            high, low = (self.values >> 32).astype(np.int64), (self.values & 0xFFFFFFFF).astype(np.int64)
            ticks = (high - (start >> 32)) * 2.0**32 + (low - (start & 0xFFFFFFFF))
        if rest or self.tick != 1:
            ticks = (ticks - float(rest)) * float(self.tick.numerator) / float(self.tick.denominator)
        return np.where(self.known, ticks, np.nan)


def _from_text(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.equal(pc.utf8_lower(text), "nan"), None, text)
    if pc.all(pc.match_substring_regex(text, ISO_DATE)).as_py():
        try:
            return text.cast(pa.timestamp("us"))
        except pa.ArrowInvalid as error:
            raise ProxsqlError(f"a date does not exist ({error})") from None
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
    kind, (values, tick) = array.type, as_ticks(array)
    may_be_infinite = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
    if may_be_infinite and (abs(values) == 2 ** (kind.bit_width - 1) - 1).any():
        raise ProxsqlError("a date or time is infinite; use NULL for a missing value")
    return Numbers(values, tick, present(array))


def read(column: pa.Array, *, logarithm: bool) -> Numbers:
    column = without_blanks(column)
    column = _from_text(column) if is_text(column.type) else column
    if column.null_count == len(column):
        return Numbers(np.full(len(column), np.nan), quantity=None)
    column = column.cast(pa.int8()) if column.type == pa.bool_() else column
    quantity = quantity_of(column.type)
    if quantity is None or (logarithm and quantity == "instant"):
        raise ProxsqlError(f"{example(column)} is not a number")
    refuse_infinite(column)
    numbers = Numbers(as_floats(column)) if pa.types.is_floating(column.type) else _exact(column)
    return (_logarithms(numbers) if logarithm else numbers)._replace(quantity=quantity)


def _logarithms(numbers: Numbers) -> Numbers:
    values = numbers.from_origin(Fraction(0))
    if (values <= 0).any():
        raise ProxsqlError(f"{values[values <= 0][0]:g} has no logarithm; log_ratio needs values above 0")
    return Numbers(np.log(values))


class Scale(NamedTuple):
    """A value is encoded as (value − origin) / 2^exponent, whatever its type, and `span` is the range in that unit."""

    origin: Fraction
    exponent: int
    span: float
    lowest: float  # the low end of the range, encoded

    @staticmethod
    def of(attribute: Attribute) -> "Scale":
        low, high = attribute.low, attribute.high
        assert low is not None and high is not None
        span = high - low
        # Near 0 a plain number needs no origin, and without one 0.1 is the same in every type.
        is_far = abs(low) > (1024 * span if span else 2**53) or attribute.quantity != "number"
        origin = low if is_far and abs(low) < 2**512 else Fraction(0)
        exponent = span.numerator.bit_length() - span.denominator.bit_length()
        # A power of two keeps differences and reciprocals inside float64, and changes no digit.
        exponent = exponent if abs(exponent) > 500 else 0
        unit = Fraction(2) ** exponent
        return Scale(origin, exponent, float(span / unit) or _NO_RANGE, float((low - origin) / unit))

    def __call__(self, numbers: Numbers) -> np.ndarray:
        values = numbers.from_origin(self.origin)
        if self.exponent:
            with np.errstate(over="ignore"):
                values = np.ldexp(values, -self.exponent)
        return np.clip(values, -LARGEST_ENCODED, LARGEST_ENCODED)
