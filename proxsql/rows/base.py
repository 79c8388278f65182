"""What every layout of rows has, in Python and as compiled code sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numba import types

from proxsql.compiler.addresses import Record, layout, view
from proxsql.compiler.jit import entry_point, inline
from proxsql.maths.model import Measure
from proxsql.rows.slow_path import TRAITS

# `stride` is the bytes of one row's values or, for rows with `offsets`, of one value. `single`: values are float32.
SIDE = layout("usable values stride single ready ready_stride sizes offsets keys")
# `distance` and `overlap` are the layout's functions of (scorer, left row, right row); `pair` is the measure's.
SCORER = layout(
    "distance overlap pair width w c skip flip min_compared",
    "p floor absent",
    traits=TRAITS,
    left=SIDE,
    right=SIDE,
)
AT_TRAITS = SCORER.fields["traits"][1]  # type: ignore[index]

# The bits of an overlap. Above them is the number of attributes that the two rows compare.
RIGHT_COVERS, LEFT_COVERS, COUNT_SHIFT = 1, 2, 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(ABC):
    """One table's encoded rows. A subclass is a layout, and brings the compiled distance between two of its rows."""

    usable: np.ndarray  # False where every distance from the row is undefined
    values: np.ndarray
    width: int  # positions, bits or distinct keys
    gaps: bool = False  # a usable row has a missing value
    magnitudes: tuple[float, float] = (1.0, 1.0)  # the smallest and largest value other than 0
    vocabulary: Any = None  # how its labels were numbered, which rows encoded `like` these follow
    prepared: np.ndarray | None = None  # the values after the measure's `prepare`
    sizes: np.ndarray | None = None  # each row's count of ones
    offsets: np.ndarray | None = None  # where each row starts in `keys` and `values`, if lengths differ
    keys: np.ndarray | None = None

    has_slow_path: ClassVar[bool] = False  # its distance hands unusual pairs to rows/slow_path.py

    def __len__(self) -> int:
        return len(self.usable)

    @property
    def ready(self) -> np.ndarray:
        return self.values if self.prepared is None else self.prepared

    @abstractmethod
    def kernels(self, right: Any, measure: Measure, weighted: bool) -> dict[str, Any]:
        """The fields of a scorer that compare these rows with `right`: `distance`, and what that needs."""

    def overlap_kernel(self) -> int:
        """The address of the function that gives two rows' `overlap_of`; 0 for a layout that has no gaps."""
        return 0

    def record(self) -> Record:
        return Record(
            SIDE,
            usable=self.usable,
            values=self.values,
            stride=_stride(self.values),
            single=self.values.dtype == np.float32,
            ready=self.ready,
            ready_stride=_stride(self.ready),
            sizes=self.sizes,
            offsets=self.offsets,
            keys=self.keys,
        )

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows, in the given order."""
        entries, offsets = rows, None
        if self.offsets is not None:
            lengths = self.offsets[rows + 1] - self.offsets[rows]
            offsets = np.append(0, np.cumsum(lengths))
            entries = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        values, prepared, keys = (
            each[entries] if each is not None and len(each) else each
            for each in (self.values, self.prepared, self.keys)
        )
        sizes = None if self.sizes is None else self.sizes[rows]
        parts: dict[str, Any] = {"values": values, "prepared": prepared, "keys": keys, "sizes": sizes}
        return replace(self, usable=self.usable[rows], offsets=offsets, **parts)

    def content(self, row: int) -> Hashable:
        """A value that is the same for equal rows."""
        entries = row if self.offsets is None else slice(self.offsets[row], self.offsets[row + 1])
        values = tuple(None if value != value else value for value in self.values[entries].tolist())
        return values if self.keys is None else (self.keys[entries].tobytes(), values)


def _stride(values: np.ndarray) -> int:
    return values.itemsize * (values.shape[1] if values.ndim == 2 else len(values) > 0)


@cache
def of_two_rows(function: Callable[[int, int, int], Any], result: Any = types.float64) -> int:
    """The address of a layout's function of (scorer, left row, right row)."""
    return entry_point((function.__module__, function.__name__), result(*[types.int64] * 3), lambda: function)


@inline
def overlap_of(shared: float, left_known: float, right_known: float, count: int) -> int:
    """The rule on gaps: a row covers another if it has at least half of the other's known attributes, by weight."""
    twice = 2 * shared * (1 + 1e-12)
    return (twice >= left_known) * RIGHT_COVERS + (twice >= right_known) * LEFT_COVERS + (count << COUNT_SHIFT)


@inline
def row_words(side: Any, row: int, part: int) -> np.ndarray:
    """A row's memory in any layout: part 0 is its keys, and part 1 its values."""
    if not side.offsets:
        return view(side.values + row * side.stride, np.uint32, part * side.stride // 4)
    ends = view(side.offsets + 8 * row, np.int64, 2)
    if part == 0:
        return view(side.keys + 4 * ends[0], np.uint32, ends[1] - ends[0] if side.keys else 0)
    return view(side.values + side.stride * ends[0], np.uint32, (ends[1] - ends[0]) * side.stride // 4)
