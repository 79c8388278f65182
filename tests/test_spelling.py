"""Spellings of one label."""

import pyarrow as pa
import pytest

from proxsql import ProxsqlError
from proxsql.columns.spelling import read_labels

SAME = [
    ("Red", "red "),
    ("New York", " new\u00a0 YORK\t"),
    ("Zürich", "ZU\u0308RICH"),
    ("Straße", "STRASSE"),
    ("ΟΔΟΣ", "οδος"),
    ("İzmir", "izmir"),
    ("Ｒｅｄ", "red\u200b"),
    ("ｶﾞｽ", "ガス"),
    ("ﬁne", "Fine"),
    ("McDonald", "MCDONALD"),
    ("PhD", "phD"),
    ("iPhone12", "iphone12"),
    ("SW1A 1AA", "sw1a 1aa"),
    ("Aa", "Aa "),
    ("M", "m"),
]
DIFFERENT = [("10²", "102"), ("resume", "résumé"), ("a b", "ab"), ("A+", "A-")]
MEANINGFUL = [("AA", "Aa"), ("Aa", "aa"), ("A/a", "a/a"), ("AaBb", "AAbb"), ("a0Bx", "a0bX"), ("a0Bx", "a0bx")]
MEANINGFUL += [("xYzw", "xyZw")]


def shown(values):
    column = pa.array(values)
    codes, shown_by = read_labels(column, "c")
    return [None if code < 0 else column[shown_by[code]].as_py() for code in codes]


def test_a_label_shows_its_commonest_spelling():
    assert shown(["yes ", "YES", "no", "Yes", " ", None]) == ["Yes", "Yes", "no", "Yes", None, None]
    assert shown(["Yes", "YES", "YES"]) == ["YES"] * 3
    assert shown([2.0, float("nan"), 1.0]) == [2.0, None, 1.0]
    assert shown(pa.array([], pa.string())) == []
    assert shown(pa.array([None], pa.string())) == [None]
    assert read_labels(pa.array(["b", "B", "B", "a"]), "c").codes.tolist() == [0, 0, 0, 1]


def test_which_spellings_are_one_label():
    assert [len(set(shown(pair))) for pair in SAME + DIFFERENT] == [1] * len(SAME) + [2] * len(DIFFERENT)
    for pair in MEANINGFUL:
        with pytest.raises(ProxsqlError, match=r"column 'c': .* looks meaningful; give"):
            shown(pair)
