"""Sums for the measures' plain loops. Only these may be reordered, which vectorises them."""

import numpy as np
from numba.extending import register_jitable

_reordered = register_jitable(error_model="numpy", fastmath={"reassoc"}, _nrt=False)


@_reordered
def moment(row: np.ndarray, weights: np.ndarray, power: int) -> float:
    """Σ w·x^power for a power of 0, 1 or 2, over the values that are not NaN; empty weights count as ones."""
    total = 0.0
    for i in range(len(row)):
        term = 1.0 if power == 0 else row[i] if power == 1 else row[i] * row[i]
        if len(weights):
            term *= weights[i]
        total += term if row[i] == row[i] else 0.0
    return total


@_reordered
def quadratic_form(matrix: np.ndarray, vector: np.ndarray) -> float:
    """vᵀMv for a flat square matrix, four of its lines at a time."""
    width, total = len(vector), 0.0
    for i in range(0, width - 3, 4):
        lines, (a, b, c, d) = (
            matrix[i * width : (i + 4) * width],
            (vector[i], vector[i + 1], vector[i + 2], vector[i + 3]),
        )
        first, second, third, fourth = lines[:width], lines[width:], lines[2 * width :], lines[3 * width :]
        for j in range(width):
            total += vector[j] * (a * first[j] + b * second[j] + c * third[j] + d * fourth[j])
    for i in range(width - width % 4, width):
        line = matrix[i * width :]
        for j in range(width):
            total += vector[j] * (vector[i] * line[j])
    return total
