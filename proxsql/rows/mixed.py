"""Gower's rows when some attributes are texts, sets or places, each compared by a measure of its own."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import view
from proxsql.maths.model import Measure
from proxsql.rows.base import SCORER, Rows, of_two_rows
from proxsql.rows.comparison import Comparison, distance_of_usable
from proxsql.rows.dense import DenseRows


class Part(NamedTuple):
    """The distinct values of one attribute."""

    position: int
    measure: Measure
    rows: Rows

    def against(self, right: "Part") -> Comparison:
        return Comparison(self.measure, self.rows, right.rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedRows(Rows):
    """Floats as in `DenseRows`, but at a part's position the value is the number of one of that part's rows."""

    parts: tuple[Part, ...]

    def kernels(self, right: "MixedRows", measure: Measure, weighted: bool) -> dict[str, Any]:
        records = [own.against(other).scorer for own, other in zip(self.parts, right.parts, strict=True)]
        scorers = np.zeros(self.width, np.int64)
        scorers[[part.position for part in self.parts]] = [record.address for record in records]
        return {"distance": of_two_rows(_distance), "pair": _Kept(scorers.ctypes.data, (scorers, records))}

    overlap_kernel = DenseRows.overlap_kernel


class _Kept(NamedTuple):
    """An address for a record, with the memory behind it."""

    address: int
    owners: Any


def _distance(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    a = view(s.left.values + i * s.left.stride, np.float64, s.width)
    b = view(s.right.values + j * s.right.stride, np.float64, s.width)
    scorers, spans = view(s.pair, np.int64, s.width), view(s.c, np.float64, s.width)
    unlike = whole = 0.0
    for position in range(s.width):
        x, y = a[position], b[position]
        if x == x and y == y and max(x, y) > s.absent:
            gap = distance_of_usable(scorers[position], int(x), int(y)) if scorers[position] else abs(x - y)
            weight = view(s.w + 8 * position, np.float64, 1)[0] if s.w else 1.0
            unlike += weight * min(gap / spans[position], 1.0)
            whole += weight
    return (whole - unlike if s.traits.similarity else unlike) / whole
