"""Timing one piece of work in proxsql and in each peer, in one process and with the same threads."""

import gc
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# A side takes a turn if it has used less than this. One that is slower has little to gain from being warm.
TURN_BUDGETS = (2.0, 1.0, 0.6, 0.2, 0.2, 0.2, 0.2)


@dataclass
class Sampled:
    """A slow peer, run on a share of the work."""

    run: Callable[[], object]
    share: float


@dataclass
class Converted:
    """A peer whose answer is put into proxsql's terms afterwards, outside its time."""

    run: Callable[[], object] | Sampled
    convert: Callable[[object], object]


class Seconds(float):
    """What a peer returns when it times itself."""

    answer = None


def numbers(answer) -> np.ndarray:
    """A join's distances, a frame's last column, or any nest of numbers, as one flat array."""
    if hasattr(answer, "schema"):
        names = list(getattr(answer, "column_names", None) or answer.columns)
        answer = answer["dist" if "dist" in names else names[-1]]
    return np.asarray(answer, float).ravel()


def same_numbers(ours, peer, theirs) -> bool:
    """Whether a peer's numbers are our first ones, as far as its float32 can tell."""
    ours, theirs = numbers(ours), numbers(theirs)
    if not 0 < len(theirs) <= len(ours):
        return False
    ours, theirs = ours[: min(len(theirs), 1 << 20)], theirs[: 1 << 20]
    return np.allclose(ours, theirs, 1e-3, 2e-3 * np.nanmean(abs(ours)), equal_nan=True)


@dataclass
class Case:
    group: str
    detail: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object] | Sampled | Converted]
    target: float = 1.0
    agree: Callable[[object, str, object], bool] = same_numbers  # (our answer, a peer's name, its answer)
    answer: Callable[[], object] | None = None  # ours for `agree`, where the timed call only gives a summary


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


def _once(run) -> tuple[float, Callable[[], object]]:
    """The seconds that the whole work takes, and a way to its answer."""
    if isinstance(run, Sampled):
        seconds, answer = _once(run.run)
        return seconds / run.share, answer
    if isinstance(run, Converted):
        seconds, answer = _once(run.run)
        return seconds, lambda: run.convert(answer())
    started = time.perf_counter()
    result = run()
    if isinstance(result, Seconds):
        return float(result), lambda: result.answer
    return time.perf_counter() - started, lambda: result


def _warm_and_check(case: Case) -> tuple[dict[str, float], dict[str, float]]:
    """A first turn for each, which compares their answers. It gives the peers' times, and what those took."""
    ours = case.ours()
    ours, best, spent = case.answer() if case.answer else ours, {}, {}
    for name, run in case.peers.items():
        started = time.perf_counter()
        best[name], answer = _once(run)
        spent[name] = time.perf_counter() - started
        if not case.agree(ours, name, answer()):
            raise AssertionError(f"{case.group}: {case.detail}: {name} gives another answer")
    return best, spent


def measure(case: Case) -> Row:
    """The best time of each, taking turns so that a busy moment does not fall on one side."""
    best, spent = _warm_and_check(case)
    best["proxsql"], spent["proxsql"] = math.inf, 0.0
    gc.collect()
    for budget in TURN_BUDGETS:
        for name, run in ({"proxsql": case.ours} | case.peers).items():
            if spent[name] < budget:
                started = time.perf_counter()
                best[name] = min(best[name], _once(run)[0])
                spent[name] += time.perf_counter() - started
    peer = min(case.peers, key=best.get)
    return Row(case.group, case.detail, best["proxsql"], peer, best[peer], case.target)
