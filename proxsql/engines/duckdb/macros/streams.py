"""Answering left rows as they come, so that a table larger than memory need not be held.

One search of many rows is quicker than many of a chunk, and can check all their ids. So rows are held back for it
until they grow large, and only the rest are answered chunk by chunk.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from proxsql.engines.duckdb.macros.batches import Slotted, slots_of
from proxsql.engines.duckdb.macros.calls import Call
from proxsql.engines.duckdb.macros.fed_rows import Gathered
from proxsql.engines.duckdb.macros.roles import sql_name
from proxsql.errors import ProxsqlError, blame
from proxsql.index.snapshot import Snapshot
from proxsql.operations.problem import Problem
from proxsql.runtime.memory import free_memory
from proxsql.runtime.workers import Workers

HELD_BYTES = 1 << 28  # at most, against a small table
_SURE_TO_FIT = 1 << 25
_SMALL_TABLE_BYTES = 1 << 20  # going through it again for each chunk costs about as much as the chunk does
_SHARE_OF_MEMORY = 8  # a search needs several working copies of its input


class Stream:
    def __init__(self, call: Call, memory_limit: int) -> None:
        self.call, self._memory_limit, self._held = call, memory_limit, 0
        self._first: Problem | None = None
        self._lock = threading.Lock()

    @cached_property
    def has_small_right(self) -> bool:
        right = self.call.right
        rows = right.rows if isinstance(right, Gathered) else right.table().rows
        return rows is None or rows.get_total_buffer_size() <= _SMALL_TABLE_BYTES

    @cached_property
    def _room(self) -> float:
        """How many bytes of left rows may be held."""
        right = self.call.right
        needs_all = self.call.options.fits_on_values and not self.call.operation.fits_on_other
        if isinstance(right, Gathered) and (right.rows is None or needs_all):
            return np.inf
        share = max(min(free_memory(), self._memory_limit) / _SHARE_OF_MEMORY, _SURE_TO_FIT)
        return min(share, HELD_BYTES) if self.has_small_right else share

    def holds_back(self, rows: pa.ChunkedArray) -> bool:
        self._held += rows.get_total_buffer_size()
        with blame(sql_name(self.call.operation)):
            return self._held <= min(_SURE_TO_FIT, HELD_BYTES) or self._held <= self._room

    def _under_one_fit(self, problem: Problem) -> Problem:
        """The fit does not depend on the left rows, but would refuse a chunk in which a column happens to be empty."""
        with self._lock:
            if self._first is None:
                try:
                    self._first = replace(problem, fits_on_other=self.call.operation.fits_on_other)
                    return replace(problem, fitted=self._first.encoding)
                except ProxsqlError:
                    self._first = replace(problem, fits_on_other=True)
            return replace(problem, fitted=self._first.encoding)

    def answers(self, rows: pa.ChunkedArray, workers: Workers) -> Iterator[tuple[Slotted, np.ndarray]]:
        """The chunk's results in the order of its rows, and how many each row has."""
        left = Gathered(rows, np.arange(len(rows), dtype=np.int32))
        batches = list(self.call.solved(self._under_one_fit(self.call.problem(left, workers)), left))
        if batches:
            owner, *slots = slots_of(self.call.operation, indexed=isinstance(self.call.right, Snapshot))
            owners = np.concatenate([batch[owner].to_numpy() for batch in batches])
            columns = {slot: pa.concat_arrays([batch[slot] for batch in batches]) for slot in slots}
            if (np.diff(owners) < 0).any():
                order = np.argsort(owners, kind="stable")
                columns = {slot: column.take(order) for slot, column in columns.items()}
            yield columns, np.bincount(owners, minlength=len(rows))
