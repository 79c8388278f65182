"""Searching each segment of an index, and joining the answers. Right rows are numbered as in the snapshot's table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from proxsql.index.segment import Segment
from proxsql.index.snapshot import Snapshot
from proxsql.rows.comparison import Comparison
from proxsql.rows.conditions import Conditions, Differing
from proxsql.rows.groups import NO_GROUP, Groups
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.cell_search import Request
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.merging import merged
from proxsql.search.results import Nearest
from proxsql.tables.table import Table


class Queries(NamedTuple):
    """Left rows, with masks of the left and right rows that take part; None for all."""

    table: Table
    asked: np.ndarray | None = None
    allowed: np.ndarray | None = None
    conditions: Conditions | None = None


class _Share(NamedTuple):
    """One segment's share of a search."""

    segment: Segment
    comparison: Comparison
    groups: Groups
    allowed: np.ndarray | None
    places: np.ndarray | None


def allowed_by_segment(snapshot: Snapshot, allowed: np.ndarray | None) -> list[np.ndarray | None]:
    """A mask of the snapshot's rows as one of each segment's, without the removed ones."""
    if allowed is None:
        return [part.live for part in snapshot.parts]
    return [allowed] if snapshot.is_compact else [np.append(allowed, False)[places] for places in snapshot.places]


def _shares(snapshot: Snapshot, queries: Queries, workers: Workers) -> Iterator[_Share]:
    left, conditions, masks = queries.table, queries.conditions, allowed_by_segment(snapshot, queries.allowed)
    for at, (segment, _) in enumerate(snapshot.parts):
        places = None if snapshot.is_compact else snapshot.places[at]
        groups = segment.groups_of(left.partition, len(left))
        groups = groups if queries.asked is None else np.where(queries.asked, groups, NO_GROUP)
        own = conditions if conditions is None or places is None else _for_rows(conditions, places)
        comparison = segment.compared_with(left.rows, workers)
        yield _Share(segment, comparison, Groups(groups, segment.groups, own), masks[at], places)


def _for_rows(conditions: Conditions, right: np.ndarray) -> Conditions:
    windows = tuple(window._replace(position=window.position[right]) for window in conditions.windows)
    differing = tuple(Differing(keys.left, keys.right[right]) for keys in conditions.differing)
    return replace(conditions, windows=windows, differing=differing)


def nearest(
    snapshot: Snapshot, queries: Queries, k: int, radius: float, recall: float | None, workers: Workers
) -> Nearest:
    def search(share: _Share) -> Nearest:
        request = Request(share.comparison, k, radius, share.allowed, share.groups.conditions)
        found = share.segment.nearest(request, share.groups.left, recall, workers)
        if share.places is None:
            return found
        return found._replace(right=np.where(found.right == NO_NEIGHBOUR, NO_NEIGHBOUR, share.places[found.right]))

    return reduce(lambda first, second: merged(first, second, k), map(search, _shares(snapshot, queries, workers)))


def within(snapshot: Snapshot, queries: Queries, radius: float, workers: Workers) -> Iterator[np.ndarray]:
    for share in _shares(snapshot, queries, workers):
        for pairs in share.segment.searcher.within(share.comparison, share.groups, radius, workers, share.allowed):
            if share.places is not None:
                pairs["right"] = share.places[pairs["right"]]
            yield pairs
