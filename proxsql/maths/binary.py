"""Binary and set measures: formulas over the counts q (both), r (only a), s (only b) and t (neither).

Each formula treats r and s alike down to the last bit, because a self-join scores a pair in one order only.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from proxsql.maths.model import Domain, Fold, Maths, Measure, Ratio, dissimilarity, similarity
from proxsql.maths.registry import declare

ZERO_OR_ONE = Domain(0.0, 1.0, whole=True, complaint="is not 0 or 1")


def over_counts(formula: Maths) -> Fold:
    return Fold(lambda x, y: (x * y, x * (1 - y), (1 - x) * y, (1 - x) * (1 - y)), formula)


def _binary(name: str, text: str, formula: Maths, *, empty_is_identical: bool = True, **facts: Any) -> Measure:
    def finish(q: Any, r: Any, s: Any, t: Any) -> Ratio:
        ratio = formula(q, r, s, t)
        return ratio.or_identical((ratio.whole == 0) & (q + r + s == 0)) if empty_is_identical else ratio

    usual = Measure(name, "binary", f"sim = {text}", over_counts(finish), high=1.0, domain=ZERO_OR_ONE)
    return declare(replace(replace(usual, has_similarity=True, weighted=True, count_bound=True), **facts))


def _ratio(alike: Any, unlike: Any) -> Ratio:
    return Ratio(alike, unlike, alike + unlike)


def _yule(q: Any, r: Any, s: Any, t: Any) -> Ratio:
    return dissimilarity(2 * (r * s), q * t + r * s).or_identical(r * s == 0)


def _kulczynski(q: Any, r: Any, s: Any, t: Any) -> Ratio:
    return similarity(q * ((q + r) + (q + s)), 2 * ((q + r) * (q + s)))


def _phi(q: Any, r: Any, s: Any, t: Any) -> Ratio:
    return similarity(q * t - r * s, np.sqrt(((q + r) * (t + s)) * ((q + s) * (t + r))))


_JACCARD = _binary("jaccard", "q/(q+r+s)", lambda q, r, s, t: _ratio(q, r + s), metric=True, additive=1)
_binary("matching", "(q+t)/(q+r+s+t)", lambda q, r, s, t: _ratio(q + t, r + s), metric=True, additive=1)
_DICE = _binary("dice", "2q/(2q+r+s)", lambda q, r, s, t: _ratio(2 * q, r + s), additive=1)
_binary("rogerstanimoto", "(q+t)/(q+t+2(r+s))", lambda q, r, s, t: _ratio(q + t, 2 * (r + s)), metric=True)
_binary("russellrao", "q/(q+r+s+t)", lambda q, r, s, t: _ratio(q, r + s + t), zero_on_copy=False, count_bound=False)
_binary("sokalsneath", "q/(q+2(r+s))", lambda q, r, s, t: _ratio(q, 2 * (r + s)), metric=True)
_binary("yule", "(qt−rs)/(qt+rs)", _yule, high=2.0, count_bound=False)
_OCHIAI = _binary("ochiai", "q/√((q+r)(q+s))", lambda q, r, s, t: similarity(q, np.sqrt((q + r) * (q + s))))
_SIMPSON = _binary("simpson", "q/min(q+r, q+s)", lambda q, r, s, t: _ratio(q, np.minimum(r, s)), count_bound=False)
_binary("braunblanquet", "q/max(q+r, q+s)", lambda q, r, s, t: _ratio(q, np.maximum(r, s)), metric=True)
_binary("kulczynski", "(q/(q+r) + q/(q+s))/2", _kulczynski)
_binary("phi", "(qt−rs)/√((q+r)(q+s)(t+r)(t+s))", _phi, high=2.0, empty_is_identical=False, count_bound=False)
_binary(
    "hamann",
    "(q+t−r−s)/(q+r+s+t)",
    lambda q, r, s, t: dissimilarity(2 * (r + s), q + t + (r + s)),
    high=2.0,
    metric=True,
)
_binary(
    "faith",
    "(q+t/2)/(q+r+s+t)",
    lambda q, r, s, t: _ratio(q + t / 2, r + s + t / 2),
    zero_on_copy=False,
    count_bound=False,
)


def _on_sets(name: str, text: str, twin: Measure) -> None:
    fold = twin.maths
    assert isinstance(fold, Fold)
    declare(
        replace(
            twin,
            name=name,
            family="set",
            formula=f"sim = {text}",
            weighted=False,
            additive=0,
            from_dot=lambda shared, a, b: fold.finish(shared, a - shared, b - shared, 0.0),
        )
    )


_on_sets("set_jaccard", "|A∩B|/|A∪B|", _JACCARD)
_on_sets("set_dice", "2|A∩B|/(|A|+|B|)", _DICE)
_on_sets("set_overlap", "|A∩B|/min(|A|, |B|)", _SIMPSON)
_on_sets("set_cosine", "|A∩B|/√(|A||B|)", _OCHIAI)
