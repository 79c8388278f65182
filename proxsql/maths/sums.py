"""A sum for the measures' plain loops. Only this one may be reordered, which vectorises it."""

import numpy as np
from numba.extending import register_jitable


@register_jitable(error_model="numpy", fastmath={"reassoc"}, _nrt=False)
def moment(row: np.ndarray, weights: np.ndarray, power: int) -> float:
    """Σ w·x^power for a power of 0, 1 or 2, over the values that are not NaN; empty weights count as ones."""
    total = 0.0
    for i in range(len(row)):
        term = 1.0 if power == 0 else row[i] if power == 1 else row[i] * row[i]
        if len(weights):
            term *= weights[i]
        total += term if row[i] == row[i] else 0.0
    return total
