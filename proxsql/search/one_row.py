"""What a strategy provides if it can search for a single dense row without any Python."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.search.points import PointMap
from proxsql.search.strategy import Job, Limit, Strategy


class OneRow(NamedTuple):
    kernel: int  # of the addresses of the search and the two records, then (first left slot, end, group)
    records: tuple[Record, Record]
    limit: Limit
    map: PointMap | None  # if the kernel reads a point, and not the row itself
    point: np.ndarray
    longest: float  # of the right points
    from_rows: int = 0  # it leaves out the groups that have fewer slots


class OneRowStrategy(Strategy):
    @abstractmethod
    def one_row(self, job: Job) -> OneRow:
        """For one thread's use, with a job of one left row whose values will change."""
