"""Turning an attribute's values into floats whose difference, over a `span` and capped at 1, is Gower's.

A coder is made from the right table, and the rows compared with that table then go through the same one.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_text
from proxsql.columns.labels import NO_LABEL, refuse_infinite, without_blanks
from proxsql.columns.spelling import fold, merge_spellings
from proxsql.columns.words import Levels, as_text
from proxsql.encodings.gower import numbers, states
from proxsql.encodings.gower.attribute import BINARY, EMPTY, NUMBERS, Attribute
from proxsql.encodings.gower.doubts import compare_exactly
from proxsql.encodings.vocabulary import Vocabulary
from proxsql.errors import ProxsqlError
from proxsql.maths.gower import ABSENT

_VALUES_REMEMBERED = 4096


class Coder(ABC):
    span = 1.0

    def __init__(self, attribute: Attribute) -> None:
        self.attribute = attribute
        self._remembered: dict[Any, float] = {}

    def learn(self, column: pa.Array) -> np.ndarray:
        """Encode the right table's column. A coder changes only here."""
        return self.encode(column)

    @abstractmethod
    def encode(self, column: pa.Array) -> np.ndarray:
        """A float for each row; NaN if it is missing."""

    def one(self, value: Any) -> float:
        """`encode` for one Python value. Arrow's fixed costs would be most of a lookup, so answers are remembered."""
        key = (type(value), value)
        if (code := self._remembered.get(key)) is None:
            code = float(self.encode(pa.array([value], from_pandas=True))[0])
            if len(self._remembered) < _VALUES_REMEMBERED:
                self._remembered[key] = code
        return code


class _Numeric(Coder):
    def __init__(self, attribute: Attribute) -> None:
        super().__init__(attribute)
        self._scale = numbers.Scale.of(attribute)
        self.span = self._scale.span
        self._is_as_given = (attribute.kind, attribute.quantity, *self._scale[:2]) == ("numeric", "number", 0, 0)

    def encode(self, column: pa.Array) -> np.ndarray:
        found, fitted = numbers.read(column, logarithm=self.attribute.kind == "log_ratio"), self.attribute.quantity
        if found.quantity not in (None, fitted) and found.extent().quantity:
            raise ProxsqlError(f"the model was fitted on values of the sort {fitted!r}, not {found.quantity!r}")
        return self._scale(found)

    def one(self, value: Any) -> float:
        if self._is_as_given and isinstance(value, int | float) and abs(value) < numbers.LARGEST_ENCODED:
            return float(value)
        return super().one(value)


class _Ordinal(Coder):
    def __init__(self, attribute: Attribute) -> None:
        super().__init__(attribute)
        self._levels, self.span = Levels(attribute.values), max(len(attribute.values) - 1, 1)
        self._by_label: dict[str, list[Any]] = {}
        for level in attribute.values:
            self._by_label.setdefault(fold(as_text(level)), []).append(level)

    def encode(self, column: pa.Array) -> np.ndarray:
        return states.translate(*states.distinct(column), self._rank)

    def _rank(self, value: Any) -> int:
        alike = self._by_label.get(fold(value), []) if isinstance(value, str) else []
        return self._levels.rank(alike[0] if len(alike) == 1 else value)


class _Binary(Coder):
    """The first state is 1. A fit that saw one state leaves the other to the rows."""

    def __init__(self, attribute: Attribute) -> None:
        super().__init__(attribute)
        self._met: list[Any] = []

    def learn(self, column: pa.Array) -> np.ndarray:
        values, places = states.distinct(column)
        self._met = states.binary_states(self.attribute, values)
        return self._encoded(values, places)

    def encode(self, column: pa.Array) -> np.ndarray:
        return self._encoded(*states.distinct(column))

    def _encoded(self, values: list[Any], places: np.ndarray) -> np.ndarray:
        possible = states.binary_states(self.attribute, [*self._met, *values])
        first = [states.state_of(state) for state in (self._met or possible)[:1]]
        other = ABSENT if self.attribute.kind == "asymmetric" else 0.0
        return states.translate(values, places, lambda value: 1.0 if [states.state_of(value)] == first else other)


class _Labels(Coder):
    """Labels that the right table lacks are numbered on from its own."""

    def learn(self, column: pa.Array) -> np.ndarray:
        column = without_blanks(column)
        refuse_infinite(column)
        self._folds = self.attribute.kind == "nominal" and is_text(column.type) and column.null_count < len(column)
        self._values, codes = Vocabulary.of(column, "labels")
        if not self._folds:
            return _as_floats(codes)
        self._label_of_value, labels = self._merged(self._values.labels)
        self._labels = Vocabulary(labels, "labels")
        return np.append(_as_floats(self._label_of_value), np.nan)[codes]

    def encode(self, column: pa.Array) -> np.ndarray:
        column = without_blanks(column)
        refuse_infinite(column)
        if not (self._folds and is_text(column.type)):
            return _as_floats(self._values.numbers(column))
        own, codes = Vocabulary.of(column, "labels")
        places, labels = self._merged(own.labels)
        numbers = np.append(self._labels.numbers(labels), NO_LABEL)[places]
        respelt = (numbers < len(self._labels)) & (self._values.numbers(own.labels) >= len(self._values))
        if respelt.any():  # their case may be meaningful beside the known spellings
            known = self._values.labels.filter(np.isin(self._label_of_value, numbers[respelt]))
            self._merged(pa.concat_arrays([known, own.labels.filter(respelt).cast(known.type)]))
        return np.append(_as_floats(numbers), np.nan)[codes]

    def _merged(self, spellings: pa.Array) -> tuple[np.ndarray, pa.Array]:
        return merge_spellings(spellings, compare_exactly(self.attribute.name))


def _as_floats(codes: np.ndarray) -> np.ndarray:
    return np.where(codes == NO_LABEL, np.nan, codes)


class _Empty(Coder):
    """The right table may have no value either, so a left row's could not be compared anyway."""

    def learn(self, column: pa.Array) -> np.ndarray:
        if count_values(self.attribute, column):
            raise ProxsqlError(
                f"it had no value when the model was fitted, so there is no kind or range for {example(column)}; "
                "fit on rows that have some, or leave it out"
            )
        return self.encode(column)

    def encode(self, column: pa.Array) -> np.ndarray:
        return np.full(len(column), np.nan)


def count_values(attribute: Attribute, column: pa.Array) -> int:
    """The rows that are not missing. A place needs both its columns."""
    columns = column.flatten() if len(attribute.coordinates) == 2 else [column]
    gaps = [without_blanks(each).is_null(nan_is_null=True).to_numpy(zero_copy_only=False) for each in columns]
    return len(column) - int(np.count_nonzero(np.logical_or.reduce(gaps)))


def coder_of(attribute: Attribute) -> Coder:
    kinds = dict.fromkeys(NUMBERS, _Numeric) | dict.fromkeys(BINARY, _Binary) | {"ordinal": _Ordinal, EMPTY: _Empty}
    return kinds.get(attribute.kind, _Labels)(attribute)
