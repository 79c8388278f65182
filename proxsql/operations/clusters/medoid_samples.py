"""Medoids of a table too large for its matrix: swaps on a weighted sample, then among each cluster's central rows.

A sample takes a row more often the more it costs and the smaller its cluster is, so a few far rows are not missed.
"""

import math
from functools import cached_property, partial

import numpy as np

from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.medoid_costs import REACH, near_costs, stranding_cost
from proxsql.operations.clusters.medoid_swaps import improve
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import Groups, Slots
from proxsql.runtime.workers import Workers
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.search import nearest

_PAIRS = 1 << 21  # about as many as a round lists
_LEAST_IN_A_CLUSTER = 24  # sampled rows, whatever k
_LEAST_CLIENTS = 1 << 15
_LEAST_SHORTLISTED = 4
_CELLS = 128
_JUDGES = 96  # the members of a cluster by which its rows' centrality is judged
_MOST_ROUNDS = 6
_TOLERANCE = 2e-3


class _Clustering:
    """The medoids so far, with each row's seat among them and its cost."""

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        self.comparison, self.workers, self.blocks = comparison, workers, Blocks(comparison, workers)
        self.count, self.random = len(comparison.left), np.random.default_rng(0)
        some = self.random.choice(self.count, 256)
        self.stranded = stranding_cost(self.blocks.stand_ins(some, some))
        self.medoids, self.seats = some[:0], np.zeros(self.count, np.int64)
        self.costs = np.full(self.count, np.inf)

    def assigned_to(self, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's seat and cost under these medoids."""
        seats = np.full(self.count, NO_NEIGHBOUR)
        seats[medoids] = np.arange(len(medoids))
        everyone = np.zeros(self.count, np.int64)
        found = nearest(
            self.comparison, Groups(everyone, everyone).only(seats < 0, seats >= 0), 1, math.inf, self.workers
        )
        costs = np.where(seats >= 0, 0.0, np.fmin(found.dist, np.inf))
        return np.where(seats >= 0, seats, seats[found.right].clip(0)), costs

    def owed(self, costs: np.ndarray) -> np.ndarray:
        return np.where(costs < np.inf, costs, self.stranded)

    @property
    def total(self) -> float:
        return float(self.owed(self.costs).sum())

    @property
    def are_few(self) -> bool:
        return 2 * len(self.medoids) < _CELLS

    @cached_property
    def cells(self) -> np.ndarray:
        """Each row's place among many, for as long as the medoids are too few to tell it."""
        return (
            self.assigned_to(self.random.choice(self.count, _CELLS, replace=False))[0] if self.are_few else self.seats
        )

    def is_covered_by(self, size: float) -> bool:
        """Whether a sample of that size would save too little to be worth taking."""
        return 1.25 * size >= self.count

    def spread_out(self, k: int) -> None:
        """Draw medoids by their cost, as k-means++ does, in batches that grow."""
        while len(self.medoids) < k and (owing := np.flatnonzero(self.costs > 0)).size:
            size = min(len(self.medoids) // 3 + 1, k - len(self.medoids), len(owing))
            turns = self.random.exponential(size=len(owing)) / self.owed(self.costs[owing])
            drawn = owing[np.argpartition(turns, size - 1)[:size]]
            drawn = self.distinct(np.sort(drawn))
            seats, costs = self.assigned_to(drawn)
            self.seats = np.where(costs < self.costs, seats + len(self.medoids), self.seats)
            self.medoids, self.costs = np.append(self.medoids, drawn), np.minimum(costs, self.costs)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """Without those at distance 0 from an earlier one."""
        if len(rows) == 1:
            return rows
        together = np.zeros(len(rows), np.int64)
        twins = nearest(self.comparison.take(rows), Groups(together, together), 1, 0.0, self.workers)
        return rows[(twins.right == NO_NEIGHBOUR) | (twins.right > twins.left)]

    def sample(self, size: float) -> tuple[np.ndarray, np.ndarray]:
        """About that many rows, in a random order, with weights that make their costs stand for the table's."""
        costs, sizes = self.owed(self.costs), np.bincount(self.seats)
        shares = (costs / costs.sum() + 1 / (len(self.medoids) * sizes[self.seats])) / 2
        chances = np.ones(self.count) if self.is_covered_by(size) else np.minimum(shares * size, 1.0)
        # Even steps through rows that are sorted by place leave far less to chance than independent draws.
        order = np.argsort(self.cells + costs / (2 * costs.max()))
        steps = np.floor(np.cumsum(np.append(self.random.random(), chances[order])))
        rows = self.random.permutation(order[np.diff(steps) > 0])
        return rows, 1 / chances[rows]

    def shortlist(self, size: int) -> np.ndarray:
        """About that many central rows of the clusters, and some of finer cells, since a cluster may have many hubs."""
        rows = self.central_rows(self.seats, max(size // len(self.medoids), _LEAST_SHORTLISTED))
        if self.are_few:
            rows = np.union1d(rows, self.central_rows(self.cells, 2))
        return self.random.permutation(rows)

    def central_rows(self, seats: np.ndarray, most: int) -> np.ndarray:
        """That many from each cluster, whose distances from a few of its members are least."""
        slots = Slots.of(seats, seats.max() + 1)
        clusters = [self.random.permutation(rows) for rows in np.split(slots.rows, slots.starts[1:-1])]

        def central(rows: np.ndarray) -> np.ndarray:
            if len(rows) <= most:
                return rows
            blocks = (
                self.blocks.stand_ins(rows[:_JUDGES], part) for part in np.array_split(rows, len(rows) // 4096 + 1)
            )
            totals = np.concatenate([self.owed(block).sum(axis=0) for block in blocks])
            return rows[np.argpartition(totals, most)[:most]]

        return np.concatenate(self.workers.run([partial(central, rows) for rows in clusters]))

    def swap(self, candidates: np.ndarray, clients: np.ndarray, weights: np.ndarray, restarts: int) -> float:
        """Swap for the clients' sake, keep the result if the whole table gains, and return the clients' cost."""
        k, candidates = len(self.medoids), np.append(self.medoids, candidates[~np.isin(candidates, self.medoids)])
        pairs = near_costs(self.blocks, candidates, k, clients, weights, self.stranded)
        starts = [np.arange(k), *(self.random.choice(len(candidates), k, replace=False) for _ in range(restarts))]
        tasks = [partial(improve, pairs, start, _TOLERANCE / 4) for start in starts]
        totals = self.workers.run(tasks) if restarts else [self.workers.aside(tasks[0])]
        chosen, expected = starts[int(np.argmin(totals))], min(totals)
        seats, costs = self.assigned_to(candidates[chosen])
        if self.owed(costs).sum() < self.total:
            self.medoids, self.seats, self.costs = candidates[chosen], seats, costs
        return expected


def medoids_by_samples(comparison: Comparison, k: int, workers: Workers) -> np.ndarray:
    """Up to k rows of a self-comparison whose rows all have distances."""
    clustering = _Clustering(comparison, workers)
    pairs = _PAIRS if 2 * k < _CELLS else _PAIRS // 2  # among many medoids, a few poor choices cost little
    size = max(math.sqrt(pairs * max(k / REACH, 1)), _LEAST_IN_A_CLUSTER * k)
    for turn in workers.steps(range(_MOST_ROUNDS)):
        if turn == 0:
            clustering.spread_out(k)
        before = clustering.total
        if before == 0:
            break
        if turn == 0 or clustering.is_covered_by(size):
            clients, weights = clustering.sample(size)
            expected = clustering.swap(clients, clients, weights, restarts=int(clustering.are_few))
            if len(clients) == clustering.count and abs(expected - clustering.total) < _TOLERANCE * expected:
                break
        else:
            clients, weights = clustering.sample(max(8 * size, _LEAST_CLIENTS))
            clustering.swap(clustering.shortlist(pairs * k // (2 * REACH * len(clients))), clients, weights, restarts=0)
        if turn and before - clustering.total < _TOLERANCE * before:
            break
    return clustering.medoids
