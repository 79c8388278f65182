-- What the table macros run on. It needs proxsql.register, which adds the __proxsql_ functions.
--
-- Rows go to Python chunk by chunk, and a job there computes the result. A recursive CTE asks the job for its next
-- batch until it is done, so a result streams and DuckDB can stop the query between any two steps. Batches hold row
-- numbers; ids and labels never leave SQL for the result, so they keep their types.

CREATE OR REPLACE TEMP MACRO __proxsql_gather(tbl, id, v, partition_by, label, wanted) AS TABLE
    SELECT
        list(__proxsql_id) AS __proxsql_ids,
        list(__proxsql_label) AS __proxsql_labels,
        {
            'tickets': list(__proxsql_feed(
                __proxsql_session(), current_query_id(), __proxsql_id, __proxsql_v, __proxsql_key, __proxsql_label)),
            'written': any_value(__proxsql_written),
            'type': any_value(typeof(__proxsql_v))
        } AS __proxsql_rows
    FROM (
        SELECT
            id AS __proxsql_id,
            v AS __proxsql_v,
            partition_by AS __proxsql_key,
            label AS __proxsql_label,
            [alias(id), alias(v), alias(partition_by), alias(label)] AS __proxsql_written
        FROM query_table(tbl)
        WHERE wanted
    );

CREATE OR REPLACE TEMP MACRO __proxsql_run(
    operation, tbl, id, v, other, other_id, other_on, partition_by, label, options
) AS TABLE
    WITH RECURSIVE
        -- A self-join reads its table once, as the right side, which is the one with labels.
        __proxsql_left AS MATERIALIZED (FROM __proxsql_gather(tbl, id, v, partition_by, NULL, other IS NOT NULL)),
        __proxsql_right AS MATERIALIZED (
            FROM __proxsql_gather(coalesce(other, tbl), other_id, other_on, partition_by, label, true)),
        __proxsql_steps AS (
            SELECT __proxsql_open(
                __proxsql_session(), current_query_id(), operation, options, current_setting('threads'),
                other IS NOT NULL, __proxsql_left.__proxsql_rows, __proxsql_right.__proxsql_rows) AS __proxsql_batch
            FROM __proxsql_left, __proxsql_right
            UNION ALL
            SELECT __proxsql_step(__proxsql_session(), __proxsql_batch.job)
            FROM __proxsql_steps
            WHERE __proxsql_batch.job IS NOT NULL
        )
    SELECT
        __proxsql_batch AS batch,
        CASE
            WHEN other IS NULL THEN cast_to_type(__proxsql_right.__proxsql_ids, __proxsql_left.__proxsql_ids)
            ELSE __proxsql_left.__proxsql_ids
        END AS left_ids,
        __proxsql_right.__proxsql_ids AS right_ids,
        __proxsql_right.__proxsql_labels AS labels
    FROM __proxsql_steps, __proxsql_left, __proxsql_right;

CREATE OR REPLACE TEMP MACRO __proxsql_pairs(pairs) AS TABLE
    SELECT list({'left_id': left_id, 'right_id': right_id}) FROM query_table(pairs);

-- One row with a fitted Gower model's JSON, for gower_dist or for a table macro's spec.
CREATE OR REPLACE TEMP MACRO gower_fit(tbl, v, spec := NULL) AS TABLE
    SELECT unnest(batch.text0) AS model
    FROM __proxsql_run(
        'gower_fit', tbl, NULL, v, NULL, row_number() OVER (), v, NULL, NULL, {'measure': 'gower', 'spec': spec});

CREATE OR REPLACE TEMP MACRO proxsql_measures() AS TABLE SELECT unnest(__proxsql_catalogue(0), max_depth := 2);
