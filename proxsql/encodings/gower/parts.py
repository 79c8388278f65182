"""Text, sets and places. Each is encoded and compared by its own measure, and the mixed row only points to it."""

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_list, is_number, is_text, whole
from proxsql.columns.labels import hashable
from proxsql.encodings.base import Encoding, Options
from proxsql.encodings.gower import numbers
from proxsql.encodings.gower.attribute import Attribute
from proxsql.encodings.places import Places
from proxsql.encodings.sparse import Sets
from proxsql.encodings.text import Text
from proxsql.maths.registry import lookup
from proxsql.rows.base import Rows
from proxsql.rows.mixed import Part
from proxsql.runtime.workers import Workers

_MEASURES: dict[str, tuple[type[Encoding], str]] = {
    "text": (Text, "fuzzy"),
    "sets": (Sets, "set_jaccard"),
    "places": (Places, "haversine"),
}


def encoding_for(attribute: Attribute) -> Encoding:
    kind, measure = _MEASURES[attribute.kind]
    return kind(Options(lookup(measure)))


def span_of(attribute: Attribute) -> float:
    """The distance that counts as a difference of 1."""
    return numbers.Scale.of(attribute).span if attribute.kind == "places" else 1.0


def read_part(attribute: Attribute, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
    column = whole(column)
    if len(attribute.coordinates) == 2:  # a CSV reader makes text of a column with blanks or no value
        degrees = [_as_degrees(each) if is_text(each.type) else each for each in column.flatten()]
        column = pa.StructArray.from_arrays(degrees, attribute.coordinates)
    elif attribute.kind == "text" and is_number(column.type):  # and numbers of one with only digits, such as postcodes
        column = hashable(column).cast(pa.string())
    elif column.null_count == len(column) and not is_list(column.type):
        column = pa.nulls(len(column))
    return encoding_for(attribute).encode(column, workers, like)


def _as_degrees(text: pa.Array) -> pa.Array:
    found = numbers.read(text, logarithm=False)
    return pa.array(found.values if found.known is None else np.where(found.known, found.values, np.nan))


def encode_part(
    attribute: Attribute, position: int, column: pa.Array, workers: Workers, like: Part | None = None
) -> tuple[Part, np.ndarray]:
    """The distinct values, and each row's number among them; NaN if it is missing."""
    rows = read_part(attribute, column, workers, None if like is None else like.rows)
    distinct = _as_bytes(rows).dictionary_encode()
    places, examples = distinct.indices.to_numpy(), np.empty(len(distinct.dictionary), np.int64)
    examples[places] = np.arange(len(rows))
    part = Part(position, encoding_for(attribute).options.measure, rows.take(examples))
    return part, np.where(rows.usable, places, np.nan)


def _as_bytes(rows: Rows) -> pa.Array:
    """Each row's encoded bytes, or none if it is not usable."""
    content = np.ascontiguousarray(rows.values if rows.keys is None else rows.keys).ravel()
    offsets = np.arange(len(rows) + 1) * rows.values.shape[-1] if rows.offsets is None else rows.offsets
    buffers = [pa.array(rows.usable).buffers()[1], pa.py_buffer(offsets * content.itemsize), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers).fill_null(b"-")
