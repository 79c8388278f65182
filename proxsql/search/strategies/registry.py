"""Every strategy, in the order in which they are offered a job, and ways for tests to steer and see the choice."""

from collections.abc import Iterator
from contextlib import contextmanager

from proxsql.search.strategies.gower_tree import GowerTree
from proxsql.search.strategies.inverted import Inverted
from proxsql.search.strategies.norm_tiles import NormTiles
from proxsql.search.strategies.pair_by_pair import PairByPair
from proxsql.search.strategies.popcount import Popcount
from proxsql.search.strategies.scan import Scan
from proxsql.search.strategies.set_classes import SetClasses
from proxsql.search.strategies.shared_keys import SharedKeys
from proxsql.search.strategies.shortlist import Shortlist
from proxsql.search.strategies.signatures import Signatures
from proxsql.search.strategies.single_tiles import SingleTiles
from proxsql.search.strategies.tiles import Tiles
from proxsql.search.strategies.tree import Tree
from proxsql.search.strategies.warping import Warping
from proxsql.search.strategy import Job, Strategy

STRATEGIES: list[type[Strategy]] = [
    Signatures,
    SharedKeys,
    SetClasses,
    Inverted,
    Popcount,
    Warping,
    GowerTree,
    Tree,
    Scan,
    Shortlist,
    SingleTiles,
    NormTiles,
    Tiles,
    PairByPair,
]

_forced: list[type[Strategy]] = []
_logs: dict[int, list[str]] = {}


def candidates(job: Job) -> Iterator[type[Strategy]]:
    if len(job.left.rows):
        yield from (kind for kind in _forced if kind.applies(job))
        yield from (kind for kind in STRATEGIES if kind.applies(job) and kind.pays(job))
    yield PairByPair


def note(strategy: Strategy) -> None:
    for log in _logs.values():
        log.append(strategy.name)


@contextmanager
def watched() -> Iterator[list[str]]:
    """The names of the strategies that run meanwhile, on any thread."""
    log: list[str] = []
    _logs[id(log)] = log
    try:
        yield log
    finally:
        del _logs[id(log)]


@contextmanager
def forced(name: str) -> Iterator[list[str]]:
    """`watched`, with this strategy taking every job that it applies to, whether or not it pays."""
    _forced.insert(0, {kind.name: kind for kind in STRATEGIES}[name])
    try:
        with watched() as log:
            yield log
    finally:
        _forced.pop(0)
