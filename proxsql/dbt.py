"""A dbt-duckdb plugin: `plugins: [{module: proxsql.dbt}]` in a profile gives models the functions and macros."""

from typing import Any

import duckdb

from proxsql.engines.duckdb.connection import register_with
from proxsql.errors import needs_extra

with needs_extra("dbt"):
    from dbt.adapters.duckdb.credentials import DuckDBCredentials
    from dbt.adapters.duckdb.plugins import BasePlugin

_UNSIGNED = "allow_unsigned_extensions"
# Under --empty, dbt writes `ref` as "(select * from <name> where false limit 0)", and perhaps an alias.
_READING = (
    r"(FROM query_table(regexp_replace({table}, '^\(select \* from (.*) where false limit 0\)[ \w]*$', '\1')) "
    "WHERE {table} NOT LIKE '(select * from % where false limit 0)%')"
)


class Plugin(BasePlugin):
    _allowed_unsigned = False

    def update_connection_config(self, creds: DuckDBCredentials, config: dict[str, Any]) -> None:
        """Permit the native path while the database opens, unless that would weaken what the profile asks for."""
        is_decided = {_UNSIGNED, "lock_configuration"} & set(map(str.lower, config))
        # dbt loads these before it calls this plugin, and their signatures would go unchecked.
        loads_others = creds.extensions or creds.secrets or creds.is_motherduck
        is_first = not creds.plugins or creds.plugins[0].module == __name__
        self._allowed_unsigned = is_first and not (is_decided or loads_others)
        if self._allowed_unsigned:
            config[_UNSIGNED] = True

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        register_with(conn, _READING)
        if self._allowed_unsigned:
            conn.execute(f"SET {_UNSIGNED} = false")

    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        register_with(cursor, _READING)  # macros are temporary, so each cursor needs its own
