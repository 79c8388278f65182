"""Filling each gap from the nearest rows that have the attribute."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import in_one_type, is_list, is_text, present, whole
from proxsql.errors import ProxsqlError
from proxsql.operations.attributes import Attribute, attributes_of, gaps_in, is_time, ticks, with_dates_read
from proxsql.operations.joins import count
from proxsql.operations.operation import Argument, Batch, Taken
from proxsql.operations.problem import Problem
from proxsql.operations.votes import VOTE, Lists, lists_of, means, prediction, require_vote, tally
from proxsql.search.collect import NO_NEIGHBOUR

_SCARCE = 0.75  # an attribute that more rows lack has a search of its own


def _impute(problem: Problem, k: int, vote: str) -> Iterator[Batch]:
    require_vote(problem.options.measure, vote)
    if not problem.options.skip:
        raise ProxsqlError(
            "rows with gaps have no distances unless missing='skip'; give that, or build the index with it"
        )
    rows = problem.left.rows
    if len(rows) and len(problem.right) and rows.null_count < len(rows):
        attributes = attributes_of(problem)
        filled = {attribute.name: attribute.left for attribute in attributes}
        for attribute, gaps, donors in _donors(problem, attributes, k):
            filled[attribute.name] = _with_values(attribute, gaps, _values(attribute, donors, vote))
        rows = _as_rows(filled, rows)
    yield np.arange(len(rows)), rows


def _donors(problem: Problem, attributes: list[Attribute], k: int) -> Iterator[tuple[Attribute, np.ndarray, Lists]]:
    """For each attribute, the rows whose gap can be filled and their donors. One longer search serves nearly all."""
    usable = problem.comparison.left.usable
    sides = [(each, gaps_in(each.left) & usable, ~gaps_in(each.right)) for each in attributes]
    sides = [(each, wanting, having) for each, wanting, having in sides if wanting.any() and having.any()]
    if not sides:
        return
    lacking = max((share for _, _, having in sides if (share := 1 - having.mean()) <= _SCARCE), default=0.0)
    length = min(math.ceil((k + 5 * math.sqrt(k * lacking)) / (1 - lacking)), 2**62)
    asking = np.logical_or.reduce([wanting for _, wanting, _ in sides])
    giving = np.logical_or.reduce([having for _, _, having in sides])
    shared = lists_of(problem.nearest(length, groups=problem.groups.only(asking, giving)))
    for attribute, wanting, having in sides:
        problem.workers.checkpoint()
        rows = np.flatnonzero(wanting)
        lists = shared.take(rows)
        has = having[lists.right] & (lists.right != NO_NEIGHBOUR)
        running = has.cumsum()
        places = running - (running - has)[lists.starts[:-1]][lists.rows]
        if ((places[lists.starts[1:] - 1] < k) & (np.diff(lists.starts) == length)).any():
            lists = lists_of(problem.nearest(k, groups=problem.groups.only(wanting, having))).take(rows)
        else:
            lists = lists.only(has & (places <= k))
        if len(found := np.flatnonzero(lists.right[lists.starts[:-1]] != NO_NEIGHBOUR)):
            yield attribute, rows[found], lists.take(found)


def _values(attribute: Attribute, donors: Lists, vote: str) -> pa.Array:
    given = whole(attribute.right)
    if not attribute.is_quantity:
        classes, shown_by = attribute.labels(given)
        return given.take(shown_by[tally(donors, classes, vote).winners])
    given = with_dates_read(given)
    if is_time(given.type):  # counted from the nearest donor's, since a float holds too few digits for a timestamp
        theirs = ticks(given).take(donors.right).to_numpy()
        nearest = theirs[donors.starts[:-1]]
        later = means(donors._replace(right=np.arange(len(theirs))), theirs - nearest[donors.rows], vote)
        return pa.array(nearest + np.rint(later).astype(theirs.dtype)).view(given.type)
    return pa.array(means(donors, attribute.floats(given), vote))


def refuse_rounding(name: str, column: pa.Array) -> None:
    """Of a column that is widened to floats, which do not hold every large whole number."""
    values = whole(pc.list_flatten(column) if is_list(column.type) else column)
    if pa.types.is_integer(values.type) or pa.types.is_decimal(values.type):
        large = values.filter(pc.greater_equal(pc.abs(values.cast(pa.float64(), safe=False)), 2.0**53))
        for value in large.unique().to_pylist():
            if float(value) != value:
                raise ProxsqlError(
                    f"column {name!r} must become floats to take a mean, which would change {value}; "
                    "leave it out, or cast it to text if it is a code and to floats if it is a quantity"
                )


def _with_values(attribute: Attribute, rows: np.ndarray, values: pa.Array) -> pa.Array:
    """The column in its own type, unless that cannot hold the values."""
    column = whole(attribute.left)
    kind, is_fraction = column.type, pa.types.is_floating(values.type)
    if is_text(values.type) and not is_text(kind) and gaps_in(column).all():  # as pandas reads an empty column
        column = pa.nulls(len(column), values.type)
    elif is_text(kind) or (is_fraction and pa.types.is_floating(kind)) or (is_time(kind) and is_time(values.type)):
        values = values.cast(kind, safe=False)
    elif is_fraction:
        refuse_rounding(attribute.name, column)
        column = column.cast(pa.float64(), safe=False)
    places = np.arange(len(column))
    places[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays(in_one_type([column, values], "values")).take(places)


def _as_rows(columns: dict[str, pa.Array], like: pa.Array) -> pa.Array:
    absent = like.is_null() if like.null_count else None
    if pa.types.is_struct(like.type):
        given = dict(zip(like.type.names, like.flatten(), strict=True))
        given = columns if len(given) == len(columns) else given | columns
        return pa.StructArray.from_arrays(list(given.values()), like.type.names, mask=absent)
    width, values = len(columns), pa.concat_arrays(in_one_type(list(columns.values()), "values"))
    by_row = np.arange(len(values)).reshape(width, -1).T
    if pa.types.is_fixed_size_list(like.type):
        return pa.FixedSizeListArray.from_arrays(values.take(by_row.ravel()), width, mask=absent)
    lists = pa.LargeListArray if pa.types.is_large_list(like.type) else pa.ListArray
    offsets = np.append(0, (present(like) * width).cumsum())
    return lists.from_arrays(offsets, values.take(by_row[present(like)].ravel()), mask=absent)


KNN_IMPUTE = prediction(
    "knn_impute",
    _impute,
    {"id": Taken.LEFT_ID, "filled": pa.null()},  # `filled` is shaped like the left rows
    {"k": Argument(count, 5), "vote": VOTE},
    fills=True,
    defaults={"measure": "gower", "missing": "skip"},
)
