"""pandas frames in and out of the table functions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import Column, is_period, present
from proxsql.engines.frames.objects import from_objects, of_several_types
from proxsql.engines.frames.source import BATCH_ROWS, Origin, Picked, Result, Source
from proxsql.engines.frames.widening import was_widened
from proxsql.errors import ProxsqlError

_OBJECT = np.dtype(object)


class PandasSource(Source):
    data: pd.DataFrame

    @cached_property
    def _labels(self) -> list[Any]:
        return self.data.columns.tolist()

    @cached_property
    def columns(self) -> list[str]:
        return list(map(str, self._labels))

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.columns, range(len(self.columns)), strict=True))

    @cached_property
    def _levels(self) -> dict[str, int]:
        return {str(name): level for level, name in enumerate(self.data.index.names) if name is not None}

    @property
    def index_name(self) -> str | None:
        names = self.data.index.names
        if None in names:
            return None
        return str(names[0]) if len(names) == 1 else _name_of_levels(names)

    @cached_property
    def names(self) -> list[str]:
        of_index = dict.fromkeys([*self._levels, self.index_name])
        return self.columns + [name for name in of_index if name is not None and name not in self._places]

    def series(self, name: str) -> pd.Series | pd.Index:
        """A column, or else a level of the index, or else the whole index."""
        if name in self._places:
            label = self._labels[self._places[name]]
            return (
                self.data[label]
                if isinstance(label, str) and self._is_unique
                else self.data.iloc[:, self._places[name]]
            )
        return self.data.index.get_level_values(self._levels[name]) if name in self._levels else self.data.index

    @cached_property
    def _is_unique(self) -> bool:
        return len(self._places) == len(self.columns)

    def read(self, names: Sequence[str]) -> list[Column]:
        return [_as_arrow(self.series(name), name) for name in names]

    def read_objects(self, name: str) -> Sequence[Any] | None:
        series = self.series(name)
        return series.to_numpy() if series.dtype == _OBJECT else None

    def read_block(self, names: Sequence[str]) -> Any:
        if len(self.data) > BATCH_ROWS or not self._places.keys() >= set(names):
            return None
        block = self.data if names == self.columns else self.data.take([self._places[name] for name in names], axis=1)
        kinds = set(block.dtypes.to_numpy())
        if not all(kind.kind in "biuf" for kind in kinds):
            return None
        if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
            return block.to_numpy()
        return block.to_numpy(np.float64, na_value=np.nan)

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.read([name])[0].type)

    def periods(self, names: Sequence[str]) -> dict[str, str]:
        kinds = dict(zip(self.columns, self.data.dtypes.to_numpy(), strict=True))
        kinds |= {name: self.series(name).dtype for name in self._levels}
        return {name: str(kinds[name]) for name in names if isinstance(kinds.get(name), pd.PeriodDtype)}

    def aligned(self, values: Any) -> Any:
        index = self.data.index
        if not isinstance(values, pd.Series) or values.index.equals(index):
            return values
        remedy = "pass its values with .to_numpy() if they are in the order of the rows"
        if not values.index.is_unique:
            raise ProxsqlError(
                f"the Series has a repeated index that is not the frame's, so they cannot be aligned; {remedy}"
            )
        is_comparable = values.index.nlevels == index.nlevels
        rows = values.index.get_indexer(index) if is_comparable else np.full(len(index), -1)
        # A Series may cover only some rows. One that also has others was numbered in another way.
        if (rows < 0).any() and not (is_comparable and values.index.isin(index).all()):
            absent = index[[int(rows.argmin())]].tolist()[0]
            raise ProxsqlError(f"the Series is aligned by index, and its index lacks the frame's {absent!r}; {remedy}")
        return _take(values, rows)

    def with_columns(self, held: Source, filled: Mapping[str, pa.Array]) -> Any:
        frame = self.data.copy()
        for name, values in filled.items():
            frame.isetitem(
                self._places[name], _like(values, self.series(name), self.field(name).type).set_axis(frame.index)
            )
        return frame

    def deliver(self, result: Result) -> Any:
        batches = list(result.batches(False)) or [self._no_rows(result)]
        columns = {name: _column([batch[name] for batch in batches], kind) for name, kind in result.columns.items()}
        frame = pd.DataFrame(columns, copy=False)
        if result.per_row:
            frame.index = self.data.index
        return frame

    @staticmethod
    def _no_rows(result: Result) -> dict[str, Any]:
        empty = {field.name: pa.nulls(0, field.type) for field in result.schema()}
        return empty | {name: Picked(empty[name], pa.nulls(0, pa.int64())) for name in result.origins}


def _name_of_levels(names: Sequence[Any]) -> str:
    return f"({', '.join(map(str, names))})"


def _as_arrow(series: pd.Series | pd.Index, name: str) -> Column:
    kind = series.dtype
    try:
        if isinstance(kind, np.dtype) and kind.kind in "biuf":
            return pa.array(series.to_numpy().astype(kind.newbyteorder("="), copy=False), from_pandas=True)
        if isinstance(series, pd.MultiIndex):
            levels = [_as_arrow(series.get_level_values(level), name) for level in range(series.nlevels)]
            return pa.table(levels, list(map(str, series.names))).combine_chunks().to_struct_array()
        if isinstance(kind, pd.SparseDtype):
            return pa.array(np.asarray(series), from_pandas=True)
        if isinstance(kind, pd.IntervalDtype):
            return _as_arrow(series.astype(pd.CategoricalDtype(ordered=True)), name)
        if isinstance(kind, pd.CategoricalDtype) and isinstance(kind.categories, pd.IntervalIndex):
            return pa.array(series.array.rename_categories(_as_label))
        return from_objects(series.to_numpy(), name) if kind == _OBJECT else pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise of_several_types(name, error) from None


def _as_label(interval: pd.Interval) -> str:
    """What pd.cut makes, as it prints. Equal intervals print alike, whether their ends are integers or floats."""
    low, high = (str(end).removesuffix(".0") for end in (interval.left, interval.right))
    return f"{'[' if interval.closed_left else '('}{low}, {high}{']' if interval.closed_right else ')'}"


def _take(series: pd.Series | pd.Index, rows: np.ndarray) -> pd.Series:
    """A row of −1 is missing. Integers and booleans then become nullable, since floats would change large ids."""
    values = series.to_flat_index().array if isinstance(series, pd.MultiIndex) else series.array
    has_gaps = bool(len(rows)) and rows.min() < 0
    if has_gaps and isinstance(series.dtype, np.dtype) and series.dtype.kind in "biu":
        values = pd.array(series.to_numpy())
    if series.dtype == _OBJECT:
        cells = np.append(values.to_numpy(), np.array([None]))
        return pd.Series(cells[rows], dtype=object, copy=False)
    return pd.Series(values.take(rows, allow_fill=has_gaps), copy=False)


def _like(values: pa.Array, old: Any, old_type: pa.DataType) -> pd.Series:
    """The filled column, in the type that it had where that can hold it."""
    if is_period(old_type):  # a mean of their counts is rounded, as one of dates is
        return old_type.wrap_array(pc.round(values).cast(pa.int64())).to_pandas()
    new, kind = pd.Series(_as_pandas(values)), old.dtype
    if isinstance(kind, pd.CategoricalDtype):
        if isinstance(kind.categories, pd.IntervalIndex):
            by_label = {_as_label(each): each for each in kind.categories}
            new = new.map(lambda text: by_label.get(text, text))
        added = pd.Index(new.dropna().unique()).difference(kind.categories)
        return new.astype(
            pd.CategoricalDtype(kind.categories.append(added) if len(added) else kind.categories, kind.ordered)
        )
    if was_widened(values.type, old_type):
        is_nullable = not isinstance(kind, np.dtype) and pa.types.is_floating(values.type)
        return new.astype("Float64") if is_nullable else new
    if isinstance(old_type, pa.BaseExtensionType):
        new = pd.Series(_as_pandas(old_type.wrap_array(values.cast(old_type.storage_type))))
    if kind == _OBJECT:
        return new.astype(object).where(new.notna(), None)
    with suppress(TypeError, ValueError):  # a donor's value may not fit
        return new.astype(kind)
    return new


def _column(parts: list[Any], kind: pa.DataType | Origin) -> Any:
    if isinstance(kind, Origin) and isinstance(kind.source, PandasSource):
        rows = [(part.rows.fill_null(-1) if part.rows.null_count else part.rows).to_numpy() for part in parts]
        return _take(kind.source.series(kind.name), np.concatenate(rows))
    arrays = [part.as_arrow() if isinstance(part, Picked) else part for part in parts]
    column = arrays[0] if len(arrays) == 1 else pa.chunked_array(arrays)
    if isinstance(kind, Origin) and pa.types.is_struct(column.type) and kind.name == _name_of_levels(column.type.names):
        # An Index holds a MultiIndex's ids as structs.
        return pd.Series([each and tuple(each.values()) for each in column.to_pylist()], dtype=object)
    return _as_pandas(column)


def _as_pandas(column: Column) -> Any:
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        values = column.to_numpy(zero_copy_only=False)
        return values if values.flags.writeable else values.copy()
    if pa.types.is_integer(column.type):
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy().copy(), ~present(column))
    if column.type == pa.bool_() and column.null_count:
        return pd.arrays.BooleanArray(column.fill_null(False).to_numpy(zero_copy_only=False), ~present(column))
    return pd.Series(column.to_pylist(), dtype=object) if column.type == pa.uuid() else column.to_pandas()
