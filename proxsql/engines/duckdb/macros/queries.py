"""The query behind one call of a table macro, written when DuckDB binds the call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from proxsql.engines.duckdb.macros.batches import cast_from_slot, slots_of
from proxsql.engines.duckdb.macros.roles import PREFIX, has_row, key_options
from proxsql.engines.frames.relations import quoted
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.registry import OPERATIONS


@dataclass(frozen=True)
class Query:
    session: int
    operation: Operation
    has_other: bool
    as_written: bool  # `other_on` was given, so columns pair in the order written
    within: tuple[str, ...]

    @staticmethod
    def of(session: int, shape: Mapping[str, Any]) -> "Query":
        within = shape.get("within")
        if not isinstance(within, Mapping | None):
            raise ProxsqlError(f"within is {within!r}; give a struct of column and range, such as {{age: 2}}")
        operation, has_other = OPERATIONS[shape["operation"]], shape.get("other") is not None
        return Query(session, operation, has_other, shape.get("as_written", False), tuple(map(str, within or ())))

    def _rows(self, side: str, opposite: str | None) -> str:
        """One side's rows, as Python gets them. `hash` is the only function that shows what a collation equates."""
        keys = [f"{PREFIX}{name}" for name in key_options(self.operation)]
        left_out = [f"{PREFIX}row"] * has_row(self.operation)
        columns = [f"* EXCLUDE ({', '.join(left_out)})" if left_out else "*", f"hash({PREFIX}id) AS {PREFIX}hash_id"]
        for key in keys:
            own = f"row(*COLUMNS('^{key}'))"
            if opposite:  # a JOIN's common type and collation; DuckDB takes the subquery's type and never runs it
                own = f"CASE WHEN true THEN {own} ELSE cast_to_type(NULL, (SELECT {own} FROM {PREFIX}{opposite})) END"
            columns.append(f"hash({own}) AS {key.replace(PREFIX, PREFIX + 'hash_')}")
        columns += [f"{PREFIX}row.{quoted(name)} AS {quoted(f'{PREFIX}within {name}')}" for name in self.within]
        return f"(SELECT {', '.join(columns)} FROM {PREFIX}{side}) AS {PREFIX}side"

    def _gathered(self, side: str, opposite: str | None) -> str:
        """A ticket for each row, and in the same order the values that a result takes from it, with their types."""
        taken = ["id"] + ["label"] * (side == "right" and Taken.LABEL in self.operation.columns.values())
        parts = {"ticket": f"{PREFIX}feed({self.session}, current_query_id(), {PREFIX}side)"}
        parts |= {role: f"{PREFIX}{role}" for role in taken}
        row = ", ".join(f"'{name}': {expression}" for name, expression in parts.items())
        lists = ", ".join(f"list_transform(rows, lambda each: each.{name}) AS {side}_{name}s" for name in parts)
        return f"SELECT {lists} FROM (SELECT list({{{row}}}) AS rows FROM {self._rows(side, opposite)})"

    def _columns(self) -> str:
        left = "left" if self.has_other else "right"  # a self-join reads its table once, as the side with labels
        lists = {Taken.LEFT_ID: f"{left}_ids", Taken.RIGHT_ID: "right_ids", Taken.LABEL: "right_labels"}
        columns = []
        for (name, kind), slot in zip(self.operation.columns.items(), slots_of(self.operation), strict=True):
            if isinstance(kind, Taken):
                columns.append(f"unnest(list_select({lists[kind]}, batch.{slot})) AS {quoted(name)}")
            else:
                columns.append(f"unnest(batch.{slot}){cast_from_slot(kind)} AS {quoted(name)}")
        return ", ".join(columns)

    def text(self) -> str:
        sides = {"left": "right", "right": "left"} if self.has_other else {"right": None}
        gathered = [f"{PREFIX}{side}_rows AS MATERIALIZED ({self._gathered(side, sides[side])})" for side in sides]
        inputs = ", ".join(f"{PREFIX}{side}_rows" for side in sides)
        call = f"'operation': '{self.operation.name}', 'as_written': {self.as_written}, 'given': given"
        call += ", 'threads': current_setting('threads')" + "".join(f", '{side}': {side}_tickets" for side in sides)
        return f"""
            WITH RECURSIVE {", ".join(gathered)},
            {PREFIX}steps AS (
                SELECT {PREFIX}open({self.session}, current_query_id(), {{{call}}}) AS batch
                FROM {inputs}, {PREFIX}options
                UNION ALL
                SELECT {PREFIX}step({self.session}, batch.job) FROM {PREFIX}steps WHERE batch.job IS NOT NULL)
            SELECT {self._columns()} FROM {PREFIX}steps, {inputs}"""
