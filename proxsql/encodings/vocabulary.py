"""The numbers that one table gave its labels, which the rows compared with it then follow."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_text
from proxsql.columns.labels import NO_LABEL, codes

_LOOK_UP_FROM = 32  # with this many times more labels than values, hashing the labels again would cost the most


@dataclass(frozen=True, eq=False)
class Vocabulary:
    labels: pa.Array  # distinct, in the order of their numbers
    what: str  # for messages

    @staticmethod
    def of(values: pa.Array, what: str, *, ordered: bool = False) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary and each value's number, or `NO_LABEL`. `ordered` numbers follow the labels' sort order."""
        (numbers,), count = codes([values], what, ordered=ordered)
        examples = np.empty(count + 1, np.int64)
        examples[numbers] = np.arange(len(numbers))
        return Vocabulary(values.take(examples[:count]), what), numbers

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _listed(self) -> list[Any]:
        return self.labels.to_pylist()

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self._listed)} | {None: NO_LABEL}

    def _are_few(self, values: pa.Array) -> bool:
        """Whether to look the values up one by one; Python compares these types as Arrow does."""
        kinds = (values.type, self.labels.type)
        is_plain = all(map(is_text, kinds)) or all(map(pa.types.is_integer, kinds))
        return is_plain and len(values) * _LOOK_UP_FROM <= len(self)

    def numbers(self, values: pa.Array) -> np.ndarray:
        """Each value's number. Labels that it has not seen are numbered on from its own."""
        if self._are_few(values):
            known, unseen = self._numbers, dict[Any, int]()
            listed = values.to_pylist()
            found = [
                known[each] if each in known else unseen.setdefault(each, len(self) + len(unseen)) for each in listed
            ]
            return np.array(found, np.int64)
        (own, asked), count = codes([self.labels, values], self.what)
        numbers = np.append(np.arange(count) + (len(self) - 1 - own.max(initial=-1)), NO_LABEL)
        numbers[own] = np.arange(len(self))
        return numbers[asked]

    def places(self, labels: pa.Array) -> np.ndarray:
        """If it is `ordered`: 2n + 1 for its nth label, and 2n for an unseen one that sorts just before that."""
        if self._are_few(labels):
            own = self._listed
            return np.array(
                [2 * bisect_left(own, each) + (each in self._numbers) for each in labels.to_pylist()], np.int64
            )
        (ranks, asked), _ = codes([self.labels, labels], self.what, ordered=True)
        before = np.searchsorted(ranks, asked)
        return 2 * before + (np.append(ranks, NO_LABEL)[before] == asked)
