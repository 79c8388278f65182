"""Independent answers: SciPy where it has the measure, and plain NumPy from the documented formula elsewhere."""

import math
import warnings

import numpy as np
from scipy.spatial import distance
from scipy.stats import rankdata

from proxsql.maths import registry

MEASURES = {measure.name: measure for measure in registry.declared()}
VECTORS = ("numeric", "position", "binary", "distribution", "geographic")
DENSE = [name for name, measure in MEASURES.items() if measure.family in VECTORS]
SETS = [name for name, measure in MEASURES.items() if measure.family == "set"]
SPARSE = [name for name, measure in MEASURES.items() if measure.sparse]

IN_SCIPY = {"manhattan": "cityblock", "supremum": "chebyshev"} | {
    name: name
    for name in (
        *("euclidean", "sqeuclidean", "minkowski", "cosine", "correlation", "canberra", "braycurtis"),
        *("seuclidean", "mahalanobis", "jensenshannon", "jaccard", "dice", "rogerstanimoto", "russellrao"),
        *("sokalsneath", "yule"),
    )
}
FROM_COUNTS = {
    "matching": lambda q, r, s, t: (q + t) / (q + r + s + t),
    "ochiai": lambda q, r, s, t: q / np.sqrt((q + r) * (q + s)),
    "simpson": lambda q, r, s, t: q / min(q + r, q + s),
    "braunblanquet": lambda q, r, s, t: q / max(q + r, q + s),
    "kulczynski": lambda q, r, s, t: (q / (q + r) + q / (q + s)) / 2,
    "phi": lambda q, r, s, t: (q * t - r * s) / np.sqrt((q + r) * (q + s) * (t + r) * (t + s)),
    "hamann": lambda q, r, s, t: (q + t - r - s) / (q + r + s + t),
    "faith": lambda q, r, s, t: (q + t / 2) / (q + r + s + t),
}


def _angle(a, b, w):
    u, v = (np.sqrt(w) * x / np.sqrt(w @ x**2) for x in (a, b))
    return 2 * math.atan2(np.linalg.norm(u - v), np.linalg.norm(u + v)) / math.pi


def _haversine(a, b, w):
    u, v = (
        np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]) for lat, lon in np.radians([a, b])
    )
    return 6371.0088 * math.atan2(np.linalg.norm(np.cross(u, v)), u @ v)


def _on_shares(formula):
    return lambda a, b, w: formula(a / a.sum(), b / b.sum())


BY_FORMULA = {
    "hamming": lambda a, b, w: w @ (a != b),
    "dot": lambda a, b, w: -w @ (a * b),
    "tanimoto": lambda a, b, w: 1 - w @ (a * b) / (w @ (a * a + b * b - a * b)),
    "spearman": lambda a, b, w: distance.correlation(rankdata(a), rankdata(b)),
    "angular": _angle,
    "haversine": _haversine,
    "hellinger": _on_shares(lambda p, q: np.linalg.norm(np.sqrt(p) - np.sqrt(q)) / math.sqrt(2)),
    "chisquare": _on_shares(lambda p, q: np.sum((p - q) ** 2 / np.where(p + q > 0, p + q, 1)) / 2),
    "total_variation": _on_shares(lambda p, q: abs(p - q).sum() / 2),
}


def dist(name, a, b, *, p=None, third=None, w=None):
    """The distance between two complete rows; None if it is undefined."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    weights = np.ones(len(a)) if w is None else np.asarray(w, float)
    is_binary = MEASURES[name].family == "binary"
    both_empty = not (weights * a).any() and not (weights * b).any()
    if both_empty and name == "sokalsneath":  # SciPy raises
        return 0.0
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if name in IN_SCIPY:
            extras = [x for x in (p, third) if x is not None]
            rows = (a > 0, b > 0) if is_binary else (a, b)
            value = getattr(distance, IN_SCIPY[name])(*rows, *extras, **({} if w is None else {"w": weights}))
        elif is_binary:
            value = 1 - FROM_COUNTS[name](*(weights @ (x * y) for x in (a, 1 - a) for y in (b, 1 - b)))
        else:
            value = BY_FORMULA[name](a, b, weights)
    if math.isnan(value) and both_empty and (name in ("braycurtis", "tanimoto") or (is_binary and name != "phi")):
        return 0.0
    return None if math.isnan(value) else float(value)


def set_dist(name, a, b):
    a, b = set(a) - {None}, set(b) - {None}
    whole = {
        "set_jaccard": len(a | b),
        "set_dice": (len(a) + len(b)) / 2,
        "set_overlap": min(len(a), len(b)),
        "set_cosine": math.sqrt(len(a) * len(b)),
    }[name]
    return 1 - len(a & b) / whole if whole else None if a or b else 0.0


def rows_for(name, rng, count, width):
    """Random rows inside the measure's domain."""
    family = MEASURES[name].family
    if family == "geographic":
        return np.column_stack([rng.uniform(-90, 90, count), rng.uniform(-180, 180, count)])
    if family == "binary":
        return (rng.random((count, width)) < rng.uniform(0.2, 0.6, (count, 1))).astype(float)
    if family == "position":
        return rng.integers(0, 3, (count, width)).astype(float)
    if family == "distribution" or name == "braycurtis":
        return rng.random((count, width)) * (rng.random((count, width)) < 0.9)
    return rng.normal(size=(count, width))


def third_for(name, rows):
    """The coefficients that a table function would fit, if the measure has any."""
    if name == "seuclidean":
        return rows.var(axis=0, ddof=1)
    return np.linalg.inv(np.atleast_2d(np.cov(rows.T))) if name == "mahalanobis" else None


def nearest(pairs, left_ids, k):
    """knn_join's rows, by sorting all the ordered pairs."""
    rows = []
    for wanted in left_ids:
        found = sorted((value, right) for left, right, value in pairs if left == wanted)
        rows += [(wanted, right, value, rank) for rank, (value, right) in enumerate(found[:k], 1)]
    return rows
