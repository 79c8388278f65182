"""Finding each attribute's values in a column of rows."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_list, ragged, whole
from proxsql.columns.faults import Fault, fault_error
from proxsql.columns.names import find_column, paired
from proxsql.encodings.base import Batches
from proxsql.encodings.gower.attribute import PARTS, Attribute, about
from proxsql.encodings.gower.model import Model
from proxsql.errors import ProxsqlError
from proxsql.maths.gower import GOWER

Columns = dict[str, pa.Array]
_NO_MODEL = Model()


def own_columns(rows: pa.Array, model: Model = _NO_MODEL) -> Columns:
    """A struct's fields with their types untouched, or a list's positions; none if there is nothing to go by."""
    if pa.types.is_null(rows.type):
        return {}
    if pa.types.is_struct(rows.type):
        columns = {}
        for position, (field, column) in enumerate(zip(rows.type, rows.flatten(), strict=True)):
            if any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):  # Polars calls every enum ordered
                column = pa.DictionaryArray.from_arrays(column.indices, column.dictionary)
            columns[field.name or f"v{position + 1}"] = column
        return columns
    if not is_list(rows.type):
        raise ProxsqlError(f"expected rows or structs, got {rows.type}")
    if len(model.names) == 1 and model.attributes[0].kind in PARTS:  # a lone column of lists arrives as whole rows
        return {model.names[0]: rows}
    lists = ragged(rows)
    lengths = np.unique(np.diff(lists.offsets)[lists.present])
    if len(lengths) > 1:
        raise fault_error(Fault.LENGTHS, GOWER, *lengths[:2])
    starts = lists.offsets[:-1]
    return {f"v{i + 1}": lists.values.take(pa.array(starts + i, mask=~lists.present)) for i in range(lengths.sum())}


def find_columns(rows: pa.Array, first_table: Sequence[str], model: Model = _NO_MODEL) -> Columns:
    """The columns that pair with the first table's, under its names. Without such a table, the model's, by name."""
    own, names = own_columns(rows, model), first_table or model.names
    if not own:
        return dict.fromkeys(names, pa.nulls(len(rows)))
    if first_table and is_list(rows.type) and len(own) != len(first_table):
        raise fault_error(Fault.LENGTHS, GOWER, len(first_table), len(own))
    if len(own) == len(first_table):
        columns = list(own.values())
        own = {name: columns[at] for name, at in zip(first_table, paired(list(own), first_table), strict=True)}
    return {name: own[name if name in own else find_column(name, list(own))] for name in names}


def values_of(attribute: Attribute, columns: Columns) -> pa.Array:
    if len(attribute.coordinates) == 2:
        return pa.StructArray.from_arrays([whole(columns[name]) for name in attribute.columns], attribute.columns)
    return columns[attribute.columns[0]]


class ByAttribute(dict[str, Any]):
    """A batch's summary of each attribute."""

    def __add__(self, other: "ByAttribute") -> "ByAttribute":
        total = ByAttribute()
        for name in self:
            with about(name):
                total[name] = self[name] + other[name]
        return total


Summarise = Callable[[Attribute, pa.Array], Any]


def _summaries(
    attributes: Sequence[Attribute], of: Summarise, names: Sequence[str], spec: Model, rows: pa.Array
) -> ByAttribute:
    columns, found = find_columns(rows, names, spec), ByAttribute()
    for each in attributes:
        with about(each.name):
            found[each.name] = of(each, values_of(each, columns))
    return found


@dataclass(frozen=True)
class Tables:
    """The tables of a fit, under the first one's column names. They may be too large to hold."""

    tables: Sequence[Batches]
    spec: Model

    @cached_property
    def names(self) -> list[str]:
        own = next(filter(None, (own_columns(table.sample, self.spec) for table in self.tables)), None)
        if own is None and any(pa.types.is_struct(table.sample.type) for table in self.tables):
            raise ProxsqlError("there are no columns to compare")
        return list(own or self.spec.names or ["v1"])  # an empty table in SQL has no columns to go by

    @cached_property
    def samples(self) -> list[Columns]:
        return [find_columns(table.sample, self.names, self.spec) for table in self.tables]

    def in_table(self, table: Batches, attributes: Sequence[Attribute], summarise: Summarise) -> ByAttribute:
        """One pass over a table's rows, for the sum of each attribute's summaries."""
        of_batch = partial(_summaries, attributes, summarise, self.names, self.spec)
        return table.reduce(of_batch) if attributes else ByAttribute()

    def summed(self, attributes: Sequence[Attribute], summarise: Summarise) -> ByAttribute:
        return reduce(operator.add, [self.in_table(table, attributes, summarise) for table in self.tables])
