"""Fitting a Gower model on the few values of each column that decide it, which the executors pick out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from proxsql.columns.arrow import is_text
from proxsql.columns.labels import without_blanks
from proxsql.columns.names import find_column
from proxsql.encodings.gower import numbers, states
from proxsql.encodings.gower.attribute import about
from proxsql.encodings.gower.encoding import attribute_tables
from proxsql.encodings.gower.model import Columns, Model
from proxsql.encodings.options import Options
from proxsql.engines.spark.fitting import aggregate
from proxsql.engines.spark.sides import Side, open_sides
from proxsql.errors import ProxsqlError

_MOST_SPELLINGS = 1000  # of a binary column's two states


def fit_on_spark(data: DataFrame, keywords: Mapping[str, Any]) -> Model:
    sides, options = open_sides("Gower.fit", data, None, keywords)
    if data.isEmpty():
        raise ProxsqlError("the table has no rows to fit on")
    return fit_model(sides, options)


def fit_model(sides: Sequence[Side], options: Options) -> Model:
    """The model that one machine would fit: first the kinds, then the ranges and states."""
    assert options.model is not None
    if options.model.fitted:
        return options.model
    samples = [side.reader.rows(side.sample[:1], options) for side in sides]
    read = partial(_columns, samples)

    def picked(pick: Callable[[str, pa.Array], pa.Array]) -> list[dict[str, pa.Array]]:
        def summarise(rows: pa.Array, options: Options) -> Columns:
            return {name: pick(name, column) for name, column in read(rows).items()}

        def add(a: Columns, b: Columns) -> Columns:
            return {
                name: pick(name, pa.concat_arrays([x for x in (a[name], b[name]) if len(x)] or [a[name]])) for name in a
            }

        return [aggregate(side, options, summarise, add) for side in sides]

    firsts = picked(lambda name, column: column[:1])
    texts = [name for name in firsts[0] if _is_all_text([table[name] for table in firsts])]
    # One label says nothing about a column, so text is left empty here and judged by its counts.
    decided = options.model.fit([table | dict.fromkeys(texts, pa.array([], pa.string())) for table in firsts])
    if guessed := [each.name for each in decided.attributes if each.inferred and each.name in texts]:
        _refuse_doubtful(guessed, reduce(DataFrame.union, [_labels(side, options, read, guessed) for side in sides]))
    kinds = {each.name: each.kind for each in decided.attributes}
    return decided.unfitted().fit(picked(lambda name, column: _telling_values(name, column, kinds[name])))


def _columns(samples: Sequence[pa.Array], rows: pa.Array) -> Columns:
    """A batch's values that are not missing, under the first table's names."""
    first, *_, table = attribute_tables([*samples, rows], ())
    return {name: without_blanks(table[find_column(name, list(table))]).drop_null() for name in first}


def _is_all_text(columns: Sequence[pa.Array]) -> bool:
    return {is_text(column.type) for column in columns if len(column)} == {True}


def _telling_values(name: str, column: pa.Array, kind: str) -> pa.Array:
    """The values on which the column's fit depends."""
    if kind in ("numeric", "log_ratio"):
        with about(name):
            values, _, known = numbers.read([column], logarithm=False)[0][0]
        rows = np.flatnonzero(values == values if known is None else known)
        return column.take(rows[[values[rows].argmin(), values[rows].argmax()]]) if len(rows) else column[:1]
    if kind in ("symmetric", "asymmetric") and not pa.types.is_nested(column.type):
        return column.unique()[:_MOST_SPELLINGS]
    return column[:1]


def _labels(side: Side, options: Options, read: Callable[[pa.Array], Columns], names: Sequence[str]) -> DataFrame:
    """Each batch's count of each label."""
    reader = side.reader

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            columns = read(reader.rows(batch, options))
            for place, name in enumerate(names):
                if len(columns[name]):
                    labels, counts = columns[name].value_counts().flatten()
                    places, looks = np.full(len(labels), place), states.looks(labels).astype(np.int64)
                    found = [places, labels, looks, states.squeezed(labels), counts]
                    yield pa.record_batch(found, ["place", "label", "looks", "squeezed", "rows"])

    schema = "place long, label string, looks long, squeezed string, rows long"
    return side.frame.select(reader.on_columns).mapInArrow(count, schema)


def _refuse_doubtful(names: Sequence[str], labels: DataFrame) -> None:
    """Only one label of each look, and one pair that differs in case or spacing, come to the driver."""
    labels = labels.groupBy("place", "label", "looks", "squeezed").agg(F.sum("rows").alias("rows"))
    by_looks = labels.groupBy("place", "looks").agg(F.min("label").alias("label"), F.sum("rows"), F.count("*"))
    spellings = labels.groupBy("place", "squeezed").agg(F.min("label").alias("a"), F.max("label").alias("b"))
    clashes = spellings.where(F.col("a") != F.col("b")).groupBy("place").agg(F.min(F.array("a", "b")))
    counts: list[dict[str, int]] = [{} for _ in names]
    distinct = [0] * len(names)
    for place, pair in clashes.collect():
        counts[place] = dict.fromkeys(pair, 0)
    for place, _, label, rows, different in sorted(by_looks.collect()):
        counts[place][label] = rows
        distinct[place] += different
    for name, found, different in zip(names, counts, distinct, strict=True):
        with about(name):
            rows = np.array(list(found.values()))
            states.refuse_counted(name, pa.array(list(found)), rows, different, declared_as_labels=False)
