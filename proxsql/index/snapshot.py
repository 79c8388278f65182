"""An index at one moment. A change makes a new snapshot that shares the old one's segments, so searches need no lock.

Each addition is a new segment, and a removal only masks rows. Segments merge as they near each other's size, so there
are few of them, and a row is built into a larger one only a few times.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from proxsql.columns.names import find_column, is_among
from proxsql.encodings.base import Encoding, InMemory, Options
from proxsql.encodings.options import read_options
from proxsql.encodings.registry import fit
from proxsql.errors import ProxsqlError
from proxsql.index import columns
from proxsql.index.agreement import agreed_options
from proxsql.index.segment import Segment
from proxsql.runtime.workers import Workers
from proxsql.tables.table import Table

T = TypeVar("T")
REMOVED = -1
_SIZE_RATIO = 8  # a segment stays apart while the one before it has more than this many times its rows
_MOST_REMOVED = 0.25  # of a segment's rows


class Names(NamedTuple):
    """The user's names for the columns in each role. Without an `id`, rows are numbered as they arrive."""

    id: str | None
    on: Sequence[str]
    partition: Sequence[str] = ()
    keep: Sequence[str] = ()


class Part(NamedTuple):
    """A segment, and which of its rows are still in the index; None for all."""

    segment: Segment
    live: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.segment) if self.live is None else int(np.count_nonzero(self.live))

    def without(self, ids: pa.Array) -> "Part":
        rows = columns.find_ids(self.segment.table.ids, ids)
        if not len(rows):
            return self
        live = np.ones(len(self.segment), bool) if self.live is None else self.live.copy()
        live[rows] = False
        return Part(self.segment, live)

    def table(self) -> Table:
        table = self.segment.table
        return table if self.live is None else _taken(table, np.flatnonzero(self.live))


@dataclass(frozen=True, eq=False)
class Snapshot:
    encoding: Encoding
    names: Names
    parts: tuple[Part, ...]  # never none, so that an empty index keeps its types
    rows_given: int  # in all its life, which is the next id if rows are numbered

    @staticmethod
    def build(table: Table, names: Names, given: Mapping[str, Any], workers: Workers) -> "Snapshot":
        """Fit on the table under the given options, and build its searches."""
        options = read_options(given)
        if not len(table):
            raise ProxsqlError("the table has no rows to fit on")
        table = _own(table)
        segment = Segment(fit(options, [InMemory(table.rows, workers, table.name)]), table, workers)
        segment.build(workers)
        return Snapshot(segment.encoding, names, (Part(segment),), len(table))

    def __len__(self) -> int:
        return sum(part.size for part in self.parts)

    def options_for(self, given: Mapping[str, Any]) -> Options:
        """The options of a call that searches this index."""
        return agreed_options(self.encoding, given)

    @property
    def is_compact(self) -> bool:
        """Whether its rows are exactly those of one segment."""
        return len(self.parts) == 1 and self.parts[0].live is None

    def table(self, label: str | None = None) -> Table:
        """The rows in the order of their ids, with a kept column as their label. The id counts as kept."""
        table = self._table
        extras = table.extras if self.names.id is None else {self.names.id: table.ids, **table.extras}
        return replace(table, extras=extras, label=None if label is None else extras[self.kept(label)])

    def kept(self, name: str) -> str:
        """The kept column that a name means."""
        known = list(dict.fromkeys(each for each in (self.names.id, *self.names.keep) if each is not None))
        if not is_among(str(name), known):
            remedy = f"build it with keep={[*self.names.keep, name]!r}"
            raise ProxsqlError(f"the index does not keep a column {name!r}; {remedy}")
        return find_column(name, known)

    def reading_of(self, column: pa.Array, read: Callable[[pa.Array], T]) -> T:
        """`read(column)` for a column of its labels. The latest is kept, or a small search would mostly be this."""
        latest = self._readings.get(read)
        if latest is None or latest[0] is not column:
            self._readings[read] = latest = column, read(column)
        return latest[1]

    @cached_property
    def _readings(self) -> dict[Any, tuple[pa.Array, Any]]:
        return {}

    @cached_property
    def _table(self) -> Table:
        return self.parts[0].segment.table if self.is_compact else _joined([part.table() for part in self.parts])

    @cached_property
    def places(self) -> list[np.ndarray]:
        """For each segment's rows, their places in `table`, or `REMOVED`."""
        live = [np.arange(len(segment)) if mask is None else np.flatnonzero(mask) for segment, mask in self.parts]
        ids = pa.concat_arrays([part.segment.table.ids.take(rows) for part, rows in zip(self.parts, live, strict=True)])
        order, ranks = Table(ids, ids).by_id().order, np.arange(len(ids))
        if order is not None:
            ranks[order] = np.arange(len(ids))
        places = [np.full(len(part.segment), REMOVED) for part in self.parts]
        for own, rows, part in zip(places, live, np.split(ranks, np.cumsum([*map(len, live)])), strict=False):
            own[rows] = part
        return places

    @cached_property
    def whole(self) -> Segment:
        """All its rows as one segment."""
        return self.parts[0].segment if self.is_compact else Segment(self.encoding, self._table, Workers())

    def add(self, table: Table, workers: Workers) -> "Snapshot":
        """With these rows, which replace any that have their ids."""
        if not len(table):
            return self
        if self.names.id is None:
            table = replace(table, ids=pa.array(np.arange(len(table)) + self.rows_given))
        table = replace(table, extras={name: _kept_column(table, name) for name in self.names.keep})
        first = self.parts[0].segment.table
        self.encoding.encode(table.rows[:1], workers)  # it words a row of the wrong kind best
        if columns.widened(first, table) is not first:
            wider = Segment(self.encoding, _own(columns.widened(self._table, table)), workers)
            snapshot, first = replace(self, parts=(Part(wider),)), wider.table
        else:
            snapshot = self
        segment = Segment(self.encoding, _own(columns.conformed(table, first)), workers)
        parts = [*(part.without(segment.table.ids) for part in snapshot.parts), Part(segment)]
        return replace(self, parts=self._tidied(parts, workers), rows_given=self.rows_given + len(table))

    def remove(self, ids: pa.Array, workers: Workers) -> "Snapshot":
        return replace(self, parts=self._tidied(self._without(ids), workers))

    def only(self, ids: pa.Array, workers: Workers) -> "Snapshot":
        self._without(ids)
        tables = []
        for segment, live in self.parts:
            rows = np.unique(columns.find_ids(segment.table.ids, ids))
            tables.append(_taken(segment.table, rows if live is None else rows[live[rows]]))
        return replace(self, parts=(Part(Segment(self.encoding, _joined(tables), workers)),))

    def _without(self, ids: pa.Array) -> list[Part]:
        """The parts without these ids, each of which must be in one."""
        parts = [part.without(ids) for part in self.parts]
        if len(self) - sum(part.size for part in parts) < len(ids):  # or some were given twice
            for row in np.setdiff1d(np.arange(len(ids)), columns.rows_among(ids, self._table.ids)):
                raise ProxsqlError(f"the id {ids[int(row)].as_py()!r} is not in the index")
        return parts

    def _tidied(self, parts: list[Part], workers: Workers) -> tuple[Part, ...]:
        """The first part that is too near the size of those after it, or has lost too many rows, takes them in."""
        parts = [part for part in parts if part.size] or parts[:1]
        sizes = [part.size for part in parts]
        for at, (part, size) in enumerate(zip(parts, sizes, strict=True)):
            if size < _SIZE_RATIO * sum(sizes[at + 1 :]) or size < (1 - _MOST_REMOVED) * len(part.segment):
                merged = Segment(self.encoding, _joined([each.table() for each in parts[at:]]), workers)
                if at == 0:  # searches go on in the old snapshot meanwhile, and need not wait for it
                    merged.build(workers)
                return (*parts[:at], Part(merged))
        return tuple(parts)


def _kept_column(table: Table, name: str) -> pa.Array:
    if not is_among(name, table.extras):
        raise ProxsqlError(f"the index keeps the column {name!r}, which the rows lack")
    return table.extras[find_column(name, list(table.extras))]


def _taken(table: Table, rows: np.ndarray) -> Table:
    return columns.by_column([table], lambda arrays, _: arrays[0].take(rows))


def _joined(tables: Sequence[Table]) -> Table:
    return replace(columns.by_column(tables, lambda arrays, _: pa.concat_arrays(arrays)).by_id(), order=None)


def _own(table: Table) -> Table:
    """A copy in the order of its ids. The caller's arrays may be its own memory, which it is free to change."""
    return _joined([table])
