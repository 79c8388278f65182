"""Two vector columns lined up position by position, for the nominal and binary helpers."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from proxsql.columns.names import paired
from proxsql.engines.polars.arguments import IntoVector, is_written_out, vector
from proxsql.errors import ProxsqlError, blame


class Positions:
    """A batch of vectors a, b and perhaps weights, checked to be equally long. Rows with a null a or b are left out."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        height = next((len(column) for column in columns if len(column) != 1), 1)
        a, b, *weights = (_as_vectors(column, height) for column in columns)
        self.known = a.is_not_null() & b.is_not_null()
        self._columns = [column.filter(self.known) for column in (a, b, *weights)]
        self.height = len(self._columns[0])
        if self.height and not all(isinstance(column.dtype, pl.List | pl.Struct) for column in (a, b)):
            raise ProxsqlError(f"needs lists, got {a.dtype} and {b.dtype}; write one attribute as [x]")
        self._lengths = _lengths(self._columns[0])
        if (row := _first(self._lengths != (other := _lengths(self._columns[1])))) is not None:
            raise ProxsqlError(f"lengths differ: {self._lengths[row]} and {other[row]}")
        if weights:
            self._columns[2] = self._aligned_weights(self._columns[2])

    def _aligned_weights(self, weights: pl.Series) -> pl.Series:
        if isinstance(weights.dtype, pl.Struct):
            weights = weights.struct.unnest().select(pl.concat_list(pl.all())).to_series()
        if not isinstance(weights.dtype, pl.List):
            if weights.null_count() < len(weights):
                raise ProxsqlError(f"weights must be a list, got {weights.dtype}")
            weights = weights.clear(len(weights)).cast(pl.List(pl.Float64))
        weights = weights.cast(pl.List(pl.Float64))
        if weights.has_nulls():  # a null option means its default
            weights = pl.select(pl.coalesce(weights, pl.lit(1.0).repeat_by(pl.lit(self._lengths)))).to_series()
        if (row := _first(self._lengths != (counts := _lengths(weights)))) is not None:
            raise ProxsqlError(f"{counts[row]} weights for {self._lengths[row]} attributes")
        return weights

    @property
    def _has_struct(self) -> bool:
        return any(isinstance(column.dtype, pl.Struct) for column in self._columns)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each element of a block."""
        return np.arange(self.height) if self._has_struct else np.repeat(np.arange(self.height), self._lengths)

    def blocks(self) -> Iterator[list[pl.Series]]:
        """The elements of each column. A struct's fields differ in type, so they come one by one."""
        if self.height and self._has_struct:
            for position in range(self._lengths[0]):
                yield [_element(column, position) for column in self._columns]
        elif self.height:
            yield [column.explode(empty_as_null=False) for column in self._columns]

    def counts(self, classify: Callable[[pl.Series, pl.Series], pl.Series], classes: int) -> np.ndarray:
        """For each class, how many of each row's positions `classify` puts in it. Null is in none."""
        counts = np.zeros((classes, self.height), np.int32)
        for x, y in self.blocks():
            found = classify(x, y).cast(pl.UInt8).fill_null(classes).to_numpy()
            if self._has_struct:
                counts += found == np.arange(classes, dtype=np.uint8)[:, None]
            else:
                cells = np.bincount((classes + 1) * self.rows + found, minlength=(classes + 1) * self.height)
                counts += cells.reshape(self.height, -1).T[:classes]
        return counts

    def spread(self, answers: pl.Series) -> pl.Series:
        """Put back the rows that were left out, as nulls."""
        if self.height == len(self.known):
            return answers
        return answers.gather((self.known.cum_sum().cast(pl.Int64) - 1).set(~self.known, None))


def map_positions(
    function: str, arguments: Sequence[IntoVector], compute: Callable[[Positions], pl.Series], dtype: pl.DataType
) -> pl.Expr:
    written = list(map(is_written_out, arguments))

    @blame(function)
    def batch(columns: Sequence[pl.Series]) -> pl.Series:
        positions = Positions(_by_name(list(columns), written))
        return positions.spread(compute(positions))

    with blame(function):
        return pl.map_batches([vector(argument) for argument in arguments], batch, dtype, is_elementwise=True)


def _by_name(columns: list[pl.Series], written: Sequence[bool]) -> list[pl.Series]:
    """Structs with their fields in the first one's order, unless the caller wrote out that order."""
    for place in range(1, len(columns)):
        is_positional = written[place] and (written[0] or place > 1)
        if not is_positional and all(isinstance(columns[each].dtype, pl.Struct) for each in (0, place)):
            column, names = columns[place], columns[place].struct.fields
            ordered = pl.struct(column.struct[at] for at in paired(names, columns[0].struct.fields))
            columns[place] = pl.select(pl.when(column.is_not_null()).then(ordered)).to_series()
    return columns


def _as_vectors(column: pl.Series, height: int) -> pl.Series:
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    return column if len(column) == height else column.new_from_index(0, height)


def _lengths(column: pl.Series) -> np.ndarray:
    if isinstance(column.dtype, pl.List):
        return column.list.len().cast(pl.Int64).to_numpy()
    return np.broadcast_to(len(column.dtype.fields) if isinstance(column.dtype, pl.Struct) else 0, len(column))


def _element(column: pl.Series, position: int) -> pl.Series:
    return column.struct[position] if isinstance(column.dtype, pl.Struct) else column.list.get(position)


def _first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None
