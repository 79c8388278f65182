"""Predicting a label or a number from the nearest rows that have one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_number, whole
from proxsql.columns.describe import as_floats
from proxsql.columns.labels import NO_LABEL, refuse_infinite
from proxsql.columns.spelling import Labels, read_labels
from proxsql.errors import ProxsqlError
from proxsql.operations.checks import require_rows
from proxsql.operations.joins import count
from proxsql.operations.operation import NULL, REQUIRED, Argument, Batch, Taken
from proxsql.operations.problem import Problem
from proxsql.operations.votes import VOTE, Lists, lists_of, means, prediction, require_vote, tally
from proxsql.search.collect import NO_NEIGHBOUR


def read_classes(column: pa.Array) -> Labels:
    labels = read_labels(column, "label")
    shown = whole(column).take(labels.shown_by)
    if is_number(shown.type) and not pa.types.is_integer(shown.type) and not pa.types.is_dictionary(column.type):
        refuse_infinite(shown)
        for at in np.flatnonzero(as_floats(shown) % 1):
            raise ProxsqlError(
                f"the label {shown[int(at)].as_py()} is a fraction, not a class; predict numbers with knn_regress, "
                "or cast the labels to text"
            )
    return labels


def read_values(column: pa.Array) -> np.ndarray:
    """The numbers to predict, with NaN for NULL."""
    column = whole(column)
    if column.null_count == len(column) or column.type == pa.bool_():
        column = column.cast(pa.float64())
    if not is_number(column.type):
        raise ProxsqlError(f"value holds {example(column)}; cast it to a number, or predict labels with knn_classify")
    refuse_infinite(column)
    return as_floats(column)


def _voters(problem: Problem, known: np.ndarray, k: int, vote: str, what: str) -> Lists:
    require_vote(problem.options.measure, vote)
    if len(problem.left):
        require_rows(k, int(known.sum()), what)
    groups = None if known.all() else problem.groups.only(np.ones(len(problem.left), bool), known)
    return lists_of(problem.nearest(k, groups=groups))


def _classify(problem: Problem, k: int, vote: str) -> Iterator[Batch]:
    classes, shown_by = problem.labels(read_classes)
    votes = tally(_voters(problem, classes != NO_LABEL, k, vote, "labelled rows"), classes, vote)
    yield np.arange(len(problem.left)), np.append(shown_by, NULL)[votes.winners], votes.winning_shares


def _class_shares(problem: Problem, k: int, vote: str) -> Iterator[Batch]:
    classes, shown_by = problem.labels(read_classes)
    lists = _voters(problem, classes != NO_LABEL, k, vote, "labelled rows")
    shares = tally(lists, classes, vote).shares
    kept = ~np.isnan(shares) | (lists.right == NO_NEIGHBOUR)
    voters = lists.right[kept]
    yield lists.rows[kept], np.where(voters == NO_NEIGHBOUR, NULL, shown_by[classes[voters]]), shares[kept]


def _regress(problem: Problem, k: int, vote: str) -> Iterator[Batch]:
    values = problem.labels(read_values)
    lists = _voters(problem, ~np.isnan(values), k, vote, "rows with a value")
    yield np.arange(len(problem.left)), means(lists, values, vote)


_ARGUMENTS = {"k": Argument(count, REQUIRED), "vote": VOTE}
_CLASS_COLUMNS = {"id": Taken.LEFT_ID, "label": Taken.LABEL, "share": pa.float64()}

KNN_CLASSIFY = prediction("knn_classify", _classify, _CLASS_COLUMNS, _ARGUMENTS, label="label")
KNN_REGRESS = prediction(
    "knn_regress", _regress, {"id": Taken.LEFT_ID, "value": pa.float64()}, _ARGUMENTS, label="value"
)
CLASS_SHARES = replace(KNN_CLASSIFY, run=_class_shares, per_row=False)
"""A row for every class that got a vote, nearest first; one of NULLs for a row with no neighbour."""
