"""What a way of searching provides. It only proposes pairs, so the answers are the same whichever one runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import Slots
from proxsql.runtime.workers import Workers

T = TypeVar("T")
BlockKernel = Callable[..., None]  # (search, blocks), a block being (first left slot, end, first right slot, end)


@dataclass(frozen=True, eq=False)
class Job:
    """One search. Its slots hold usable rows, each left one in a group that has right ones."""

    comparison: Comparison
    left: Slots
    right: Slots
    k: int | None  # None asks for every pair within the radius
    radius: float
    workers: Workers
    kept: bool = False  # what is built serves later searches too
    either_way: bool = False  # a self-join's pair passes the rule on gaps if either row covers the other
    has_windows: bool = False  # the record has spans, by which a strategy may skip
    hint: np.ndarray | None = None  # what `Strategy.hint` once gave; it may be wrong
    shelf: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def pairs(self) -> int:
        return int(self.left.sizes @ self.right.sizes)

    @property
    def mirror(self) -> bool:
        """Whether a pair of slots need be proposed in one direction only."""
        return self.left is self.right and self.comparison.measure.symmetric

    @property
    def mirror_past_windows(self) -> bool:
        """`mirror` for a radius search that skips by each left slot's own window, which may point one way."""
        return self.mirror and self.k is None and not self.has_windows

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        """Something made from all the right rows, which is kept even when the slots change from search to search."""
        if name not in self.shelf:
            self.shelf[name] = make()
        return self.shelf[name]


class Task(NamedTuple):
    run: Callable[[Any], None]  # it gets its own `SEARCH` record
    mirror: bool = False
    writes: tuple[int, ...] = ()  # first slots of the blocks of heaps that other tasks also write to


class Limit(NamedTuple):
    """A kernel of (distance, exponent, slack) that gives the strategy's own value for a distance.

    Without one its values are distances, which may be too high by `slack`.
    """

    kernel: int = 0
    exponent: float = 0.0
    slack: float = 0.0


class Plan(NamedTuple):
    left: Slots  # the job's left rows, in any order within each group
    tasks: Sequence[Task]
    limit: Limit = Limit()
    later: Sequence[Sequence[Task]] = ()  # stages that each begin once the one before has ended
    is_brief: bool = False  # no task can keep Ctrl-C waiting, so the caller may run some itself


class Unsuitable(Exception):
    """Building showed that these rows need another strategy."""


class Strategy(ABC):
    """An instance is built from a job's right rows alone. It never changes, and many threads may search it."""

    name: ClassVar[str]
    right: Slots  # the job's right rows, in any order within each group

    @classmethod
    @abstractmethod
    def applies(cls, job: Job) -> bool:
        """Whether it proposes every pair that the job needs."""

    @classmethod
    def pays(cls, job: Job) -> bool:
        """Whether it is worth building, for a job that it applies to."""
        return True

    def __init__(self, job: Job) -> None:
        self.right = job.right

    @abstractmethod
    def search(self, job: Job) -> Plan:
        """The tasks that propose each pair at most once. Nothing runs yet."""

    def hint(self) -> np.ndarray | None:
        """Row numbers that make building again quicker."""
        return None


def task_on(kernel: BlockKernel, blocks: np.ndarray, mirror: bool = False, writes: tuple[int, ...] = ()) -> Task:
    return Task(partial(_call, kernel, blocks), mirror, writes)


def _call(kernel: BlockKernel, blocks: np.ndarray, search: Any) -> None:
    kernel(search, blocks)


def tasks_by_rows(
    kernel: BlockKernel, left: Slots, right: Slots, rows_in_a_task: int, mirror: bool = False
) -> list[Task]:
    """Tasks that each take some left slots against their whole groups. Only a radius search may `mirror` them."""
    count = len(left.rows)
    firsts = np.arange(0, count, rows_in_a_task)
    edges = np.union1d(left.starts, firsts) if len(left.starts) > 2 else np.append(firsts, count)
    groups = left.starts.searchsorted(edges[:-1], "right") - 1
    blocks = np.column_stack([edges[:-1], edges[1:], right.starts[groups], right.starts[groups + 1]])
    cuts = [*edges.searchsorted(firsts).tolist(), len(blocks)]
    return [task_on(kernel, blocks[cuts[at] : cuts[at + 1]], mirror) for at in range(len(firsts))]
