-- Scaling, as window expressions: minmax_scale(x, lo := 0, hi := 1, partition_by := NULL) and
-- zscore(x, partition_by := NULL).
--
-- This file runs alone, with no Python, so it repeats the few private helpers that it shares with its neighbours.
-- invoke() gives an argument a name: it is evaluated once, and may be a subquery, which a lambda cannot hold.

CREATE OR REPLACE TEMP MACRO __proxsql_is_text(x) AS typeof(x) = 'VARCHAR' OR typeof(x) LIKE 'ENUM(%)';

CREATE OR REPLACE TEMP MACRO __proxsql_shown(x) AS
    coalesce(CASE WHEN __proxsql_is_text(x) THEN '''' || x::VARCHAR || '''' ELSE x::VARCHAR END, 'NULL');

CREATE OR REPLACE TEMP MACRO __proxsql_is_missing(x) AS
    CASE
        WHEN x IS NULL THEN true
        WHEN __proxsql_is_text(x) THEN CASE
            WHEN unicode(x::VARCHAR) BETWEEN 33 AND 126 THEN false
            ELSE regexp_full_match(x::VARCHAR, '[\t-\r\x85\pZ]*')
        END
        WHEN typeof(x) IN ('FLOAT', 'DOUBLE') THEN isnan(try_cast(x AS DOUBLE))
        ELSE false
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_double(x) AS nullif(try_cast(x AS DOUBLE), 'NaN'::DOUBLE);

-- The windows only find a fault. DuckDB would not merge, drop or rewrite one that held error().
CREATE OR REPLACE TEMP MACRO __proxsql_number_fault(x) AS invoke(
    lambda __proxsql_x:
        CASE
            WHEN isinf(try_cast(__proxsql_x AS DOUBLE)) THEN __proxsql_shown(__proxsql_x) || ' is infinite'
            WHEN try_cast(__proxsql_x AS DOUBLE) IS NULL AND NOT __proxsql_is_missing(__proxsql_x)
                THEN __proxsql_shown(__proxsql_x) || ' is not a number'
        END,
    x);

-- SQL would put every row in one group.
CREATE OR REPLACE TEMP MACRO __proxsql_key_fault(key) AS
    CASE WHEN regexp_matches(alias(key), '^(list_value\(|"row"\()?''')
        THEN 'partition_by is a constant, not a column; write its name without single quotes'
    END;

-- Where x lies in its extent, from 0 to 1. Halving keeps a span wider than the largest DOUBLE finite.
CREATE OR REPLACE TEMP MACRO __proxsql_position(x, fault, low, high) AS
    CASE
        WHEN fault IS NOT NULL THEN error('minmax_scale: ' || fault)
        WHEN low = high THEN x - low
        WHEN isinf(high - low) THEN (x / 2 - low / 2) / (high / 2 - low / 2)
        ELSE (x - low) / (high - low)
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_interpolate(share, lo, hi) AS
    CASE
        WHEN NOT (isfinite(lo) AND isfinite(hi) AND lo <= hi)
            THEN error('minmax_scale: lo and hi must be finite with lo <= hi, got ' || lo || ' and ' || hi)
        WHEN lo = 0 AND hi = 1 THEN share
        WHEN share IS NOT NULL THEN least(greatest(lo * (1 - share) + hi * share, lo), hi)
    END;

-- Maps the least value to lo and the greatest to hi. A constant column gives lo.
CREATE OR REPLACE TEMP MACRO minmax_scale(x, lo := 0, hi := 1, partition_by := NULL) AS invoke(
    lambda __proxsql_share, __proxsql_lo, __proxsql_hi:
        __proxsql_interpolate(__proxsql_share, __proxsql_lo, __proxsql_hi),
    CASE
        WHEN __proxsql_key_fault(partition_by) IS NOT NULL
            THEN error('minmax_scale: ' || __proxsql_key_fault(partition_by))
        -- DuckDB would take twice as long over PARTITION BY NULL.
        WHEN typeof(partition_by) = typeof(NULL) THEN __proxsql_position(
            __proxsql_double(x), min(__proxsql_number_fault(x)) OVER (),
            min(__proxsql_double(x)) OVER (), max(__proxsql_double(x)) OVER ())
        ELSE __proxsql_position(
            __proxsql_double(x), min(__proxsql_number_fault(x)) OVER (PARTITION BY partition_by),
            min(__proxsql_double(x)) OVER (PARTITION BY partition_by),
            max(__proxsql_double(x)) OVER (PARTITION BY partition_by))
    END,
    coalesce(lo::DOUBLE, 0), coalesce(hi::DOUBLE, 1));

-- The macros that hold windows have a form with no key, for the same reason.
CREATE OR REPLACE TEMP MACRO __proxsql_standardised
    (x) AS (x - favg(x) OVER ()) / stddev_pop(x) OVER (),
    (x, key) AS (x - favg(x) OVER (PARTITION BY key)) / stddev_pop(x) OVER (PARTITION BY key);

CREATE OR REPLACE TEMP MACRO __proxsql_enlarged(x) AS CASE WHEN abs(x) < 1e-100 THEN x * pow(2, 600) END;

-- The last 46 bits of x, counted in the gap between the DOUBLEs near `beside`.
CREATE OR REPLACE TEMP MACRO __proxsql_last_bits(x, beside, start) AS
    (try_cast(x / abs(beside - nextafter(beside, 0)) AS BIGINT) + start) & ((1::BIGINT << 46) - 1);

-- A tail rises evenly with x, and wraps round at each number that has only 7 bits. The other tail wraps elsewhere.
CREATE OR REPLACE TEMP MACRO __proxsql_tail(x) AS
    invoke(lambda __proxsql_x: __proxsql_last_bits(__proxsql_x, __proxsql_x, 0), x);

CREATE OR REPLACE TEMP MACRO __proxsql_other_tail(x) AS
    invoke(lambda __proxsql_x: __proxsql_last_bits(__proxsql_x, __proxsql_x * 0.75, 1::BIGINT << 45), x);

CREATE OR REPLACE TEMP MACRO __proxsql_squared(whole) AS
    invoke(lambda __proxsql_wide: __proxsql_wide * __proxsql_wide, whole::DECIMAL(19));

-- The z-score of a whole number, from exact sums that are first moved to the whole number nearest to the mean.
CREATE OR REPLACE TEMP MACRO __proxsql_whole_z(whole, n, total, squares) AS invoke(
    lambda __proxsql_x, __proxsql_n, __proxsql_total, __proxsql_squares, __proxsql_mean: invoke(
        lambda __proxsql_rest: (__proxsql_x - __proxsql_mean - __proxsql_rest / __proxsql_n) / sqrt(
            (__proxsql_squares - __proxsql_mean * (__proxsql_total + __proxsql_rest)) / __proxsql_n
            - pow(__proxsql_rest / __proxsql_n, 2)),
        (__proxsql_total - __proxsql_n * __proxsql_mean::HUGEINT)::BIGINT),
    whole, n::BIGINT, total, squares::HUGEINT, (total / n)::BIGINT);

CREATE OR REPLACE TEMP MACRO __proxsql_exactly_standardised
    (whole, x) AS __proxsql_whole_z(
        whole, count_if(x IS NOT NULL) OVER (), sum(whole) OVER (), sum(__proxsql_squared(whole)) OVER ()),
    (whole, x, key) AS __proxsql_whole_z(
        whole, count_if(x IS NOT NULL) OVER (PARTITION BY key),
        sum(whole) OVER (PARTITION BY key), sum(__proxsql_squared(whole)) OVER (PARTITION BY key));

-- A large offset costs the mean its last digits, and windows cannot nest to subtract the minimum first. But values
-- that close together differ only in their tails, whose sums are exact. Any others only need their squares in range.
CREATE OR REPLACE TEMP MACRO __proxsql_best_z(x, fault, low, high, plain, shrunk, enlarged, by_tail, by_other_tail) AS
    CASE
        WHEN fault IS NOT NULL THEN error('zscore: ' || fault)
        WHEN low = high THEN x - low
        WHEN high - low < abs(high) / 1e4
            THEN CASE WHEN __proxsql_tail(low) < __proxsql_tail(high) THEN by_tail ELSE by_other_tail END
        WHEN high - low > 1e120 THEN shrunk
        WHEN high - low < 1e-120 THEN enlarged
        ELSE plain
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_z
    (x, fault) AS __proxsql_best_z(
        x, min(fault) OVER (), min(x) OVER (), max(x) OVER (),
        __proxsql_standardised(x),
        __proxsql_standardised(x * pow(2, -600)),
        __proxsql_standardised(__proxsql_enlarged(x)),
        __proxsql_exactly_standardised(__proxsql_tail(x), x),
        __proxsql_exactly_standardised(__proxsql_other_tail(x), x)),
    (x, fault, key) AS __proxsql_best_z(
        x, coalesce(__proxsql_key_fault(key), min(fault) OVER (PARTITION BY key)),
        min(x) OVER (PARTITION BY key), max(x) OVER (PARTITION BY key),
        __proxsql_standardised(x, key),
        __proxsql_standardised(x * pow(2, -600), key),
        __proxsql_standardised(__proxsql_enlarged(x), key),
        __proxsql_exactly_standardised(__proxsql_tail(x), x, key),
        __proxsql_exactly_standardised(__proxsql_other_tail(x), x, key));

-- (x - mean) / population deviation. A constant column gives 0.
CREATE OR REPLACE TEMP MACRO zscore
    (x) AS __proxsql_z(__proxsql_double(x), __proxsql_number_fault(x)),
    (x, partition_by) AS __proxsql_z(__proxsql_double(x), __proxsql_number_fault(x), partition_by);
