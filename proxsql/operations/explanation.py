"""What each attribute adds to a pair's distance."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import is_list, is_text, printed, whole
from proxsql.columns.labels import hashable
from proxsql.compiler.simd.pairs import prepare_kernel
from proxsql.encodings.gower.encoding import Mixed, attribute_tables
from proxsql.encodings.reshape import prepare_rows
from proxsql.encodings.vectors import Vectors
from proxsql.errors import ProxsqlError
from proxsql.maths import registry
from proxsql.maths.model import Fold, Ratio, evaluate, terms
from proxsql.operations.checks import rows_of
from proxsql.operations.operation import NULL, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.rows.base import Rows
from proxsql.rows.bits import BitRows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.rows.groups import NO_GROUP
from proxsql.rows.mixed import MixedRows
from proxsql.runtime.memory import require_memory


def _values(comparison: Comparison, side: Rows, rows: np.ndarray) -> np.ndarray:
    if not len(side):
        return np.full((len(rows), comparison.width), np.nan)
    values = side.values[rows]
    if isinstance(side, BitRows):
        values = np.unpackbits(values.view(np.uint8), axis=1, count=comparison.width)
    return np.where(((rows != NULL) & side.usable[rows])[:, None], values.astype(np.float64), np.nan)


def _terms(comparison: Comparison, fold: Fold, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each position's weighted part of the sum, up to a factor for each pair; NaN if it is not compared."""
    x, y = _values(comparison, comparison.left, left), _values(comparison, comparison.right, right)
    skipped = ~(np.maximum(x, y) > comparison.absent)
    x[skipped] = y[skipped] = np.nan
    if isinstance(comparison.left, MixedRows) and isinstance(comparison.right, MixedRows):
        for own, other in zip(comparison.left.parts, comparison.right.parts, strict=True):
            at = (~skipped[:, own.position], own.position)
            x[at], y[at] = own.against(other).distances(x[at], y[at]), 0.0
    if comparison.measure.prepare is not None:
        for values in (x, y):
            prepare_rows(prepare_kernel(comparison.measure), values, 0)
    sums = terms(fold, x, y, p=comparison.p, c=comparison.coefficients)
    finished = evaluate(fold.finish, *sums, p=comparison.p, total=1.0)
    parts = finished.unlike if isinstance(finished, Ratio) else sums[0]
    return np.where(skipped, np.nan, parts * (1.0 if comparison.weights is None else comparison.weights))


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_struct(column.type):  # a place
        return pc.binary_join_element_wise(*map(_as_text, column.flatten()), ", ")
    column = whole(column)
    if pa.types.is_floating(column.type):
        column = hashable(column)  # NaN shows as the gap that it is
    if not pa.types.is_duration(column.type):  # Arrow would show its ticks
        with suppress(pa.ArrowException):
            return column.cast(pa.string())
    return printed(column)


def _attributes(problem: Problem, rows: list[np.ndarray]) -> tuple[list[str], list[list[pa.Array]]]:
    """The attributes' names, and for each side their values in the given rows."""
    comparison, encoding = problem.comparison, problem.encoding
    taken = [
        table.rows.take(pa.array(at, mask=at == NULL))
        for table, at in zip((problem.left, problem.right), rows, strict=True)
    ]
    positions = [f"v{position + 1}" for position in range(comparison.width)]
    if not all(pa.types.is_struct(each.type) or is_list(each.type) for each in taken):
        sides = zip(taken, (comparison.left, comparison.right), rows, strict=True)
        return positions, [_characters(strings, comparison, side, at) for strings, side, at in sides]
    if isinstance(encoding, Mixed):
        tables = list(map(encoding.attribute_values, taken))
    elif isinstance(encoding, Vectors):  # in the order of the fit
        tables = attribute_tables(list(map(encoding.arranged, taken)), positions)
    else:
        tables = attribute_tables(taken, positions)
    return list(tables[0]), [list(table.values()) for table in tables]


def _characters(strings: pa.Array, comparison: Comparison, side: Rows, rows: np.ndarray) -> list[Any]:
    if is_text(strings.type):
        return [pc.utf8_slice_codeunits(strings, at, at + 1) for at in range(comparison.width)]
    return [pa.array(column, from_pandas=True) for column in _values(comparison, side, rows).T]


def _explain(problem: Problem) -> Iterator[Batch]:
    measure = problem.options.measure
    if not measure.additive or (measure.takes_p and problem.options.p == np.inf):
        additive = ", ".join(each.name for each in registry.declared() if each.additive)
        raise ProxsqlError(f"{measure.name} is not a sum over attributes here; these are: {additive}")
    comparison = problem.comparison
    if not isinstance(comparison.right, DenseRows | BitRows | MixedRows) or not isinstance(
        comparison.measure.maths, Fold
    ):
        raise ProxsqlError("sparse maps have no fixed attributes to explain; give lists or plain columns")
    left, right = (
        rows_of(problem.pairs[0], problem.left, "left_id"),
        rows_of(problem.pairs[1], problem.right, "right_id"),
    )
    if not len(left) or not comparison.width:
        return
    require_memory(len(left) * comparison.width * 200, f"explaining {len(left):,} pairs", "choose fewer pairs")
    dist, both = np.full(len(left), np.nan), (left != NULL) & (right != NULL)
    left_groups, right_groups = problem.groups.left[left[both]], problem.groups.right[right[both]]
    both[both] = (left_groups == right_groups) & (left_groups != NO_GROUP)
    dist[both] = comparison.distances(left[both], right[both])
    with np.errstate(all="ignore"):
        parts = _terms(comparison, comparison.measure.maths, left, right)
        total = np.nansum(parts, axis=1)
        # Terms are scaled to add up to the distance before its root; a factor of 1 should leave them as they are.
        factor = np.where(total == 0, 1.0, dist ** (comparison.p if measure.takes_p else measure.additive) / total)
        factor = np.where(np.isnan(dist), np.nan, np.where(abs(factor - 1) < 1e-9, 1.0, factor))
        term, share = parts * factor[:, None], parts / np.where((total == 0) | np.isnan(dist), np.nan, total)[:, None]

    names, sides = _attributes(problem, [left, right])
    by_pair = np.arange(len(left) * len(names)).reshape(len(names), -1).T.ravel()
    values = [pa.concat_arrays(list(map(_as_text, columns))).take(by_pair) for columns in sides]
    attribute = pa.array(names).take(np.tile(np.arange(len(names)), len(left)))
    yield (
        np.repeat(left, len(names)),
        np.repeat(right, len(names)),
        attribute,
        *values,
        term.ravel() + 0.0,
        share.ravel() + 0.0,
    )


EXPLAIN = Operation(
    "explain",
    _explain,
    {"left_id": Taken.LEFT_ID, "right_id": Taken.RIGHT_ID}
    | dict.fromkeys(("attribute", "left_value", "right_value"), pa.string())
    | dict.fromkeys(("term", "share"), pa.float64()),
    other="optional",
    takes_pairs=True,
    sql_name="explain_dist",
)
