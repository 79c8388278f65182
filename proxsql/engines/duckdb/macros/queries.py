"""The query behind one call of a table macro, written when DuckDB binds the call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from proxsql.engines.duckdb.macros.batches import cast_from_slot, slots_of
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
    operations,
    right_input,
    sql_name,
)
from proxsql.engines.frames.relations import quoted
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Operation, Taken


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Query:
    session: int
    operation: Operation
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
            raise ProxsqlError(f"other is an index's file; write other_index := {_literal(shape['other'])}")
        given = frozenset(name for name, value in shape.items() if value is True)
        if given & {"other_id", "other_on"} and not has_other:
            raise ProxsqlError("other_id and other_on name columns of other, which is not given")
        return Query(session, operations()[shape["operation"]], has_other, index, given, tuple(map(str, within or ())))

    def _input(self, side: str) -> str:
        return PREFIX + (side if side == "left" else right_input(self.given))

    @property
    def _left(self) -> str:
        """A self-join reads its table once, as the right side, which is the one with labels."""
        return "left" if self.has_other or self.index else "right"

    def _calling(self, function: str, arguments: str) -> str:
        return f"{PREFIX}{function}({self.session}, current_query_id(), {arguments})"

    def _key(self, name: str, side: str) -> str:
        """In a JOIN's common type and collation. DuckDB takes the subquery's type, and never runs it."""
        key = f"row(*COLUMNS('^{PREFIX}{name}'))"
        opposite = f"(SELECT {key} FROM {self._input('left' if side == 'right' else 'right')})"
        return f"CASE WHEN true THEN {key} ELSE cast_to_type(NULL, {opposite}) END" if self.has_other else key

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
        keyed = ", ".join(f"{self._key(name, side)} AS {key}" for name, key in keys.items())
        source = f"(SELECT *, {keyed} FROM {self._input(side)})" if keys else self._input(side)
        return f"(SELECT {', '.join(columns)} FROM {source}) AS {PREFIX}side"

    def _lists(self, side: str, parts: Mapping[str, str], source: str) -> str:
        """A ticket for each row, and in the same order the values that a result takes from it, with their types."""
        row = ", ".join(f"'{name}': {expression}" for name, expression in parts.items())
        lists = ", ".join(f"list_transform(rows, lambda each: each.{name}) AS {side}_{name}s" for name in parts)
        in_one_list = f"SELECT list({{{row}}}) AS rows FROM {source}"  # several need not share an order
        return f"{PREFIX}{side}_rows AS MATERIALIZED (SELECT {lists} FROM ({in_one_list}))"

    def _gathered(self, side: str) -> str:
        parts = {"ticket": self._calling("feed", f"{PREFIX}side"), "id": f"{PREFIX}id"}
        if side == "right" and Taken.LABEL in self.operation.columns.values():
            parts["label"] = f"{PREFIX}label"
        if self.operation.fills and side == self._left:
            fed = self._calling("feed", f"struct_pack(*COLUMNS(* EXCLUDE ({PREFIX}whole)))")
            parts = {"ticket": fed, "id": f"{PREFIX}whole"}
        return self._lists(side, parts, self._rows(side))

    def _call(self, left: str | None) -> str:
        """The call as Python gets it."""
        entries = {"operation": _literal(self.operation.name), "as_written": "other_on" in self.given, "given": "given"}
        entries["threads"] = "current_setting('threads')"
        entries |= {"index": _literal(self.index)} if self.index else {"right": "right_tickets"}
        entries |= {"left": left} if left else {}
        entries |= {"label": f"{PREFIX}kept.name"} if self.index and self.operation.label else {}
        return "{" + ", ".join(f"'{name}': {value}" for name, value in entries.items()) + "}"

    @property
    def _call_inputs(self) -> str:
        right = [f"{PREFIX}kept"] * bool(self.operation.label) if self.index else [f"{PREFIX}right_rows"]
        return ", ".join([*right, f"{PREFIX}options"])

    def _steps(self) -> str:
        has_left = self._left == "left"
        return f"""{PREFIX}steps AS (
            SELECT {self._calling("open", self._call("left_tickets" if has_left else None))} AS batch
            FROM {f"{PREFIX}left_rows, " * has_left}{self._call_inputs}
            UNION ALL
            SELECT {PREFIX}step({self.session}, batch.job) FROM {PREFIX}steps WHERE batch.job IS NOT NULL)"""

    def _answered(self) -> str:
        """Each left row with its results; or, if Python holds it back for the steps, with its ticket as `job`."""
        prepared = f"SELECT {self._calling('prepare', self._call(None))} AS {PREFIX}call FROM {self._call_inputs}"
        answer = self._calling("answer", f"(SELECT {PREFIX}call FROM ({prepared})), {PREFIX}side")
        return f"SELECT {PREFIX}id, {answer} AS batch FROM {self._rows('left')}"

    def _columns(self, left_ids: Callable[[str], str]) -> str:
        stored = {
            Taken.RIGHT_ID: f"(SELECT #1 FROM read_parquet({_literal(self.index or '')}))",
            Taken.LABEL: f"(SELECT label FROM {PREFIX}kept)",
        }
        lists = {Taken.RIGHT_ID: "right_ids", Taken.LABEL: "right_labels"}
        columns = []
        slots = slots_of(self.operation, indexed=bool(self.index))
        for (name, kind), slot in zip(self.operation.columns.items(), slots, strict=True):
            if kind is Taken.LEFT_ID:
                values = left_ids(slot)
            elif not isinstance(kind, Taken):
                values = f"unnest(batch.{slot}){cast_from_slot(kind)}"
            elif self.index:  # its file is also a Parquet file, which shows the types
                values = f"cast_to_type(unnest(batch.{slot}), {stored[kind]})"
            else:
                values = f"unnest(list_select({lists[kind]}, batch.{slot}))"
            columns.append(f"{values} AS {quoted(name)}")
        return ", ".join(columns)

    def _answered_or_held(self) -> list[str]:
        """Two named queries: the left rows with only the slots that they use, and the lists of those held back."""
        _, *slots = slots_of(self.operation, indexed=bool(self.index))
        used = ", ".join(f"'{slot}': batch.{slot}" for slot in slots)
        answered = f"SELECT {PREFIX}id, batch.job AS ticket, {{{used}}} AS batch FROM ({self._answered()})"
        held_back = f"{PREFIX}answered WHERE ticket IS NOT NULL"
        lists = self._lists("left", {"ticket": "ticket", "id": f"{PREFIX}id"}, held_back)
        return [f"{PREFIX}answered AS MATERIALIZED ({answered})", lists]

    def text(self) -> str:
        """Results come from a job's steps, from left rows that are answered as they pass, or from both."""
        passing = self._columns(lambda slot: f"{PREFIX}id")
        if self.index and is_search(self.operation):
            return f"SELECT {passing} FROM ({self._answered()})"
        named = [] if self.index else [self._gathered("right")]
        right_lists = "" if self.index else f", {PREFIX}right_rows"
        left_lists = f", {PREFIX}left_rows" if self._left == "left" else ""
        stepped = self._columns(lambda slot: f"unnest(list_select({self._left}_ids, batch.{slot}))")
        result = f"SELECT {stepped} FROM {PREFIX}steps{left_lists}{right_lists}"
        if left_lists and can_stream(self.operation):
            named += self._answered_or_held()
            result += f" UNION ALL SELECT {passing} FROM {PREFIX}answered{right_lists} WHERE ticket IS NULL"
        elif left_lists:
            named.append(self._gathered("left"))
        query = f"WITH RECURSIVE {', '.join([*named, self._steps()])} {result}"
        return filled_table(query, self._input(self._left)) if self.operation.fills else query
