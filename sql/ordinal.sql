-- Ordinal attributes: ordinal_rank(x, levels), ordinal_z, ordinal_dist(x, y, levels), ordinal_sim, and
-- discretize(x, edges), which turns numbers into ranks.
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

-- Greek has two lower-case sigmas, and lower() never gives the one that ends a word.
CREATE OR REPLACE TEMP MACRO __proxsql_lower(x) AS replace(lower(x::VARCHAR), 'ς', 'σ');

CREATE OR REPLACE TEMP MACRO __proxsql_folded(x) AS
    regexp_replace(__proxsql_lower(x), '^[\t-\r\x85\pZ]+|[\t-\r\x85\pZ]+$', '', 'g');

CREATE OR REPLACE TEMP MACRO __proxsql_truth(word) AS
    CASE
        WHEN word IN ('1', 'true', 't', 'y', 'yes', 'p', 'pos', 'positive') THEN true
        WHEN word IN ('0', 'false', 'f', 'n', 'no', 'neg', 'negative') THEN false
        WHEN regexp_full_match(word, '[01]\.0+') THEN word LIKE '1%'
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_double(x) AS nullif(try_cast(x AS DOUBLE), 'NaN'::DOUBLE);

CREATE OR REPLACE TEMP MACRO __proxsql_finite(caller, x) AS
    CASE
        WHEN isinf(try_cast(x AS DOUBLE)) THEN error(caller || ': ' || __proxsql_shown(x) || ' is infinite')
        WHEN try_cast(x AS DOUBLE) IS NOT NULL THEN __proxsql_double(x)
        WHEN NOT __proxsql_is_missing(x) THEN error(caller || ': ' || __proxsql_shown(x) || ' is not a number')
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_listed(items) AS
    '[' || list_aggregate(
        list_transform(items, lambda __proxsql_item: __proxsql_shown(__proxsql_item)), 'string_agg', ', ') || ']';

-- The two _fault macros hold no error(), so that DuckDB evaluates them once for a constant list.
CREATE OR REPLACE TEMP MACRO __proxsql_levels_fault(levels) AS invoke(
    lambda __proxsql_declared:
        CASE
            WHEN coalesce(len(__proxsql_declared), 0) = 0 THEN 'levels must be a non-empty list'
            WHEN list_bool_or(list_transform(
                __proxsql_declared, lambda __proxsql_level: __proxsql_is_missing(__proxsql_level)))
                THEN 'levels must not be missing or blank, got ' || __proxsql_listed(__proxsql_declared)
            WHEN list_unique(__proxsql_declared) < len(__proxsql_declared)
                THEN 'levels must not repeat, got ' || __proxsql_listed(__proxsql_declared)
        END,
    levels);

CREATE OR REPLACE TEMP MACRO __proxsql_edges_fault(edges) AS invoke(
    lambda __proxsql_declared:
        CASE
            WHEN coalesce(len(__proxsql_declared), 0) < 2 THEN 'edges must be a list of at least two numbers'
            WHEN list_bool_or(list_transform(range(1, len(__proxsql_declared)), lambda __proxsql_i:
                (__proxsql_double(__proxsql_declared[__proxsql_i])
                    < __proxsql_double(__proxsql_declared[__proxsql_i + 1])) IS NOT TRUE))
                THEN 'edges must be increasing numbers, got ' || __proxsql_listed(__proxsql_declared)
        END,
    edges);

-- What a loose match compares. The number serves a column whose type a CSV reader chose: 01 as 1, Yes as true.
CREATE OR REPLACE TEMP MACRO __proxsql_readings(x) AS invoke(
    lambda __proxsql_word: {
        'word': __proxsql_word,
        'number': try_cast(__proxsql_word AS DOUBLE),
        'truth': __proxsql_truth(__proxsql_word),
        'is_text': __proxsql_is_text(x),
        'is_boolean': typeof(x) = 'BOOLEAN'
    },
    __proxsql_folded(x));

CREATE OR REPLACE TEMP MACRO __proxsql_reads_as(x, level) AS
    CASE
        WHEN x['is_boolean'] OR level['is_boolean'] THEN x['truth'] = level['truth']
        WHEN x['is_text'] AND level['is_text'] THEN x['word'] = level['word']
        ELSE x['word'] = level['word'] OR x['number'] = level['number']
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_loose_rank(caller, x, levels, readings) AS invoke(
    lambda __proxsql_ranks:
        CASE len(__proxsql_ranks)
            WHEN 1 THEN __proxsql_ranks[1]
            WHEN 0 THEN error(
                caller || ': unknown level ' || __proxsql_shown(x) || '; the levels are ' || __proxsql_listed(levels))
            ELSE error(
                caller || ': ' || __proxsql_shown(x) || ' is ambiguous; it matches the levels '
                || __proxsql_listed(list_select(levels, __proxsql_ranks)))
        END,
    invoke(
        lambda __proxsql_read: list_filter(
            range(1, len(readings) + 1),
            lambda __proxsql_i: __proxsql_reads_as(__proxsql_read, readings[__proxsql_i])),
        __proxsql_readings(x)));

-- Text levels as a loose match reads them, if none could be taken for another.
CREATE OR REPLACE TEMP MACRO __proxsql_level_words(levels) AS invoke(
    lambda __proxsql_words: CASE WHEN list_unique(__proxsql_words) = len(__proxsql_words) THEN __proxsql_words END,
    list_transform(levels, lambda __proxsql_level:
        CASE WHEN __proxsql_is_text(__proxsql_level) THEN __proxsql_folded(__proxsql_level) END));

CREATE OR REPLACE TEMP MACRO __proxsql_level_rank(caller, x, levels) AS invoke(
    lambda __proxsql_x, __proxsql_levels, __proxsql_fault, __proxsql_names, __proxsql_words, __proxsql_level_readings:
        CASE
            WHEN __proxsql_fault IS NOT NULL THEN error(caller || ': ' || __proxsql_fault)
            ELSE coalesce(
                list_position(__proxsql_names, __proxsql_x::VARCHAR),
                CASE WHEN __proxsql_is_text(__proxsql_x)
                    THEN list_position(__proxsql_words, lower(__proxsql_x::VARCHAR))
                END,
                CASE WHEN NOT __proxsql_is_missing(__proxsql_x)
                    THEN __proxsql_loose_rank(caller, __proxsql_x, __proxsql_levels, __proxsql_level_readings)
                END)
        END::BIGINT,
    x, levels, __proxsql_levels_fault(levels), levels::VARCHAR[], __proxsql_level_words(levels),
    list_transform(levels, lambda __proxsql_level: __proxsql_readings(__proxsql_level)));

-- A bare subtraction may leave y unchecked where x is missing.
CREATE OR REPLACE TEMP MACRO __proxsql_level_gap(caller, x, y, levels) AS invoke(
    lambda __proxsql_first, __proxsql_second: abs(__proxsql_first - __proxsql_second),
    __proxsql_level_rank(caller, x, levels), __proxsql_level_rank(caller, y, levels));

CREATE OR REPLACE TEMP MACRO __proxsql_level_steps(levels) AS greatest(len(levels) - 1, 1);

-- The position of x among the levels, from 1.
CREATE OR REPLACE TEMP MACRO ordinal_rank(x, levels) AS __proxsql_level_rank('ordinal_rank', x, levels);

-- The rank scaled from 0 to 1: (rank - 1) / (M - 1) over M levels, and 0 when M is 1.
CREATE OR REPLACE TEMP MACRO ordinal_z(x, levels) AS
    (__proxsql_level_rank('ordinal_z', x, levels) - 1) / __proxsql_level_steps(levels);

-- How far apart two levels are, from 0 to 1: |ordinal_z(x) - ordinal_z(y)|.
CREATE OR REPLACE TEMP MACRO ordinal_dist(x, y, levels) AS
    __proxsql_level_gap('ordinal_dist', x, y, levels) / __proxsql_level_steps(levels);

-- How close two levels are, from 0 to 1: 1 - ordinal_dist(x, y).
CREATE OR REPLACE TEMP MACRO ordinal_sim(x, y, levels) AS
    (__proxsql_level_steps(levels) - __proxsql_level_gap('ordinal_sim', x, y, levels)) / __proxsql_level_steps(levels);

CREATE OR REPLACE TEMP MACRO __proxsql_bin(x, edges) AS
    CASE
        WHEN x < edges[1] OR x > edges[-1]
            THEN error('discretize: ' || x || ' is outside the edges, ' || edges[1] || ' to ' || edges[-1])
        WHEN x IS NOT NULL
            THEN least(len(list_filter(edges, lambda __proxsql_edge: __proxsql_edge <= x)), len(edges) - 1)
    END;

-- The rank of x's bin. The edges include both ends, and an inner edge belongs to the upper bin.
CREATE OR REPLACE TEMP MACRO discretize(x, edges) AS invoke(
    lambda __proxsql_x, __proxsql_edges, __proxsql_fault:
        CASE
            WHEN __proxsql_fault IS NOT NULL THEN error('discretize: ' || __proxsql_fault)
            ELSE invoke(
                lambda __proxsql_number: __proxsql_bin(__proxsql_number, __proxsql_edges),
                __proxsql_finite('discretize', __proxsql_x))
        END,
    x, try_cast(edges AS DOUBLE[]), __proxsql_edges_fault(edges));
