"""Gower's distance over encoded rows.

Encoding makes every kind of attribute one formula, min(|x−y|/c, 1): c is the range for a number or rank and 1 for the
code of a label.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from proxsql.maths.model import Fold, Measure, dissimilarity
from proxsql.maths.registry import declare, lookup

ABSENT = -(2.0**1000)  # an asymmetric attribute's absent state; encoding keeps every number above it


def _gap(x: Any, y: Any, *, c: Any) -> Any:
    return np.minimum(abs(x - y) / c, 1.0)


def _gap_and_presence(x: Any, y: Any, *, c: Any) -> tuple[Any, Any]:
    return _gap(x, y, c=c), np.where(np.maximum(x, y) > ABSENT, 1.0, 0.0)


GOWER = declare(
    Measure(
        "gower",
        "mixed",
        "Σ wδd/Σ wδ: the mean over compared attributes of a 0-to-1 difference",
        Fold(_gap, lambda gaps, *, total: dissimilarity(gaps, total)),
        high=1.0,
        has_similarity=True,
        weighted=True,
        additive=1,
    )
)


ASYMMETRIC = replace(GOWER, name="gower_asymmetric", maths=Fold(_gap_and_presence, dissimilarity))


def on_sphere(places: np.ndarray) -> np.ndarray:
    """Places as points on the unit sphere, whose chords order the pairs as great circles do."""
    norm = lookup("haversine").norm
    assert norm is not None and norm.embed is not None
    return norm.embed(places, np.empty(0))
