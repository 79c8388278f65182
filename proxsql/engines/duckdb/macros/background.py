"""A computation that runs on its own thread for as long as someone keeps asking for its results.

A Python function cannot see that DuckDB has interrupted its query. It can see that the asking has stopped.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from proxsql.runtime.workers import Stopped, Workers

STEP_SECONDS = 0.2  # how long one request waits, and so how soon an interrupt is noticed
_PATIENCE_SECONDS = 0.6


class Job(Workers):
    """When nobody asks, it pauses and does not end, since the query may only be waiting for its own reader."""

    def __init__(self, threads: int, label: str, compute: Callable[[Workers], Iterator[Any]]) -> None:
        super().__init__(threads, None, label)
        self._unstarted = [compute]
        self._results: queue.Queue[tuple[Any, bool] | BaseException] = queue.Queue()
        self._asked = threading.Condition()
        self._wanted_until = 0.0

    def _produce(self, compute: Callable[[Workers], Iterator[Any]]) -> None:
        try:
            held = None  # one result behind, so that the last one can say that it is
            for result in compute(self):
                if held is not None:
                    self._results.put((held, False))
                    self._wait_for(lambda: self._results.qsize() < 8)
                held = result
            self._results.put((held, True))
        except Stopped:
            pass
        except BaseException as error:
            self._results.put(error)

    def _wait_for(self, ready: Callable[[], bool]) -> None:
        with self._asked:
            self._asked.wait_for(lambda: ready() or self.stop[0])
        super().checkpoint()

    def checkpoint(self) -> None:
        self._wait_for(lambda: time.monotonic() < self._wanted_until)

    def next(self, deadline: float) -> tuple[Any, bool]:
        """The next result, or None if it is not ready by the deadline, and whether the job is done."""
        if (seconds := deadline - time.monotonic()) <= 0:
            return None, False
        with self._asked:
            self._wanted_until = deadline + _PATIENCE_SECONDS
            self._asked.notify_all()
        if self._unstarted:
            threading.Thread(target=self._produce, args=(self._unstarted.pop(),), daemon=True).start()
        try:
            item = self._results.get(timeout=seconds)
        except queue.Empty:
            return None, False
        if isinstance(item, BaseException):
            raise item
        return item

    def cancel(self) -> None:
        with self._asked:
            self.stop[0] = 1
            self._asked.notify_all()


class QuickJob(Workers):
    """A `Job` on so few rows that it runs on the thread that asks, since starting another would take as long."""

    def __init__(self, threads: int, label: str, compute: Callable[[Workers], Iterator[Any]]) -> None:
        super().__init__(threads, None, label)
        self._results = compute(self)
        self._ahead: list[Any] = []

    def next(self, deadline: float) -> tuple[Any, bool]:
        if time.monotonic() >= deadline:
            return None, False
        self._ahead.extend(islice(self._results, 2 - len(self._ahead)))
        return self._ahead.pop(0) if self._ahead else None, not self._ahead

    def cancel(self) -> None:
        self.stop[0] = 1
