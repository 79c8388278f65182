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

CREATE OR REPLACE TEMP MACRO __proxsql_can_pair(caller, a, b) AS
    CASE
        WHEN a IS NULL OR b IS NULL THEN false
        WHEN typeof(a) NOT LIKE '%]' OR typeof(b) NOT LIKE '%]' THEN error(
            caller || ': needs lists, got ' || typeof(a) || ' and ' || typeof(b) || '; write one attribute as [x]')
        WHEN len(a) <> len(b) THEN error(caller || ': lengths differ: ' || len(a) || ' and ' || len(b))
        ELSE true
    END;

-- x itself if it is a list. Text would not even bind in a list function, and so could not be refused in plain words.
CREATE OR REPLACE TEMP MACRO __proxsql_as_list(x) AS cast_to_type(x, [x[1]]);

CREATE OR REPLACE TEMP MACRO __proxsql_read_truth(text) AS coalesce(
    CASE WHEN text = 'P' THEN true ELSE try_cast(text AS BOOLEAN) END,
    invoke(lambda __proxsql_word: __proxsql_truth(__proxsql_word), lower(text)),
    invoke(lambda __proxsql_word: __proxsql_truth(__proxsql_word), __proxsql_folded(text)));

-- 1 for present, -1 for absent and 0 for missing. Here and above, the quickest readings come first.
CREATE OR REPLACE TEMP MACRO __proxsql_sign(caller, x) AS
    CASE
        WHEN x IS NULL THEN 0
        WHEN NOT __proxsql_is_text(x) AND try_cast(x AS DOUBLE) * (try_cast(x AS DOUBLE) - 1) = 0
            THEN try_cast(x AS DOUBLE) * 2 - 1
        ELSE coalesce(
            CASE WHEN __proxsql_is_text(x) THEN __proxsql_read_truth(x::VARCHAR)::DOUBLE * 2 - 1 END,
            CASE WHEN __proxsql_is_missing(x) THEN 0 ELSE error(
                caller || ': ' || __proxsql_shown(x)
                || ' is not binary; use 1/0, true/false, yes/no or positive/negative')
            END)
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_signs(caller, x) AS
    list_transform(__proxsql_as_list(x), lambda __proxsql_x: __proxsql_sign(caller, __proxsql_x));

CREATE OR REPLACE TEMP MACRO __proxsql_nonzero(x) AS x::BOOLEAN[]::DOUBLE[];

-- Inner products are many times quicker than a lambda over both lists. Each is q, r, s and t added or subtracted.
CREATE OR REPLACE TEMP MACRO __proxsql_cells_of_signs(a, b) AS invoke(
    lambda __proxsql_all, __proxsql_in_a, __proxsql_in_b, __proxsql_alike: {
        'q': (__proxsql_all + __proxsql_in_a + __proxsql_in_b + __proxsql_alike) // 4,
        'r': (__proxsql_all + __proxsql_in_a - __proxsql_in_b - __proxsql_alike) // 4,
        's': (__proxsql_all - __proxsql_in_a + __proxsql_in_b - __proxsql_alike) // 4,
        't': (__proxsql_all - __proxsql_in_a - __proxsql_in_b + __proxsql_alike) // 4
    },
    list_inner_product(__proxsql_nonzero(a), __proxsql_nonzero(b))::BIGINT,
    list_inner_product(a, __proxsql_nonzero(b))::BIGINT,
    list_inner_product(__proxsql_nonzero(a), b)::BIGINT,
    list_inner_product(a, b)::BIGINT);

CREATE OR REPLACE TEMP MACRO __proxsql_cells_of_flags(a, b) AS invoke(
    lambda __proxsql_both, __proxsql_in_a, __proxsql_in_b, __proxsql_width: {
        'q': __proxsql_both,
        'r': __proxsql_in_a - __proxsql_both,
        's': __proxsql_in_b - __proxsql_both,
        't': __proxsql_width - __proxsql_in_a - __proxsql_in_b + __proxsql_both
    },
    list_inner_product(a, b)::BIGINT, list_inner_product(a, a)::BIGINT, list_inner_product(b, b)::BIGINT, len(a));

CREATE OR REPLACE TEMP MACRO __proxsql_is_all_numbers(x) AS
    regexp_full_match(typeof(x), '(BOOLEAN|\w*INT(EGER)?|FLOAT|DOUBLE)\[\d*\]')
    AND list_position(__proxsql_as_list(x), NULL) IS NULL;

CREATE OR REPLACE TEMP MACRO __proxsql_is_flags(kind, doubles) AS
    CASE WHEN kind LIKE 'BOOLEAN%' THEN true ELSE list_distance(doubles, __proxsql_nonzero(doubles)) = 0 END;

-- Plain ones and zeros need no step for each. They are sliced, as an inner product refuses a NULL in any row beside it.
CREATE OR REPLACE TEMP MACRO __proxsql_contingency(caller, a, b) AS invoke(
    lambda __proxsql_a, __proxsql_b: CASE WHEN __proxsql_can_pair(caller, __proxsql_a, __proxsql_b) THEN coalesce(
        CASE WHEN __proxsql_is_all_numbers(__proxsql_a) AND __proxsql_is_all_numbers(__proxsql_b) THEN invoke(
            lambda __proxsql_x, __proxsql_y:
                CASE
                    WHEN __proxsql_is_flags(typeof(__proxsql_a), __proxsql_x)
                        AND __proxsql_is_flags(typeof(__proxsql_b), __proxsql_y)
                    THEN __proxsql_cells_of_flags(__proxsql_x, __proxsql_y)
                END,
            try_cast(__proxsql_a[1:] AS DOUBLE[]), try_cast(__proxsql_b[1:] AS DOUBLE[]))
        END,
        invoke(
            lambda __proxsql_x, __proxsql_y: __proxsql_cells_of_signs(__proxsql_x, __proxsql_y),
            __proxsql_signs(caller, __proxsql_a), __proxsql_signs(caller, __proxsql_b)))
    END,
    a, b);

CREATE OR REPLACE TEMP MACRO __proxsql_symmetric_share(part, n) AS part / nullif(n['q'] + n['r'] + n['s'] + n['t'], 0);

CREATE OR REPLACE TEMP MACRO __proxsql_asymmetric_share(part, n, all_absent) AS
    coalesce(part / nullif(n['q'] + n['r'] + n['s'], 0), CASE WHEN n['t'] > 0 THEN all_absent END);

-- True or false from the usual ways to write them; NULL for NULL, NaN or blank.
CREATE OR REPLACE TEMP MACRO as_binary(x) AS invoke(
    lambda __proxsql_s: nullif(__proxsql_s, 0) > 0,
    invoke(lambda __proxsql_x: __proxsql_sign('as_binary', __proxsql_x), x));

-- STRUCT(q, r, s, t): how many attributes are present in both, only in a, only in b, and in neither.
CREATE OR REPLACE TEMP MACRO contingency(a, b) AS __proxsql_contingency('contingency', a, b);

-- The share of binary attributes that differ: (r + s) / (q + r + s + t).
CREATE OR REPLACE TEMP MACRO symmetric_binary_dist(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_symmetric_share(__proxsql_n['r'] + __proxsql_n['s'], __proxsql_n),
    __proxsql_contingency('symmetric_binary_dist', a, b));

-- The share of binary attributes that agree: (q + t) / (q + r + s + t).
CREATE OR REPLACE TEMP MACRO symmetric_binary_sim(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_symmetric_share(__proxsql_n['q'] + __proxsql_n['t'], __proxsql_n),
    __proxsql_contingency('symmetric_binary_sim', a, b));

-- The share that differ, of the attributes that either row has: (r + s) / (q + r + s), and 0 for two all-absent rows.
CREATE OR REPLACE TEMP MACRO asymmetric_binary_dist(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_asymmetric_share(__proxsql_n['r'] + __proxsql_n['s'], __proxsql_n, 0),
    __proxsql_contingency('asymmetric_binary_dist', a, b));

-- The share that both rows have, of the attributes that either has: q / (q + r + s), and 1 for two all-absent rows.
CREATE OR REPLACE TEMP MACRO asymmetric_binary_sim(a, b) AS invoke(
    lambda __proxsql_n: __proxsql_asymmetric_share(__proxsql_n['q'], __proxsql_n, 1),
    __proxsql_contingency('asymmetric_binary_sim', a, b));
