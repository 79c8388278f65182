"""Counting the rows within a radius of each row through a tree, and stopping as soon as there are enough."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import lowest_bit
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.boxes import Valuing
from proxsql.operations.clusters.coordinates import Coordinates
from proxsql.operations.problem import Problem
from proxsql.rows.comparison import BOTH_COVER, covers, distance_of_usable
from proxsql.rows.groups import Slots
from proxsql.search.box_tree import next_leaf, own_probe, point_at, start_walk
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.radius import widened

_LINKS = 3  # each in another leaf, so that together they join up whole regions
_SLOTS_IN_A_TASK = 4096


class _Counting(NamedTuple):
    radius: float
    bound: float  # on the tree's values
    enough: int
    stop: np.ndarray
    rows: np.ndarray  # by slot, as is the next
    cells: np.ndarray
    groups: np.ndarray  # by row, as are the rest
    copies: np.ndarray
    sizes: np.ndarray
    links: np.ndarray


def count_near(
    problem: Problem, coordinates: Coordinates, copies: np.ndarray, radius: float, enough: int
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row has enough rows within the radius, itself included; and a few of them or `NO_NEIGHBOUR`."""
    workers, groups = problem.workers, problem.groups.only(copies > 0, copies > 0).left
    tree = coordinates.plant(workers, Slots.of(groups, problem.groups.count))
    probe = coordinates.probe(tree, Valuing(coordinates.p))
    counting = _Counting(
        radius=float(widened(radius)),
        bound=coordinates.bound_at(problem.comparison.measure, radius),
        enough=min(enough, int(copies.sum()) + 1),
        stop=workers.stop,
        rows=tree.rows,
        cells=tree.cells(),
        groups=groups,
        copies=copies,
        sizes=copies.copy(),
        links=np.full((len(copies), _LINKS), NO_NEIGHBOUR),
    )

    def count(first: int) -> None:
        own = own_probe(probe)
        _count(
            own.value, problem.comparison.scorer.address, counting, first, min(first + _SLOTS_IN_A_TASK, len(tree.rows))
        )

    workers.run([partial(count, first) for first in range(0, len(tree.rows), _SLOTS_IN_A_TASK)])
    return counting.sizes >= counting.enough, counting.links


@loop
def _count(probe: Any, scorer: int, counting: _Counting, first: int, stop: int) -> None:
    for slot in range(first, stop):
        row, linked = counting.rows[slot], 0
        probe.point = point_at(probe, counting.cells[slot])
        start_walk(probe, counting.groups[row], counting.bound)
        while (counting.sizes[row] < counting.enough or linked < _LINKS) and not counting.stop[0] and next_leaf(probe):
            hits, wants_link = probe.hits, linked < _LINKS
            while hits and (wants_link or counting.sizes[row] < counting.enough):
                other, hits = counting.rows[probe.first + lowest_bit(hits)], hits & hits - 1
                is_near = distance_of_usable(scorer, min(row, other), max(row, other)) <= counting.radius
                if is_near and other != row and covers(scorer, row, other) == BOTH_COVER:
                    counting.sizes[row] += counting.copies[other]
                    if wants_link:
                        counting.links[row, linked], linked, wants_link = other, linked + 1, False
