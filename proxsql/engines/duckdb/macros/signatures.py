"""The table macros' definitions. Every connection pays for their length, so they only name the caller's arguments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from proxsql.engines.duckdb.macros.roles import (
    CREATE_INDEX,
    PREFIX,
    SEPARATOR,
    column_options,
    has_row,
    operations,
    roles_of,
    sql_name,
    value_options,
)
from proxsql.operations.operation import REQUIRED, Operation
from proxsql.operations.registry import GOWER_FIT

FROM_NAME = "query_table({table})"
_OWN_NAMES_IN_OTHER = [(), ("other_id",), ("other_on",), ("other_id", "other_on")]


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
        return f"AS TABLE (WITH {named} FROM query({PREFIX}query({PREFIX}session(), {call})))"

    def _parameters(self, own_names: tuple[str, ...]) -> str:
        operation = self.operation
        required = [*filter(None, [operation.label]), *["pairs"] * operation.takes_pairs]
        required += [name for name, argument in operation.arguments.items() if argument.default is REQUIRED]
        required += ["other", *own_names] if own_names else []
        optional = [*["other"] * (operation.other == "required"), *operation.arguments]
        optional += ["other"] * (operation.other == "optional") + value_options(operation) + column_options(operation)
        optional += ["other_index"] * (operation.other != "never")
        optional += [f"{PREFIX}unused"] * ("other_on" in own_names)  # overloads must differ in length
        defaulted = [f'"{name}" := NULL' for name in optional if name not in required]
        return ", ".join(["tbl, id, v", *_as_named(required).values(), *defaulted])

    def _overload(self, own_names: tuple[str, ...]) -> str:
        """DuckDB cannot default one parameter to another, so `other_id` and `other_on` need overloads."""
        operation = self.operation
        values = _as_named([*operation.arguments, *value_options(operation)])
        if operation is CREATE_INDEX:
            values["id_type"] = f"typeof((SELECT id FROM {self.reading.format(table='tbl')}))"
        if operation.takes_pairs:
            values["pairs"] = f"(SELECT list((left_id, right_id)) FROM {self.reading.format(table='pairs')})"
        left = {"id": "id", **_as_named(column_options(operation))}
        right = left | {"id": "other_id" if "other_id" in own_names else "id", "label": f'"{operation.label}"'}
        inputs, shape = {"options": f"SELECT {_struct(values)} AS given"}, {}
        if operation.other == "never":
            inputs["right"] = self._side("tbl", "v", right)
        else:
            inputs["left"] = self._side("tbl", "v", left)
            inputs["right"] = self._side("coalesce(other, tbl)", "other_on" if "other_on" in own_names else "v", right)
            shape = {"other": "other", "other_index": "other_index", "as_written": str("other_on" in own_names)}
        if operation.other != "never" and operation.label and not own_names:
            label, no_rows = (
                right["label"],
                f"(SELECT NULL AS {PREFIX}none) LEFT JOIN read_parquet(other_index) ON false",
            )
            inputs["kept"] = f"SELECT {label} AS label, concat(alias({label})) AS label_name FROM {no_rows}"
        shape |= _as_named(["within"] * operation.takes_conditions)
        return f"({self._parameters(own_names)}) {self._body(inputs, shape)}"

    def definition(self) -> str:
        if self.operation is GOWER_FIT:
            rows = self._side("tbl", "v", {"id": "row_number() OVER ()"})
            options = "SELECT {'measure': 'gower', 'spec': spec} AS given"
            return f"(tbl, v, spec := NULL) {self._body({'options': options, 'right': rows}, {})}"
        return ", ".join(map(self._overload, [()] if self.operation.other == "never" else _OWN_NAMES_IN_OTHER))


def table_macros(reading: str) -> list[str]:
    definitions = {sql_name(each): _Macro(each, reading).definition() for each in operations().values()}
    definitions["proxsql_measures"] = f"() AS TABLE SELECT unnest({PREFIX}catalogue(0), max_depth := 2)"
    return [f"CREATE OR REPLACE TEMP MACRO {name}{definition};" for name, definition in definitions.items()]
