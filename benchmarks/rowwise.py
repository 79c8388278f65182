"""The measures row by row in vectorised NumPy, as someone without proxsql would write them."""

import numpy as np
from scipy.special import rel_entr
from scipy.stats import rankdata

from proxsql.maths import registry


def _dot(a, b):
    return np.einsum("ij,ij->i", a, b)


def _cosine(a, b):
    return _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b))


def _centred(rows):
    return rows - rows.mean(axis=1, keepdims=True)


def _haversine(a, b):
    (lat, lon), (other_lat, other_lon) = np.radians(a.T), np.radians(b.T)
    half = np.sin((lat - other_lat) / 2) ** 2 + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(half))


_FORMULAS = {
    "euclidean": lambda a, b: np.sqrt(_dot(gap := a - b, gap)),
    "sqeuclidean": lambda a, b: _dot(gap := a - b, gap),
    "manhattan": lambda a, b: abs(a - b).sum(axis=1),
    "minkowski": lambda a, b: np.cbrt(_dot(gap := abs(a - b), gap * gap)),
    "supremum": lambda a, b: abs(a - b).max(axis=1),
    "canberra": lambda a, b: (abs(a - b) / (abs(a) + abs(b))).sum(axis=1),
    "braycurtis": lambda a, b: abs(a - b).sum(axis=1) / (a + b).sum(axis=1),
    "hamming": lambda a, b: (a != b).sum(axis=1),
    "cosine": lambda a, b: 1 - _cosine(a, b),
    "correlation": lambda a, b: 1 - _cosine(_centred(a), _centred(b)),
    "spearman": lambda a, b: 1 - _cosine(_centred(rankdata(a, axis=1)), _centred(rankdata(b, axis=1))),
    "angular": lambda a, b: np.arccos(_cosine(a, b)) / np.pi,
    "tanimoto": lambda a, b: 1 - (both := _dot(a, b)) / (_dot(a, a) + _dot(b, b) - both),
    "dot": lambda a, b: -_dot(a, b),
    "seuclidean": lambda a, b: np.sqrt(_dot(gap := a - b, gap / np.ones(a.shape[1]))),
    "mahalanobis": lambda a, b: np.sqrt(_dot(gap := a - b, gap @ np.eye(a.shape[1]))),
    "haversine": _haversine,
    "jensenshannon": lambda p, q: np.sqrt((rel_entr(p, m := (p + q) / 2) + rel_entr(q, m)).sum(axis=1) / 2),
    "hellinger": lambda p, q: np.sqrt(abs(1 - np.sqrt(p * q).sum(axis=1))),
    "chisquare": lambda p, q: ((p - q) ** 2 / (p + q)).sum(axis=1) / 2,
    "total_variation": lambda p, q: abs(p - q).sum(axis=1) / 2,
}


def distances(name, a, b, option=""):
    measure = registry.lookup(name)
    if option == "skip":
        known = ~np.isnan(a + b)
        a, b = np.where(known, a, 0), np.where(known, b, 0)
        if name == "euclidean":
            return _FORMULAS[name](a, b) * np.sqrt(a.shape[1] / known.sum(axis=1))
    if measure.family == "set":
        pairs = zip(map(set, a.tolist()), map(set, b.tolist()), strict=True)
        counts = np.array([(len(x & y), len(x), len(y)) for x, y in pairs], float).T
        ratio = measure.from_dot(*counts)
        return ratio.unlike / ratio.whole
    if measure.family == "binary":
        a, b = a.astype(bool, copy=False), b.astype(bool, copy=False)
        count = (
            (lambda flags: flags @ np.arange(1.0, a.shape[1] + 1))
            if option == "weights"
            else (lambda flags: flags.sum(axis=1))
        )
        q, x, y = count(a & b), count(a), count(b)
        ratio = measure.maths.finish(q, x - q, y - q, a.shape[1] - x - y + q)
        return ratio.unlike / ratio.whole
    if a.dtype.kind != "f" and name != "hamming":
        a, b = a.astype(float), b.astype(float)
    if option == "weights":
        a, b = (rows * np.arange(1, a.shape[1] + 1) ** 0.5 for rows in (a, b))
    if measure.family == "distribution":
        a, b = (rows / rows.sum(axis=1, keepdims=True) for rows in (a, b))
    return _FORMULAS[name](a, b)
