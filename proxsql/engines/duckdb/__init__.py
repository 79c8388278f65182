"""proxsql in DuckDB: connecting, the native and Arrow paths, and the table macros' driver."""
