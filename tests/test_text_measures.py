"""The text measures as scalar functions, against RapidFuzz and PostgreSQL."""

import ctypes
import mmap
import random
import sys

import numpy as np
import pyarrow as pa
import pytest
from engines import ERRORS, assert_close, connection, one, scalar
from hypothesis import given, settings
from hypothesis import strategies as st
from text_reference import ALPHABETS, DISTANCES, POSTGRESQL, edited, expected

from proxsql.columns.text import LONGEST_TEXT
from proxsql.maths import registry
from proxsql.rowwise.scalar import evaluate

each_engine = pytest.mark.parametrize("engine", ["native", "arrow", "polars"])
BY_CHARACTER = [name for name in DISTANCES if name not in ("trigram", "fuzzy")]


def pairs(lengths, alphabets):
    rng = random.Random(0)
    for length in lengths:
        for alphabet in alphabets:
            a = "".join(rng.choices(alphabet, k=length))
            yield from [(a, edited(a, rng, alphabet)), (edited(a, rng, alphabet), a)]
            yield a, "".join(rng.choices(alphabet, k=rng.choice(lengths)))


@each_engine
@pytest.mark.parametrize("measure", DISTANCES)
def test_lengths_around_each_word_of_bits(engine, measure):
    lengths = [*range(14), 31, 32, 33, 63, 64, 65, 127, 128, 129, 300]
    for cases in ([*pairs(lengths, ALPHABETS), (None, "a"), ("a", None)], [*pairs([5, 2100], ALPHABETS[2:4])]):
        a, b = zip(*cases, strict=True)
        distances = [expected(measure, *case) for case in cases]
        assert_close(scalar(engine, f"{measure}_dist", a, b), distances)
        if registry.lookup(measure).has_similarity:
            assert_close(scalar(engine, f"{measure}_sim", a, b), [None if d is None else 1 - d for d in distances])


@pytest.mark.parametrize("measure", BY_CHARACTER)
def test_many_texts_of_few_lengths(measure):
    """They fill whole groups of lanes, and the long text interrupts the loop while other groups wait."""
    cases = [*pairs([3, 64, 70] * 20, ["abc"]), ("a" * 2100, "ab"), ("ab", "ba")]
    found = scalar("polars", f"{measure}_dist", *zip(*cases, strict=True))
    assert_close(found, [expected(measure, *case) for case in cases])


_TEXTS = st.text(max_size=140) | st.text("ae\u0301\u0323é\u1100\u1161가👩\u200d💻\0", max_size=140)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(_TEXTS, _TEXTS), min_size=1, max_size=5))
def test_any_unicode(cases):
    a, b = zip(*cases, strict=True)
    for measure in BY_CHARACTER:
        assert_close(scalar("native", f"{measure}_dist", a, b), [expected(measure, *case) for case in cases])


@each_engine
def test_trigram_is_postgresqls(engine):
    a, b, similarities = zip(*POSTGRESQL, strict=True)
    assert_close(scalar(engine, "trigram_sim", a, b), similarities, 1e-6)


@each_engine
@pytest.mark.parametrize(
    ("function", "a", "b", "value"),
    [
        ("jaro_winkler_sim", "cha", "chagan", 53 / 60),
        ("jaro_winkler_sim", "aaaa", "aaaaa", 0.96),
        ("jaro_winkler_sim", "aap", "apen", 0.75),
        ("jaro_sim", "aap", "apen", 13 / 18),
        ("indel_sim", "South Korea", "North Korea", 9 / 11),
        ("levenshtein_dist", "", "abc", 3),
        ("damerau_dist", "49482", "48924", 3),
        ("osa_dist", "49482", "48924", 4),
        ("levenshtein_dist", "Jose\u0301", "José", 0),
        ("levenshtein_dist", "Jose\u0301", "Jose", 1),
        ("jaro_dist", "", "", 0),
        ("fuzzy_dist", "MÜLLER,  José", "jose muller", 0),
        ("fuzzy_dist", " - ", " - ", None),
        ("trigram_dist", "", "", None),
        ("trigram_sim", "e\u0301cole", "École", 1),
    ],
)
def test_known_values(engine, function, a, b, value):
    assert_close([one(engine, function, a, b)], [value])


@each_engine
@pytest.mark.parametrize(
    ("function", "a", "message"),
    [
        ("fuzzy_dist", 1234, "expected text.*cast it to text"),
        ("trigram_dist", ["a", "b"], "expected text.*join the items"),
        ("osa_dist", {"first": "a", "last": "b"}, "one column of text.*Gower"),
        ("euclidean_dist", "a", "fuzzy"),
        ("damerau_dist", "é" * (LONGEST_TEXT + 1), "100,001 characters.*limit is 100,000"),
    ],
    ids=["number", "list", "struct", "numeric", "long"],
)
def test_refusals(engine, function, a, message):
    with pytest.raises(ERRORS, match=message):
        one(engine, function, a, a)


def test_text_at_the_limit_is_compared():
    assert one("native", "levenshtein_dist", "é" * LONGEST_TEXT, "aéb") == LONGEST_TEXT - 1


@pytest.mark.parametrize("backend", ["native", "arrow"])
def test_constants_enums_and_untyped_nulls_in_sql(backend):
    query = """SELECT levenshtein_dist(x, 'abd'), fuzzy_sim(x::ENUM('abc', 'b'), 'B'), jaro_dist(x, NULL)
               FROM (VALUES ('abc'), ('b')) t(x)"""
    assert connection(backend).sql(query).fetchall() == [(1, 0.5, None), (2, 1, None)]


def test_slices_of_each_arrow_layout():
    texts = ["skipped", "a string of over twelve bytes", None, "short", "e\u0301 and more than twelve", "x" * 3000]
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        column = pa.concat_arrays([pa.array(texts[:2], kind), pa.array(texts[2:], kind)])[1:]
        found = evaluate(registry.function("osa_dist"), {"a": column, "b": pa.array(["é twelve"], kind)})
        assert found.to_pylist() == [expected("osa", text, "é twelve") for text in texts[1:]]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_text_at_the_end_of_readable_memory():
    page = mmap.PAGESIZE
    memory = mmap.mmap(-1, 2 * page)
    memory[:page] = b"a" * page
    data = pa.py_buffer(memory)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(data.address + page), ctypes.c_size_t(page), 0) == 0
    for length in (0, 1, 63, 64, 65):
        offsets = pa.py_buffer(np.array([page - length, page], np.int32))
        text = pa.Array.from_buffers(pa.string(), 1, [None, offsets, data])
        found = evaluate(registry.function("levenshtein_dist"), {"a": text, "b": pa.array([""])})
        assert found.to_pylist() == [length]
