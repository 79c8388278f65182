"""One table's rows as SQL feeds them, sorted into their roles."""

import re
from collections import defaultdict
from collections.abc import Mapping

import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.registry import encoding_of
from proxsql.engines.duckdb.macros.argument_text import is_list_of_values, listed_columns, refuse_constant, spelt
from proxsql.engines.duckdb.macros.collations import as_collated, refuse_equal_ids, two_spellings
from proxsql.engines.duckdb.macros.roles import PREFIX, SEPARATOR, key_options, roles_of
from proxsql.engines.frames.duckdb_values import as_bits, enum_in_order
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Operation
from proxsql.tables.table import Table, as_rows, one_chunk

# COLUMNS(...) repeats a role, and DuckDB then numbers the names.
_ROLE = re.compile(rf"{PREFIX}(within .*|[a-z_]+?)(?:_\d+)?", re.DOTALL)
_NO_ROWS = pa.nulls(0)


class Input:
    """`fed` is a struct of the macro's columns, or None for a table with no rows, of which SQL shows nothing."""

    def __init__(self, operation: Operation, fed: pa.ChunkedArray | None) -> None:
        self._keys = key_options(operation)
        self._columns: dict[str, list[pa.Array]] = defaultdict(list)
        self.names: dict[str, list[str]] = {"v": []}  # of the columns in each role that was given, as written
        if fed is not None:
            self._read(fed, roles_of(operation))
            self._check(operation)

    def _read(self, fed: pa.ChunkedArray, roles: list[str]) -> None:
        written = []
        for name, column in zip(fed.type.names, fed.flatten(), strict=True):
            role = found[1] if (found := _ROLE.fullmatch(name)) else "v"
            if role == "v":
                self.names["v"].append(name)
            if role == "written":
                written.append(column[0].as_py().split(SEPARATOR))
            else:
                self._columns[role].append(one_chunk(column))
        for role, names in zip(roles, zip(*written, strict=True), strict=True):
            if columns := self._columns.get(role):
                self.names[role] = list(names[: len(columns)])

    def _check(self, operation: Operation) -> None:
        compared = [name.lower() for name in self.names["v"]]
        for role, names in self.names.items():
            shown = {"v": "the vector", "label": operation.label or role}.get(role, role)
            if len(names) > 1 and role not in ("v", *self._keys):
                raise ProxsqlError(f"{shown} is {len(names)} columns, {', '.join(names)}; name one of them")
            if len(names) == 1:  # several come from COLUMNS
                refuse_constant(shown, names[0], self._columns[role][0])
            if role in ("id", "label") and len(compared) > 1 and names[0].lower() in compared:
                raise ProxsqlError(
                    f"COLUMNS would compare the {shown} too; write COLUMNS(* EXCLUDE ({spelt(names[0])})), "
                    "or name the columns in struct_pack"
                )
        refuse_equal_ids(self._columns["id"][0], self._columns["hash_id"][0])

    def _struct(self, role: str) -> pa.StructArray:
        return pa.StructArray.from_arrays(self._columns[role], self.names[role])

    def _column(self, role: str, facing: "Input | None" = None) -> pa.Array:
        if role not in self._columns:
            return _NO_ROWS
        if role in self._keys:
            theirs = facing._struct(role) if facing and not facing.is_empty else None
            return as_collated(self._struct(role), self._columns[f"hash_{role}"][0], theirs)
        return self._columns[role][0]

    @property
    def is_empty(self) -> bool:
        return not self._columns

    def by_name(self, role: str) -> dict[str, pa.Array]:
        """The columns in a role, of which a struct, tuple or list that is written in the call holds several."""
        named = {}
        for written, column in zip(self.names.get(role, ()), self._columns.get(role, ()), strict=True):
            if not is_list_of_values(written):
                named[written] = column
            elif written.startswith("struct_pack"):
                named |= zip(column.type.names, column.flatten(), strict=True)
            elif pa.types.is_struct(column.type) and (names := listed_columns(written)):
                named |= zip(names, column.flatten(), strict=True)
            else:
                raise ProxsqlError(f"with an index, the columns of {role} need names; write struct_pack(a, b)")
        return named

    def two_spellings(self, role: str) -> tuple[object, object] | None:
        if role not in self.names:
            return None
        keys = self._struct(role) if len(self.names[role]) > 1 else self._columns[role][0]
        return two_spellings(keys, self._columns[f"hash_{role}"][0])

    def table(self, options: Options, extras: Mapping[str, str], facing: "Input | None" = None) -> Table:
        """`extras` gives the role of each column that the conditions name. Its keys will meet those of `facing`."""
        further = {name: self._column(role, facing) for name, role in extras.items()}
        if self.is_empty:
            return Table(_NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS, extras=further)
        names = self.names["v"]
        if not names[0].startswith("struct_pack") and (listed := listed_columns(names[0])):
            encoding_of(options.measure).check_listed(listed)
        compared = zip(self._columns["v"], self._columns["is_bit"], strict=True)
        rows = [as_bits(column) if is_bit[0].as_py() else column for column, is_bit in compared]
        return Table(
            as_rows(pa.StructArray.from_arrays(rows, names), options),
            enum_in_order(self._column("id")),
            self._column("partition_by", facing) if "partition_by" in self.names else None,
            self._column("label") if "label" in self.names else None,
            extras=further,
            name=names[0] if len(names) == 1 else "",
        )
