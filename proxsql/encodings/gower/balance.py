"""Weights of 1 ÷ each attribute's mean difference, under which every attribute adds as much to an average pair."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.columns.spelling import fold
from proxsql.encodings.gower import states
from proxsql.encodings.gower.attribute import BINARY, EMPTY, LABELS, NUMBERS, PARTS, Attribute
from proxsql.encodings.gower.coders import coder_of
from proxsql.encodings.gower.columns import Tables
from proxsql.encodings.gower.numbers import Scale
from proxsql.encodings.gower.parts import encode_part, encoding_for, span_of
from proxsql.runtime.workers import Workers

_STEPS = 1 << 18
_SAMPLE = 512  # distinct texts, sets or places, all of whose pairs are compared


@dataclass(frozen=True)
class _Tally:
    """The rows that have each key from 0 to 1. Too many keys are rounded to `_STEPS`, however the rows were split."""

    keys: np.ndarray
    counts: np.ndarray
    rounded: bool

    @staticmethod
    def of(keys: np.ndarray, counts: np.ndarray, rounded: bool = False) -> "_Tally":
        distinct, places = np.unique(_rounded(keys) if rounded else keys, return_inverse=True)
        tally = _Tally(distinct, np.bincount(places, counts, len(distinct)), rounded)
        return tally if rounded or len(distinct) <= _STEPS else _Tally.of(tally.keys, tally.counts, True)

    def __add__(self, other: "_Tally") -> "_Tally":
        keys, counts = np.concatenate([self.keys, other.keys]), np.concatenate([self.counts, other.counts])
        return _Tally.of(keys, counts, self.rounded or other.rounded)

    def sample(self) -> "_Tally":
        """The keys at even steps through the rows, so that a common value counts as often as it should."""
        if len(self.keys) <= _SAMPLE:
            return self
        steps = (np.arange(_SAMPLE) + 0.5) * self.counts.sum() / _SAMPLE
        return _Tally.of(self.keys[np.searchsorted(np.cumsum(self.counts), steps)], np.ones(_SAMPLE), self.rounded)


def _rounded(keys: np.ndarray) -> np.ndarray:
    return np.rint(keys * _STEPS) / _STEPS


def _hashed(values: Sequence[Any]) -> np.ndarray:
    """Keys for values that have no order, the same in every process. The number 1 is one value in every type."""
    plain = [int(each) if isinstance(each, float) and each.is_integer() else each for each in values]
    digests = b"".join(blake2b(repr(each).encode(), digest_size=8).digest() for each in plain)
    return np.frombuffer(digests, "<u8") / 2.0**64


def _distinct_parts(attribute: Attribute, column: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The values that are not missing, as Python values, and the rows of each. Spellings are left apart."""
    column = whole(column)
    known = ~np.isnan(encode_part(attribute, 0, column, Workers())[1])
    values = column.filter(known).to_pylist()
    texts = list(map(repr, values))
    counts, examples = Counter(texts), dict(zip(texts, values, strict=True))
    return list(examples.values()), np.array(list(counts.values()))


def _tally(attribute: Attribute, column: pa.Array) -> _Tally:
    if attribute.kind in PARTS:
        values, counts = _distinct_parts(attribute, column)
        return _Tally.of(_hashed(values), counts)
    if attribute.kind in LABELS:
        values, places = states.distinct(column)
        folds = attribute.kind == "nominal"
        labels = [fold(each) if folds and isinstance(each, str) else each for each in values]
        return _Tally.of(_hashed(labels), np.bincount(places + 1, minlength=len(values) + 1)[1:])
    coder = coder_of(attribute)
    codes = coder.learn(column)
    codes = codes[~np.isnan(codes)]
    lowest = Scale.of(attribute).lowest if attribute.kind in NUMBERS else attribute.kind == "ordinal"
    return _Tally.of(np.clip((codes - lowest) / coder.span, 0, 1), np.ones(len(codes)))


@dataclass(frozen=True)
class _Values:
    """The values behind some keys."""

    rows: Counter[tuple[float, str]]
    values: dict[str, Any]

    def __add__(self, other: "_Values") -> "_Values":
        return _Values(self.rows + other.rows, self.values | other.values)

    def commonest(self) -> list[Any]:
        """One value for each key, in the keys' order."""
        by_key = dict(sorted(self.rows, key=lambda entry: (entry[0], self.rows[entry], entry[1])))
        return [self.values[text] for text in by_key.values()]


def _values_in(samples: dict[str, _Tally], attribute: Attribute, column: pa.Array) -> _Values:
    sample, (values, counts) = samples[attribute.name], _distinct_parts(attribute, column)
    keys = _rounded(_hashed(values)) if sample.rounded else _hashed(values)
    chosen = np.flatnonzero(np.isin(keys, sample.keys))
    rows = Counter({(keys[at], repr(values[at])): counts[at] for at in chosen})
    return _Values(rows, {repr(values[at]): values[at] for at in chosen})


def _sum_between_parts(attribute: Attribute, values: list[Any], counts: np.ndarray) -> float:
    comparison = encoding_for(attribute).comparison_of([pa.array(values)], Workers())
    first, second = np.triu_indices(len(values), 1)
    differences = np.minimum(comparison.distances(first, second) / span_of(attribute), 1)
    return float((differences * counts[first] * counts[second]).sum())


def _mean_difference(attribute: Attribute, tally: _Tally, values: _Values | None) -> float:
    """Over the pairs of different rows that compare the attribute; 0 if there is none."""
    counts, rows = tally.counts, tally.counts.sum()
    pairs, alike = rows * (rows - 1) / 2, counts * (counts - 1) / 2
    if len(counts) < 2:
        return 0.0
    if values is not None:
        return _sum_between_parts(attribute, values.commonest(), counts) / pairs
    if attribute.kind in (*LABELS, *BINARY):
        return (pairs - alike.sum()) / (pairs - alike[0] * (attribute.kind == "asymmetric"))
    below = np.cumsum(counts)[:-1]
    return (np.diff(tally.keys) * below * (rows - below)).sum() / pairs


def balanced(attributes: Sequence[Attribute], tables: Tables) -> list[Attribute]:
    """An attribute that never differs keeps the weight 1."""
    tallies = tables.summed([each for each in attributes if each.kind != EMPTY], _tally)
    parts = [each for each in attributes if each.kind in PARTS]
    samples = {each.name: tallies[each.name].sample() for each in parts}
    values, weighed = tables.summed(parts, partial(_values_in, samples)), []
    for each in attributes:
        tally = samples.get(each.name) or tallies.get(each.name)
        mean = _mean_difference(each, tally, values.get(each.name)) if tally else 0.0
        weighed.append(replace(each, weight=float(1 / mean) if mean > 1e-300 else 1.0))
    return weighed
