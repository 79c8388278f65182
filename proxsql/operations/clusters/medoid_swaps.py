"""PAM's greedy start, and FasterPAM's eager swaps (Schubert and Rousseeuw, 2021), on all pairs or on listed ones.

Candidates may become medoids; clients pay the cost of their nearest medoid. A client's cost is capped at its `reach`,
so pairs beyond that need not be listed.
"""

from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import address_of, view
from proxsql.compiler.jit import helper, inline, loop

_NONE = -1
_MOST_PASSES = 100


class Lists(NamedTuple):
    """For each owner, some others and their costs. Where all are listed, the owners share one list of others."""

    starts: np.ndarray
    others: np.ndarray
    costs: np.ndarray

    @staticmethod
    def of_matrix(matrix: np.ndarray) -> "Lists":
        owners, others = matrix.shape
        return Lists(np.arange(owners + 1) * others, np.arange(others, dtype=np.int32), matrix.reshape(-1))

    def transposed(self, others: int) -> "Lists":
        out = Lists(np.zeros(others + 2, np.int64), np.empty_like(self.others), np.empty_like(self.costs))
        _transpose(self, out)
        return out._replace(starts=out.starts[:-1])


class PairCosts(NamedTuple):
    """What each client would pay for each candidate, listed both ways."""

    by_candidate: Lists
    by_client: Lists  # empty where all pairs are listed
    reach: np.ndarray
    stop: np.ndarray

    @staticmethod
    def of_matrix(matrix: np.ndarray, stop: np.ndarray) -> "PairCosts":
        """The matrix has a row for each candidate."""
        return PairCosts(Lists.of_matrix(matrix), Lists.of_matrix(matrix[:0]), np.full(matrix.shape[1], np.inf), stop)


class _Assignment(NamedTuple):
    medoids: np.ndarray
    seats: np.ndarray  # each candidate's place among the medoids
    owners: np.ndarray  # the seat of each client's nearest medoid; the spare last seat if none is in reach
    near: np.ndarray
    second: np.ndarray
    losses: np.ndarray  # what removing each seat's medoid would cost


@loop
def _transpose(lists: Lists, out: Lists) -> None:
    for other in lists.others:
        out.starts[other + 2] += 1
    for other in range(2, len(out.starts)):
        out.starts[other] += out.starts[other - 1]
    for owner in range(len(lists.starts) - 1):
        for at in range(lists.starts[owner], lists.starts[owner + 1]):
            cursor = np.uint64(lists.others[at] + 1)
            out.others[out.starts[cursor]], out.costs[out.starts[cursor]] = owner, lists.costs[at]
            out.starts[cursor] += 1


@inline
def _listed(lists: Lists, owner: int) -> tuple[np.ndarray, np.ndarray]:
    start, size = lists.starts[owner], lists.starts[owner + 1] - lists.starts[owner]
    others = address_of(lists.others) + 4 * start * (len(lists.others) == len(lists.costs))
    return view(others, np.int32, size), view(address_of(lists.costs) + 8 * start, np.float64, size)


@helper
def _saving(costs: np.ndarray, near: np.ndarray, candidate: int) -> float:
    saved = near[candidate]
    for client in range(len(costs)):
        saved += max(near[client] - costs[client], 0.0) if client != candidate else 0.0
    return saved


@loop
def greedy_start(matrix: np.ndarray, k: int, stop: np.ndarray) -> np.ndarray:
    """Up to k rows of a square matrix, each the one that saves most. Savings only shrink, so few are summed again."""
    medoids, least = np.zeros(k, np.int64), np.inf
    for candidate in range(len(matrix)):
        total = 0.0
        for cost in matrix[candidate]:
            total += cost
        if total < least:
            medoids[0], least = candidate, total
    near, savings, summed_at = np.empty(len(matrix)), np.empty(len(matrix)), np.zeros(len(matrix), np.int64)
    for row in range(len(matrix)):
        near[row], savings[row] = np.inf, np.inf
    for count in range(1, k):
        for client in range(len(near)):
            near[client] = min(near[client], matrix[medoids[count - 1], client])
        while True:
            best, most = 0, 0.0
            for candidate in range(len(matrix)):
                if savings[candidate] > most:
                    best, most = candidate, savings[candidate]
            if most == 0 or stop[0]:
                return medoids[:count]
            if summed_at[best] == count:
                break
            for candidate in range(best, len(matrix) if count == 1 else best + 1):
                savings[candidate], summed_at[candidate] = _saving(matrix[candidate], near, candidate), count
        medoids[count] = best
    return medoids


@helper
def _offer(assigned: _Assignment, client: int, seat: int, cost: float) -> None:
    if cost < assigned.near[client]:
        assigned.owners[client], assigned.second[client], assigned.near[client] = seat, assigned.near[client], cost
    elif cost < assigned.second[client]:
        assigned.second[client] = cost


@helper
def _assign_afresh(pairs: PairCosts, assigned: _Assignment, client: int) -> None:
    assigned.owners[client] = len(assigned.medoids)
    assigned.near[client] = assigned.second[client] = pairs.reach[client]
    if len(pairs.by_client.starts) == 1:
        for seat, medoid in enumerate(assigned.medoids):
            _offer(assigned, client, seat, pairs.by_candidate.costs[medoid * len(pairs.reach) + client])
        return
    candidates, costs = _listed(pairs.by_client, client)
    for at in range(len(costs)):
        seat = assigned.seats[np.uint64(candidates[at])]
        if seat != _NONE:
            _offer(assigned, client, seat, costs[at])


@helper
def _count_loss(assigned: _Assignment, client: int, sign: float) -> None:
    assigned.losses[assigned.owners[client]] += sign * (assigned.second[client] - assigned.near[client])


@helper
def _recount(assigned: _Assignment) -> float:
    """Sum the losses afresh, and return the total cost."""
    total = 0.0
    for seat in range(len(assigned.losses)):
        assigned.losses[seat] = 0.0
    for client in range(len(assigned.near)):
        _count_loss(assigned, client, 1.0)
        total += assigned.near[client]
    return total


@helper
def _swap(pairs: PairCosts, assigned: _Assignment, seat: int, candidate: int) -> None:
    leaving = assigned.medoids[seat]
    assigned.seats[leaving], assigned.seats[candidate], assigned.medoids[seat] = _NONE, seat, candidate
    for medoid in (candidate, leaving):
        clients, costs = _listed(pairs.by_candidate, medoid)
        for at in range(len(costs)):
            if costs[at] <= assigned.second[clients[at]]:
                _count_loss(assigned, clients[at], -1.0)
                if medoid == candidate:
                    _offer(assigned, clients[at], seat, costs[at])
                else:
                    _assign_afresh(pairs, assigned, clients[at])
                _count_loss(assigned, clients[at], 1.0)
    if len(pairs.by_client.starts) == 1:
        _recount(assigned)  # costs no more than the swap did, and keeps rounding from deciding ties


@helper
def _best_seat(
    pairs: PairCosts, assigned: _Assignment, candidate: int, cheapest: int, losses: np.ndarray, won: np.ndarray
) -> tuple[int, float]:
    """The seat that a candidate would best take, and the change in cost. `losses` and `won` are scratch space."""
    (clients, costs), count, change = _listed(pairs.by_candidate, candidate), 0, 0.0
    for at in range(len(costs)):  # without a branch, since few are won and no predictor knows which
        won[np.uint64(count)] = at
        count += costs[at] < assigned.second[np.uint64(clients[at])]
    for at in won[:count]:
        client = np.uint64(clients[at])
        near, cost = assigned.near[client], costs[at]
        change += min(cost - near, 0.0)
        losses[np.uint64(assigned.owners[client])] += max(cost, near) - assigned.second[client]
    best, least, seats = cheapest, losses[cheapest], len(assigned.medoids)
    for at in range(min(count, seats + 1)):  # only the seats that lost clients can beat the cheapest
        seat = at if count > seats else assigned.owners[clients[won[at]]]
        if seat < seats and (losses[seat] < least or (losses[seat] == least and seat < best)):
            best, least = seat, losses[seat]
        losses[seat] = assigned.losses[seat]
    return best, least + change


def improve(pairs: PairCosts, medoids: np.ndarray, tolerance: float = 0.0) -> float:
    """Swap medoids in place until a pass over the candidates saves no more than `tolerance` of the cost; return it."""
    clients, seats = len(pairs.reach), np.full(len(pairs.by_candidate.starts) - 1, _NONE, np.int32)
    seats[medoids] = np.arange(len(medoids))
    near, second = np.empty((2, clients))
    assigned = _Assignment(medoids, seats, np.empty(clients, np.int32), near, second, np.empty(len(medoids) + 1))
    return _improve(pairs, assigned, tolerance, np.empty(len(medoids) + 1), np.empty(clients + 1, np.uint32))


@loop
def _improve(pairs: PairCosts, assigned: _Assignment, tolerance: float, losses: np.ndarray, won: np.ndarray) -> float:
    for client in range(len(pairs.reach)):
        _assign_afresh(pairs, assigned, client)
    total, last_swap = _recount(assigned), _NONE
    for _ in range(_MOST_PASSES):
        cheapest = _NONE
        for candidate in range(len(assigned.seats)):
            if candidate == last_swap or pairs.stop[0]:
                break
            if cheapest == _NONE:
                cheapest = 0
                for seat in range(len(assigned.medoids)):
                    losses[seat] = assigned.losses[seat]
                    cheapest = seat if losses[seat] < losses[cheapest] else cheapest
            if assigned.seats[candidate] == _NONE:
                seat, change = _best_seat(pairs, assigned, candidate, cheapest, losses, won)
                if change < 0:
                    _swap(pairs, assigned, seat, candidate)
                    cheapest, last_swap = _NONE, candidate
        before, total = total, _recount(assigned)
        if not total < before - tolerance * abs(before):
            break
    return total
