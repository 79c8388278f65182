"""The table macros' definitions. Every connection pays for their length, so they only name the caller's arguments."""

from collections.abc import Iterable, Mapping

from proxsql.engines.duckdb.macros.roles import PREFIX, SEPARATOR, column_options, roles_of, value_options
from proxsql.operations.operation import REQUIRED, Operation
from proxsql.operations.registry import GOWER_FIT, OPERATIONS


def _side(operation: Operation, table: str, v: str, expressions: Mapping[str, str]) -> str:
    """`v` keeps its own name, or its several. `alias` shows how the others were written, which tells a constant."""
    given = {role: expressions.get(role, "NULL") for role in roles_of(operation)}
    written = ", ".join(f"alias({expression})" for expression in given.values())
    columns = [v, f"typeof({v}) = 'BIT' AS {PREFIX}is_bit", f"concat_ws('{SEPARATOR}', {written}) AS {PREFIX}written"]
    columns += [f"{expression} AS {PREFIX}{role}" for role, expression in given.items()]
    if operation.takes_conditions or operation.fills:
        columns.append(f"struct_pack(*COLUMNS(*)) AS {PREFIX}row")
    return f"SELECT {', '.join(columns)} FROM query_table({table})"


def _struct(entries: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"'{name}': {expression}" for name, expression in entries.items()) + "}"


def _as_named(names: Iterable[str]) -> dict[str, str]:
    return {name: f'"{name}"' for name in names}


def _body(operation: Operation, inputs: Mapping[str, str], shape: Mapping[str, str]) -> str:
    """DuckDB binds only those inputs that the query comes to use. `shape` holds what that query depends on.

    The tables are read here and not in a shared macro, which DuckDB would take for endless recursion when one of
    them is a view on another macro.
    """
    named = ", ".join(f"{PREFIX}{name} AS ({select})" for name, select in inputs.items())
    call = _struct({"operation": f"'{operation.name}'", **shape})
    return f"AS TABLE (WITH {named} FROM query({PREFIX}query({PREFIX}session(), {call})))"


def _overload(operation: Operation, other_names: tuple[str, ...]) -> str:
    """DuckDB cannot default one parameter to another, so each choice of `other_id` and `other_on` is an overload."""
    takes_other = operation.other != "never"
    required = [*filter(None, [operation.label]), *["pairs"] * operation.takes_pairs]
    required += [name for name, argument in operation.arguments.items() if argument.default is REQUIRED]
    required += ["other", *other_names] if other_names else []
    optional = [*["other"] * (operation.other == "required"), *operation.arguments, *["other"] * takes_other]
    optional = [name for name in dict.fromkeys(optional) if name not in required]
    optional += value_options(operation) + column_options(operation)
    optional += [f"{PREFIX}unused"] * ("other_on" in other_names)  # overloads must differ in length
    parameters = ["tbl, id, v", *(f'"{name}"' for name in required), *(f'"{name}" := NULL' for name in optional)]

    values = _as_named([*operation.arguments, *value_options(operation)])
    if operation.takes_pairs:
        values["pairs"] = "(SELECT list((left_id, right_id)) FROM query_table(pairs))"
    own = {"id": "id", **_as_named(column_options(operation))}
    right = own | {"id": "other_id" if "other_id" in other_names else "id", "label": f'"{operation.label}"'}
    inputs = {
        "options": f"SELECT {_struct(values)} AS given",
        "right": _side(
            operation,
            "coalesce(other, tbl)" if takes_other else "tbl",
            "other_on" if "other_on" in other_names else "v",
            right,
        ),
    }
    shape = _as_named(["within"] * operation.takes_conditions + ["other"] * takes_other)
    if takes_other:
        inputs["left"] = _side(operation, "tbl", "v", own)
    if "other_on" in other_names:
        shape["as_written"] = "true"
    return f"({', '.join(parameters)}) {_body(operation, inputs, shape)}"


def _definition(operation: Operation) -> str:
    if operation is GOWER_FIT:
        rows = _side(operation, "tbl", "v", {"id": "row_number() OVER ()"})
        options = "SELECT {'measure': 'gower', 'spec': spec} AS given"
        return f"(tbl, v, spec := NULL) {_body(operation, {'options': options, 'right': rows}, {})}"
    choices = [(), ("other_id",), ("other_on",), ("other_id", "other_on")] if operation.other != "never" else [()]
    return ", ".join(_overload(operation, names) for names in choices)


def table_macros() -> list[str]:
    definitions = {each.sql_name or each.name: _definition(each) for each in OPERATIONS.values()}
    definitions["proxsql_measures"] = f"() AS TABLE SELECT unnest({PREFIX}catalogue(0), max_depth := 2)"
    return [f"CREATE OR REPLACE TEMP MACRO {name}{definition};" for name, definition in definitions.items()]
