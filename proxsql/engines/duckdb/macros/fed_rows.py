"""The rows that a query has fed to Python. SQL gets a ticket for each, and names a table by its tickets."""

import itertools
import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_ROW_BITS = 16  # a ticket is a chunk's number, then a row's place in it
_SMALL_BYTES = 1 << 20
_TINY_ROWS, _TINY_BYTES = 500, 1 << 16
_numbers = itertools.count(1)


class Gathered(NamedTuple):
    """A whole table, and each of its rows' 1-based place in SQL's lists of ids and labels."""

    rows: pa.ChunkedArray | None
    places: np.ndarray
    first_ticket: int = 0

    @property
    def is_small(self) -> bool:
        return self.rows is None or self.rows.get_total_buffer_size() < _SMALL_BYTES

    @property
    def is_tiny(self) -> bool:
        """Whether any operation on it ends so soon that it need not be open to interruption."""
        return self.rows is None or (len(self.rows) <= _TINY_ROWS and self.rows.get_total_buffer_size() < _TINY_BYTES)


class FedRows:
    """In a correlated subquery a chunk holds rows of many tables, and many calls may share one table."""

    def __init__(self) -> None:
        self._chunks: dict[int, tuple[pa.Array, int]] = {}  # each with how many of its rows no table has yet
        self._tables: dict[int, Gathered] = {}
        self._until: dict[int, list[int]] = {}
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not (self._chunks or self._tables)

    def add(self, rows: pa.ChunkedArray) -> np.ndarray:
        chunk = rows.chunk(0) if rows.num_chunks == 1 else rows.combine_chunks()
        self._chunks[number := next(_numbers)] = chunk, len(rows)
        return np.arange(number << _ROW_BITS, (number << _ROW_BITS) + len(rows))

    def _claim(self, tickets: np.ndarray) -> pa.Array:
        number = int(tickets[0]) >> _ROW_BITS
        rows, unclaimed = self._chunks.pop(number)
        if unclaimed > len(tickets):
            self._chunks[number] = rows, unclaimed - len(tickets)
        return rows if len(tickets) == len(rows) else rows.take(tickets % (1 << _ROW_BITS))

    def gather(self, listed: pa.Array | None) -> Gathered:
        if listed is None:
            return Gathered(None, np.zeros(1, np.int32))
        tickets = listed.to_numpy()
        first = int(tickets[0])
        with self._lock:
            if first not in self._tables:
                order = np.argsort(tickets, kind="stable")
                tickets = tickets[order]
                by_chunk = np.split(tickets, np.flatnonzero(np.diff(tickets >> _ROW_BITS)) + 1)
                rows = pa.chunked_array([self._claim(each) for each in by_chunk])
                self._tables[first] = Gathered(rows, (order + 1).astype(np.int32), first)
            return self._tables[first]

    def release_with(self, job: int, tables: list[Gathered]) -> None:
        self._until[job] = [table.first_ticket for table in tables]

    def release(self, jobs: list[int]) -> list[Gathered]:
        """Let go of the tables that waited for these jobs' first step, and give them."""
        firsts = [first for job in jobs for first in self._until.pop(job, ())]
        return [table for first in firsts if (table := self._tables.pop(first, None))]
