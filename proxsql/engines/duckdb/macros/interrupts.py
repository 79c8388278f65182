"""Seeing Ctrl-C from a thread other than the main one.

On Ctrl-C, DuckDB waits for a task that one of its own threads is running, and does not tell that task to stop. Python's
handlers cannot be set from such a thread, but faulthandler's can: it writes to a pipe and passes the signal on.
"""

import faulthandler
import os
import signal
import threading
import time
from contextlib import suppress

_HEAD_START_SECONDS = 0.5  # many times as long as DuckDB's waiting thread takes to look for a signal
_lock = threading.RLock()  # the garbage collector may close a watch at any moment
_watches: set["Watch"] = set()
_pipe: list[int] = []


def _drain() -> None:
    with suppress(BlockingIOError):
        while _pipe and os.read(_pipe[0], 1 << 16):
            for watch in list(_watches):
                watch.seen = True


class Watch:
    """Notes a Ctrl-C until it is closed. A program with its own handler decides for itself what Ctrl-C means."""

    def __init__(self) -> None:
        self.seen = False
        if os.name != "posix" or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            return
        with _lock:
            _drain()
            if not _pipe:
                _pipe.extend(os.pipe())
                for end in _pipe:
                    os.set_blocking(end, False)
            _watches.add(self)
            faulthandler.unregister(signal.SIGINT)  # a notebook sets the handler anew for each cell
            faulthandler.register(signal.SIGINT, _pipe[1], all_threads=False, chain=True)

    def raise_if_seen(self) -> None:
        """The main thread takes the signal first. Were the query to fail sooner, the signal would still be pending,
        and would interrupt the program a second time, in its handler for that failure.
        """
        with _lock:
            _drain()
        if self.seen:
            time.sleep(_HEAD_START_SECONDS)
            raise KeyboardInterrupt

    def close(self) -> None:
        with _lock:
            if _watches == {self}:
                faulthandler.unregister(signal.SIGINT)
                while _pipe:
                    os.close(_pipe.pop())
            _watches.discard(self)
