"""What each connection's current query has handed to Python, and when that is let go."""

import itertools
import secrets
import threading
import weakref
from collections import defaultdict
from typing import Any

import duckdb

from proxsql.engines.duckdb.macros.background import Job, QuickJob
from proxsql.engines.duckdb.macros.fed_rows import FedRows
from proxsql.engines.duckdb.macros.index_files import IndexFiles
from proxsql.engines.duckdb.macros.interrupts import Watch
from proxsql.engines.duckdb.macros.streams import Stream

_numbers = itertools.count(1)


class Session:
    """A connection runs one query at a time, so a new query ends whatever the one before left behind."""

    def __init__(self) -> None:
        self.fed = FedRows()
        self.files = IndexFiles()
        self.streams: dict[int, Stream] = {}
        self.jobs: dict[int, Job | QuickJob] = {}
        self._query: int | None = None
        self._ctrl_c: Watch | None = None
        self._lock = threading.RLock()

    def enter(self, query: int) -> "Session":
        with self._lock:
            if query != self._query:
                self.end()
            self._query = query
        return self

    def _watch_for_ctrl_c(self) -> None:
        """Python itself raises it on the main thread, so only DuckDB's own threads need to look at the signal."""
        if threading.current_thread() is not threading.main_thread():
            with self._lock:
                self._ctrl_c = self._ctrl_c or Watch()

    def end(self) -> None:
        with self._lock:
            for job in self.jobs.values():
                job.cancel()
            if self._ctrl_c:
                self._ctrl_c.close()
            self._query, self._ctrl_c, self.fed, self.jobs, self.streams = None, None, FedRows(), {}, {}

    def add_stream(self, stream: Stream) -> int:
        with self._lock:
            self.streams[number := next(_numbers)] = stream
        return number

    def release_inputs(self, jobs: list[int]) -> None:
        """By a job's first step, every call that shares its tables is open, and their streams have ended."""
        with self._lock:
            for table in self.fed.release(jobs):
                for number in [number for number, stream in self.streams.items() if stream.call.right is table]:
                    del self.streams[number]

    def add_job(self, job: Job | QuickJob) -> int:
        with self._lock:
            self.jobs[number := next(_numbers)] = job
        return number

    def next_result(self, number: int, deadline: float) -> tuple[Any, bool]:
        """`Job.next`; the job is let go once it is done or has failed."""
        self._watch_for_ctrl_c()
        job, watch, done = self.jobs[number], self._ctrl_c, True
        try:
            result, is_last = job.next(deadline)
            if watch:
                watch.raise_if_seen()
            done = is_last
        finally:
            if done:
                self._finish(number, job)
        return result, done

    def _finish(self, number: int, job: Job | QuickJob) -> None:
        with self._lock:
            self.jobs.pop(number, job).cancel()
            if self._ctrl_c and not self.jobs:
                self._ctrl_c.close()
                self._ctrl_c = None


sessions: dict[int, Session] = defaultdict(Session)  # DuckDB's default connection outlives its Python objects
_tokens: "weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, int]" = weakref.WeakKeyDictionary()


def session_macro(con: duckdb.DuckDBPyConnection) -> str:
    """The macro by which a connection's queries find its session, which ends with the connection."""
    if con not in _tokens:
        token = _tokens[con] = secrets.randbits(63)  # another connection's session may have wider access to files
        sessions[token].files = IndexFiles(weakref.ref(con))
        weakref.finalize(con, lambda: sessions.pop(token, Session()).end())
    return f"CREATE OR REPLACE TEMP MACRO __proxsql_session() AS {_tokens[con]};"
