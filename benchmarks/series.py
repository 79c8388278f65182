"""Dynamic time warping."""

from functools import partial

import numpy as np
from aeon.distances import dtw_pairwise_distance
from dtaidistance import dtw, dtw_cc

import proxsql
from benchmarks.harness import THREADS, Case, Sampled

K = 5


def _series(kind, count, length, seed):
    random = np.random.default_rng(seed)
    if kind == "noisy waves":  # all at one level, so that little can be ruled out early
        phases, periods = random.random((2, count, 1))
        return np.sin(np.arange(length) / (3 + 9 * periods) + 7 * phases) + random.normal(0, 0.3, (count, length))
    return random.normal(size=(count, length)).cumsum(axis=1)


def _by_dtaidistance(left, right, band):
    both, block = np.vstack([left, right]), ((0, len(left)), (len(left), len(left) + len(right)))
    found = dtw.distance_matrix_fast(both, block=block, window=band and band + 1, compact=True, use_pruning=True)
    return np.reshape(found, (len(left), len(right)))


def _by_aeon(left, right, band):
    window = band and (band + 0.5) / left.shape[1]
    return np.sqrt(dtw_pairwise_distance(left[:, None], right[:, None], window=window, n_jobs=THREADS))


def _nearest_in(block, left, right, band):
    return np.sort(block(left, right, band), axis=1)[:, :K]


def _with_bounds(left, right, band):
    """dtaidistance's C functions on one thread: candidates in order of LB_Keogh, each abandoned early."""
    window, found = band + 1 if band else 0, []
    for query in left:
        bounds, best = np.array([dtw_cc.lb_keogh(query, each, window=window) for each in right]), [np.inf] * K
        for row in np.argsort(bounds):
            if bounds[row] > best[-1]:
                break
            limit = best[-1] if best[-1] < np.inf else 0
            best = sorted([*best, dtw_cc.distance(query, right[row], window=window, max_dist=limit)])[:K]
        found.append(best)
    return np.array(found)


def warping():
    _by_aeon(*[_series("walks", 2, 9, 0)] * 2, 2)  # compiles
    for kind, length, band in [
        ("walks", 128, None),
        ("noisy waves", 128, None),
        ("noisy waves", 128, 12),
        ("walks", 400, 20),
    ]:
        left, right = _series(kind, 200, length, 0), _series(kind, 2000, length, 1)
        detail, options = f"{kind} of {length}" + f", band {band}" * bool(band), {"measure": "dtw", "band": band}
        blocks = {"dtaidistance": _by_dtaidistance, "aeon": _by_aeon}

        def nearest(left=left, right=right, options=options):
            return proxsql.knn_join(left, right, k=K, **options)["dist"].to_numpy().reshape(-1, K)

        peers = {
            name: Sampled(partial(_nearest_in, each, left[:8], right, band), 8 / 200) for name, each in blocks.items()
        }
        peers["dtaidistance with LB_Keogh"] = Sampled(partial(_with_bounds, left[:8], right, band), 8 / 200 * THREADS)
        yield Case("dtw kNN", detail, nearest, peers, 5)
        peers = {name: Sampled(partial(each, left[:8], right, band), 8 / 200) for name, each in blocks.items()}
        yield Case("dtw matrix", detail, partial(proxsql.matrix, left, right, **options), peers, 2)
