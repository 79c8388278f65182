"""The costs that medoids are swapped by: every pair of a small partition, or each client's near candidates."""

import numpy as np

from proxsql.compiler.addresses import address_of, call_int, lowest_bit
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.flow import Flow, Integer, traced
from proxsql.compiler.simd.lanes import Lanes
from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.medoid_swaps import Lists, PairCosts

REACH = 4  # a client lists the candidates that are nearer than this many medoids
_SPARE = 4  # and at most this many times its fair share of them, so that a pile of rows cannot list all its pairs
_LANES = 64


def stranding_cost(distances: np.ndarray) -> float:
    """What a row costs that no medoid can stand for: enough to avoid, but too little to take a medoid for itself."""
    return 2 * float(distances.max(initial=0, where=np.isfinite(distances))) or 1.0


def cost_matrix(blocks: Blocks, rows: np.ndarray) -> np.ndarray:
    """With a row for each candidate."""
    matrix = blocks.stand_ins(rows, rows)
    np.fill_diagonal(matrix, 0.0)
    if not np.isfinite(matrix.max()):
        matrix[~np.isfinite(matrix)] = stranding_cost(matrix)
    is_symmetric = blocks.comparison.measure.symmetric and not blocks.comparison.needs_cover
    return matrix if is_symmetric else np.ascontiguousarray(matrix.T)


def near_costs(
    blocks: Blocks, candidates: np.ndarray, k: int, clients: np.ndarray, weights: np.ndarray, stranded: float
) -> PairCosts:
    """The first k candidates are the medoids."""
    places, reach = np.full(len(blocks.comparison.left), -1), np.empty(len(clients))
    places[candidates] = np.arange(len(candidates))
    most, below = min(_SPARE * REACH * (len(candidates) // k + 1), len(candidates)), traced(("below",), _below)

    def listed(part: slice) -> Lists:
        block, own = blocks.stand_ins(clients[part], candidates), np.flatnonzero(places[clients[part]] >= 0)
        block[own, places[clients[part]][own]] = 0.0
        reach[part] = _reach_of(block[:, :k], stranded)
        room = len(block) * (most + _LANES)
        lists = Lists(np.zeros(len(block) + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        _list_near(block, reach[part], weights[part], most, below, lists)
        return Lists(np.diff(lists.starts), *(each[: lists.starts[-1]].copy() for each in lists[1:]))

    sizes, others, costs = map(np.concatenate, zip(*blocks.by_rows(len(clients), len(candidates), listed), strict=True))
    by_client = Lists(np.append(0, np.cumsum(sizes)), others, costs)
    return PairCosts(by_client.transposed(len(candidates)), by_client, reach * weights, blocks.workers.stop)


def _reach_of(to_medoids: np.ndarray, stranded: float) -> np.ndarray:
    """A row with too few medoids to reach by takes the cost of being stranded, or more if it is far from all."""
    reach = np.full(len(to_medoids), np.inf)
    if to_medoids.shape[1] >= REACH:
        reach = np.partition(to_medoids, REACH - 1, axis=1)[:, REACH - 1]
    lacking = ~(reach < np.inf)
    reach[lacking] = 2 * to_medoids[lacking].max(axis=1, initial=stranded / 2, where=to_medoids[lacking] < np.inf)
    return reach


def _below(flow: Flow, values: Integer, count: Integer, limit: Lanes) -> Integer:
    """A bit for each of the first values that is under the limit."""
    present = count.first_lanes(_LANES)
    return Integer(flow.builder, ((values.load(0, _LANES, mask=present) < limit) & present).bits())


@loop
def _list_near(block: np.ndarray, reach: np.ndarray, weights: np.ndarray, most: int, below: int, lists: Lists) -> None:
    for client in range(len(block)):
        end, distances = lists.starts[client], block[client]
        for first in range(0, len(distances), _LANES):
            hits = call_int(below, address_of(distances) + 8 * first, len(distances) - first, reach[client])
            while hits:
                candidate, at = np.uint64(first + lowest_bit(hits)), np.uint64(end)
                lists.others[at], lists.costs[at] = candidate, distances[candidate] * weights[client]
                hits, end = hits & (hits - 1), end + 1
            if end >= lists.starts[client] + most:
                break
        lists.starts[client + 1] = end
