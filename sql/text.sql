-- clean_text(text), and text as sparse vectors: term_counts(text), ngram_counts(text, n) and the table macro
-- tf_idf(tbl, id, counts).
--
-- This file runs alone, with no Python, so it repeats the private helper that it shares with its neighbours.

-- Greek has two lower-case sigmas, and lower() never gives the one that ends a word.
CREATE OR REPLACE TEMP MACRO __proxsql_lower(x) AS replace(lower(x::VARCHAR), 'ς', 'σ');

-- nfc_normalize would end the text at a NUL.
CREATE OR REPLACE TEMP MACRO __proxsql_lower_nfc(x) AS __proxsql_lower(nfc_normalize(replace(x::VARCHAR, chr(0), ' ')));

-- MAP(VARCHAR, DOUBLE) of each lower-cased word's count, in key order. A mark continues a word but cannot start one.
CREATE OR REPLACE TEMP MACRO term_counts(text) AS invoke(
    lambda __proxsql_words:
        CASE WHEN len(__proxsql_words) = 0 THEN MAP {} ELSE list_histogram(__proxsql_words) END::MAP(VARCHAR, DOUBLE),
    regexp_extract_all(__proxsql_lower_nfc(text), '[\pL\pN_][\pL\pN\pM_]*'));

CREATE OR REPLACE TEMP MACRO __proxsql_term_entries(counts) AS
    CASE
        WHEN counts IS NULL THEN NULL
        WHEN typeof(counts) NOT LIKE 'MAP(%)'
            THEN error('tf_idf: needs a map of counts, got ' || typeof(counts) || '; wrap text in term_counts()')
        ELSE list_filter(map_entries(try_cast(counts AS MAP(VARCHAR, DOUBLE))), lambda __proxsql_entry:
            CASE
                WHEN __proxsql_entry['value'] < 0 OR isinf(__proxsql_entry['value']) THEN error(
                    'tf_idf: counts must be finite and non-negative, got ' || __proxsql_entry['value'])
                ELSE __proxsql_entry['value'] > 0 AND NOT isnan(__proxsql_entry['value'])
            END)
    END;

CREATE OR REPLACE TEMP MACRO __proxsql_unit_map(entries) AS invoke(
    lambda __proxsql_norm: map_from_entries(list_transform(entries, lambda __proxsql_entry:
        {'key': __proxsql_entry['key'], 'value': __proxsql_entry['value'] / __proxsql_norm})),
    sqrt(list_sum(list_transform(entries, lambda __proxsql_entry: pow(__proxsql_entry['value'], 2)))));

-- Columns id and tf_idf, a row for each row of tbl: count * (1 + ln((1 + n) / (1 + df))), scaled to unit length.
CREATE OR REPLACE TEMP MACRO tf_idf(tbl, id, counts) AS TABLE
    WITH __proxsql_given AS MATERIALIZED (
        SELECT id AS __proxsql_id, counts AS __proxsql_counts FROM query_table(tbl)
    ), __proxsql_documents AS MATERIALIZED (
        SELECT
            CASE WHEN __proxsql_id IS NOT NULL AND count(*) = 1 THEN __proxsql_id ELSE error(
                'tf_idf: id must be a unique, non-NULL column, written without quotes; got '
                || coalesce(__proxsql_id::VARCHAR, 'NULL') || ' in ' || count(*) || ' rows')
            END AS __proxsql_key,
            first(__proxsql_term_entries(__proxsql_counts)) AS __proxsql_entries
        FROM __proxsql_given
        GROUP BY __proxsql_id
    ), __proxsql_terms AS MATERIALIZED (
        -- Counts are taken relative to the document's largest, so that their squares stay in range.
        SELECT __proxsql_key, __proxsql_e['key'] AS __proxsql_term, __proxsql_e['value'] / __proxsql_top AS __proxsql_tf
        FROM (
            SELECT
                __proxsql_key,
                unnest(__proxsql_entries) AS __proxsql_e,
                list_max(list_transform(__proxsql_entries, lambda __proxsql_entry: __proxsql_entry['value']))
                    AS __proxsql_top
            FROM __proxsql_documents
        )
    ), __proxsql_rarity AS (
        SELECT
            __proxsql_term,
            1 + ln((1 + (SELECT count(__proxsql_entries) FROM __proxsql_documents)) / (1 + count(*))) AS __proxsql_idf
        FROM __proxsql_terms
        GROUP BY __proxsql_term
    ), __proxsql_weighted AS (
        SELECT
            __proxsql_key,
            list_sort(list({'key': __proxsql_term, 'value': __proxsql_tf * __proxsql_idf})) AS __proxsql_weights
        FROM __proxsql_terms JOIN __proxsql_rarity USING (__proxsql_term)
        GROUP BY __proxsql_key
    )
    SELECT
        __proxsql_key AS id,
        CASE WHEN __proxsql_entries IS NOT NULL THEN __proxsql_unit_map(coalesce(__proxsql_weights, [])) END AS tf_idf
    FROM __proxsql_documents LEFT JOIN __proxsql_weighted USING (__proxsql_key)
    ORDER BY __proxsql_key;

-- Latin letters lose their accents, and the strokes that Unicode does not count as accents. Other scripts keep their
-- marks, which spell their words.
CREATE OR REPLACE TEMP MACRO __proxsql_plain_latin(text) AS array_to_string(list_transform(
    regexp_extract_all(regexp_replace(text, '\p{Cf}', '', 'g'), '\p{Latin}[\p{Latin}\pM]*|\P{Latin}+'),
    lambda __proxsql_run: CASE
        WHEN regexp_matches(__proxsql_run, '^\p{Latin}') THEN translate(strip_accents(__proxsql_run), 'øłđħŧı', 'oldhti')
        ELSE __proxsql_run
    END), '');

-- Lower case, no accents on Latin letters, and one space for each run of punctuation and spaces, trimmed.
CREATE OR REPLACE TEMP MACRO clean_text(text) AS trim(regexp_replace(
    invoke(
        lambda __proxsql_text: CASE
            WHEN strlen(__proxsql_text) = length(__proxsql_text) THEN lower(__proxsql_text)
            ELSE __proxsql_plain_latin(__proxsql_lower_nfc(__proxsql_text))
        END,
        text::VARCHAR),
    '[\pP\pZ\p{Cc}[:punct:]´]+', ' ', 'g'), ' ');

-- MAP(VARCHAR, DOUBLE) of the count of each run of n characters, in lower case and with single spaces, in key order.
-- Shorter text is its own n-gram.
CREATE OR REPLACE TEMP MACRO ngram_counts(text, n := 3) AS invoke(
    lambda __proxsql_text, __proxsql_n: CASE
        WHEN __proxsql_text = '' THEN MAP {}
        ELSE list_histogram(list_transform(
            range(CASE WHEN __proxsql_text IS NOT NULL THEN greatest(length(__proxsql_text) - __proxsql_n + 1, 1) END),
            lambda __proxsql_at: substring(__proxsql_text, __proxsql_at + 1, __proxsql_n)))
    END::MAP(VARCHAR, DOUBLE),
    trim(regexp_replace(__proxsql_lower_nfc(text), '[\pZ\p{Cc}]+', ' ', 'g'), ' '),
    CASE WHEN try_cast(n AS DOUBLE) >= 1 AND try_cast(n AS DOUBLE) = try_cast(n AS INTEGER) THEN try_cast(n AS INTEGER)
        ELSE error('ngram_counts: n is ' || coalesce(n::VARCHAR, 'NULL') || '; it must be a whole number of 1 or more')
    END);
