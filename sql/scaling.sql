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
        WHEN __proxsql_is_text(x) THEN regexp_full_match(x::VARCHAR, '[\t-\r\x85\pZ]*')
        WHEN typeof(x) IN ('FLOAT', 'DOUBLE') THEN isnan(try_cast(x AS DOUBLE))
        ELSE false
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_double(x) AS nullif(try_cast(x AS DOUBLE), 'NaN'::DOUBLE);

CREATE OR REPLACE TEMP MACRO __proxsql_finite(caller, x) AS
    CASE
        WHEN isinf(try_cast(x AS DOUBLE)) THEN error(caller || ': ' || __proxsql_shown(x) || ' is infinite')
        WHEN try_cast(x AS DOUBLE) IS NOT NULL THEN __proxsql_double(x)
        WHEN NOT __proxsql_is_missing(x) THEN error(caller || ': ' || __proxsql_shown(x) || ' is not a number')
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_extent(caller, x, partition_by) AS {
    'x': __proxsql_double(x),
    'low': min(invoke(lambda __proxsql_x: __proxsql_finite(caller, __proxsql_x), x)) OVER (PARTITION BY partition_by),
    'high': max(__proxsql_double(x)) OVER (PARTITION BY partition_by)
};

-- Where x lies in its extent, from 0 to 1. Halving keeps a span wider than the largest DOUBLE finite.
CREATE OR REPLACE TEMP MACRO __proxsql_position(x, low, high) AS
    CASE
        WHEN low = high THEN x - low
        WHEN isinf(high - low) THEN (x / 2 - low / 2) / (high / 2 - low / 2)
        ELSE (x - low) / (high - low)
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_interpolate(share, lo, hi) AS
    CASE
        WHEN NOT (isfinite(lo) AND isfinite(hi) AND lo <= hi)
            THEN error('minmax_scale: lo and hi must be finite with lo <= hi, got ' || lo || ' and ' || hi)
        WHEN share IS NOT NULL THEN least(greatest(lo * (1 - share) + hi * share, lo), hi)
    END;

-- Maps the least value to lo and the greatest to hi. A constant column gives lo.
CREATE OR REPLACE TEMP MACRO minmax_scale(x, lo := 0, hi := 1, partition_by := NULL) AS invoke(
    lambda __proxsql_share, __proxsql_lo, __proxsql_hi:
        __proxsql_interpolate(__proxsql_share, __proxsql_lo, __proxsql_hi),
    invoke(
        lambda __proxsql_e: __proxsql_position(__proxsql_e['x'], __proxsql_e['low'], __proxsql_e['high']),
        __proxsql_extent('minmax_scale', x, partition_by)),
    coalesce(lo::DOUBLE, 0), coalesce(hi::DOUBLE, 1));

CREATE OR REPLACE TEMP MACRO __proxsql_standardised(x, partition_by) AS
    (x - favg(x) OVER (PARTITION BY partition_by)) / stddev_pop(x) OVER (PARTITION BY partition_by);

-- x, moved by a power of two towards 1 from the side that `size` is on, so that no product with it leaves the range.
CREATE OR REPLACE TEMP MACRO __proxsql_moderate(x, size) AS
    x * CASE WHEN abs(size) > 1 THEN pow(2, -100) ELSE pow(2, 100) END;

-- x rounded to its leading bits, by Veltkamp's splitting.
CREATE OR REPLACE TEMP MACRO __proxsql_anchor(x, bits) AS
    x * (pow(2, 52 - bits) + 1) - (x * (pow(2, 52 - bits) + 1) - x);

CREATE OR REPLACE TEMP MACRO __proxsql_anchored_z(x, bits, partition_by) AS __proxsql_standardised(
    invoke(
        lambda __proxsql_value:
            (__proxsql_value - __proxsql_anchor(__proxsql_value, bits)) / abs(__proxsql_anchor(__proxsql_value, bits)),
        __proxsql_moderate(x, x)),
    partition_by);

CREATE OR REPLACE TEMP MACRO __proxsql_shares_anchor(extent, bits) AS
    __proxsql_anchor(__proxsql_moderate(extent['low'], extent['high']), bits)
    = __proxsql_anchor(__proxsql_moderate(extent['high'], extent['high']), bits);

-- (x - mean) / population deviation. A constant column gives 0.
--
-- A large offset costs the mean its last digits, and windows cannot nest to subtract the minimum first. So each row
-- drops its own leading bits, which is one exact shift whenever the least and greatest value share them. The widths
-- come in pairs because values that straddle a rounding boundary of one cannot straddle the other's. Without a shared
-- anchor the offset is harmless, and only the squares need keeping in range.
CREATE OR REPLACE TEMP MACRO zscore(x, partition_by := NULL) AS invoke(
    lambda __proxsql_e, __proxsql_z:
        CASE
            WHEN __proxsql_e['x'] IS NULL THEN NULL
            WHEN __proxsql_e['low'] = __proxsql_e['high'] THEN 0
            WHEN __proxsql_e['high'] - __proxsql_e['low'] BETWEEN 1e-100 + abs(__proxsql_e['high']) / 1e4 AND 1e100
                THEN __proxsql_z['plain']
            WHEN __proxsql_shares_anchor(__proxsql_e, 36) THEN __proxsql_z['36 bits']
            WHEN __proxsql_shares_anchor(__proxsql_e, 35) THEN __proxsql_z['35 bits']
            WHEN __proxsql_shares_anchor(__proxsql_e, 18) THEN __proxsql_z['18 bits']
            WHEN __proxsql_shares_anchor(__proxsql_e, 17) THEN __proxsql_z['17 bits']
            WHEN greatest(-__proxsql_e['low'], __proxsql_e['high']) > 1e120 THEN __proxsql_z['huge']
            WHEN greatest(-__proxsql_e['low'], __proxsql_e['high']) < 1e-120 THEN __proxsql_z['tiny']
            ELSE __proxsql_z['plain']
        END,
    __proxsql_extent('zscore', x, partition_by),
    {
        '36 bits': __proxsql_anchored_z(__proxsql_double(x), 36, partition_by),
        '35 bits': __proxsql_anchored_z(__proxsql_double(x), 35, partition_by),
        '18 bits': __proxsql_anchored_z(__proxsql_double(x), 18, partition_by),
        '17 bits': __proxsql_anchored_z(__proxsql_double(x), 17, partition_by),
        'huge': __proxsql_standardised(__proxsql_double(x) * pow(2, -600), partition_by),
        'tiny': __proxsql_standardised(__proxsql_double(x) * pow(2, 600), partition_by),
        'plain': __proxsql_standardised(__proxsql_double(x), partition_by)
    });
