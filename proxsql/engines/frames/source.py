"""What a table function needs from a frame, and the frames that belong to no engine: Arrow, pandas and NumPy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column
from proxsql.errors import ProxsqlError


@dataclass(frozen=True)
class Result:
    """A result that has not been computed yet."""

    columns: dict[str, pa.DataType]
    origins: dict[str, tuple["Source", str]]  # the input column that a result column's values come from
    batches: Callable[[bool], Iterator[pa.RecordBatch]]  # given whether they are consumed as they come
    grows_as_square: bool

    def table(self) -> pa.Table:
        batches = list(self.batches(False))
        return pa.Table.from_batches(batches, None if batches else pa.schema(self.columns))


class Source:
    """A PyArrow table, or anything that exports an Arrow stream."""

    is_lazy = False

    def __init__(self, data: Any) -> None:
        self.data = data

    @property
    def names(self) -> list[str]:
        return self.data.column_names

    def read(self, names: Sequence[str]) -> list[Column]:
        return [self.data[name] for name in names]

    def field(self, name: str) -> pa.Field:
        return self.data.schema.field(name)

    def expand(self, on: Any) -> Any:
        """Column names for `on`, which an engine may have its own way to choose."""
        return on

    def as_ids(self, ids: pa.Array) -> pa.Array:
        """The ids in a type that sorts as the engine sorts them."""
        return ids

    def threads(self) -> int:
        return pa.cpu_count()

    def deliver(self, result: Result) -> Any:
        return result.table()


class PandasSource(Source):
    @property
    def names(self) -> list[str]:
        return list(map(str, self.data.columns))

    def read(self, names: Sequence[str]) -> list[Column]:
        columns = []
        for name in names:
            try:
                columns.append(pa.array(self.data.iloc[:, self.names.index(name)], from_pandas=True))
            except (pa.ArrowException, OverflowError) as error:
                raise ProxsqlError(f"column {name!r} does not hold values of one type ({error}); convert it") from None
        return columns

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.read([name])[0].type)

    def deliver(self, result: Result) -> Any:
        import pandas as pd

        def series(column: pa.ChunkedArray) -> Any:
            # By default integers with gaps would become floats, which changes large ids.
            if column.null_count and pa.types.is_integer(column.type):
                return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
            return column.to_pandas()

        table = result.table()
        return pd.DataFrame({name: series(table[name]) for name in table.column_names}, copy=False)


def numpy_table(array: np.ndarray, by_column: bool) -> pa.Table:
    """A 2-D array as one vector column without a copy, or as columns named by position."""
    if array.ndim != 2 or array.shape[1] == 0:
        raise ProxsqlError(f"the array has shape {array.shape}; it needs one row for each item and at least one column")
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64 if array.dtype.kind in "biuf" else object), np.nan)
    array = np.asarray(array, array.dtype.newbyteorder("="))
    try:
        if by_column or array.dtype.kind not in "biuf":
            return pa.table({str(i): pa.array(column, from_pandas=True) for i, column in enumerate(array.T)})
        return pa.table({"v": pa.FixedSizeListArray.from_arrays(pa.array(array.ravel()), array.shape[1])})
    except pa.ArrowException as error:
        raise ProxsqlError(f"cannot read an array of {array.dtype} ({error})") from None
