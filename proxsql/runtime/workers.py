"""Running tasks on threads, with a progress bar and a way to stop."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from proxsql.errors import raise_deferred

T = TypeVar("T")
_QUIET_SECONDS = 2.0  # shorter work shows no bar unless one is asked for
_VALUES_IN_A_CHUNK = 1 << 19


class Stopped(Exception):
    """The work was told to stop."""


class Workers:
    """The threads of one call. They end with each `run`, so a fork never inherits them."""

    def __init__(self, threads: int = 1, progress: bool | None = False, label: str = "") -> None:
        self.threads, self.progress, self.label = threads, progress, label
        self.stop = np.zeros(1, np.int64)  # compiled loops watch it
        self._drawing = False

    def checkpoint(self) -> None:
        """Called between tasks."""
        if self.stop[0]:
            raise Stopped

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Every task's result, in order."""
        return [self._here(tasks[0])] if len(tasks) == 1 else list(self.stream(tasks, len(tasks)))

    def share(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """`run` with the caller as one of the threads, for tasks too short to keep Ctrl-C waiting."""
        return self._on_threads(tasks, lambda done: None, helps=True)

    def stream(self, tasks: Sequence[Callable[[], T]], at_once: int) -> Iterator[T]:
        """The results in order, holding no more than `at_once` of them."""
        started, bar = time.monotonic(), None
        draws = len(tasks) > 1 and not self._drawing  # a run inside another leaves the bar to the outer one

        def report(done: int) -> None:
            nonlocal bar
            wanted = time.monotonic() - started > _QUIET_SECONDS if self.progress is None else self.progress
            if draws and wanted and bar is None:
                bar = self._new_bar(len(tasks), done)
            if bar is not None:
                bar.update(done - bar.n)

        if draws:
            self._drawing = True
        try:
            for first in range(0, len(tasks), max(at_once, 1)):
                yield from self._wave(tasks[first : first + at_once], lambda done, first=first: report(first + done))
        finally:
            if draws:
                self._drawing = False
            if bar is not None:
                bar.close()

    def steps(self, items: Sequence[T]) -> Iterator[T]:
        """The items one at a time, with the bar and a checkpoint, for work that is a series of runs."""
        return self.stream([partial(items.__getitem__, at) for at in range(len(items))], 1)

    def aside(self, task: Callable[[], T]) -> T:
        """Run one long task on another thread, so that Ctrl-C need not wait for it."""
        return self._on_threads([task], lambda done: None)[0]

    def by_rows(self, count: int, width: int, task: Callable[[slice], T]) -> list[T]:
        """Run `task` on slices of a table's rows."""
        step = max(_VALUES_IN_A_CHUNK // max(width, 1), 1)
        return self.run([partial(task, slice(first, min(first + step, count))) for first in range(0, count, step)])

    def _new_bar(self, total: int, done: int) -> Any:
        from tqdm.auto import tqdm  # slow to import, and most calls end first

        # disable=None draws only in a terminal or a notebook.
        return tqdm(desc=self.label, total=total, initial=done, leave=False, disable=False if self.progress else None)

    def _wave(self, tasks: Sequence[Callable[[], T]], report: Callable[..., None]) -> list[T]:
        if len(tasks) > 1:
            report(0)  # the threads may end before anyone waits for them
            return self._on_threads(tasks, report)
        result = self._here(tasks[0])
        report(1)
        return [result]

    def _here(self, task: Callable[[], T]) -> T:
        self.checkpoint()
        result = task()
        raise_deferred()
        self.checkpoint()
        return result

    def _on_threads(
        self, tasks: Sequence[Callable[[], T]], report: Callable[..., None], helps: bool = False
    ) -> list[T]:
        pending, done = iter(list(enumerate(tasks))), {}
        failures: list[BaseException] = []

        def serve(caught: type[BaseException] = BaseException) -> None:
            try:
                for index, task in pending:
                    self.checkpoint()
                    done[index] = task()
                    raise_deferred()
            except caught as failure:
                failures.append(failure)
                self.stop[0] = 1

        # A caller that only waits can take Ctrl-C at any moment.
        workers = [threading.Thread(target=serve, daemon=True) for _ in range(min(self.threads, len(tasks)) - helps)]
        try:
            for worker in workers:
                worker.start()
            if helps:
                serve(Exception)
            for worker in workers:
                while worker.is_alive():
                    worker.join(0.1)
                    report(len(done))
        except BaseException as failure:
            self.stop[0] = 1
            # The threads end on their own. Until then this holds the frames that it unwinds, and so their buffers.
            failures.append(failure)
            raise
        if failures:
            raise failures[0]
        self.checkpoint()
        return [done[index] for index in range(len(tasks))]
