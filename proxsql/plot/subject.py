"""What a chart is about: a table function's problem, its rows' names, and the notes that go under its title."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import altair as alt
import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_period, printed
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.reading import Input
from proxsql.errors import ProxsqlError, blame
from proxsql.operations.problem import Problem
from proxsql.search.all_pairs import Matrices
from proxsql.tables.table import Table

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
    call: Call
    problem: Problem  # in order of id; its label is the column to colour by
    names: list[pa.Array]  # for each table, the labels or else the ids
    notes: list[str] = field(default_factory=list)

    @cached_property
    def matrices(self) -> Matrices:
        return Matrices(self.problem.comparison, self.problem.workers)

    @property
    def color_title(self) -> str | None:
        return as_text(self.call.left.label) if isinstance(self.call.left.label, str) else None

    @property
    def measure(self) -> str:
        return self.problem.options.measure.name

    def name(self, row: int, table: int = 0) -> str:
        value = self.names[table][int(row)].as_py()
        return as_text(", ".join(map(str, value.values())) if isinstance(value, dict) else value)

    def group_name(self, rows: np.ndarray) -> str:
        name = self.name(rows[0])
        return name if len(rows) == 1 else f"{clipped(name, 24)} and {len(rows) - 1:,} more"

    def note_left_out(self, shown: np.ndarray, reason: str = "no distances") -> None:
        absent = np.setdiff1d(np.arange(len(self.problem.left)), shown)
        if len(absent):
            examples = ", ".join(clipped(self.name(row), 20) for row in absent[:3]) + ", …" * (len(absent) > 3)
            self.notes.append(f"Left out {counted(len(absent))} with {reason}: {examples}")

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
        if whole_table and options.get("partition_by") is not None:
            raise ProxsqlError("it compares every row with every other; filter to one partition, or give it as color")
        if options.get("keep") is not None:
            raise ProxsqlError("a chart takes no keep; name its rows with label")
        if not isinstance(label, str | int | None):
            raise ProxsqlError(f"label is a {type(label).__name__}; give the name of one column")
        call = Call(function, data, other, {**options, "keep": label}, color)
        tables = call.tables(by_name=function == "plot.explain")
        problem = call.problem(tables=tables).by_id()
        names = [_names(*each) for each in zip(call.inputs, tables, problem.tables, strict=True)]
        # Without `order`, an operation's row numbers are these tables' and not the input's.
        left, *others = (replace(table, order=None) for table in problem.tables)
        left = left if left.label is None else replace(left, label=_readable(left.label))
        problem = replace(problem, left=left, other=others[0] if others else None)
        yield Subject(call, problem, names)


def _names(roles: Input, as_read: Table, by_id: Table) -> pa.Array:
    names = _readable(as_read.extras[roles.keep[0]] if roles.keep else as_read.ids)
    return names if by_id.order is None else names.take(by_id.order)


def _readable(values: pa.Array) -> pa.Array:
    return printed(values) if is_period(values.type) else values
