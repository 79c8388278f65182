-- Binary attributes: as_binary(x), contingency(a, b), and the symmetric_binary and asymmetric_binary _dist and _sim.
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

CREATE OR REPLACE TEMP MACRO __proxsql_can_pair(caller, a, b) AS
    CASE
        WHEN a IS NULL OR b IS NULL THEN false
        WHEN typeof(a) NOT LIKE '%]' OR typeof(b) NOT LIKE '%]' THEN error(
            caller || ': needs lists, got ' || typeof(a) || ' and ' || typeof(b) || '; write one attribute as [x]')
        WHEN len(a) <> len(b) THEN error(caller || ': lengths differ: ' || len(a) || ' and ' || len(b))
        ELSE true
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_binary(caller, x) AS
    coalesce(
        CASE
            -- Trimming is the slow step, so it waits for the values that need it.
            WHEN __proxsql_is_text(x) THEN coalesce(
                invoke(lambda __proxsql_word: __proxsql_truth(__proxsql_word), lower(x::VARCHAR)),
                invoke(lambda __proxsql_word: __proxsql_truth(__proxsql_word), __proxsql_folded(x)))
            WHEN try_cast(x AS DOUBLE) IN (0, 1) THEN try_cast(x AS DOUBLE) = 1
        END,
        CASE WHEN NOT __proxsql_is_missing(x) THEN error(
            caller || ': ' || __proxsql_shown(x) || ' is not binary; use 1/0, true/false, yes/no or positive/negative')
        END);

-- A position's cell is 3 for both, 2 for only a, 1 for only b, 0 for neither, and NULL if a side is missing.
CREATE OR REPLACE TEMP MACRO __proxsql_cells(caller, a, b) AS
    list_transform(range(1, len(a) + 1), lambda __proxsql_i: invoke(
        lambda __proxsql_x, __proxsql_y:
            2 * __proxsql_binary(caller, __proxsql_x)::INTEGER + __proxsql_binary(caller, __proxsql_y)::INTEGER,
        a[__proxsql_i], b[__proxsql_i]));

CREATE OR REPLACE TEMP MACRO __proxsql_cell_count(cells, cell) AS
    len(list_filter(cells, lambda __proxsql_cell: __proxsql_cell = cell));

CREATE OR REPLACE TEMP MACRO __proxsql_counted(caller, a, b) AS invoke(
    lambda __proxsql_all: {
        'q': __proxsql_cell_count(__proxsql_all, 3),
        'r': __proxsql_cell_count(__proxsql_all, 2),
        's': __proxsql_cell_count(__proxsql_all, 1),
        't': __proxsql_cell_count(__proxsql_all, 0)
    },
    __proxsql_cells(caller, a, b));

-- A list of numbers with no NULL, or else NULL. It is copied, as an inner product refuses a NULL in any row beside it.
CREATE OR REPLACE TEMP MACRO __proxsql_doubles(x) AS
    CASE WHEN regexp_full_match(typeof(x), '(BOOLEAN|\w*INT(EGER)?|FLOAT|DOUBLE)\[\d*\]') THEN invoke(
        lambda __proxsql_cast: CASE
            WHEN list_position(__proxsql_cast, NULL) IS NULL THEN list_resize(__proxsql_cast, len(__proxsql_cast))
        END,
        try_cast(x AS DOUBLE[]))
    END;

-- Whether a list, given also as doubles, has only ones and zeros. Whole numbers sum to their squares only then.
CREATE OR REPLACE TEMP MACRO __proxsql_is_flags(x, doubles) AS
    CASE
        WHEN doubles IS NULL OR len(x) = 0 THEN false
        WHEN typeof(x) LIKE 'BOOLEAN%' THEN true
        WHEN typeof(x) NOT LIKE '%INT%' AND doubles IS DISTINCT FROM try_cast(doubles AS TINYINT[]) THEN false
        ELSE list_sum(doubles) = list_inner_product(doubles, doubles)
    END;

-- Plain ones and zeros are counted by inner products, which is many times quicker than a lambda for each.
CREATE OR REPLACE TEMP MACRO __proxsql_multiplied(a, b) AS invoke(
    lambda __proxsql_both, __proxsql_in_a, __proxsql_in_b, __proxsql_width: {
        'q': __proxsql_both,
        'r': __proxsql_in_a - __proxsql_both,
        's': __proxsql_in_b - __proxsql_both,
        't': __proxsql_width - __proxsql_in_a - __proxsql_in_b + __proxsql_both
    },
    list_inner_product(a, b)::BIGINT, list_inner_product(a, a)::BIGINT, list_inner_product(b, b)::BIGINT, len(a));

CREATE OR REPLACE TEMP MACRO __proxsql_contingency(caller, a, b) AS invoke(
    lambda __proxsql_a, __proxsql_b: invoke(
        lambda __proxsql_ones_a, __proxsql_ones_b:
            CASE
                WHEN NOT __proxsql_can_pair(caller, __proxsql_a, __proxsql_b) THEN NULL
                WHEN __proxsql_is_flags(__proxsql_a, __proxsql_ones_a)
                    AND __proxsql_is_flags(__proxsql_b, __proxsql_ones_b)
                    THEN __proxsql_multiplied(__proxsql_ones_a, __proxsql_ones_b)
                ELSE __proxsql_counted(caller, __proxsql_a, __proxsql_b)
            END,
        __proxsql_doubles(__proxsql_a), __proxsql_doubles(__proxsql_b)),
    a, b);

CREATE OR REPLACE TEMP MACRO __proxsql_symmetric_share(part, n) AS part / nullif(n['q'] + n['r'] + n['s'] + n['t'], 0);

CREATE OR REPLACE TEMP MACRO __proxsql_asymmetric_share(part, n, all_absent) AS
    coalesce(part / nullif(n['q'] + n['r'] + n['s'], 0), CASE WHEN n['t'] > 0 THEN all_absent END);

-- True or false from the usual ways to write them; NULL for NULL, NaN or blank.
CREATE OR REPLACE TEMP MACRO as_binary(x) AS invoke(lambda __proxsql_x: __proxsql_binary('as_binary', __proxsql_x), x);

-- STRUCT(q, r, s, t): how many attributes are present in both, only in a, only in b, and in neither.
CREATE OR REPLACE TEMP MACRO contingency(a, b) AS __proxsql_contingency('contingency', a, b);

-- (r + s) / (q + r + s + t)
CREATE OR REPLACE TEMP MACRO symmetric_binary_dist(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_symmetric_share(__proxsql_n['r'] + __proxsql_n['s'], __proxsql_n),
    __proxsql_contingency('symmetric_binary_dist', a, b));

-- (q + t) / (q + r + s + t)
CREATE OR REPLACE TEMP MACRO symmetric_binary_sim(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_symmetric_share(__proxsql_n['q'] + __proxsql_n['t'], __proxsql_n),
    __proxsql_contingency('symmetric_binary_sim', a, b));

-- (r + s) / (q + r + s), and 0 for two all-absent rows.
CREATE OR REPLACE TEMP MACRO asymmetric_binary_dist(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_asymmetric_share(__proxsql_n['r'] + __proxsql_n['s'], __proxsql_n, 0),
    __proxsql_contingency('asymmetric_binary_dist', a, b));

-- q / (q + r + s), and 1 for two all-absent rows.
CREATE OR REPLACE TEMP MACRO asymmetric_binary_sim(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_asymmetric_share(__proxsql_n['q'], __proxsql_n, 1),
    __proxsql_contingency('asymmetric_binary_sim', a, b));
