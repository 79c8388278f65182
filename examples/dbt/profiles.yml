nearest_store:
  target: local
  outputs:
    local:
      type: duckdb
      path: nearest_store.duckdb
      threads: 2
      plugins:
        - module: proxsql.dbt
