"""Fitting scales and coefficients once, from summaries that the executors make and add up."""

import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_sparse
from proxsql.encodings import dense
from proxsql.encodings.options import Options
from proxsql.encodings.statistics import Reduce, fit_coefficients, fit_scaling
from proxsql.engines.spark.shipping import PackedOptions
from proxsql.engines.spark.sides import Side
from proxsql.errors import ProxsqlError
from proxsql.runtime.workers import Workers


def aggregate(
    side: Side, options: Options, summarise: Callable[[pa.Array, Options], Any], add: Callable[[Any, Any], Any]
) -> Any:
    """The sum of the summaries of all batches of rows. Bad input on an executor is raised here as itself."""
    reader, packed = side.reader, PackedOptions(options)

    def on_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        options, total = packed.unpack(), None
        try:
            for batch in batches:
                total = combine(total, summarise(reader.rows(batch, options), options))
        except ProxsqlError as error:
            total = error
        yield pa.record_batch({"total": [pickle.dumps(total)]})

    def combine(a: Any, b: Any) -> Any:
        if b is None or isinstance(a, ProxsqlError):
            return a
        return b if a is None or isinstance(b, ProxsqlError) else add(a, b)

    totals = side.frame.select(reader.on_columns).mapInArrow(on_partition, "total binary").rdd
    total = totals.map(lambda row: pickle.loads(row.total)).treeAggregate(None, combine, combine)
    if isinstance(total, ProxsqlError):
        raise total
    return summarise(reader.rows(side.sample[:0], options), options) if total is None else total


def fit_vectors(sides: Sequence[Side], options: Options) -> Options:
    """The options with the scaling and the coefficients that they need."""
    samples = [side.reader.rows(side.sample[:1], options) for side in sides if len(side.sample)]
    needs_fit = options.scale or options.measure.coefficients
    if not needs_fit or not samples or any(is_sparse(rows.type) for rows in samples):
        return options
    if options.scale:
        options = replace(options, scaling=fit_scaling(options.scale, _over(sides, samples[0], options)))
    if options.measure.coefficients and _matrix(samples[0], samples[0], options).size:
        fitted = fit_coefficients(options.measure.coefficients, _over(sides, samples[0], options))
        options = replace(options, coefficients=fitted)
    return options


def _matrix(rows: pa.Array, sample: pa.Array, options: Options) -> np.ndarray:
    """Reading the sample too gives every batch one width, even a batch of NULLs."""
    matrix = dense.dense_rows([sample, rows], options.measure, Workers())[1]
    dense.survey([matrix], options.measure, Workers(), domain=not options.scale)
    return options.scaling(matrix) if options.scaling else matrix


def _over(sides: Sequence[Side], sample: pa.Array, options: Options) -> Reduce:
    def apply(summarise: Callable[[np.ndarray], Any]) -> Any:
        def of_rows(rows: pa.Array, options: Options) -> Any:
            return summarise(_matrix(rows, sample, options))

        return reduce(operator.add, [aggregate(side, options, of_rows, operator.add) for side in sides])

    return apply
