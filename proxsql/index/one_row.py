"""The neighbours of one row, given as plain Python values. Here every microsecond counts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_sparse
from proxsql.columns.describe import is_numeric
from proxsql.columns.names import field_names, find_column, is_among
from proxsql.encodings.sparse_inputs import sparse_rows
from proxsql.errors import ProxsqlError
from proxsql.index.segment import Segment
from proxsql.index.snapshot import Snapshot
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.cell_search import Request
from proxsql.search.collect import NO_NEIGHBOUR

_MOST_KEYS_REMEMBERED = 1 << 16


class RowSearch:
    """Searches a snapshot for one row at a time."""

    def __init__(self, snapshot: Snapshot, threads: int) -> None:
        self.snapshot, self._threads = snapshot, threads
        self._recall = snapshot.encoding.options.recall
        self._live = [part.live for part in snapshot.parts]
        kind = snapshot.parts[0].segment.table.rows.type
        self._columns, self._has_maps = field_names(kind), is_sparse(kind)
        self._is_mixed = bool(self._columns) and not all(is_numeric(field.type) for field in kind)
        self._groups: dict[tuple[Any, ...], list[int]] = {(): [0] * len(snapshot.parts)}

    def nearest(
        self, row: Any, k: int, radius: float, allowed: Sequence[np.ndarray | None] | None = None
    ) -> list[tuple[Any, float]]:
        """`allowed` has a mask for each segment."""
        snapshot = self.snapshot
        if type(row) is not dict and type(row) is not list and (type(row) is not np.ndarray or row.ndim != 1):
            row = self._plain(row)
        if self._is_mixed and isinstance(row, list | tuple) and len(row) == len(self._columns):
            row = dict(zip(self._columns, row, strict=True))  # a list cannot hold both numbers and labels
        elif self._has_maps and isinstance(row, list | tuple | np.ndarray) and all(isinstance(x, Real) for x in row):
            row = {position: value for position, value in enumerate(row) if value}
        row, key = self._split(row) if snapshot.names.partition or hasattr(row, "keys") else (row, ())
        vector, groups, masks = snapshot.encoding.plain_vector(row), self._groups_of(key), allowed or self._live
        if len(groups) == 1:
            segment = snapshot.parts[0].segment
            rows, dists = self._search(segment, row, vector, k, radius, groups[0], masks[0])
            return list(zip(segment.ids_at(rows), dists, strict=True))
        found = []
        for at, (segment, _) in enumerate(snapshot.parts):
            rows, dists = self._search(segment, row, vector, k, radius, groups[at], masks[at])
            found += [(dist, at, each, id) for dist, each, id in zip(dists, rows, segment.ids_at(rows), strict=True)]
        found.sort()
        if any(a[0] == b[0] and a[1] != b[1] for a, b in pairwise(found)):  # a tie goes to the lower id
            found.sort(key=lambda each: (each[0], snapshot.places[each[1]][each[2]]))
        return [(each[3], each[0]) for each in found[:k]]

    def _search(
        self, segment: Segment, row: Any, vector: Any, k: int, radius: float, group: int, allowed: np.ndarray | None
    ) -> tuple[list[int], list[float]]:
        """By the quickest way that takes this row. `vector` is its encoded values, if they were plain to see."""
        encoding, recall, encoded = segment.encoding, self._recall, None
        if vector is None:
            encoded = encoding.encode_one(row, segment.rows)
            is_plain = type(encoded) is DenseRows and encoded.usable[0] and not encoded.gaps and recall is None
            vector = encoded.values[0].astype(np.float64) if is_plain else None
        elif recall is not None and (
            approximate := segment.approximate.one_row(group, k, recall, allowed, self._threads)
        ):
            return approximate(vector, radius, allowed)
        if vector is not None and (look := segment.lookup) and (quick := look(vector, k, radius, group, allowed)):
            return quick
        left = encoding.encode_one(row, segment.rows) if encoded is None else encoded
        request = Request(encoding.compare(left, segment.rows), k, radius, allowed)
        found = segment.nearest(request, np.array([group]), recall, Workers(self._threads))
        return ([], []) if found.right[0] == NO_NEIGHBOUR else (found.right.tolist(), found.dist.tolist())

    def _plain(self, row: Any) -> Any:
        """The row in a table or matrix of one, and a lone value as a row of one column."""
        shape: Sequence[int] = getattr(row, "shape", ())
        if len(shape) == 2 and shape[0] != 1:
            raise ProxsqlError(f"got {shape[0]:,} rows; it takes one, and knn_join(rows, index) takes many")
        if hasattr(row, "tocsr"):
            matrix = row.reshape(1, -1).tocsr(copy=True)
            matrix.sum_duplicates()
            listed = sparse_rows(matrix, self.snapshot.encoding.options, beside_dense=not self._has_maps)[0].as_py()
            return {entry["key"]: entry["value"] for entry in listed} if self._has_maps else listed
        if len(shape) == 2:
            return np.asarray(row)[0] if isinstance(row, np.ndarray) else pa.table(row).to_pylist()[0]
        if len(self._columns) == 1 and (isinstance(row, str) or not isinstance(row, Iterable)):
            return {self._columns[0]: row}
        return [row] if isinstance(row, Real) else row

    def _split(self, row: Any) -> tuple[Any, tuple[Any, ...]]:
        """The compared values and the partition key, from a mapping that may hold other columns too."""
        names = self.snapshot.names
        given = {str(name): value for name, value in row.items()} if hasattr(row, "keys") else {}
        if not all(is_among(name, given) for name in names.partition):
            listed = ", ".join(map(repr, [*names.on, *names.partition]))
            raise ProxsqlError(f"the index is partitioned, so the row must be a dict with {listed}")
        key = tuple(_value(given, name) for name in names.partition)
        has_only_one = len(names.on) == 1 and is_among(names.on[0], given)
        first = _value(given, names.on[0]) if has_only_one else None
        if self._columns:
            given = dict(first) if isinstance(first, Mapping) else given  # one struct column
            if len(given) == len(self._columns) and not names.partition:  # the encoding pairs them, as in a join
                return given, key
            return {name: _value(given, name) for name in self._columns}, key
        if names.partition or (has_only_one and not isinstance(first, Real)):  # a number is a map's entry
            return _value(given, names.on[0]), key
        return row if isinstance(row, Mapping) else row.to_numpy(), key

    def _groups_of(self, key: tuple[Any, ...]) -> list[int]:
        """Each segment's group for a partition key."""
        typed = (*key, *map(type, key))  # 1 and True are one key to a dict
        try:
            return self._groups[typed]
        except KeyError:
            remembers = len(self._groups) < _MOST_KEYS_REMEMBERED
        except TypeError:
            remembers = False
        try:
            columns = [pa.array([value], from_pandas=True) for value in key]
        except (pa.ArrowException, OverflowError):
            raise ProxsqlError(f"{key!r} is not a partition key") from None
        keys = pa.StructArray.from_arrays(columns, [*self.snapshot.names.partition])
        groups = [int(part.segment.groups_of(keys, 1)[0]) for part in self.snapshot.parts]
        if remembers:
            self._groups[typed] = groups
        return groups


def _value(row: Mapping[str, Any], name: str) -> Any:
    if name in row:
        return row[name]
    if not is_among(name, row):
        raise ProxsqlError(f"the row has no {name!r}, only {list(row)}; give None for a value that is missing")
    return row[find_column(name, list(row))]
