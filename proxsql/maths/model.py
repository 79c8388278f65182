"""What a measure declares.

The maths is written with NumPy operators and ufuncs on single coordinates. The kernels trace it into SIMD code, and
`explain` runs it on arrays as it stands.
"""

import inspect
import math
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

Maths = Callable[..., Any]
DEFAULT_P = 2.0
LARGEST = sys.float_info.max
REJECTED = -math.inf  # a loop's answer when its coefficients turn out to be impossible


class Ratio(NamedTuple):
    """A similarity `alike / whole` with its distance `unlike / whole`.

    Each is one correctly rounded division. Taking one from the other would make 1 − 0.7 miss a radius of 0.3.
    """

    alike: Any
    unlike: Any
    whole: Any

    def or_identical(self, condition: Any) -> "Ratio":
        """Distance 0 where `condition` holds, for formulas that are 0/0 on two empty rows."""
        alike, unlike, whole = self
        return Ratio(np.where(condition, 1.0, alike), np.where(condition, 0.0, unlike), np.where(condition, 1.0, whole))


def similarity(alike: Any, whole: Any) -> Ratio:
    return Ratio(alike, whole - alike, whole)


def dissimilarity(unlike: Any, whole: Any) -> Ratio:
    return Ratio(whole - unlike, unlike, whole)


@dataclass(frozen=True)
class Fold:
    """A step over each coordinate, whose terms are summed, and a finish over the sums.

    Either may ask by keyword for `p` (the exponent). A step may ask for `c` (its coordinate's coefficient), and a
    finish for `total` (the weight compared).
    """

    step: Maths
    finish: Maths = lambda total_of_terms: total_of_terms
    largest: bool = False  # keep the largest term instead of the sum
    plain_sum: bool = False  # scaled up when positions are skipped
    guarded: Maths | None = None  # values that lose the answer if they underflow
    hides_nan: bool = False  # NaN or infinity in a coordinate may not reach the sums
    gathers: bool = False  # for rows of two: the finish gets both coordinates' terms, and not their sum
    cases: Mapping[float, "Fold"] = field(default_factory=dict)  # quicker folds for some values of p


@dataclass(frozen=True)
class Loop:
    """A Numba-compilable function `(a, b, c)` of two whole rows and the coefficients."""

    function: Maths
    gives_similarity: bool = False  # and not the distance, which would round a tiny similarity to 0


@dataclass(frozen=True)
class Quadratic:
    """A finish over (a − b)ᵀM(a − b), where M is the coefficients. Rows with gaps are left to `when_unsure`."""

    finish: Maths


@dataclass(frozen=True)
class Norm:
    """Declares that the distance grows with the p-norm between the embedded rows, so trees and shortlists apply."""

    p: float | None  # None: the caller's p
    reach: Maths = lambda dist: dist  # the norm that a distance corresponds to
    unit: bool = False  # rows are first scaled to length 1
    embed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # (rows, coefficients) -> points
    from_square: Maths | None = None  # the distance from the squared norm, where that is quicker for matrices


@dataclass(frozen=True)
class Domain:
    """The values that a coordinate may hold."""

    low: float = -LARGEST
    high: float = LARGEST
    whole: bool = False
    first_limit: float = LARGEST  # a bound on the first coordinate's magnitude
    width: int = 0  # the one length allowed, if any
    complaint: str = ""  # completes "value 3 ..."


@dataclass(frozen=True)
class Coefficients:
    """A third argument that scalar functions take and table functions fit from the covariance."""

    name: str
    square: bool
    fit: Callable[[np.ndarray], np.ndarray]


class Rescale(IntEnum):
    """Which change of scale the measure allows when its sums leave float64's range."""

    NEVER = 0
    DIFFERENCE = 1  # d(a, b) = m^degree · d((a − b)/m, 0)
    EACH_ROW = 2  # d(a, b) = (m·n)^degree · d(a/m, b/n)
    BOTH_ROWS = 3  # d(a, b) = d(a/m, b/m)


@dataclass(frozen=True, eq=False)
class Measure:
    """One measure: its names, its properties and its maths."""

    name: str
    family: str  # its kind of input, which names an encoding
    formula: str
    maths: Fold | Loop | Quadratic | Any  # a kind of input may have its own way to write maths
    aliases: tuple[str, ...] = ()
    low: float = 0.0
    high: float = math.inf
    has_similarity: bool = False
    metric: bool = False
    symmetric: bool = True
    zero_on_copy: bool = True
    zero_when_empty: bool = False  # two empty lists are at distance 0, and not undefined
    weighted: bool = False
    sparse: bool = False  # also takes maps of key to number
    takes_p: bool = False
    coefficients: Coefficients | None = None
    domain: Domain = Domain()
    prepare: Maths | None = None  # Numba-compilable (row, weights), in place, leaving NaN alone
    when_unsure: "Measure | None" = None  # slower maths for the slow path, where the usual maths gives NaN
    rescale: Rescale = Rescale.NEVER
    degree: int = 0
    norm: Norm | None = None
    from_dot: Maths | None = None  # the distance from (x·y, x·x, y·y); it must fall as x·y grows
    count_bound: bool = False  # rows whose counts of ones are further apart cannot be closer
    additive: int = 0  # the power of the distance (p, if it takes one) that is a sum over attributes; 0 if none is
    recipe: "Callable[[], Measure] | None" = None  # builds a user's measure again, in another process
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells such a process whether it already has

    @property
    def built_in(self) -> bool:
        return self.recipe is None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)


class Function(NamedTuple):
    """A scalar function as users call it."""

    name: str
    measure: Measure
    similarity: bool


@cache
def keywords(function: Maths) -> frozenset[str]:
    parameters = inspect.signature(function).parameters.values()
    return frozenset(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY)


def evaluate(function: Maths, *values: Any, **offered: Any) -> Any:
    """Call a step or finish with the keywords that it asks for."""
    return function(*values, **{name: offered[name] for name in keywords(function)})


def terms(fold: Fold, x: Any, y: Any, **offered: Any) -> tuple[Any, ...]:
    result = evaluate(fold.step, x, y, **offered)
    return result if type(result) is tuple else (result,)
