"""Tracing a measure's step and finish, with weights, skipping and the checks that send a pair to the slow path."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from proxsql.compiler.simd.flow import Flow, Integer, Variable
from proxsql.compiler.simd.lanes import Lanes, maximum, minimum, multiply_add, where
from proxsql.maths.model import LARGEST, Domain, Fold, Measure, Ratio, evaluate, keywords, terms


def for_each_case(flow: Flow, fold: Fold, p: Lanes, emit: Callable[[Fold], None]) -> None:
    """Emit code for each fold that the exponent can select."""
    with flow.block() as leave_if:
        for special, case in fold.cases.items():
            chosen = (p == special).lane()
            with flow.builder.if_then(chosen):
                emit(case)
            leave_if(chosen)
        emit(fold)


def outside(domain: Domain, x: Lanes) -> Lanes:
    """Which lanes hold a value that the domain forbids; NaN is not one."""
    beyond = (x < domain.low) | (x > domain.high)
    return beyond | (np.floor(x) < x) if domain.whole else beyond


def bounded(measure: Measure, result: Any, similarity: Integer | None = None) -> Lanes:
    """The distance, or the similarity if asked for, inside the measure's range."""
    low: Any = measure.low
    high: Any = measure.high
    if isinstance(result, Ratio):
        part = result.unlike
        if similarity is not None:
            asked = similarity.as_float() > 0
            part = where(asked, result.alike, part)
            low, high = where(asked, 1 - high, low), where(asked, 1 - low, high)
        result = part / result.whole
    elif measure.has_similarity and similarity is not None:
        return where(similarity.as_float() > 0, 1 - bounded(measure, result), bounded(measure, result))
    return minimum(maximum(result, low), high) if measure.high < math.inf else result


@dataclass(frozen=True)
class Folder:
    """Emits one fold. Its running values are the step's sums, then the weight compared if positions may be skipped."""

    flow: Flow
    fold: Fold
    p: Lanes
    skipping: bool

    @property
    def needs_c(self) -> bool:
        return "c" in keywords(self.fold.step)

    def start(self, count: int) -> list[Variable]:
        zero = self.flow.constant(0.0, count)
        sums = len(terms(self.fold, zero, zero, p=self.p, c=zero)) * (1 + self.fold.gathers)
        return [Variable(zero) for _ in range(sums + self.skipping)]

    def add(
        self, running: list[Variable], x: Lanes, y: Lanes, w: Lanes | None, c: Lanes | None, mask: Lanes | None = None
    ) -> None:
        new = list(terms(self.fold, x, y, p=self.p, c=c))
        if self.fold.gathers:
            new = [variable.get() for variable in running[len(new) : 2 * len(new)]] + new
        if self.skipping:
            known = ~(x.unordered(y))
            mask = known if mask is None else mask & known
            new.append(self.flow.constant(1.0))
        for position, (variable, term) in enumerate(zip(running, new, strict=True)):
            old = variable.get()
            if self.fold.gathers and position < len(new) - self.skipping:
                value = term
            elif self.combine(position) is maximum:
                value = maximum(old, term if w is None else where(w > 0, term, 0.0))
            elif w is not None:
                value = multiply_add(w, term, old)
            else:
                value = multiply_add(term.factors[0], term.factors[1], old) if term.factors else old + term
            variable.set(value if mask is None else where(mask, value, old))

    def combine(self, position: int) -> Any:
        return maximum if self.fold.largest and position == 0 else np.add

    def finish(
        self, measure: Measure, values: list[Lanes], total: Lanes, floor: Lanes, similarity: Integer | None = None
    ) -> Lanes:
        """The answer, or NaN where it is undefined or its sums cannot be trusted."""
        sums, compared = (values[:-1], values[-1]) if self.skipping else (values, total)
        guarded = self.fold.guarded(*sums) if self.fold.guarded else ()
        tests = [abs(value) <= LARGEST for value in (*sums, *guarded)] + [value >= floor for value in guarded]
        if self.skipping:
            tests.append((compared > 0) | (total == 0))
            if self.fold.plain_sum:
                scale = where(compared == total, 1.0, total / compared)
                sums = [value * scale for value in sums]
                tests.append(abs(sums[0]) <= LARGEST)
        result = bounded(measure, evaluate(self.fold.finish, *sums, p=self.p, total=compared), similarity)
        for test in tests[1:]:
            tests[0] = tests[0] & test
        return where(tests[0], result, math.nan)
