"""How alike two tables are before and after matching, as standardised mean differences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, in_one_type, whole
from proxsql.columns.labels import NO_LABEL, refuse_infinite
from proxsql.errors import ProxsqlError
from proxsql.operations.attributes import Attribute, attributes_of, gaps_in, is_time, with_dates_read
from proxsql.operations.checks import rows_of
from proxsql.operations.operation import NULL, Batch, Operation
from proxsql.operations.problem import Problem

Weights = tuple[np.ndarray, np.ndarray]  # of the left and of the right rows


def _matched(problem: Problem) -> Weights:
    """A left row with partners weighs 1, and so do its partners together."""
    left = rows_of(problem.pairs[0], problem.left, "left_id")
    right = rows_of(problem.pairs[1], problem.right, "right_id")
    both = (left != NULL) & (right != NULL)
    partners = np.bincount(left[both], minlength=len(problem.left))
    return (partners > 0) * 1.0, np.bincount(right[both], 1 / partners[left[both]], len(problem.right))


def _standardised(differences: list[np.ndarray], variances: list[Any]) -> list[np.ndarray]:
    """Both by the spread before matching, so that a change shows the means moving and nothing else."""
    spread = np.sqrt(sum(variances) / 2)
    return [np.where(each == 0, 0.0, each / spread) for each in differences]


def _of_quantity(attribute: Attribute, weightings: list[Weights]) -> list[np.ndarray]:
    columns = [with_dates_read(whole(each)) for each in (attribute.left, attribute.right)]
    for column in columns:
        refuse_infinite(column)
    if any(is_time(column.type) for column in columns):
        instants = [each.cast(pa.timestamp("us")) if pa.types.is_date(each.type) else each for each in columns]
        columns = in_one_type(instants, "times")
    sides = [attribute.floats(column) for column in columns]
    known = [~np.isnan(side) for side in sides]
    sides = [side[mask] for side, mask in zip(sides, known, strict=True)]
    origin = next((side[0] for side in sides if len(side)), 0.0)  # so that equal values differ by exactly 0
    unit = max(abs(side - origin).max(initial=0) for side in sides) or 1.0
    sides = [(side - origin) / unit for side in sides]

    def mean(side: int, weights: Weights) -> np.ndarray:
        kept = weights[side][known[side]]
        return np.array([(sides[side] * kept).sum() / kept.sum()])

    variances = [side.var(ddof=1) if len(side) > 1 else 0.0 for side in sides]
    return _standardised([mean(0, each) - mean(1, each) for each in weightings], variances)


def _of_labels(attribute: Attribute, weightings: list[Weights]) -> tuple[pa.Array, list[np.ndarray]]:
    columns = [whole(attribute.left), whole(attribute.right)]
    for column in columns:
        if pa.types.is_nested(column.type):
            raise ProxsqlError(f"column {attribute.name!r} holds {example(column)}, which has no mean; leave it out")
    columns = [pa.nulls(len(column)) if gaps_in(column).all() else column for column in columns]
    both = pa.concat_arrays(in_one_type(columns, f"column {attribute.name!r}"))
    numbers, shown_by = attribute.labels(both)
    sides = np.split(numbers, [len(attribute.left)])

    def shares(side: int, weights: Weights) -> np.ndarray:
        known = sides[side] != NO_LABEL
        return np.bincount(sides[side][known], weights[side][known], len(shown_by)) / weights[side][known].sum()

    variances = [share * (1 - share) for share in (shares(0, weightings[0]), shares(1, weightings[0]))]
    levels = [str(each).lower() if isinstance(each, bool) else str(each) for each in both.take(shown_by).to_pylist()]
    differences = [shares(0, each) - shares(1, each) for each in weightings]
    return pa.array(levels, pa.string()), _standardised(differences, variances)


def _balance(problem: Problem) -> Iterator[Batch]:
    if not len(problem.left) or not len(problem.right):
        return
    weightings = [(np.ones(len(problem.left)), np.ones(len(problem.right))), _matched(problem)]
    for attribute in attributes_of(problem):
        with np.errstate(invalid="ignore", divide="ignore"):
            if attribute.is_quantity:
                levels, differences = pa.nulls(1, pa.string()), _of_quantity(attribute, weightings)
            else:
                levels, differences = _of_labels(attribute, weightings)
        yield pa.array([attribute.name] * len(levels), pa.string()), levels, *differences


BALANCE = Operation(
    "balance",
    _balance,
    {"attribute": pa.string(), "level": pa.string(), "before": pa.float64(), "after": pa.float64()},
    other="required",
    takes_pairs=True,
    defaults={"measure": "gower"},
)
