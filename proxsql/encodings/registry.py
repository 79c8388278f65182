"""The encoding for each kind of input."""

from collections.abc import Sequence

import pyarrow as pa

from proxsql.encodings.base import Batches, Encoding, Options
from proxsql.encodings.bits import Bits
from proxsql.encodings.gower.encoding import Mixed
from proxsql.encodings.places import Places
from proxsql.encodings.positions import Positions
from proxsql.encodings.precomputed import Precomputed
from proxsql.encodings.series import Series
from proxsql.encodings.sparse import Maps, Sets
from proxsql.encodings.text import Text, Trigrams
from proxsql.encodings.vectors import Distributions, Vectors
from proxsql.maths.model import Measure

ENCODINGS: dict[str, type[Encoding]] = {
    each.name: each
    for each in (
        Vectors,
        Distributions,
        Places,
        Positions,
        Bits,
        Sets,
        Maps,
        Mixed,
        Series,
        Text,
        Trigrams,
        Precomputed,
    )
}


def encoding_of(measure: Measure, columns: Sequence[pa.Array] = ()) -> type[Encoding]:
    """The measure's own kind of input; a numeric measure also takes maps, which only the columns can show."""
    own = ENCODINGS[measure.family]
    return Maps if own is Vectors and Maps.is_among(columns) else own


def fit(options: Options, tables: Sequence[Batches]) -> Encoding:
    return encoding_of(options.measure, [table.sample for table in tables]).fit(options, tables)
