"""The table macros' definitions. Every connection pays for their length, so they only name the caller's arguments."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from proxsql.engines.duckdb.macros.roles import (
    CREATE_INDEX,
    PREFIX,
    SEPARATOR,
    column_options,
    has_row,
    operations,
    right_input,
    roles_of,
    sql_name,
    value_options,
)
from proxsql.operations.operation import REQUIRED, Operation
from proxsql.operations.registry import GOWER_FIT

FROM_NAME = "query_table({table})"
# Whether an argument is anything but NULL, even where its columns are not in scope. Only choosing an overload
# tolerates those, and takes them to fit any type. NULL alone fits in a list and not in a row.
_IS_GIVEN = {
    f"{PREFIX}fits": "(x BIT[][]) AS true, (x) AS false",
    f"{PREFIX}is_given": f"(x) AS {PREFIX}fits(row(x)) OR NOT {PREFIX}fits([x])",
}


def _struct(entries: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"'{name}': {expression}" for name, expression in entries.items()) + "}"


def _as_named(names: Iterable[str]) -> dict[str, str]:
    return {name: f'"{name}"' for name in names}


@dataclass(frozen=True)
class _Macro:
    operation: Operation
    reading: str

    def _side(self, table: str, v: str, expressions: Mapping[str, str]) -> str:
        """`v` keeps its own name, or its several. `alias` shows how the others were written, which tells a constant."""
        given = {role: expressions.get(role, "NULL") for role in roles_of(self.operation)}
        written = ", ".join(f"alias({expression})" for expression in given.values())
        columns = {"is_bit": f"typeof({v}) = 'BIT'", "written": f"concat_ws('{SEPARATOR}', {written})", **given}
        if has_row(self.operation):
            columns["row"] = f"{PREFIX}table"
        named = ", ".join(f"{expression} AS {PREFIX}{role}" for role, expression in columns.items())
        return f"SELECT {v}, {named} FROM {self.reading.format(table=table)} AS {PREFIX}table"

    def _body(self, inputs: Mapping[str, str], shape: Mapping[str, str]) -> str:
        """DuckDB binds only those inputs that the query comes to use. `shape` holds what that query depends on.

        The tables are read here and not in a shared macro, which DuckDB would take for endless recursion when one of
        them is a view on another macro.
        """
        named = ", ".join(f"{PREFIX}{name} AS ({select})" for name, select in inputs.items())
        call = _struct({"operation": f"'{self.operation.name}'", **shape})
        return f"AS TABLE WITH {named} FROM query({PREFIX}query({PREFIX}session(), {call}))"

    def _parameters(self) -> str:
        operation = self.operation
        required = [*filter(None, [operation.label]), *["pairs"] * operation.takes_pairs]
        required += [name for name, argument in operation.arguments.items() if argument.default is REQUIRED]
        optional = [*["other"] * (operation.other == "required"), *operation.arguments]
        optional += ["other"] * (operation.other == "optional") + value_options(operation) + column_options(operation)
        optional += ["other_id", "other_on", "other_index"] * (operation.other != "never")
        defaulted = [f'"{name}" := NULL' for name in optional if name not in required]
        return ", ".join(["tbl, id, v", *_as_named(required).values(), *defaulted])

    def _options(self) -> str:
        values = _as_named([*self.operation.arguments, *value_options(self.operation)])
        if self.operation is CREATE_INDEX:
            values["id_type"] = f"typeof((SELECT id FROM {self.reading.format(table='tbl')}))"
        if self.operation.takes_pairs:
            values["pairs"] = f"(SELECT list((left_id, right_id)) FROM {self.reading.format(table='pairs')})"
        return f"SELECT {_struct(values)} AS given"

    def _tables(self) -> dict[str, str]:
        """DuckDB cannot default one parameter to another, so each choice of `other_id` and `other_on` is an input."""
        left = {"id": "id", **_as_named(column_options(self.operation))}
        right = left | {"label": f'"{self.operation.label}"'}
        if self.operation.other == "never":
            return {"right": self._side("tbl", "v", right)}
        inputs = {"left": self._side("tbl", "v", left)}
        for id, v in product(("id", "other_id"), ("v", "other_on")):
            inputs[right_input({id, v})] = self._side("coalesce(other, tbl)", v, right | {"id": id})
        if self.operation.label:
            no_rows = f"(SELECT NULL AS {PREFIX}none) LEFT JOIN read_parquet(other_index) ON false"
            inputs["kept"] = f"SELECT {right['label']} AS label, concat(alias({right['label']})) AS name FROM {no_rows}"
        return inputs

    def definition(self) -> str:
        operation = self.operation
        if operation is GOWER_FIT:
            rows = self._side("tbl", "v", {"id": "row_number() OVER ()"})
            options = "SELECT {'measure': 'gower', 'spec': spec} AS given"
            return f"(tbl, v, spec := NULL) {self._body({'options': options, 'right': rows}, {})}"
        takes_other = operation.other != "never"
        columns = _as_named(column_options(operation) + ["other_id", "other_on"] * takes_other)
        shape = _as_named(["other", "other_index"] * takes_other + ["within"] * operation.takes_conditions)
        shape |= {name: f"{PREFIX}is_given({column})" for name, column in columns.items()}
        return f"({self._parameters()}) {self._body({'options': self._options(), **self._tables()}, shape)}"


def table_macros(reading: str) -> Iterator[str]:
    definitions = _IS_GIVEN | {sql_name(each): _Macro(each, reading).definition() for each in operations().values()}
    definitions["proxsql_measures"] = f"() AS TABLE SELECT unnest({PREFIX}catalogue(0), max_depth := 2)"
    yield from (f"CREATE OR REPLACE TEMP MACRO {name}{definition};" for name, definition in definitions.items())
