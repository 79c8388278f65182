name: nearest_store
profile: nearest_store

flags:
  send_anonymous_usage_stats: false

models:
  nearest_store:
    +materialized: table
