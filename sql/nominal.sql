-- Nominal attributes: nominal_dist(a, b, w := NULL) and nominal_sim, on lists of labels.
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

-- The code points from `low` to `high`, as text.
CREATE OR REPLACE TEMP MACRO __proxsql_characters(low, high) AS
    array_to_string(list_transform(generate_series(low, high), lambda __proxsql_c: chr(__proxsql_c::INTEGER)), '');

-- One Unicode form, with no ligatures or wide and narrow forms, and single spaces between the words.
CREATE OR REPLACE TEMP MACRO __proxsql_tidy(x) AS trim(regexp_replace(
    CASE WHEN strlen(x) = length(x) THEN x ELSE nfc_normalize(translate(
        replace(replace(replace(replace(replace(x, 'ﬀ', 'ff'), 'ﬁ', 'fi'), 'ﬂ', 'fl'), 'ﬃ', 'ffi'), 'ﬄ', 'ffl'),
        __proxsql_characters(65281, 65374) || __proxsql_characters(65377, 65439) || chr(8203) || chr(65279),
        __proxsql_characters(33, 126) || '。「」、・ヲァィゥェォャュョッーアイウエオカキクケコサシスセ'
        || 'ソタチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワン' || chr(12441) || chr(12442)))
    END,
    '[\t-\r\x1c-\x1f\x85\pZ]+', ' ', 'g'), ' ');

CREATE OR REPLACE TEMP MACRO __proxsql_caseless(x) AS translate(replace(lower(x), 'ß', 'ss'), 'ςµ', 'σμ');

-- Like Aa or a0Bx, which nobody types for aa or a0bx by accident.
CREATE OR REPLACE TEMP MACRO __proxsql_is_code(x) AS
    x <> lower(x) AND x <> upper(x) AND (
        regexp_full_match(
            lower(x),
            '((' || regexp_replace('abcdefghijklmnopqrstuvwxy', '(.)', '\1/?\1|', 'g') || 'z/?z) ?)+')
        OR (regexp_matches(x, '[a-z][0-9]*[A-Z]') AND regexp_matches(x, '[a-zA-Z][0-9]+[a-zA-Z]')));

-- Whether unequal texts are spellings of one label.
CREATE OR REPLACE TEMP MACRO __proxsql_spelt_alike(caller, x, y) AS
    CASE
        WHEN regexp_full_match(x || y, '[ -~]*') AND replace(lower(x), ' ', '') <> replace(lower(y), ' ', '') THEN false
        ELSE invoke(
            lambda __proxsql_s, __proxsql_t:
                CASE
                    WHEN __proxsql_s = '' OR __proxsql_t = '' THEN NULL
                    WHEN __proxsql_s = __proxsql_t THEN true
                    WHEN __proxsql_caseless(__proxsql_s) <> __proxsql_caseless(__proxsql_t) THEN false
                    WHEN __proxsql_is_code(__proxsql_s) OR __proxsql_is_code(__proxsql_t) OR (
                        regexp_matches(__proxsql_s, '[a-z][0-9]*[A-Z]')
                        AND regexp_matches(__proxsql_t, '[a-z][0-9]*[A-Z]')
                        AND __proxsql_s[2:] <> __proxsql_t[2:])
                    THEN error(
                        caller || ': ''' || least(__proxsql_s, __proxsql_t) || ''' and '''
                        || greatest(__proxsql_s, __proxsql_t)
                        || ''' differ only in letter case, which looks meaningful; '
                        || 'use hamming_dist to compare them as they are, or put them in one case')
                    ELSE true
                END,
            __proxsql_tidy(x), __proxsql_tidy(y))
    END;

-- NULL where either label is missing.
CREATE OR REPLACE TEMP MACRO __proxsql_labels_match(caller, x, y) AS
    CASE
        WHEN typeof(x) IN ('FLOAT', 'DOUBLE') AND isinf(try_cast(x AS DOUBLE))
            THEN error(caller || ': ' || x::VARCHAR || ' is infinite')
        WHEN typeof(y) IN ('FLOAT', 'DOUBLE') AND isinf(try_cast(y AS DOUBLE))
            THEN error(caller || ': ' || y::VARCHAR || ' is infinite')
        WHEN __proxsql_is_missing(x) OR __proxsql_is_missing(y) THEN NULL
        WHEN __proxsql_is_text(x) <> __proxsql_is_text(y) THEN error(
            caller || ': cannot compare ' || __proxsql_shown(x) || ' with ' || __proxsql_shown(y)
            || '; cast both to one type')
        -- DuckDB would round the other side to FLOAT.
        WHEN 'FLOAT' IN (typeof(x), typeof(y)) THEN try_cast(x AS DOUBLE) = try_cast(y AS DOUBLE)
        WHEN x = y THEN true
        WHEN __proxsql_is_text(x) THEN __proxsql_spelt_alike(caller, x::VARCHAR, y::VARCHAR)
        ELSE false
    END;

-- Whether they start with two visible ASCII characters that are not one letter. No spelling changes those.
CREATE OR REPLACE TEMP MACRO __proxsql_start_apart(x, y) AS invoke(
    lambda __proxsql_c, __proxsql_d:
        __proxsql_c BETWEEN 33 AND 126 AND __proxsql_d BETWEEN 33 AND 126 AND __proxsql_c | 32 <> __proxsql_d | 32,
    unicode(x), unicode(y));

-- Whether `=` is all that it takes to compare two labels.
CREATE OR REPLACE TEMP MACRO __proxsql_are_plain(x, y) AS
    CASE
        WHEN NOT (__proxsql_is_text(x) AND __proxsql_is_text(y))
            THEN typeof(x) = typeof(y) AND typeof(x) NOT IN ('FLOAT', 'DOUBLE')
        WHEN __proxsql_start_apart(x::VARCHAR, y::VARCHAR) OR x IS NULL OR y IS NULL THEN true
        WHEN x::VARCHAR = y::VARCHAR THEN unicode(x::VARCHAR) BETWEEN 33 AND 126
        ELSE __proxsql_start_apart(right(x::VARCHAR, 1), right(y::VARCHAR, 1))
    END;

-- 1 where the labels' match is `matching`, else 0, and NULL where one is missing. A lambda is slowed even by branches
-- that it never takes, so a short one goes first, and marks with -1 the labels that need the long one.
CREATE OR REPLACE TEMP MACRO __proxsql_label_hits(caller, pairs, matching) AS invoke(
    lambda __proxsql_quick:
        CASE WHEN NOT list_contains(__proxsql_quick, -1) THEN __proxsql_quick ELSE list_transform(
            pairs, lambda __proxsql_p:
                (__proxsql_labels_match(caller, __proxsql_p[1], __proxsql_p[2]) = matching)::DOUBLE)
        END,
    list_transform(pairs, lambda __proxsql_p:
        CASE
            WHEN __proxsql_are_plain(__proxsql_p[1], __proxsql_p[2])
                THEN ((__proxsql_p[1] = __proxsql_p[2]) = matching)::DOUBLE
            ELSE -1
        END));

-- Huge weights shrink by a power of two, which is exact, so that their sum stays finite.
CREATE OR REPLACE TEMP MACRO __proxsql_label_weights(caller, w, width) AS
    CASE
        WHEN len(w) <> width THEN error(caller || ': ' || len(w) || ' weights for ' || width || ' attributes')
        ELSE invoke(
            lambda __proxsql_shrink: list_transform(w, lambda __proxsql_weight:
                CASE
                    WHEN __proxsql_weight >= 0 AND isfinite(__proxsql_weight) THEN __proxsql_weight * __proxsql_shrink
                    ELSE error(
                        caller || ': weights must be finite and non-negative, got '
                        || __proxsql_shown(__proxsql_weight))
                END),
            CASE WHEN list_max(w) > 1e290 THEN pow(2, -64) ELSE 1 END)
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_weighted_share(hits, w) AS
    list_inner_product(list_transform(hits, lambda __proxsql_hit: coalesce(__proxsql_hit, 0)), w)
    / nullif(list_inner_product(list_transform(hits, lambda __proxsql_hit: (__proxsql_hit IS NOT NULL)::DOUBLE), w), 0);

CREATE OR REPLACE TEMP MACRO __proxsql_nominal_share(caller, a, b, w, matching) AS invoke(
    lambda __proxsql_hits, __proxsql_w:
        CASE
            WHEN __proxsql_hits IS NULL OR __proxsql_w IS NULL THEN list_avg(__proxsql_hits)
            ELSE invoke(
                lambda __proxsql_weights: __proxsql_weighted_share(__proxsql_hits, __proxsql_weights),
                __proxsql_label_weights(caller, __proxsql_w, len(__proxsql_hits)))
        END,
    invoke(
        lambda __proxsql_a, __proxsql_b: CASE WHEN __proxsql_can_pair(caller, __proxsql_a, __proxsql_b)
            THEN __proxsql_label_hits(
                caller, list_zip(__proxsql_as_list(__proxsql_a), __proxsql_as_list(__proxsql_b)), matching)
        END,
        a, b),
    w::DOUBLE[]);

-- The weighted share of compared attributes whose labels differ.
CREATE OR REPLACE TEMP MACRO nominal_dist(a, b, w := NULL) AS __proxsql_nominal_share('nominal_dist', a, b, w, false);

-- The weighted share of compared attributes whose labels match.
CREATE OR REPLACE TEMP MACRO nominal_sim(a, b, w := NULL) AS __proxsql_nominal_share('nominal_sim', a, b, w, true);
