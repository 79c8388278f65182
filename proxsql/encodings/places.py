"""Places on the Earth: [latitude, longitude], or two columns whose names say which is which."""

import re
from collections.abc import Sequence

import pyarrow as pa

from proxsql.columns.names import field_names, paired, rearranged
from proxsql.encodings.vectors import Vectors
from proxsql.errors import ProxsqlError

_AXES = ({"lat", "latitude"}, {"lon", "lng", "long", "longitude"})
_RUN_TOGETHER = (r"^lat|lat$|latitude", r"^(lon|lng)|(lon|lng|long)$|longitude")


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)} | {name.strip().lower()}


def _axis(name: str) -> int | None:
    found = [axis for axis, words in enumerate(_AXES) if words & _words(name)]
    return found[0] if len(found) == 1 else None


def latitude_first(names: Sequence[str]) -> list[int] | None:
    """The order in which two named coordinates are [latitude, longitude]; None if their names do not say."""
    if len(names) != 2:
        return None
    first, second = map(_axis, names)
    if first is not None and first == second:
        what = "longitudes" if first else "latitudes"
        raise ProxsqlError(f"{names[0]!r} and {names[1]!r} are both {what}; give one latitude and one longitude")
    if first is not None or second is not None:
        return [1, 0] if first == 1 or second == 0 else [0, 1]
    for order in ([0, 1], [1, 0]):  # as in startlat and startlng
        if all(re.search(pattern, names[at].lower()) for pattern, at in zip(_RUN_TOGETHER, order, strict=True)):
            return order
    if {"x", "y"} <= _words(names[0]) ^ _words(names[1]):
        raise ProxsqlError(
            f"columns {names[0]!r} and {names[1]!r} are ambiguous, since either may be the latitude; "
            "rename them lat and lon, or give a list [latitude, longitude]"
        )
    return None


class Places(Vectors):
    name = "geographic"
    wanted = "[latitude, longitude]"
    takes = ()
    for_text_column = "give a latitude and a longitude in degrees"

    @classmethod
    def names_as_written(cls, first: Sequence[str], second: Sequence[str]) -> Sequence[str]:
        return second if latitude_first(second) else super().names_as_written(first, second)

    @classmethod
    def check_listed(cls, names: Sequence[str]) -> None:
        if list(map(_axis, names)) == [1, 0]:
            raise ProxsqlError(f"a list is [latitude, longitude], but this is [{', '.join(names)}]; swap them")

    def arranged(self, column: pa.Array) -> pa.Array:
        names = field_names(column.type)
        if len(names) != 2:
            return column
        order = latitude_first(names)
        if order is None and len(self.names) == 2:
            order = [paired(names, self.names)[at] for at in latitude_first(self.names) or (0, 1)]
        return rearranged(column, order or (0, 1))
