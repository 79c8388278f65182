"""Testing the four axioms of a metric on a sample of the user's own rows."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.errors import ProxsqlError, whole_number
from proxsql.operations.operation import NULL, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.rows.groups import NO_GROUP

MOST_SAMPLED = 1000  # every triple is tested
_ROUNDING = 2e-9


@dataclass
class _Tally:
    checked: int = 0
    violations: int = 0
    witness: tuple[int, ...] = (NULL, NULL, NULL)
    excess: float = math.nan

    def add(
        self, excess: np.ndarray, checked: np.ndarray, broken: np.ndarray, rows: np.ndarray, via: int | None = None
    ) -> None:
        checked = checked & ~np.isnan(excess)
        broken = broken & checked
        self.checked += int(checked.sum())
        self.violations += int(broken.sum())
        if broken.any() and not excess[broken].max() <= self.excess:
            a, b = divmod(int(np.where(broken, excess, -np.inf).argmax()), len(rows))
            self.witness = (rows[a], rows[b], NULL) if via is None else (rows[a], rows[via], rows[b])
            self.excess = float(excess[a, b])


def _check_metric(problem: Problem, sample: int, seed: int) -> Iterator[Batch]:
    comparison, groups = problem.comparison, problem.groups.left
    rows = np.flatnonzero(comparison.left.usable & (groups != NO_GROUP))
    rows = np.sort(np.random.default_rng(seed).choice(rows, min(sample, len(rows)), replace=False))
    size = len(rows)
    # Each order of each pair is computed, since symmetry is under test.
    d = comparison.distances(np.repeat(rows, size), np.tile(rows, size)).reshape(size, size)
    d[groups[rows, None] != groups[rows]] = np.nan
    first_with: dict[Hashable, int] = {}
    copies = np.array([first_with.setdefault(comparison.left.content(row), row) for row in rows.tolist()])
    equal, upper = copies[:, None] == copies, np.triu(np.ones((size, size), bool), 1)
    floor = 1e-12 if problem.options.measure.high < math.inf else 0.0

    tallies = {axiom: _Tally() for axiom in ("non_negativity", "symmetry", "identity", "triangle")}
    with np.errstate(invalid="ignore"):
        lowest = np.minimum(d, d.T)
        tallies["non_negativity"].add(-lowest, upper | np.eye(size, dtype=bool), lowest < -floor, rows)
        tallies["symmetry"].add(abs(d - d.T), upper, abs(d - d.T) > _ROUNDING * abs(d) + floor, rows)
        tallies["identity"].add(abs(d), upper | np.eye(size, dtype=bool), equal != (abs(d) <= floor), rows)
        for via in range(size):
            problem.workers.checkpoint()
            ends = upper.copy()
            ends[via], ends[:, via] = False, False
            excess = d - d[:, via, None] - d[via]
            tallies["triangle"].add(excess, ends, excess > _ROUNDING * abs(d) + 3 * floor, rows, via)
    found = tallies.values()
    yield (
        pa.array(tallies),
        np.array([each.checked for each in found]),
        np.array([each.violations for each in found]),
        *np.array([each.witness for each in found]).T,
        np.array([each.excess for each in found]),
    )


def _read_sample(name: str, value: object, options: Options) -> int:
    if (sample := whole_number(name, value)) > MOST_SAMPLED:
        raise ProxsqlError(f"sample is {sample:,}; every triple is tested, so its limit is {MOST_SAMPLED:,}")
    return sample


CHECK_METRIC = Operation(
    "check_metric",
    _check_metric,
    {"axiom": pa.string(), "checked": pa.int64(), "violations": pa.int64()}
    | dict.fromkeys(("a_id", "b_id", "c_id"), Taken.LEFT_ID)
    | {"excess": pa.float64()},
    {"sample": Argument(_read_sample, 200), "seed": Argument(lambda name, value, _: whole_number(name, value, 0), 0)},
)
