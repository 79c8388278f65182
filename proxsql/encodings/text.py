"""Text, as characters or as a set of trigrams. Neither needs a fit."""

from collections.abc import Sequence
from typing import Self

import pyarrow as pa

from proxsql.columns.arrow import Column, is_list, is_text, present, whole
from proxsql.columns.reading import Reading
from proxsql.columns.text import characters, refuse_long, trigrams
from proxsql.encodings.base import Batches, Encoding, Options, no_values
from proxsql.encodings.sparse import Sets
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.text import TextRows
from proxsql.runtime.workers import Workers


def reading_of(measure: Measure) -> Reading:
    return Reading.SORTED_WORDS if getattr(measure.maths, "sorts_words", False) else Reading.PLAIN


class _OneString(Encoding):
    wanted = "text"
    strings = ("text",)
    piece_bytes = 1 << 18

    @classmethod
    def fit(cls, options: Options, tables: Sequence[Batches]) -> Self:
        """Text with no words is missing under some measures, so a column of blanks may have no value either."""
        fitted = super().fit(options, tables)
        for table in tables:
            texts = cls.checked(table.sample, options.measure).to_pylist()
            if texts and not any(text and text[0].isalnum() for text in texts) and not table.reduce(fitted._usable):
                raise no_values(table.name)
        return fitted

    def _usable(self, column: pa.Array) -> int:
        return int(self.encode(column, Workers()).usable.sum())

    @classmethod
    def whole_rows(cls, column: pa.Array) -> pa.Array:
        return column

    @classmethod
    def as_argument(cls, column: Column) -> pa.Array:
        """Polars' views are left as they are."""
        array = column.chunk(0) if getattr(column, "num_chunks", 0) == 1 else column
        return array if isinstance(array, pa.StringViewArray) else whole(column)

    @classmethod
    def scalar_arguments(cls, measure: Measure) -> tuple[dict[str, str], dict[str, str]]:
        return {}, {}

    @classmethod
    def remedy(cls, column: pa.Array, measure: Measure) -> str:
        if is_list(column.type):
            return "join the items into one string, or use set_jaccard"
        return "cast it to text if its characters are what you want to compare"

    @classmethod
    def checked(cls, column: pa.Array, measure: Measure) -> pa.Array:
        """The column as string or large_string, within the limit on length."""
        if pa.types.is_struct(column.type):
            if column.type.num_fields != 1:
                raise ProxsqlError(
                    f"{measure.name} compares one column of text, got {column.type.names}; choose one, join them "
                    "into one string, or compare each on its own with Gower(text=[...])"
                )
            column = column.flatten()[0]
        column = whole(column)
        if column.null_count == len(column):  # pandas and CSV readers give an empty column any type
            return pa.nulls(len(column), pa.string())
        if not is_text(column.type):
            raise cls.refusal(column, measure)
        refuse_long(column)
        return column


class Text(_OneString):
    name = "text"

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        strings, reading = self.checked(column, self.options.measure), reading_of(self.options.measure)
        offsets, values = characters(strings, reading)
        usable = present(strings) if reading == Reading.PLAIN else offsets[1:] > offsets[:-1]
        return TextRows(usable=usable, values=values, offsets=offsets, width=0)


class Trigrams(_OneString, Sets):
    name = "trigram"

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        return super().encode(trigrams(self.checked(column, self.options.measure)), workers, like)
