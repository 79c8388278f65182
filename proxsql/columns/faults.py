"""The words for the faults that kernels and checks find."""

import math
from enum import IntEnum

from proxsql.errors import ProxsqlError
from proxsql.maths import registry
from proxsql.maths.model import Measure


class Fault(IntEnum):
    MEMORY = 0  # what a compiled function returns when it cannot allocate
    NONE = 1
    LENGTHS = 2
    WIDTH = 3
    VALUE = 4
    WEIGHT = 5
    WEIGHT_COUNT = 6
    COEFFICIENT = 7
    COEFFICIENT_COUNT = 8
    EXPONENT = 9
    MODE = 10
    INEXACT = 11
    MATRIX = 12


def skips(missing: object) -> bool:
    """Read the `missing` option."""
    choice = "null" if missing is None else str(missing).strip().lower()
    if choice not in ("null", "skip"):
        raise ProxsqlError(f"missing is {missing!r}; use 'null' or 'skip'")
    return choice == "skip"


def refuse_weights(measure: Measure) -> ProxsqlError:
    remedy = "give weights in the Gower spec" if measure.name == "gower" else "leave w out"
    return ProxsqlError(f"{measure.name} has no weighted form here; {remedy}")


def _shown(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def fault_error(fault: Fault, measure: Measure, found: float = 0, expected: float = 0) -> Exception:
    value, count = _shown(found), _shown(expected)
    third = measure.coefficients.name if measure.coefficients else ""
    if fault == Fault.MEMORY:
        return MemoryError("there is not enough memory to compare these rows")
    if fault == Fault.VALUE and math.isfinite(found):
        twin = registry.find(f"set_{measure.name}") or registry.lookup("set_jaccard")
        remedy = f"; did you mean {twin.name}?" if measure.domain.whole else ""
        return ProxsqlError(f"value {value} {measure.domain.complaint}{remedy}")
    return ProxsqlError(
        {
            Fault.LENGTHS: f"unequal lengths {value} and {count}",
            Fault.WIDTH: f"expected {measure.domain.width} values in a row, got {value}",
            Fault.VALUE: f"value {value} is not finite; use NULL for a missing value",
            Fault.WEIGHT: f"weight {value} is not a finite number of 0 or more",
            Fault.WEIGHT_COUNT: f"got {value} weights for {count} positions",
            Fault.COEFFICIENT: f"value {value} cannot be in the {third}",
            Fault.COEFFICIENT_COUNT: f"got {value} values in the {third} for {count} positions",
            Fault.MATRIX: f"the {third} gives a negative square, so it cannot be one",
            Fault.EXPONENT: f"p is {value}; it must be above 0",
        }[fault]
    )
