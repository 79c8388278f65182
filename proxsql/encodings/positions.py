"""Rows that are only compared for equality, position by position: strings, bits, and lists or columns of any values."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, fields, is_list, is_packed, is_text, ragged
from proxsql.columns.describe import as_list, holds_numbers
from proxsql.columns.faults import Fault, fault_error
from proxsql.columns.labels import NO_LABEL, refuse_infinite
from proxsql.encodings import matrices
from proxsql.encodings.vectors import Vectors
from proxsql.encodings.vocabulary import Vocabulary
from proxsql.errors import ProxsqlError
from proxsql.rows.base import Rows
from proxsql.runtime.workers import Workers

# How a table's values became numbers: a vocabulary for each column or one for a list, or else an example of its rows.
Numbering: TypeAlias = list[Vocabulary] | pa.Array


def _is_string(column: pa.Array) -> bool:
    return is_text(column.type) or is_packed(column.type)


def _floats_will_do(column: pa.Array) -> bool:
    if pa.types.is_struct(column.type):
        return all(pa.types.is_floating(field.type) for field in column.type)
    return not is_list(column.type) or holds_numbers(column)


class Positions(Vectors):
    name = "position"
    wanted = "strings or lists"
    takes = ("min_compared",)
    strings = ("text", "blob", "bit")
    holds_labels = True
    for_text_column = "cast both sides to one type"

    @classmethod
    def remedy(cls, column: pa.Array, measure: Any) -> str:
        return ""

    def _numbered(self, column: pa.Array, vocabularies: list[Vocabulary] | None) -> tuple[pa.Array, list[Vocabulary]]:
        """Lists of the values' numbers, in the given vocabularies or in new ones."""
        made: list[Vocabulary] = []

        def numbered(values: pa.Array, position: int) -> pa.Array:
            refuse_infinite(values)
            if vocabularies is None:
                vocabulary, numbers = Vocabulary.of(values, "values")
                made.append(vocabulary)
            else:
                numbers = vocabularies[min(position, len(vocabularies) - 1)].numbers(values)
            return pa.array(numbers, mask=numbers == NO_LABEL)

        if pa.types.is_struct(column.type):
            columns = fields(self.arranged(column)).values()
            return as_list([numbered(values, position) for position, values in enumerate(columns)], column), made
        if not is_list(column.type):
            raise ProxsqlError(f"cannot compare {example(column)} with lists or columns of labels")
        rows = ragged(column)
        if vocabularies is None or len(vocabularies) == 1:
            return rows._replace(values=numbered(rows.values, 0)).as_array(), made
        for length in np.setdiff1d(np.diff(rows.offsets)[rows.present], len(vocabularies)):
            raise fault_error(Fault.LENGTHS, self.options.measure, length, len(vocabularies))
        at = [pa.array(rows.offsets[:-1] + position, mask=~rows.present) for position in range(len(vocabularies))]
        return as_list([numbered(rows.values.take(each), position) for position, each in enumerate(at)], column), made

    def _as_numbers(self, column: pa.Array, like: Numbering | None, exact: bool) -> tuple[pa.Array, Numbering | None]:
        if column.null_count == len(column):
            return pa.nulls(len(column)), None
        if isinstance(like, list):
            return self._numbered(column, like)[0], like
        if like is None and (exact or not _floats_will_do(column)) and not _is_string(column):
            return self._numbered(column, None)
        is_labels = is_list(column.type) and not holds_numbers(column)
        if like is not None and (is_text(like.type) != is_text(column.type) or is_labels):
            raise ProxsqlError(f"cannot compare {example(column)} with {example(like)}")
        return self.readable(column), column[:1]

    def readable_pair(self, a: pa.Array, b: pa.Array, *, exact: bool = False) -> tuple[pa.Array, pa.Array]:
        exact = (exact or not _floats_will_do(a)) and not _is_string(a)
        b, numbering = self._as_numbers(b, None, exact)
        return self._as_numbers(a, numbering, exact)[0], b

    def _matrix(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> tuple[np.ndarray, Any]:
        followed, measure = None if like is None else like.vocabulary, self.options.measure
        numbers, numbering = self._as_numbers(column, followed, False)
        try:
            return matrices.load(numbers, measure, self.width, workers, exact=followed is None), numbering
        except matrices.Inexact:
            numbers, numbering = self._numbered(column, None)
            return matrices.load(numbers, measure, self.width, workers), numbering

    def plain_vector(self, row: Any) -> None:
        return None
