"""Turning one or two columns of rows into the space that the kernels search."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import fields, is_list, is_sparse, present, ragged
from proxsql.columns.faults import Fault, fault_error, refuse_weights
from proxsql.columns.interleave import interleave
from proxsql.compiler.simd.pairs import prepare_kernel
from proxsql.encodings import dense, keyed, reshape
from proxsql.encodings.gower.model import Columns, Model
from proxsql.encodings.options import Options
from proxsql.encodings.statistics import Reduce, fit_coefficients, fit_scaling
from proxsql.errors import ProxsqlError
from proxsql.maths import gower
from proxsql.maths.model import Measure, Rescale
from proxsql.rows.comparison import Comparison, Form, Rows
from proxsql.runtime.workers import Workers


def encode(arrays: Sequence[pa.Array], options: Options, workers: Workers) -> Comparison:
    """One array makes a self-join. What the options leave unfitted is fitted over all of them."""
    measure = options.measure
    if options.model is not None:
        return _mixed(arrays, fitted_model(arrays, options), options, workers)
    if measure.family == "set":
        rows, count = keyed.set_rows(arrays, measure)
        return Comparison(measure, Form.SETS, rows[0], rows[-1], count)
    if measure.sparse and any(is_sparse(array.type) for array in arrays):
        return _maps(arrays, options)
    if measure.family == "binary" and options.weights is None and (packed := dense.packed_rows(arrays)):
        return _bits(measure, *packed, [present(array) for array in arrays])
    return _dense(dense.dense_rows(arrays, measure, workers), [present(array) for array in arrays], options, workers)


def attribute_columns(array: pa.Array) -> Columns:
    """A struct's fields with their types untouched, or a list's positions."""
    if pa.types.is_null(array.type):
        return {}
    if pa.types.is_struct(array.type):
        columns = {}
        for name, field, column in zip(fields(array), array.type, array.flatten(), strict=True):
            is_polars_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
            columns[name] = (
                pa.DictionaryArray.from_arrays(column.indices, column.dictionary) if is_polars_enum else column
            )
        return columns
    if not is_list(array.type):
        raise ProxsqlError(f"expected rows or structs, got {array.type}")
    lists = ragged(array)
    lengths = np.unique(np.diff(lists.offsets)[lists.present])
    if len(lengths) > 1:
        raise fault_error(Fault.LENGTHS, gower.GOWER, *lengths[:2])
    starts = lists.offsets[:-1]
    return {f"v{i + 1}": lists.values.take(pa.array(starts + i, mask=~lists.present)) for i in range(lengths.sum())}


def attribute_tables(arrays: Sequence[pa.Array], needed: Sequence[str]) -> list[Columns]:
    """Each table's columns. One that lacks the first one's names, but has as many columns, is paired by position."""
    tables = [attribute_columns(array) for array in arrays]
    names = list(next(filter(None, tables), None) or needed or ["v1"])
    for side, (array, table) in enumerate(zip(arrays, tables, strict=True)):
        if not table:
            tables[side] = dict.fromkeys(names, pa.nulls(len(array)))
        elif len(table) == len(names) and not any(
            {*map(str.lower, each)} <= {*map(str.lower, table)} for each in (names, needed or names)
        ):
            tables[side] = dict(zip(names, table.values(), strict=True))
    return tables


def fitted_model(arrays: Sequence[pa.Array], options: Options) -> Model:
    model = options.model
    assert model is not None
    if model.fitted:
        return model
    if all(pa.types.is_null(array.type) for array in arrays):  # an empty table in SQL has no columns to go by
        return model.fit(attribute_tables(arrays, model.names))
    return model.fit(attribute_tables(arrays, ()))


def _mixed(arrays: Sequence[pa.Array], model: Model, options: Options, workers: Workers) -> Comparison:
    weights = np.array([each.weight for each in model.attributes]) if options.weights is None else options.weights
    if len(weights) != len(model.attributes):
        raise fault_error(Fault.WEIGHT_COUNT, gower.GOWER, len(weights), len(model.attributes))
    tables, spans = model.encode(attribute_tables(arrays, model.names))
    sides, gaps = [], False
    for columns in tables:
        values = interleave(columns)
        missing = np.isnan(values).sum(axis=1) if np.isnan(values).any() else np.zeros(len(values), np.int64)
        sides.append(Rows(missing < len(columns), values))
        gaps |= bool((missing[sides[-1].usable] > 0).any())
    measure = gower.variant(any(each.kind == "asymmetric" for each in model.attributes), model.min_compared > 1)
    # Only the weights' ratios matter, and scaling by a power of two keeps their sum finite without changing them.
    scaled = None if (weights == 1).all() else np.ldexp(weights, -np.frexp(weights.max())[1])
    return Comparison(
        measure, Form.DENSE, sides[0], sides[-1], len(spans), float(model.min_compared), scaled, spans, True, gaps
    )


def _maps(arrays: Sequence[pa.Array], options: Options) -> Comparison:
    if options.weights is not None:
        raise refuse_weights(options.measure)
    if options.scale:
        raise ProxsqlError("sparse maps cannot be scaled; weight them with tf_idf, or leave scale out")
    sides, count = keyed.map_rows(arrays, options.measure)
    gaps, smallest, largest = False, 1.0, 1.0
    for index, side in enumerate(sides):
        assert side.offsets is not None
        sizes = abs(side.values)
        smallest, largest = sizes.min(initial=smallest, where=sizes > 0), np.fmax.reduce(sizes, initial=largest)
        usable, incomplete = (
            side.usable.copy(),
            np.searchsorted(side.offsets, np.flatnonzero(np.isnan(sizes)), "right") - 1,
        )
        usable[incomplete] = options.skip
        gaps |= options.skip and len(incomplete) > 0
        if options.measure.norm and options.measure.norm.unit:
            usable &= np.diff(np.append(0, np.cumsum(sizes > 0))[side.offsets]) > 0
        sides[index] = replace(side, usable=usable)
    return Comparison(
        options.measure,
        Form.MAPS,
        sides[0],
        sides[-1],
        count,
        skip=options.skip,
        gaps=gaps,
        magnitudes=(smallest, largest),
    )


def _bits(measure: Measure, matrices: list[np.ndarray], width: int, usable: list[np.ndarray]) -> Comparison:
    sides = []
    for words, flags in zip(matrices, usable, strict=True):
        sides.append(Rows(flags, words, sizes=np.empty(len(words))))
        reshape.count_ones(words, sides[-1].sizes)
    return Comparison(measure, Form.BITS, sides[0], sides[-1], width)


def _over(matrices: Sequence[np.ndarray], workers: Workers) -> Reduce:
    def apply(summarise: Callable[[np.ndarray], Any]) -> Any:
        parts = [summarise(matrices[0][:0])]
        for rows in matrices:
            parts += workers.by_rows(len(rows), min(rows.shape[1], 32), lambda part, rows=rows: summarise(rows[part]))  # type: ignore[misc]
        return reduce(operator.add, parts)

    return apply


def _dense(matrices: list[np.ndarray], present: list[np.ndarray], options: Options, workers: Workers) -> Comparison:
    measure, weights, width = options.measure, options.weights, matrices[0].shape[1]
    if not any(flags.any() for flags in present):  # with no row to go by, the options fit any width
        sides = [Rows(flags, rows) for flags, rows in zip(present, matrices, strict=True)]
        return Comparison(measure, Form.DENSE, sides[0], sides[-1])
    if weights is not None and len(weights) != width:
        raise fault_error(Fault.WEIGHT_COUNT, measure, len(weights), width)
    found = dense.survey(matrices, measure, workers, domain=not options.scale)
    if options.scale:
        scaling = options.scaling or fit_scaling(options.scale, _over(matrices, workers))
        matrices = [scaling(rows) for rows in matrices]
        found = dense.survey(matrices, measure, workers)
    most_gaps = max(width - 1, 0) if options.skip and not measure.domain.width else 0
    defined = width > 0 or measure.family == "position"
    usable = [flags & (gaps <= most_gaps) & defined for flags, gaps in zip(present, found.gaps, strict=True)]
    gaps = any((counts[flags] > 0).any() for flags, counts in zip(usable, found.gaps, strict=True))
    if measure.family == "binary" and weights is None and not gaps and width:
        return _bits(measure, [dense.as_words(np.packbits(rows > 0, axis=1)) for rows in matrices], width, usable)

    coefficients = options.coefficients
    if measure.coefficients and coefficients is None and width:
        coefficients = fit_coefficients(measure.coefficients, _over(matrices, workers))
    sides = [Rows(flags, rows, _prepared(rows, options, workers)) for flags, rows in zip(usable, matrices, strict=True)]
    comparison = Comparison(
        measure,
        Form.DENSE,
        sides[0],
        sides[-1],
        width,
        options.p,
        weights,
        coefficients,
        options.skip,
        gaps,
        found.magnitudes,
    )
    if measure.rescale == Rescale.EACH_ROW and measure.degree == 0:
        for side in sides:  # a row with no direction (all zero, say) is no distance from any row, itself included
            alone, every_row = replace(comparison, left=side, right=side), np.arange(len(side))
            parts = workers.by_rows(len(side), width, lambda part, s=alone, r=every_row: s.distances(r[part], r[part]))  # type: ignore[misc]
            side.usable[:] = ~np.isnan(np.concatenate([np.empty(0), *parts]))
    return comparison


def _prepared(rows: np.ndarray, options: Options, workers: Workers) -> np.ndarray | None:
    if options.measure.prepare is None:
        return None
    prepared, kernel = np.empty(rows.shape), prepare_kernel(options.measure)
    weights = 0 if options.weights is None else options.weights.ctypes.data

    def prepare(part: slice) -> None:
        prepared[part] = rows[part]
        reshape.prepare_rows(kernel, prepared[part], weights)

    workers.by_rows(len(rows), rows.shape[1], prepare)
    return prepared
