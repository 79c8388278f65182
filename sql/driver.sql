-- What the table macros run on. It needs proxsql.register, which adds the __proxsql_ functions.
--
-- Rows go to Python chunk by chunk, and a job there computes the result. A recursive CTE asks the job for its next
-- batch until it is done, so a result streams and DuckDB can stop the query between any two steps. Batches hold row
-- numbers; ids and labels never leave SQL for the result, so they keep their types.
--
-- Each table macro reads the user's tables and options into CTEs of its own and passes their names here. DuckDB would
-- otherwise report infinite recursion for an input that is itself made by one of the macros.

CREATE OR REPLACE TEMP MACRO __proxsql_gather(input) AS TABLE
    SELECT
        list(__proxsql_id) AS ids,
        list(__proxsql_label) AS labels,
        {
            'tickets': list(__proxsql_feed(
                __proxsql_session(), current_query_id(), __proxsql_id, __proxsql_v, __proxsql_key, __proxsql_label)),
            'written': any_value(__proxsql_written),
            'type': any_value(typeof(__proxsql_v))
        } AS fed
    FROM query_table(input);

-- A self-join reads its table once, as the right side, which is the one with labels.
CREATE OR REPLACE TEMP MACRO __proxsql_run(operation, has_other, left_input, right_input, options_input) AS TABLE
    WITH RECURSIVE
        __proxsql_l AS MATERIALIZED (FROM __proxsql_gather(left_input)),
        __proxsql_r AS MATERIALIZED (FROM __proxsql_gather(right_input)),
        __proxsql_steps AS (
            SELECT __proxsql_open(
                __proxsql_session(), current_query_id(), operation, __proxsql_given, current_setting('threads'),
                has_other, __proxsql_l.fed, __proxsql_r.fed) AS batch
            FROM __proxsql_l, __proxsql_r, query_table(options_input)
            UNION ALL
            SELECT __proxsql_step(__proxsql_session(), batch.job) FROM __proxsql_steps WHERE batch.job IS NOT NULL
        )
    SELECT
        batch,
        CASE WHEN has_other THEN __proxsql_l.ids ELSE cast_to_type(__proxsql_r.ids, __proxsql_l.ids) END AS left_ids,
        __proxsql_r.ids AS right_ids,
        __proxsql_r.labels AS labels
    FROM __proxsql_steps, __proxsql_l, __proxsql_r;

CREATE OR REPLACE TEMP MACRO proxsql_measures() AS TABLE SELECT unnest(__proxsql_catalogue(0), max_depth := 2);
