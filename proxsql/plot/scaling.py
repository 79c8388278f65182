"""Classical scaling into a plane, by way of landmarks so that the whole matrix is never held."""

from typing import NamedTuple

import numpy as np

from proxsql.operations.checks import require_non_negative
from proxsql.plot.anchors import blocks, choose_anchors
from proxsql.plot.subject import Subject

MOST_LANDMARKS = 1000


class Plane(NamedTuple):
    rows: np.ndarray  # those that could be placed
    points: np.ndarray
    shares: np.ndarray  # each axis's eigenvalue over the sum of all eigenvalues' sizes


def scale_to_plane(subject: Subject) -> Plane:
    """When every row is a landmark, this is classical scaling exactly."""
    require_non_negative(subject.problem, "a map")
    # A row with few values is near to everything, and would pull the layout together.
    landmarks = choose_anchors(subject, MOST_LANDMARKS, "The layout", covering=True)
    between = subject.matrices.block(landmarks)
    unit = between.max() or 1.0  # squares of huge or tiny distances would leave the range of floats
    squares = (between / unit) ** 2
    squares = (squares + squares.T) / 2
    means = squares.mean(axis=0)
    spectrum, vectors = np.linalg.eigh((means + means[:, None] - means.mean() - squares) / 2)
    strengths, axes = spectrum[:-3:-1], vectors[:, :-3:-1]
    strengths = np.where(strengths > 1e-12 * strengths[0], strengths, 0.0)  # rows on a line have no second axis
    axes = axes * np.sign(axes[abs(axes).argmax(axis=0), [0, 1]])  # an eigenvector's sign is arbitrary
    projection = axes / np.sqrt(np.where(strengths > 0, strengths, np.inf))

    rows = np.flatnonzero(subject.problem.comparison.left.usable)
    points = np.concatenate(
        [(means - _filled((block / unit) ** 2, squares)) @ projection for block in blocks(subject, rows, landmarks)]
    )
    placed = np.isfinite(points).all(axis=1)
    return Plane(rows[placed], points[placed] * (unit / 2), strengths / (abs(spectrum).sum() or 1.0))


def _filled(to_landmarks: np.ndarray, between_landmarks: np.ndarray) -> np.ndarray:
    """Estimate an undefined squared distance by way of the row's nearest landmark; NaN if it has none."""
    defined = np.isfinite(to_landmarks)
    if defined.all():
        return to_landmarks
    known = np.where(defined, to_landmarks, np.inf)
    estimates = known.min(axis=1, keepdims=True) + between_landmarks[known.argmin(axis=1)]
    return np.where(defined, to_landmarks, np.where(np.isfinite(estimates), estimates, np.nan))
