"""Gower's distance over encoded rows.

Encoding makes every kind of attribute one formula, min(|x−y|/c, 1): c is the range for a number or rank and 1 for the
code of a label. The exponent p carries `min_compared`.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from proxsql.maths.model import Fold, Measure, Ratio, Unweighted, dissimilarity
from proxsql.maths.registry import declare

ABSENT = -(2.0**1000)  # an asymmetric attribute's absent state; encoding keeps every number above it


def _gap(x: Any, y: Any, *, c: Any) -> Any:
    return np.minimum(abs(x - y) / c, 1.0)


def _gap_and_presence(x: Any, y: Any, *, c: Any) -> tuple[Any, Any]:
    return _gap(x, y, c=c), np.where(np.maximum(x, y) > ABSENT, 1.0, 0.0)


def _gap_presence_and_count(x: Any, y: Any, *, c: Any) -> tuple[Any, Any, Unweighted]:
    gap, present = _gap_and_presence(x, y, c=c)
    return gap, present, Unweighted(present)


def _if_enough(gaps: Any, compared: Any, count: Any, *, p: Any) -> Ratio:
    return dissimilarity(gaps, np.where(count >= p, compared, np.nan))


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


@cache
def variant(asymmetric: bool, counted: bool) -> Measure:
    """Gower with only the sums that a model needs."""
    if counted:
        return replace(GOWER, name="gower_counted", maths=Fold(_gap_presence_and_count, _if_enough))
    if asymmetric:
        return replace(GOWER, name="gower_asymmetric", maths=Fold(_gap_and_presence, dissimilarity))
    return GOWER
