"""The query behind one call of a table macro, written when DuckDB binds the call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from proxsql.engines.duckdb.macros.batches import cast_from_slot, lists_type, slots_of
from proxsql.engines.duckdb.macros.collations import composed, refusal_for_index
from proxsql.engines.duckdb.macros.filling import filled_table
from proxsql.engines.duckdb.macros.roles import (
    CREATE_INDEX,
    PREFIX,
    can_stream,
    column_options,
    has_row,
    is_search,
    key_options,
    literal,
    operations,
    right_input,
    sql_name,
)
from proxsql.engines.frames.relations import quoted
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Operation, Taken

_OPPOSITE = {"left": "right", "right": "left"}
_MEMORY_LIMIT = "try(parse_formatted_bytes(current_setting('memory_limit')))"
_STREAM_AND_ROW = f"{PREFIX}call, {PREFIX}side"


def _tickets(side: str) -> str:
    return f"list_transform({side}_rows, lambda each: each.ticket)"


@dataclass(frozen=True)
class Query:
    session: int
    name: str
    has_other: bool
    index: str | None  # the path of the Index that stands for the right table
    given: frozenset[str]  # of the options that name columns
    within: tuple[str, ...]

    @staticmethod
    def of(session: int, shape: Mapping[str, Any]) -> "Query":
        within, index, has_other = shape.get("within"), shape.get("other_index"), shape.get("other") is not None
        if not isinstance(within, Mapping | None):
            raise ProxsqlError(f"within is {within!r}; give a struct of column and range, such as {{age: 2}}")
        if has_other and index is not None:
            raise ProxsqlError("give other or other_index, not both")
        if str(shape.get("other")).endswith(".proxsql"):
            raise ProxsqlError(f"other is an index's file; write other_index := {literal(shape['other'])}")
        if not isinstance(index, str | None):
            raise ProxsqlError(f"{index!r} is not the path of a local file")
        given = frozenset(name for name, value in shape.items() if value is True)
        if given & {"other_id", "other_on"} and not has_other:
            raise ProxsqlError("other_id and other_on name columns of other, which is not given")
        return Query(session, shape["operation"], has_other, index, given, tuple(map(str, within or ())))

    @property
    def operation(self) -> Operation:
        return operations()[self.name]

    def _input(self, side: str) -> str:
        return PREFIX + (side if side == "left" else right_input(self.given))

    @property
    def _left(self) -> str:
        """A self-join reads its table once, as the right side, which is the one with labels."""
        return "left" if self.has_other or self.index else "right"

    def _calling(self, function: str, arguments: str) -> str:
        return f"{PREFIX}{function}({self.session}, current_query_id(), {arguments})"

    def _keyed(self, side: str, keys: Mapping[str, str]) -> str:
        """One side, with each option's keys in a form that is the same on both sides where a JOIN finds them equal.

        Passing through the other side's type reads '01' as 1. DuckDB takes a subquery's type, and never runs it.
        """
        own, other = self._input(side), self._input(_OPPOSITE[side])
        rows = {key: f"row(*COLUMNS('^{PREFIX}{name}'))" for name, key in keys.items()}
        if not self.has_other:
            return f"(SELECT *, {', '.join(f'{row} AS {key}' for key, row in rows.items())} FROM {own})"
        typed, common = [], []
        for key, row in rows.items():
            theirs = f"SELECT {row} FROM {other}"
            typed.append(f"""{{own: {row}, theirs: cast_to_type(NULL, ({theirs})),
                either: cast_to_type(NULL, (SELECT {row} FROM {own} UNION ALL {theirs}))}} AS {key}""")
            read = f"cast_to_type(try(cast_to_type({key}.own, {key}.theirs)), {key}.either)"
            common.append(f"coalesce({read}, cast_to_type({key}.own, {key}.either)) AS {key}")
        return f"(SELECT * REPLACE ({', '.join(common)}) FROM (SELECT *, {', '.join(typed)} FROM {own}))"

    def _rows(self, side: str) -> str:
        """One side's rows as Python gets them."""
        keys = {name: f"{PREFIX}key_{name}" for name in key_options(self.operation) if name in self.given}
        unused = ["row"] * has_row(self.operation) + [*set(column_options(self.operation)) - self.given]
        left_out = ", ".join([*keys.values(), *(PREFIX + name for name in unused)])
        columns = [f"* EXCLUDE ({left_out})" if left_out else "*"]
        columns.append(f"hash({PREFIX}id) AS {PREFIX}hash_id")
        columns += [f"hash({composed(key)}) AS {PREFIX}hash_{name}" for name, key in keys.items()]
        for name in keys if self.index or self.operation is CREATE_INDEX else ():
            refusal = refusal_for_index(sql_name(self.operation), name, f"COLUMNS('^{PREFIX}{name}')")
            columns += [f"{refusal} AS {PREFIX}checked_{name}"] * (name != "keep")
        columns += [f"{PREFIX}row.{quoted(name)} AS {quoted(f'{PREFIX}within {name}')}" for name in self.within]
        columns += [f"{PREFIX}row AS {PREFIX}whole"] * (self.operation.fills and side == self._left)
        source = self._keyed(side, keys) if keys else self._input(side)
        return f"(SELECT {', '.join(columns)} FROM {source}) AS {PREFIX}side"

    def _gathered(self, side: str) -> str:
        """One list of each row's ticket and the values that a result takes from it, which so keep their types."""
        ticket, id = self._calling("feed", f"{PREFIX}side"), f"{PREFIX}id"
        if self.operation.fills and side == self._left:
            ticket, id = self._calling("feed", f"struct_pack(*COLUMNS(* EXCLUDE ({PREFIX}whole)))"), f"{PREFIX}whole"
        label = f", label: {PREFIX}label" * (side == "right" and Taken.LABEL in self.operation.columns.values())
        return f"SELECT list({{ticket: {ticket}, id: {id}{label}}}) AS {side}_rows FROM {self._rows(side)}"

    def _described(self, *, streams: bool) -> str:
        """One row: the right side's list, and the call as Python gets it, or the number of its stream."""
        call = {"operation": literal(self.name), "given": "given", "threads": "current_setting('threads')"}
        if self.index:
            call |= {"index": literal(self.index)} | ({"label": f"{PREFIX}kept.name"} if self.operation.label else {})
            kept, inputs = "", f"{PREFIX}kept, " * bool(self.operation.label)
        else:
            call |= {"right": _tickets("right")} | ({"as_written": "true"} if "other_on" in self.given else {})
            kept, inputs = "right_rows, ", f"({self._gathered('right')}), "
        described = "{" + ", ".join(f"'{name}': {value}" for name, value in call.items()) + "}"
        if streams:
            described = self._calling("prepare", f"{described}, {_MEMORY_LIMIT}")
        return f"SELECT {kept}{described} AS {PREFIX}call FROM {inputs}{PREFIX}options"

    def _columns(self, *, as_passing: bool) -> str:
        """The rows of a batch. Lists are joined to it before it is unnested, since a join copies them each time."""
        stored = {
            Taken.RIGHT_ID: f"(SELECT #1 FROM read_parquet({literal(self.index or '')}))",
            Taken.LABEL: f"(SELECT label FROM {PREFIX}kept)",
        }
        columns = []
        slots = slots_of(self.operation, indexed=bool(self.index))
        for (name, kind), slot in zip(self.operation.columns.items(), slots, strict=True):
            values = f"unnest(batch.{slot})"
            if not isinstance(kind, Taken):
                values += cast_from_slot(kind)
            elif kind is Taken.LEFT_ID:
                values = f"{PREFIX}id" if as_passing else f"{self._left}_rows[{values}].id"
            elif self.index:  # its file is also a Parquet file, which shows the types
                values = f"cast_to_type({values}, {stored[kind]})"
            else:
                values = f"right_rows[{values}].{'label' if kind is Taken.LABEL else 'id'}"
            columns.append(f"{values} AS {quoted(name)}")
        return ", ".join(columns)

    def _answered_or_held(self) -> str:
        """Each left row with a ticket if Python holds it back for the steps, and otherwise with its results."""
        _, *slots = slots_of(self.operation, indexed=bool(self.index))
        answer = f"{self._calling('answer', _STREAM_AND_ROW)}::STRUCT({lists_type(slots)})"
        offered = f"SELECT {self._calling('hold', _STREAM_AND_ROW)} AS ticket, {PREFIX}id, {_STREAM_AND_ROW}"
        return f"""SELECT ticket, {PREFIX}id, CASE WHEN ticket IS NULL THEN {answer} END AS batch
            FROM ({offered} FROM {self._rows("left")}, {PREFIX}described)"""

    def text(self) -> str:
        """Results come from a job's steps, from left rows that are answered as they pass, or from both."""
        passing = self._columns(as_passing=True)
        if self.index and is_search(self.operation):
            answers = f"SELECT {PREFIX}id, {self._calling('answer', _STREAM_AND_ROW)} AS batch"
            return f"SELECT {passing} FROM ({answers} FROM {self._rows('left')}, ({self._described(streams=True)}))"
        has_left = self._left == "left"
        streams = has_left and can_stream(self.operation)
        left, right = f", {PREFIX}held" * has_left, f", {PREFIX}described" * (not self.index)
        named = {"described": self._described(streams=streams)}
        result = f"SELECT {self._columns(as_passing=False)} FROM {PREFIX}steps{left}{right}"
        if streams:
            named["answered"] = self._answered_or_held()
            rows = f"list({{ticket: ticket, id: {PREFIX}id}}) AS left_rows"
            named["held"] = f"SELECT {rows} FROM {PREFIX}answered WHERE ticket IS NOT NULL"
            result += f" UNION ALL SELECT {passing} FROM {PREFIX}answered{right} WHERE ticket IS NULL"
        elif has_left:
            named["held"] = self._gathered("left")
        queries = "".join(f"{PREFIX}{name} AS MATERIALIZED ({select}), " for name, select in named.items())
        call = f"{PREFIX}call, {_tickets('left') if has_left else 'NULL'}"
        query = f"""WITH RECURSIVE {queries}{PREFIX}steps AS (
            SELECT {self._calling("open", call)} AS batch FROM {PREFIX}described{left}
            UNION ALL
            SELECT {PREFIX}step({self.session}, batch.job) FROM {PREFIX}steps WHERE batch.job IS NOT NULL)
            {result}"""
        return filled_table(query, self._input(self._left)) if self.operation.fills else query


text_of = lru_cache(64)(Query.text)
