"""The distance between places on a spherical Earth."""

import math

import numpy as np

from proxsql.maths.model import Domain, Loop, Measure, Norm
from proxsql.maths.registry import declare

EARTH_RADIUS_KM = 6371.0088
_HALF_DEGREE = math.pi / 360


def _haversine(a: np.ndarray, b: np.ndarray, unused: np.ndarray) -> float:
    west, east = np.fmod(a[1], 360.0), np.fmod(b[1], 360.0)
    if west > east:
        west, east = east, west
    turn = east - west
    if turn > 180:
        turn = (east - 180) - (west + 180)  # exact across the date line
    # The sine of the distance to the pole stays accurate where the cosine of the latitude does not.
    shrink = math.sin((90 - abs(a[0])) * (2 * _HALF_DEGREE)) * math.sin((90 - abs(b[0])) * (2 * _HALF_DEGREE))
    near = math.sin((a[0] - b[0]) * _HALF_DEGREE) ** 2 + shrink * math.sin(turn * _HALF_DEGREE) ** 2
    if near <= 0.5:
        return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(near))
    # The arcsine is flat near 1, so measure from the antipode.
    far = math.sin((a[0] + b[0]) * _HALF_DEGREE) ** 2 + shrink * math.cos(turn * _HALF_DEGREE) ** 2
    return EARTH_RADIUS_KM * (math.pi - 2 * math.asin(math.sqrt(far)))


def _on_unit_sphere(rows: np.ndarray, unused: np.ndarray) -> np.ndarray:
    latitude, longitude = np.radians(rows[:, 0]), np.radians(np.fmod(rows[:, 1], 360))
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


declare(
    Measure(
        "haversine",
        "geographic",
        "great-circle kilometres between [latitude, longitude] in degrees",
        Loop(_haversine),
        high=math.pi * EARTH_RADIUS_KM,
        metric=True,
        domain=Domain(first_limit=90.0, width=2, complaint="is not a latitude; give [latitude, longitude] in degrees"),
        # An arc is never shorter than its chord.
        norm=Norm(2, lambda dist: dist / EARTH_RADIUS_KM, embed=_on_unit_sphere),
    )
)
