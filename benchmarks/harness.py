"""Timing one piece of work in proxsql and in each peer, in one process and with the same threads."""

import gc
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
BUDGET_SECONDS = 0.3


@dataclass
class Sampled:
    """A slow peer, run on a share of the work."""

    run: Callable[[], object]
    share: float


class Seconds(float):
    """What a peer returns when it times itself."""


@dataclass
class Case:
    group: str
    detail: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object] | Sampled]
    target: float = 1.0
    agree: Callable[[object, str, object], bool] | None = None  # (our answer, a peer's name, its answer)


@dataclass
class Row:
    group: str
    detail: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _once(run) -> tuple[float, object]:
    """The seconds that the whole work takes, and the answer."""
    if isinstance(run, Sampled):
        seconds, answer = _once(run.run)
        return seconds / run.share, answer
    started = time.perf_counter()
    answer = run()
    return answer if isinstance(answer, Seconds) else time.perf_counter() - started, answer


def measure(case: Case) -> Row:
    """The best time of each, taking turns so that a busy moment does not fall on one side."""
    runs = {"proxsql": case.ours} | case.peers
    ours = case.ours()  # compiles
    best, spent = dict.fromkeys(runs, math.inf), dict.fromkeys(runs, 0.0)
    gc.collect()
    for turn in range(7):
        for name, run in runs.items():
            if spent[name] < BUDGET_SECONDS or (turn < 3 and spent[name] < 4 * BUDGET_SECONDS):
                started = time.perf_counter()
                seconds, answer = _once(run)
                best[name] = min(best[name], seconds)
                spent[name] += time.perf_counter() - started
                if turn == 0 and name in case.peers and case.agree and not case.agree(ours, name, answer):
                    raise AssertionError(f"{case.group}: {case.detail}: {name} gives another answer")
                del answer
    peer = min(case.peers, key=best.get)
    return Row(case.group, case.detail, best["proxsql"], peer, best[peer], case.target)
