"""The greatest distance between the places of a table, found in a few passes with no pairs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from proxsql.encodings.gower.attribute import Attribute
from proxsql.encodings.gower.columns import Tables
from proxsql.encodings.gower.parts import encoding_for, read_part
from proxsql.maths.gower import on_sphere
from proxsql.runtime.workers import Workers

_AROUND_THE_GLOBE = np.array([*itertools.product((-65.0, -25.0, 25.0, 65.0), np.arange(-170.0, 180, 45))])
_PASSES = 3


@dataclass(frozen=True)
class _Farthest:
    """For each anchor, the place farthest from it."""

    anchors: np.ndarray
    places: np.ndarray

    @staticmethod
    def among(anchors: np.ndarray, places: np.ndarray) -> "_Farthest":
        if not len(places):
            return _Farthest(anchors, places)
        (x, y, z), found = on_sphere(places).T.copy(), []
        for a, b, c in on_sphere(anchors):
            chords = (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2
            tied = places[chords == chords.max()]
            found.append(tied[np.lexsort(tied.T)[0]])
        return _Farthest(anchors, np.unique(found, axis=0))

    def __add__(self, other: "_Farthest") -> "_Farthest":
        return _Farthest.among(self.anchors, np.concatenate([self.places, other.places]))


def _farthest(anchors: dict[str, np.ndarray], attribute: Attribute, column: pa.Array) -> _Farthest:
    rows = read_part(attribute, column, Workers())
    return _Farthest.among(anchors[attribute.name], rows.values[rows.usable].astype(np.float64).reshape(-1, 2))


def _widest(attribute: Attribute, places: np.ndarray) -> float:
    column = pa.FixedSizeListArray.from_arrays(pa.array(places.ravel()), 2)
    comparison = encoding_for(attribute).comparison_of([column], Workers())
    return float(comparison.distances(*np.triu_indices(len(places))).max())


def extents(attributes: Sequence[Attribute], tables: Tables) -> dict[str, float]:
    """Kilometres for each attribute that has a place. The outermost places anchor each next pass."""
    anchors, found = dict.fromkeys((each.name for each in attributes), _AROUND_THE_GLOBE), dict[str, np.ndarray]()
    for _ in range(_PASSES):
        farthest = tables.summed([each for each in attributes if len(anchors[each.name])], partial(_farthest, anchors))
        anchors = anchors | {name: each.places for name, each in farthest.items()}
        found = {name: np.concatenate([found.get(name, places), places]) for name, places in anchors.items()}
    return {each.name: _widest(each, found[each.name]) for each in attributes if len(found[each.name])}
