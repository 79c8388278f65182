"""What a table function needs from a frame, and what it hands back. A PyArrow table needs no more than this."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from proxsql.columns.arrow import Column
from proxsql.engines.frames.widening import like_arrow

BATCH_ROWS = 1 << 13
_TENSOR_TYPES = (pa.int8(), pa.uint8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64())


class Origin(NamedTuple):
    """A column of an input."""

    source: "Source"
    name: str


class Picked(NamedTuple):
    """Some rows of an input's column. An engine may take them from its own copy, which keeps its own type."""

    values: pa.Array
    rows: pa.Array

    def as_arrow(self) -> pa.Array:
        return self.values.take(self.rows)


Batch = dict[str, pa.Array | Picked]


def as_arrow(batch: Batch) -> pa.RecordBatch:
    arrays = [column.as_arrow() if isinstance(column, Picked) else column for column in batch.values()]
    return pa.RecordBatch.from_arrays(arrays, list(batch))


@dataclass(frozen=True)
class Result:
    """A result that has not been computed yet."""

    columns: dict[str, pa.DataType | Origin]
    batches: Callable[[bool], Iterator[Batch]]  # given whether they are consumed as they come
    per_row: bool = False  # it has a row for each input row, in the same order
    grows_as_square: bool = False
    in_parts: bool = False  # its input is read part by part, and may not fit in memory

    @property
    def origins(self) -> dict[str, Origin]:
        return {name: kind for name, kind in self.columns.items() if isinstance(kind, Origin)}

    def schema(self) -> pa.Schema:
        types = {name: source.field(column).type for name, (source, column) in self.origins.items()}
        return pa.schema(self.columns | types)

    def table(self) -> pa.Table:
        batches = [as_arrow(batch) for batch in self.batches(False)]
        return pa.Table.from_batches(batches, None if batches else self.schema())


class Source:
    """A PyArrow table, or anything that exports an Arrow stream."""

    is_lazy = False  # it is read when its result is, and not by the call
    has_names = True  # False for an array, whose columns only have positions
    can_stream = False  # it has `batches`
    has_collations = False

    def __init__(self, data: Any) -> None:
        self.data = data

    @cached_property
    def columns(self) -> list[str]:
        return self.data.column_names

    @cached_property
    def names(self) -> list[str]:
        """Whatever can be named in a role: the columns, and a pandas index."""
        return self.columns

    @property
    def index_name(self) -> str | None:
        """The one of `names` that the frame itself identifies its rows by."""
        return None

    def loaded(self, names: Sequence[str]) -> "Source":
        """These columns after one run of the query behind them, since a second might order the rows differently."""
        return self

    def read(self, names: Sequence[str]) -> list[Column]:
        return [self.data[name] for name in names]

    def read_objects(self, name: str) -> Sequence[Any] | None:
        """A column's cells, if they are Python objects."""
        return None

    def read_block(self, names: Sequence[str]) -> Any:
        """The columns as a 2-D NumPy array, if they are plain numbers and that is quicker than one by one."""
        if len(self.data) > BATCH_ROWS:
            return None
        block = self.data if names == self.columns else self.data.select(names)
        if not all(kind in _TENSOR_TYPES for kind in set(block.schema.types)):
            return None
        batches = block.combine_chunks().to_batches()
        return batches[0].to_tensor(null_to_nan=True).to_numpy() if batches else None

    def batches(self, names: Sequence[str], sort_by: str | None = None) -> Generator[pa.Table, None, None]:
        """These columns, a few thousand rows at a time, without holding the rest."""
        raise NotImplementedError

    def field(self, name: str) -> pa.Field:
        return self.data.schema.field(name)

    def periods(self, names: Sequence[str]) -> dict[str, str]:
        """The types of those of the columns that hold pandas' periods."""
        return {}

    def lacks(self, origin: Origin) -> bool:
        """Whether this kind of frame has no type for another's column."""
        return False

    def expand(self, on: Any) -> Any:
        """Column names for `on`, which an engine may have its own way to choose."""
        return on

    def as_ids(self, ids: pa.Array) -> pa.Array:
        """The ids in a type that sorts as the engine sorts them."""
        return ids

    def collation(self, name: str) -> Callable[[pa.Array], pa.Array] | None:
        """If the engine's = overlooks some differences in this column's text, a function that takes them away."""
        return None

    def aligned(self, values: Any) -> Any:
        """A value for each row, in the order of the rows."""
        return values

    def threads(self) -> int:
        return pa.cpu_count()

    def held(self) -> "Source":
        """The same rows, in an order that is the same at each reading."""
        return self

    def with_columns(self, held: "Source", filled: Mapping[str, pa.Array]) -> Any:
        """This kind of frame, of `held` with new values in some columns, which keep their types where they can."""
        table = held.data
        for name, values in filled.items():
            values = like_arrow(values, table[name])
            table = table.set_column(table.column_names.index(name), name, values)
        return table

    def deliver(self, result: Result) -> Any:
        return result.table()
