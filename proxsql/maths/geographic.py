"""The distance between places on a spherical Earth."""

import math
from typing import Any

import numpy as np

from proxsql.maths.model import Domain, Fold, Measure, Norm
from proxsql.maths.registry import declare

EARTH_RADIUS_KM = 6371.0088
_HALF_DEGREE = math.pi / 360


def _wrapped(longitude: Any) -> Any:
    return np.minimum(np.maximum(longitude - 360 * np.floor(longitude / 360 + 0.5), -180.0), 180.0)


def _haversine(a_latitude: Any, b_latitude: Any, a_longitude: Any, b_longitude: Any) -> Any:
    def square_of_sine(half_degrees: Any) -> Any:
        return np.sin(half_degrees * _HALF_DEGREE) ** 2

    a, b = _wrapped(a_longitude), _wrapped(b_longitude)
    west, east = np.minimum(a, b), np.maximum(a, b)
    turn = np.where(east - west > 180, (180 - east) + (west + 180), east - west)  # exact across the date line
    # The sine of the distance to the pole stays accurate where the cosine of the latitude does not.
    a_pole, b_pole = 90 - abs(a_latitude), 90 - abs(b_latitude)
    shrink = np.sin(a_pole * (2 * _HALF_DEGREE)) * np.sin(b_pole * (2 * _HALF_DEGREE))
    # An arcsine alone would be flat near the antipode, so the way from there is measured too.
    near = square_of_sine(a_latitude - b_latitude) + shrink * square_of_sine(turn)
    far = square_of_sine(a_latitude + b_latitude) + shrink * square_of_sine(180 - turn)
    arc = np.arctan2(np.sqrt(near), np.sqrt(far)) * (2 * EARTH_RADIUS_KM)
    return np.where((a_pole >= 0) & (b_pole >= 0), arc, math.nan)


def _on_unit_sphere(rows: np.ndarray, unused: np.ndarray) -> np.ndarray:
    latitude, longitude = np.radians(rows[:, 0]), np.radians(np.fmod(rows[:, 1], 360))
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


declare(
    Measure(
        "haversine",
        "geographic",
        "great-circle kilometres between [latitude, longitude] in degrees",
        Fold(lambda x, y: (x, y), _haversine, gathers=True),
        high=math.pi * EARTH_RADIUS_KM,
        metric=True,
        domain=Domain(first_limit=90.0, width=2, complaint="is not a latitude; give [latitude, longitude] in degrees"),
        # An arc is never shorter than its chord.
        norm=Norm(2, lambda dist: dist / EARTH_RADIUS_KM, embed=_on_unit_sphere),
    )
)
