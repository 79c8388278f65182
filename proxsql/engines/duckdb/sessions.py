"""What each connection's current query has handed to Python, and when that is let go."""

import itertools
import threading
import weakref
from collections import defaultdict
from typing import Any

import duckdb
import pyarrow as pa

from proxsql.engines.duckdb.background import Job
from proxsql.engines.duckdb.interrupts import Watch
from proxsql.errors import ProxsqlError

_MOST_JOBS = 32  # a prepared statement keeps its query id, so jobs that it abandons are dropped by age
_numbers = itertools.count(1)


class Session:
    """A connection runs one query at a time, so a new query ends whatever the one before left behind."""

    def __init__(self) -> None:
        self.chunks: dict[int, list[pa.ChunkedArray]] = {}
        self.jobs: dict[int, Job] = {}
        self._query: int | None = None
        self._ctrl_c: Watch | None = None
        self._lock = threading.RLock()

    def enter(self, query: int) -> "Session":
        with self._lock:
            if query != self._query:
                self.end()
            self._query, self._ctrl_c = query, self._ctrl_c or Watch()
        return self

    def end(self) -> None:
        with self._lock:
            for job in self.jobs.values():
                job.cancel()
            if self._ctrl_c:
                self._ctrl_c.close()
            self._query, self._ctrl_c, self.chunks, self.jobs = None, None, {}, {}

    def add_chunk(self, columns: list[pa.ChunkedArray]) -> int:
        with self._lock:
            self.chunks[number := next(_numbers)] = columns
        return number

    def add_job(self, job: Job) -> int:
        with self._lock:
            self.jobs[number := next(_numbers)] = job
            if len(self.jobs) > _MOST_JOBS:
                self.jobs.pop(min(self.jobs)).cancel()
        return number

    def next_result(self, number: int) -> tuple[Any, bool]:
        """`Job.next`; the job is let go once it is done or has failed."""
        job, watch, done = self.jobs.get(number), self._ctrl_c, True
        if job is None:
            raise ProxsqlError(f"one query can have {_MOST_JOBS} table functions under way at a time")
        try:
            if watch and watch.has_seen_one():
                raise KeyboardInterrupt
            result, done = job.next()
        finally:
            if done:
                self._finish(number, job)
        return result, done

    def _finish(self, number: int, job: Job) -> None:
        with self._lock:
            self.jobs.pop(number, job).cancel()
            if self._ctrl_c and not (self.jobs or self.chunks):
                self._ctrl_c.close()
                self._ctrl_c = None


sessions: dict[int, Session] = defaultdict(Session)  # DuckDB's default connection outlives its Python objects
_tokens: "weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, int]" = weakref.WeakKeyDictionary()


def session_macro(con: duckdb.DuckDBPyConnection) -> str:
    """The macro by which a connection's queries find its session, which ends with the connection."""
    if con not in _tokens:
        token = _tokens[con] = next(_numbers)
        weakref.finalize(con, lambda: sessions.pop(token, Session()).end())
    return f"CREATE OR REPLACE TEMP MACRO __proxsql_session() AS {_tokens[con]};"
