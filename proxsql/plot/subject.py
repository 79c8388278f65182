"""What a chart is about: a table function's problem, its rows' names, and the notes that go under its title."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import altair as alt
import numpy as np
import pyarrow as pa

from proxsql.engines.frames.call import Call
from proxsql.errors import ProxsqlError, blame
from proxsql.operations.problem import Problem
from proxsql.search.all_pairs import Matrices

MISSING = "(missing)"


def as_text(value: object) -> str:
    """One line of text. Control characters cannot be written in SVG."""
    line = " ".join("".join(" " if each < " " else each for each in str(value)).split())
    return MISSING if value is None or value != value or not line else line


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


@dataclass
class Subject:
    problem: Problem  # in order of id; its label is the column to colour by
    names: list[pa.Array]  # for each table, the labels or else the ids
    color_title: str | None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def matrices(self) -> Matrices:
        return Matrices(self.problem.comparison, self.problem.workers)

    @property
    def measure(self) -> str:
        return self.problem.options.measure.name

    def name(self, row: int, table: int = 0) -> str:
        return as_text(self.names[table][int(row)].as_py())

    def group_name(self, rows: np.ndarray) -> str:
        name = self.name(rows[0])
        return name if len(rows) == 1 else f"{clipped(name, 24)} and {len(rows) - 1:,} more"

    def note_left_out(self, shown: np.ndarray) -> None:
        absent = np.setdiff1d(np.arange(len(self.problem.left)), shown)
        if len(absent):
            examples = ", ".join(clipped(self.name(row), 20) for row in absent[:3]) + ", …" * (len(absent) > 3)
            self.notes.append(f"Left out {counted(len(absent))} with no distances: {examples}")

    def title(self, text: str) -> alt.TitleParams:
        return alt.TitleParams(text, subtitle=self.notes, anchor="start", subtitleColor="#555", offset=12)


@contextmanager
def read(
    function: str,
    data: Any,
    other: Any,
    options: Mapping[str, Any],
    label: str | None,
    color: Any = None,
    *,
    whole_table: bool = True,
) -> Iterator[Subject]:
    """Read a chart's arguments. Errors raised inside name `function`."""
    with blame(function):
        keys = options.get("partition_by")
        if whole_table and keys is not None:
            raise ProxsqlError("it compares every row with every other; filter to one partition, or give it as color")
        if not isinstance(label, str | int | None):
            raise ProxsqlError(f"label is a {type(label).__name__}; give the name of one column")
        if label is not None:
            # No chart partitions, so the label travels as a key: it is read with the rows, and kept out of `on`.
            given = [] if keys is None else [keys] if isinstance(keys, str | int) else list(keys)
            keys = list(dict.fromkeys([label, *given]))
        call = Call(function, data, other, {**options, "partition_by": keys}, color)
        problem = call.problem().by_id()
        names = [
            table.ids if label is None or table.partition is None else table.partition.field(0)
            for table in problem.tables
        ]
        # Without `order`, an operation's row numbers are these tables' and not the input's.
        left, *others = (replace(table, partition=None, order=None) for table in problem.tables)
        problem = replace(problem, left=left, other=others[0] if others else None)
        try:
            yield Subject(problem, names, as_text(call.left.label) if isinstance(call.left.label, str) else None)
        finally:
            problem.options.measure.check()  # a user's measure reports its failure afterwards
