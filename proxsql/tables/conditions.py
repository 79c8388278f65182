"""The options within, before and differ_by: reading them, and turning their columns into conditions on pairs."""

import datetime
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, in_one_type, is_number, is_text, present, whole
from proxsql.columns.describe import as_floats
from proxsql.columns.ticks import DAY, as_ticks
from proxsql.errors import ProxsqlError
from proxsql.rows.conditions import NOWHERE, Conditions, Differing, Window
from proxsql.tables.keys import group_codes

_LOWEST = np.iinfo(np.int64).min
_TOLERANCE = 1e-9  # as for a radius: 0.4 − 0.3 is within 0.1


class _End(NamedTuple):
    """One end of a range: a number, or a time in nanoseconds and calendar months."""

    amount: Fraction
    is_time: bool = False
    months: int = 0

    def negated(self) -> "_End":
        return _End(-self.amount, self.is_time, -self.months)

    def size(self) -> Fraction:
        return self.amount + self.months * 30 * DAY


class _Range(NamedTuple):
    column: str
    low: _End | None
    high: _End | None
    strictly_before: bool = False


def _end(column: str, value: Any) -> _End | None:
    if value is None or (isinstance(value, float | np.floating | Decimal) and math.isinf(value)):
        return None
    if isinstance(value, pa.MonthDayNano):
        return _End(Fraction(value.days * DAY + value.nanoseconds), True, value.months)
    if isinstance(value, np.timedelta64) and not np.isnat(value):
        return _End(Fraction(int(value.astype("m8[ns]").astype(np.int64))), True)
    if isinstance(value, datetime.timedelta):
        return _End(Fraction(value // datetime.timedelta(microseconds=1) * 1000), True)
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool) and value == value:
        return _End(Fraction(str(value)))  # as it was written, so that 0.1 is a tenth
    raise ProxsqlError(f"within has {value!r} for column {column!r}; give a number or a duration, or (low, high)")


def _range(column: str, given: Any) -> _Range:
    given = list(given.values()) if isinstance(given, Mapping) else given
    if isinstance(given, list | tuple) and not isinstance(given, pa.MonthDayNano) and len(given) == 2:
        low, high = (_end(column, each) for each in given)
        is_beyond = (low is None and given[0] == math.inf) or (high is None and given[1] == -math.inf)
    else:
        high = _end(column, given)
        low, is_beyond = high and high.negated(), high is None and given == -math.inf
    if is_beyond or (low and high and low.size() > high.size()):
        raise ProxsqlError(f"within has {given!r} for column {column!r}, which no difference lies in")
    return _Range(column, low, high)


@dataclass(frozen=True)
class PairRules:
    """The conditions as the user gave them, by column name."""

    ranges: tuple[_Range, ...] = ()
    differ_by: tuple[str, ...] = ()

    @staticmethod
    def read(given: Mapping[str, Any]) -> "PairRules":
        within, before, differ_by = (given.get(name) for name in ("within", "before", "differ_by"))
        if within is not None and not isinstance(within, Mapping):
            raise ProxsqlError(f"within is {within!r}; give a mapping of column to range, such as {{'age': 2}}")
        if not isinstance(before, str | int | None):
            raise ProxsqlError(f"before is a {type(before).__name__}; give the name of one column")
        ranges = [_range(str(column), ends) for column, ends in (within or {}).items()]
        ranges += [] if before is None else [_Range(str(before), None, _End(Fraction(0)), True)]
        keys = () if differ_by is None else differ_by if isinstance(differ_by, list | tuple | set) else [differ_by]
        if not all(isinstance(key, str | numbers.Integral) for key in keys):
            raise ProxsqlError(f"differ_by is a {type(differ_by).__name__}; give a column's name, or a list of names")
        return PairRules(tuple(ranges), tuple(map(str, keys)))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*(each.column for each in self.ranges), *self.differ_by]))

    def between(self, tables: Sequence[Mapping[str, pa.Array]]) -> Conditions | None:
        """The conditions for a left and a right table's columns, or for one table's in a self-join."""
        if not self.columns:
            return None
        windows = tuple(_window(each, [whole(table[each.column]) for table in tables]) for each in self.ranges)
        if not self.differ_by:
            return Conditions(windows)
        codes = group_codes([_as_key([table[name] for name in self.differ_by]) for table in tables])
        return Conditions(windows, (Differing(codes[0], codes[-1]),))


def _as_key(columns: Sequence[pa.Array]) -> pa.Array:
    """SQL gives its columns as one struct. They are taken out of it, since a NULL in any of them meets no condition."""
    parts = [part for each in columns for part in (each.flatten() if pa.types.is_struct(each.type) else [each])]
    return pa.StructArray.from_arrays(parts, list(map(str, range(len(parts)))))


def _window(limits: _Range, columns: list[pa.Array]) -> Window:
    filled = [column for column in columns if column.null_count < len(column)]
    for column in filled:
        if not (is_number(column.type) or pa.types.is_temporal(column.type)):
            remedy = ", so convert it with a cast, pd.to_datetime or Polars' str.to_date" * is_text(column.type)
            raise ProxsqlError(
                f"column {limits.column!r} holds {example(column)}; a condition needs numbers, dates or times{remedy}"
            )
    if any(map(pa.types.is_timestamp, kinds := [column.type for column in filled])):
        zone = next(kind.tz for kind in kinds if pa.types.is_timestamp(kind))
        columns = [each.cast(pa.timestamp("s", zone)) if pa.types.is_date(each.type) else each for each in columns]
    columns = (
        in_one_type(columns, f"the values of {limits.column!r}")
        if filled
        else [each.cast(pa.int64()) if each.type == pa.null() else pa.nulls(len(each), pa.int64()) for each in columns]
    )
    kind = columns[0].type
    for end in (limits.low, limits.high) if filled else ():
        fits = not end or not end.size() or end.is_time == pa.types.is_temporal(kind) or pa.types.is_date(kind)
        if not fits or (end and end.months and not (pa.types.is_date(kind) or pa.types.is_timestamp(kind))):
            wanted = (
                "a duration in days or less, such as timedelta(days=2)" if pa.types.is_temporal(kind) else "a number"
            )
            raise ProxsqlError(f"column {limits.column!r} holds {kind}, so within needs {wanted} for it")
    low, high, position, known = _exact_window(limits, columns) or _float_window(limits, columns)
    two_sided = limits.low == (limits.high and limits.high.negated()) and not (limits.high and limits.high.months)
    return Window(
        np.where(known[0], low, 0), np.where(known[0], high, 0), np.where(known[-1], position, NOWHERE), two_sided
    )


_Found = tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]


def _float_window(limits: _Range, columns: list[pa.Array]) -> _Found:
    def in_order(values: np.ndarray) -> np.ndarray:
        bits = (values + 0.0).view(np.int64)
        return np.where(bits < 0, _LOWEST - bits, bits)

    floats = [as_floats(column) for column in columns]
    left, rounding = floats[0], 2.0**-23 if columns[0].type == pa.float32() else 2.0**-52

    def reach(end: _End | None, outwards: float) -> np.ndarray:
        if end is None:
            return np.full(len(left), outwards * math.inf)
        amount = float(end.amount)
        slack = abs(amount) * _TOLERANCE + np.nan_to_num(abs(left), posinf=0) * rounding if amount else 0.0
        return left + amount + outwards * slack

    low, high = in_order(reach(limits.low, -1)), in_order(reach(limits.high, 1)) + (not limits.strictly_before)
    return low, high, in_order(floats[-1]), [~np.isnan(each) for each in floats]


def _months_later(ticks: np.ndarray, tick: Fraction, months: int) -> np.ndarray:
    """The same day and time some months on, or the last day of a month that is too short."""
    days, time_of_day = np.divmod(ticks, int(DAY / tick))
    dates = days.astype("M8[D]")
    month = dates.astype("M8[M]")
    moved = np.minimum((month + months).astype("M8[D]") + (dates - month), (month + months + 1).astype("M8[D]") - 1)
    return moved.astype(np.int64) * int(DAY / tick) + time_of_day


def _exact_window(limits: _Range, columns: list[pa.Array]) -> _Found | None:
    """None for floats, and for numbers beyond 64 bits."""
    kind = columns[0].type
    if pa.types.is_floating(kind):
        return None
    read = list(map(as_ticks, columns))
    if any(values.dtype == object or values.max(initial=0) > NOWHERE for values, _ in read):
        return None
    ticks, tick = [values.astype(np.int64, copy=False).clip(_LOWEST, NOWHERE - 1) for values, _ in read], read[0][1]
    left = ticks[0]

    def reach(end: _End, rounded: Any, extra: int) -> np.ndarray:
        in_days = pa.types.is_date(kind) and not end.is_time
        step = max(min(rounded(end.amount * (DAY if in_days else 1) / tick) + extra, NOWHERE), -NOWHERE)
        start = _months_later(left, tick, end.months) if end.months else left
        return start.clip(_LOWEST - min(step, 0), NOWHERE - max(step, 0)) + step

    low = np.full(len(left), _LOWEST) if limits.low is None else reach(limits.low, math.ceil, 0)
    high = (
        np.full(len(left), NOWHERE)
        if limits.high is None
        else reach(limits.high, math.floor, not limits.strictly_before)
    )
    return low, high, ticks[-1], [present(column) for column in columns]
