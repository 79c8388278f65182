"""Ways to cut rows into cells and deal the cells to tasks, so that any two cells meet in exactly one task."""

import math
from dataclasses import dataclass
from itertools import count


@dataclass(frozen=True)
class Grid:
    """For two tables: a cell is a block, and a task is a left block with a right one."""

    left: int
    right: int

    @property
    def tasks(self) -> int:
        return self.left * self.right

    def cells(self, side: int) -> int:
        return self.right if side else self.left

    def tasks_of(self, side: int, cell: int) -> list[int]:
        return list(range(cell, self.tasks, self.right) if side else range(cell * self.right, (cell + 1) * self.right))


@dataclass(frozen=True)
class Plane:
    """For a self-join: cells are the points of an affine plane of prime order, and tasks are its lines.

    Each task is then a self-join, which compares a pair once for both its rows; a grid would do so twice.
    """

    order: int

    @property
    def tasks(self) -> int:
        return self.order * (self.order + 1)

    def cells(self, side: int) -> int:
        return self.order**2

    def tasks_of(self, side: int, cell: int) -> list[int]:
        order, (x, y) = self.order, divmod(cell, self.order)
        return [*(slope * order + (y + slope * x) % order for slope in range(order)), order * order + x]


Layout = Grid | Plane


def layout_for(counts: list[int], block_rows: int) -> Layout:
    """The fewest tasks that hold about `block_rows` rows or fewer of each table."""
    blocks = [max(-(-rows // block_rows), 1) for rows in counts]
    if len(blocks) == 2 or blocks == [1]:
        return Grid(blocks[0], blocks[-1])
    return Plane(next(n for n in count(blocks[0]) if all(n % factor for factor in range(2, math.isqrt(n) + 1))))
