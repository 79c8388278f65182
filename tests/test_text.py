"""One table of cases for the text helpers, run over sql/text.sql alone and over Polars."""

import unicodedata
from math import acos, degrees, hypot, inf, log, nan
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from proxsql.errors import ProxsqlError
from proxsql.polars import clean_text, ngram_counts, term_counts, tf_idf

SPARSE = pl.Map(pl.String, pl.Float64)


@pytest.fixture(scope="module")
def con():
    return duckdb.connect().execute((Path(__file__).parents[1] / "sql" / "text.sql").read_text(encoding="utf-8"))


@pytest.fixture(params=["duckdb", "eager", "streaming"])
def run(request, con):
    """Apply a helper to a column."""

    def apply(helper, column):
        frame = pl.DataFrame({"x": column}).with_row_index("id")
        if request.param == "duckdb":
            con.register("docs", frame.to_arrow())
            call = "tf_idf FROM tf_idf('docs', id, x)" if helper is tf_idf else f"{helper.__name__}(x) FROM docs"
            result = con.sql(f"SELECT {call}")
            assert result.types == ["VARCHAR" if helper is clean_text else "MAP(VARCHAR, DOUBLE)"]
            return [value for (value,) in result.fetchall()]
        if request.param == "eager":
            result = frame.select(helper("x"))
        else:
            result = frame.lazy().select(helper("x")).collect(engine="streaming")
        assert result.schema == {"x": pl.String if helper is clean_text else SPARSE}
        return result["x"].to_list()

    return apply


def maps(rows):
    return pl.Series(rows, dtype=SPARSE)


def unit(**weights):
    return pytest.approx({term: weight / hypot(*weights.values()) for term, weight in weights.items()}, rel=1e-12)


RARE = 1 + log(3 / 2)  # a term in one of two documents

CASES = [
    (clean_text, ["  O'Brien-SMITH,\tJr. ", "a_b+c", None, "", " ?! "], ["o brien smith jr", "a b c", None, "", ""]),
    (clean_text, ["José Jose\u0301 Łódź Søren İZMİR Nguyễn Straße"], ["jose jose lodz soren izmir nguyen straße"]),
    (clean_text, ["Андрей, И\u0306 हिन्दी। ΟΔΌΣ 東京、😀"], ["андрей й हिन्दी οδόσ 東京 😀"]),
    (clean_text, ["\ufeffsoft\u00adware\u00a0“é”\0x"], ["software e x"]),
    (clean_text, [42], ["42"]),
    (clean_text, pl.Series([], dtype=pl.String), []),
    (ngram_counts, ["Banana", " a \n b "], [{"ana": 2, "ban": 1, "nan": 1}, {"a b": 1}]),
    (ngram_counts, [None, "", " ", "Li", "e\u0301😀é😀"], [None, {}, {}, {"li": 1}, {"é😀é": 1, "😀é😀": 1}]),
    (ngram_counts, [None], [None]),
    (term_counts, ["The cat; the  CAT's\nhat!"], [{"cat": 2, "hat": 1, "s": 1, "the": 2}]),
    (term_counts, [None, "", " ?! ", "a", "a"], [None, {}, {}, {"a": 1}, {"a": 1}]),
    (term_counts, [None], [None]),
    (term_counts, [""], [{}]),
    (term_counts, pl.Series([], dtype=pl.String), []),
    (term_counts, ["R2D2 snake_case 3.5"], [{"r2d2": 1, "snake_case": 1, "3": 1, "5": 1}]),
    (term_counts, ["Café CAFE\u0301 cafe"], [{"café": 2, "cafe": 1}]),
    (term_counts, ["हिन्दी भाषा, 東京"], [{"हिन्दी": 1, "भाषा": 1, "東京": 1}]),
    (term_counts, ["ΟΔΟΣ οδος İZMİR izmir"], [{"οδοσ": 2, "izmir": 2}]),
    (term_counts, ["I \u2764\ufe0f it"], [{"i": 1, "it": 1}]),
    (term_counts, pl.Series(["A a"], dtype=pl.Categorical), [{"a": 2}]),
    (term_counts, [42], [{"42": 1}]),
    (tf_idf, maps([{"b": 1, "a": 2}, {"a": 1}]), [unit(a=2, b=RARE), {"a": 1}]),
    (tf_idf, maps([None, {"b": 1, "a": 2}, {"a": 1}]), [None, unit(a=2, b=RARE), {"a": 1}]),
    (tf_idf, maps([{}, {"a": 1, "b": 1}, {"a": 1}]), [{}, unit(a=1 + log(4 / 3), b=1 + log(2)), {"a": 1}]),
    (tf_idf, maps([{"a": 1, "b": 1}, {"a": 1, "b": 0, "c": nan, "d": None}]), [unit(a=1, b=RARE), {"a": 1}]),
    (tf_idf, maps([{"a": 1.5e308, "b": 1.5e308}, {"a": 5e-324}]), [unit(a=1, b=RARE), {"a": 1}]),
    (tf_idf, maps([{"a": 5e-324}]), [{"a": 1}]),
    (tf_idf, pl.Series([{7: 2}], dtype=pl.Map(pl.Int64, pl.Int64)), [{"7": 1}]),
    (tf_idf, maps([None]), [None]),
    (tf_idf, maps([{}]), [{}]),
    (tf_idf, maps([]), []),
]


@pytest.mark.parametrize(("helper", "column", "expected"), CASES)
def test_case(run, helper, column, expected):
    rows = run(helper, column)
    assert rows == expected
    assert all(list(row) == sorted(row) for row in rows if isinstance(row, dict))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (maps([{"a": -1}]), "counts must be finite and non-negative, got -1.0"),
        (maps([{"a": inf}]), "counts must be finite and non-negative, got inf"),
        (["raw text"], r"needs a map of counts, got \w+; wrap text in term_counts\(\)"),
    ],
)
def test_bad_counts(run, column, message):
    with pytest.raises((duckdb.InvalidInputException, ProxsqlError), match=f"tf_idf: {message}"):
        run(tf_idf, column)


def test_textbook_cosine_of_documents(run):
    a, b = run(term_counts, ["Bitcoin Bitcoin Bitcoin Money", "Money Money Bitcoin Bitcoin"])
    cosine = sum(a[term] * b[term] for term in a) / hypot(*a.values()) / hypot(*b.values())
    assert (round(cosine, 4), round(degrees(acos(cosine)), 2)) == (0.8944, 26.57)


def test_agrees_with_scikit_learn(run):
    rng = np.random.default_rng(0)
    documents = [", ".join(f"{rng.choice(['w', 'W', 'É'])}{i}" for i in rng.zipf(1.5, n)) for n in range(60)]
    counts = run(term_counts, documents)
    for rows, reference in (counts, CountVectorizer), (run(tf_idf, maps(counts)), TfidfVectorizer):
        vectorizer = reference(token_pattern=r"\w+")
        expected = vectorizer.fit_transform(documents).toarray()
        dense = [[row.get(term, 0) for term in vectorizer.get_feature_names_out()] for row in rows]
        np.testing.assert_allclose(dense, expected, rtol=1e-12)


def test_long_document(run):
    (counts,) = run(term_counts, [" ".join(f"w{i % 50_000}" for i in range(100_000))])
    assert (len(counts), set(counts.values())) == (50_000, {2})


def test_tf_idf_macro_captures_none_of_the_callers_names(con):
    query = """
        WITH tbl(counts, id, key) AS (VALUES ('y', 'b', 0), ('x', 'a', 0))
        FROM tf_idf('tbl', counts, term_counts(id))
    """
    assert con.sql(query).columns == ["id", "tf_idf"]
    assert con.sql(query).fetchall() == [("x", {"a": 1}), ("y", {"b": 1})]


@pytest.mark.parametrize("id", ["'n'", "n // 9", "nullif(n, 1)"])
@pytest.mark.parametrize("selected", ["id", "tf_idf"])
def test_tf_idf_macro_needs_a_unique_id(con, id, selected):
    query = (
        f"WITH d(n, body) AS (VALUES (1, 'a'), (2, 'b')) SELECT {selected} FROM tf_idf('d', {id}, term_counts(body))"
    )
    with pytest.raises(duckdb.InvalidInputException, match="tf_idf: id must be a unique, non-NULL column"):
        con.execute(query).fetchall()


def test_polars_tf_idf_takes_entry_lists_and_groups():
    frame = pl.DataFrame({"body": ["a b", "a b", "a"], "shelf": [1, 2, 1]})
    weights = frame.select(tf_idf(term_counts("body").map.entries()).over("shelf"))
    assert weights["body"].to_list() == [unit(a=1, b=RARE), unit(a=1, b=1), {"a": 1}]


def test_ngrams_of_other_lengths(con):
    frame, counts = pl.DataFrame({"x": ["banana"]}), {"an": 2, "ba": 1, "na": 2}
    assert frame.select(ngram_counts("x", 2))["x"].to_list() == [counts]
    assert con.sql("SELECT ngram_counts('banana', n := 2)").fetchall() == [(counts,)]
    for n in (0, 1.5):
        with pytest.raises(ProxsqlError, match="whole number of 1 or more"):
            ngram_counts("x", n)
        with pytest.raises(duckdb.InvalidInputException, match="whole number of 1 or more"):
            con.sql(f"SELECT ngram_counts('banana', n := {n})").fetchall()


def test_both_engines_clean_each_character_alike(con):
    characters = [chr(code) for code in range(0x3100) if unicodedata.category(chr(code)) != "Cn"]
    frame = pl.DataFrame({"x": [f"A{each}b {each}я{each}" for each in characters]})
    assert con.sql("SELECT clean_text(x) FROM frame").fetchall() == frame.select(clean_text("x")).rows()
