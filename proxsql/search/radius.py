"""The tolerance of a radius."""

_TOLERANCE = 1e-9


def widened(radius: float) -> float:
    """The largest distance that counts as inside a radius or height, so that 0.3 and 0.4 are 0.1 apart."""
    return radius * (1 + _TOLERANCE if radius > 0 else 1 - _TOLERANCE)
