"""One table of cases for the attribute helpers, run over each SQL file alone and over Polars."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal, localcontext
from functools import cache
from itertools import combinations
from math import hypot, inf, nan, ulp
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy.spatial import distance
from sklearn.preprocessing import minmax_scale, scale
from test_spelling import DIFFERENT, MEANINGFUL, SAME

from proxsql.engines.polars import binary, nominal, ordinal, scaling
from proxsql.engines.polars.arguments import vector
from proxsql.errors import ProxsqlError

SQL = Path(__file__).parents[1] / "sql"
MODULES = {name: module for module in (binary, nominal, ordinal, scaling) for name in module.__all__}


@cache
def bare_duckdb(file):
    return duckdb.connect().execute((SQL / f"{file}.sql").read_text(encoding="utf-8"))


def sql_literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(sql_literal, value))}]"
    if isinstance(value, float):
        return f"'{value}'::DOUBLE"
    return "NULL" if value is None else f"'{value}'" if isinstance(value, str | date) else str(value)


def answers(engine, function, *columns, **options):
    """Call a helper on columns. A Series among the options is a column too; the rest are constants."""
    module = MODULES[function]
    data = {f"c{i}": column for i, column in enumerate(columns)}
    given = {name: value for name, value in options.items() if isinstance(value, pl.Series)}
    frame = pl.DataFrame({f"{name}_column": value for name, value in given.items()} | data)
    if engine == "duckdb":
        named = [f"{k} := {f'{k}_column' if k in given else sql_literal(v)}" for k, v in options.items()]
        con = bare_duckdb(module.__name__.rpartition(".")[2])
        con.register("frame", frame.with_row_index("position").to_arrow())
        query = f"SELECT {function}({', '.join([*data, *named])}) FROM frame ORDER BY position"
        return [value for (value,) in con.execute(query).fetchall()]
    helper = getattr(module, function)(*data, **options | {name: f"{name}_column" for name in given})
    result = frame.select(helper) if engine == "eager" else frame.lazy().select(helper).collect(engine=engine)
    assert result.schema == frame.lazy().select(helper).collect_schema()
    return result["c0"].to_list()


@pytest.fixture(params=["duckdb", "eager", "streaming"])
def engine(request):
    return request.param


@dataclass
class Fails:
    message: str


def case(function, *columns, gives, **options):
    return pytest.param(function, columns, options, gives, id=function)


def close(values):
    return pytest.approx(values, rel=1e-12, abs=1e-15)


def counts(*cells):
    return dict(zip("qrst", cells, strict=True))


def floats(values):
    return pl.Series(values, dtype=pl.Float64)


def pairs(items):
    return map(list, zip(*combinations(items, 2), strict=True))


GRADES = ["fair", "good", "excellent"]
GRADED = ["excellent", "fair", "good", "excellent"]
OBJECTS = [["A"], ["B"], ["C"], ["A"]]
JACK, JIM, MARY = list("YNPNNN"), list("YYNNNN"), list("YNPNPN")
ROOT = 1.5**0.5
LARGEST = 1.7976931348623157e308

TEXTBOOK = [
    case("minmax_scale", [10, 20, 40], lo=-1, hi=1, gives=close([-1, -1 / 3, 1])),
    case("nominal_dist", *pairs(OBJECTS), gives=[1, 1, 0, 1, 1, 1]),
    case("nominal_dist", [["red", "yes"]], [["red", "no"]], w=[5, 2], gives=[2 / 7]),
    case("nominal_sim", [["red", "yes"]], [["red", "no"]], w=[5, 2], gives=[5 / 7]),
    case("nominal_dist", [list("euclidean")], [list("manhattan")], gives=[7 / 9]),
    case("ordinal_z", GRADED, levels=GRADES, gives=[1, 0, 0.5, 1]),
    case("ordinal_dist", *pairs(GRADED), levels=GRADES, gives=[1, 0.5, 0, 0.5, 1, 0.5]),
    case("discretize", [-20, 0, 25], edges=[-30, -10, 10, 30], gives=[1, 2, 3]),
    case("contingency", [JACK], [MARY], gives=[counts(2, 0, 1, 3)]),
    case("asymmetric_binary_dist", *pairs([JACK, JIM, MARY]), gives=[2 / 3, 1 / 3, 3 / 4]),
    case("symmetric_binary_dist", [JACK], [JIM], gives=[1 / 3]),
    case("asymmetric_binary_sim", [JACK], [JIM], gives=[1 / 3]),
    case("asymmetric_binary_sim", [[1, 1, 1, 0]], [[1, 1, 0, 1]], gives=[1 / 2]),
]

NOMINAL = [
    case("nominal_sim", [[1, 2, 3]], [[1, 0, 0]], gives=[1 / 3]),
    case("nominal_dist", [None, ["a"], ["a"], []], [["a"], None, ["b"], []], gives=[None, None, 1, None]),
    case("nominal_dist", [None], [None], gives=[None]),
    case("nominal_dist", [[]], [[]], gives=[None]),
    case("nominal_dist", [["a", None, "", " \t\xa0", "b"]], [["a", "x", "x", "x", "c"]], gives=[0.5]),
    case("nominal_dist", [[1.0, nan, nan, 2.0]], [[1.0, nan, 3.0, 3.0]], gives=[0.5]),
    case("nominal_dist", [[None, "a"]], [["a", ""]], gives=[None]),
    case("nominal_dist", [["a", "a", "nan"]], [["A", "a ", "nan"]], gives=[0]),
    case("nominal_dist", *([[pair[side]] for pair in SAME] for side in (0, 1)), gives=[0] * len(SAME)),
    case("nominal_dist", *([[pair[side]] for pair in DIFFERENT] for side in (0, 1)), gives=[1] * len(DIFFERENT)),
    case("nominal_dist", [["ab", "ab", "ab", "ab", "aXb"]], [["ab", "bb", "aa", "aB", "ayb"]], gives=[3 / 5]),
    case("nominal_dist", [["\u200b", "a"]], [["a", "b"]], gives=[1]),
    *(
        case("nominal_dist", [[a]], [[b]], gives=Fails(f"{min(a, b)!r} and {max(a, b)!r} differ only in letter case"))
        for a, b in MEANINGFUL
    ),
    case("nominal_dist", [[1, 2, 0]], [[1.0, 2.5, -0.0]], gives=[1 / 3]),
    case("nominal_dist", [[True, False]], [[1, 1]], gives=[0.5]),
    case("nominal_dist", [[2**62]], [[2**62 + 1]], gives=[1]),
    case("nominal_dist", pl.Series([[2.0**24]], dtype=pl.List(pl.Float32)), [[2**24 + 1]], gives=[1]),
    case("nominal_dist", [[date(2020, 1, 1)] * 2], [[date(2020, 1, 1), date(2021, 1, 1)]], gives=[0.5]),
    case("nominal_dist", pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2)), [[1, 3]] * 2, gives=[0.5, None]),
    case("nominal_dist", pl.Series([["b", "a"]], dtype=pl.List(pl.Enum(["b", "a"]))), [["b", "c"]], gives=[0.5]),
    case("nominal_dist", [["", None]], [[1, 2]], gives=[None]),
    case("nominal_dist", [[1, None, 3]], [[1, 2, 4]], w=[3, 100, 1], gives=[0.25]),
    case("nominal_dist", [[1, 2]], [[1, 3]], w=None, gives=[0.5]),
    case("nominal_dist", [[1, 2]] * 2, [[1, 3]] * 2, w=pl.Series([[3, 1], None]), gives=[0.25, 0.5]),
    case("nominal_dist", [[1, 2]], [[1, 3]], w=[0, 0], gives=[None]),
    case("nominal_dist", [[1, 2]], [[1, 3]], w=[LARGEST, LARGEST], gives=[0.5]),
    case("nominal_dist", [[1, 2]], [[1, 3]], w=[5e-324, 5e-324], gives=[0.5]),
    case("nominal_dist", [[1, 2]], [[1, 2, 3]], gives=Fails("lengths differ: 2 and 3")),
    case("nominal_sim", [[1, 2]], [[1, 3]], w=[1], gives=Fails("1 weights for 2 attributes")),
    *(
        case("nominal_dist", [[1]], [[1]], w=[w], gives=Fails(f"weights must be finite and non-negative, got {text}"))
        for w, text in [(-1, "-1.0"), (inf, "inf"), (nan, "nan"), (None, "NULL")]
    ),
    case("nominal_dist", [[1.0]], [[-inf]], gives=Fails("-inf is infinite")),
    case("nominal_dist", [["a"]], [[1]], gives=Fails("cannot compare 'a' with 1; cast both to one type")),
    case("nominal_dist", ["a"], ["b"], gives=Fails("needs lists, got ")),
]

BINARY = [
    case("as_binary", ["1", "TRUE", "t", "Y", " yes", "P", "Pos\t", "positive\xa0", "1.0"], gives=[True] * 9),
    case("as_binary", ["0", "False", "F", "n", "NO ", "neg", "Negative\r\n", "0.00"], gives=[False] * 8),
    case("as_binary", [None, "", " \t", "y"], gives=[None, None, None, True]),
    case("as_binary", [None], gives=[None]),
    case("as_binary", [True, False, None], gives=[True, False, None]),
    case("as_binary", [1, 0, None], gives=[True, False, None]),
    case("as_binary", [1.0, 0.0, -0.0, nan], gives=[True, False, False, None]),
    case("as_binary", pl.Series([1.0, 0.0, nan], dtype=pl.Float32), gives=[True, False, None]),
    case("as_binary", [Decimal("1.00"), Decimal("0.00")], gives=[True, False]),
    case("as_binary", pl.Series(["No", "Yes"], dtype=pl.Enum(["Yes", "No", "Unused"])), gives=[False, True]),
    case("as_binary", ["y", "Maybe"], gives=Fails("'Maybe' is not binary; use 1/0")),
    *(case("as_binary", [x], gives=Fails(f"{x} is not binary")) for x in (2, -1, 0.5, inf, date(2020, 1, 1))),
    case("contingency", [[1, 1, 1, 0, None]], [["y", "n", "N", "", "y"]], gives=[counts(1, 2, 0, 0)]),
    case("contingency", [None, [], [None]], [[1], [], [1]], gives=[None, counts(0, 0, 0, 0), counts(0, 0, 0, 0)]),
    case("contingency", [None], [None], gives=[None]),
    case(
        "contingency",
        [[1.0, 1.0], [None, 0.0], [nan, 1.0]],
        [[1, 0]] * 3,
        gives=[counts(1, 1, 0, 0), counts(0, 0, 0, 1), counts(0, 1, 0, 0)],
    ),
    *(case("contingency", [[x, 1]], [[1, 1]], gives=Fails(f"{x} is not binary")) for x in (-1, 2, 0.5, 1e-200)),
    *(
        case(function, [[0, 0], [None, 1], [], None], [[0, 0], [1, None], [], [1]], gives=[absent, None, None, None])
        for function, absent in [
            ("symmetric_binary_dist", 0),
            ("symmetric_binary_sim", 1),
            ("asymmetric_binary_dist", 0),
            ("asymmetric_binary_sim", 1),
        ]
    ),
    case("symmetric_binary_sim", [[True, True, False]], [[1.0, 0.0, 1.0]], gives=[1 / 3]),
    case("symmetric_binary_sim", [[1] * 49], [[1] * 49], gives=[1]),
    case("symmetric_binary_dist", [[1, 0]], [[1]], gives=Fails("lengths differ: 2 and 1")),
    case("asymmetric_binary_dist", [[18, 1]], [[None, 1]], gives=Fails("18 is not binary")),
    case("contingency", ["101"], ["100"], gives=Fails("needs lists, got ")),
]

ORDINAL = [
    case("ordinal_rank", [" Fair", "GOOD\t", None, "", " "], levels=GRADES, gives=[1, 2, None, None, None]),
    case("ordinal_rank", ["good"], levels=["Fair ", " Good"], gives=[2]),
    case("ordinal_rank", ["ΚΑΛΌΣ", "İYİ"], levels=["καλός", "iyi"], gives=[1, 2]),
    case("ordinal_rank", [None], levels=GRADES, gives=[None]),
    case("ordinal_rank", ["A", "a"], levels=["a", "A"], gives=[2, 1]),
    case("ordinal_rank", ["1.10", "1.1 "], levels=["1.1", "1.10"], gives=[2, 1]),
    case("ordinal_rank", [10, 30], levels=[30, 20, 10], gives=[3, 1]),
    case("ordinal_rank", [1.0, 3.0, nan], levels=[1, 2, 3], gives=[1, 3, None]),
    case("ordinal_rank", [Decimal("1.50")], levels=[1.0, 1.5], gives=[2]),
    case("ordinal_rank", pl.Series([0.1], dtype=pl.Float32), levels=[0.0, 0.1], gives=[2]),
    case("ordinal_rank", [2, 1], levels=["01", "02", "3+"], gives=[2, 1]),
    case("ordinal_rank", [" 2", "1.0"], levels=[1, 2], gives=[2, 1]),
    case("ordinal_rank", [True, False], levels=[False, True], gives=[2, 1]),
    case("ordinal_rank", [True, False], levels=["No", "Maybe", "Yes"], gives=[3, 1]),
    case("ordinal_rank", [True, False], levels=[0, 1], gives=[2, 1]),
    case("ordinal_rank", ["Yes", "n"], levels=[False, True], gives=[2, 1]),
    case("ordinal_rank", [date(2021, 1, 1)], levels=[date(2020, 1, 1), date(2021, 1, 1)], gives=[2]),
    case("ordinal_rank", pl.Series(["good"], dtype=pl.Enum(["good", "other"])), levels=GRADES, gives=[2]),
    case("ordinal_z", ["only", None], levels=["only"], gives=[0, None]),
    case("ordinal_z", list(range(50)), levels=list(range(50)), gives=[i / 49 for i in range(50)]),
    case("ordinal_dist", [3, None, 1], [2, 1, None], levels=[0, 1, 2, 3], gives=[1 / 3, None, None]),
    case("ordinal_sim", [3, None], [1, 1], levels=[0, 1, 2, 3], gives=[1 / 3, None]),
    case("ordinal_sim", ["only"], ["only"], levels=["only"], gives=[1]),
    case(
        "ordinal_z", ["god"], levels=["bad", "good"], gives=Fails("unknown level 'god'; the levels are ['bad', 'good']")
    ),
    case("ordinal_rank", [1.4], levels=[1, 2], gives=Fails("unknown level 1.4; the levels are [1, 2]")),
    case("ordinal_rank", [True], levels=GRADES, gives=Fails("unknown level true")),
    case("ordinal_rank", ["y"], levels=["no", "yes"], gives=Fails("unknown level 'y'")),
    case("ordinal_dist", [""], ["x"], levels=GRADES, gives=Fails("unknown level 'x'")),
    case(
        "ordinal_rank",
        ["a "],
        levels=["a", "b", "A"],
        gives=Fails("'a ' is ambiguous; it matches the levels ['a', 'A']"),
    ),
    case("ordinal_rank", [True], levels=["y", "yes"], gives=Fails("true is ambiguous")),
    case(
        "ordinal_sim", ["b"], ["b"], levels=["a", "b", "a"], gives=Fails("levels must not repeat, got ['a', 'b', 'a']")
    ),
    case(
        "ordinal_rank", ["a"], levels=["a", None], gives=Fails("levels must not be missing or blank, got ['a', NULL]")
    ),
    case("ordinal_rank", ["a"], levels=["a", " "], gives=Fails("levels must not be missing or blank")),
    case("ordinal_rank", ["a"], levels=[], gives=Fails("levels must be a non-empty list")),
    case("ordinal_z", ["a"], levels=None, gives=Fails("levels must be a non-empty list")),
    case("discretize", floats([0, 0.1, 0.3, 1, nan, None]), edges=[0, 0.1, 0.3, 1], gives=[1, 2, 3, 3, None, None]),
    case("discretize", [-LARGEST, 0.0, LARGEST], edges=[-inf, 0, inf], gives=[1, 2, 2]),
    case("discretize", [" 7 ", ""], edges=[0, 5, 10], gives=[2, None]),
    case("discretize", [None], edges=[0, 1], gives=[None]),
    case("discretize", [5, 11], edges=[0, 10], gives=Fails("11.0 is outside the edges, 0.0 to 10.0")),
    case("discretize", [-1], edges=[0, 10], gives=Fails("-1.0 is outside the edges")),
    case("discretize", [inf], edges=[0, inf], gives=Fails("inf is infinite")),
    case("discretize", ["n/a"], edges=[0, 1], gives=Fails("'n/a' is not a number")),
    case("discretize", [1], edges=[0, 10, 5], gives=Fails("edges must be increasing numbers, got [0, 10, 5]")),
    *(
        case("discretize", [1], edges=edges, gives=Fails("edges must be increasing numbers"))
        for edges in ([0, 1, 1], [0, nan], [0, None], ["a", "b"])
    ),
    *(
        case("discretize", [1], edges=edges, gives=Fails("edges must be a list of at least two numbers"))
        for edges in ([1], [], None)
    ),
]

GROUPS = pl.Series(["a", "b", "a", None, "b", None, "c"])
SCALING = [
    case("minmax_scale", floats([1, nan, 3, None, 2]), gives=[0, None, 1, None, 0.5]),
    case("minmax_scale", [0, 49], lo=0.1, hi=0.3, gives=[0.1, 0.3]),
    case("minmax_scale", [5, 5, None], lo=-1, gives=[-1, -1, None]),
    case("minmax_scale", [1, 2], lo=None, hi=None, gives=[0, 1]),
    case("minmax_scale", pl.Series([-128, 127], dtype=pl.Int8), gives=[0, 1]),
    case("minmax_scale", [-LARGEST, 0.0, LARGEST], gives=[0, 0.5, 1]),
    case("minmax_scale", [0.0, 5e-324, 1e-323], gives=[0, 0.5, 1]),
    case("minmax_scale", [1, 2, 3], lo=-LARGEST, hi=LARGEST, gives=[-LARGEST, 0, LARGEST]),
    case("minmax_scale", [1, 9, 2, 4, 7, 6, 3], partition_by=GROUPS, gives=[0, 1, 1, 0, 0, 1, 0]),
    case("minmax_scale", [1], lo=2, gives=Fails("lo and hi must be finite with lo <= hi, got 2.0 and 1.0")),
    case("minmax_scale", [1], hi=inf, gives=Fails("lo and hi must be finite")),
    case("zscore", floats([1, nan, 3, None]), gives=[-1, None, 1, None]),
    case("zscore", [0.1] * 7 + [None], gives=[0] * 7 + [None]),
    case("zscore", [True, False], gives=[1, -1]),
    case("zscore", [Decimal("1.5"), Decimal("2.5")], gives=[-1, 1]),
    case("zscore", ["1", " 3 ", ""], gives=[-1, 1, None]),
    case("zscore", [-LARGEST, 0.0, LARGEST], gives=close([-ROOT, 0, ROOT])),
    case("zscore", [0.0, 5e-324, 1e-323], gives=close([-ROOT, 0, ROOT])),
    case("zscore", [1, 9, 2, 4, 7, 6, 3], partition_by=GROUPS, gives=[-1, 1, 1, -1, -1, 1, 0]),
    *(
        case(function, column, gives=gives)
        for function in ("minmax_scale", "zscore")
        for column, gives in [
            (floats([]), []),
            ([None], [None]),
            ([nan, nan], [None, None]),
            ([7], [0]),
            ([1.0, -inf], Fails("-inf is infinite")),
            (["1", "n/a"], Fails("'n/a' is not a number")),
            ([date(2020, 1, 1)], Fails("2020-01-01 is not a number")),
        ]
    ),
]


@pytest.mark.parametrize(("function", "columns", "options", "gives"), TEXTBOOK + NOMINAL + BINARY + ORDINAL + SCALING)
def test_case(engine, function, columns, options, gives):
    if isinstance(gives, Fails):
        error = duckdb.InvalidInputException if engine == "duckdb" else ProxsqlError
        with pytest.raises(error, match=re.escape(f"{function}: {gives.message}")):
            answers(engine, function, *columns, **options)
    else:
        assert answers(engine, function, *columns, **options) == gives


def test_textbook_two_ordinals_by_euclidean(engine):
    grade = answers(engine, "ordinal_z", ["fair", "excellent"], levels=GRADES)
    size = answers(engine, "ordinal_z", ["small", "medium"], levels=["small", "medium", "large"])
    assert hypot(grade[0] - grade[1], size[0] - size[1]) == close(1.25**0.5)


def test_textbook_mixed_types(engine):
    scaled = answers(engine, "minmax_scale", [45, 22, 64, 28])
    terms = [
        answers(engine, "nominal_dist", *pairs(OBJECTS)),
        answers(engine, "ordinal_dist", *pairs(GRADED), levels=GRADES),
        [abs(x - y) for x, y in combinations(scaled, 2)],
    ]
    assert np.mean(terms, axis=0) == pytest.approx([0.8492, 0.6508, 0.1349, 0.8333, 0.7143, 0.7857], abs=5e-5)


def test_nominal_is_scipys_hamming_over_the_known_positions(engine):
    rng = np.random.default_rng(0)
    a, b = rng.choice([0, 1, 2, nan], (2, 200, 20))
    w = rng.random(20)
    known = ~np.isnan(a + b)
    expected = np.array([distance.hamming(x[k], y[k], w[k]) for x, y, k in zip(a, b, known, strict=True)])
    assert answers(engine, "nominal_dist", a, b, w=w.tolist()) == close(expected)
    assert answers(engine, "nominal_sim", b, a, w=w.tolist()) == close(1 - expected)
    assert answers(engine, "nominal_sim", a, a, w=w.tolist()) == [1] * 200


def test_binary_agrees_with_scipy(engine):
    a, b = np.random.default_rng(1).random((2, 200, 7)) < 0.2
    spelt = np.where(b, " Yes", "neg").tolist()
    for kind, reference in ("symmetric", distance.hamming), ("asymmetric", distance.jaccard):
        expected = np.array(list(map(reference, a, b)))
        assert answers(engine, f"{kind}_binary_dist", a.tolist(), spelt) == close(expected)
        assert answers(engine, f"{kind}_binary_sim", spelt, a.tolist()) == close(1 - expected)


def test_discretize_fills_numpys_histogram(engine):
    x = np.random.default_rng(2).integers(0, 21, 500)
    edges = [0, 3, 4, 11, 20]
    assert np.bincount(answers(engine, "discretize", x, edges=edges))[1:].tolist() == np.histogram(x, edges)[0].tolist()


def test_scaling_agrees_with_scikit_learn(engine):
    x = np.random.default_rng(3).lognormal(size=5000)
    x[::17] = nan
    for function, options, expected in [
        ("zscore", {}, scale(x)),
        ("minmax_scale", {"lo": -2, "hi": 5}, minmax_scale(x, (-2, 5))),
    ]:
        np.testing.assert_allclose(np.array(answers(engine, function, x, **options), float), expected, atol=1e-12)


def exact_zscores(values):
    with localcontext(prec=80):
        exact = [Decimal(value) for value in values]
        mean = sum(exact) / len(exact)
        deviation = (sum((value - mean) ** 2 for value in exact) / len(exact)).sqrt()
        return [float((value - mean) / deviation) for value in exact]


def test_zscore_keeps_its_digits_at_any_offset(engine):
    rng = np.random.default_rng(4)
    edges = [sign * 2.0**30 * edge for sign in (1, -1) for edge in (1, 1 + 2**-6, 1 + 2**-7, 1 + 2**-19, 4 / 3, 1.5)]
    offsets = [1e9, -1e15, 1e300, 2.0**1023, 1e-300, 2.0**-1022, 1e-310, 1e-316, LARGEST * (1 - 1e-13), *edges]
    with np.errstate(over="ignore"):
        groups = [
            np.minimum(offset + ulp(offset) * 2.0**spread * rng.integers(-8, 9, 12), LARGEST)
            for offset in offsets
            for spread in range(0, 50, 3)
        ]
    keys = pl.Series(np.repeat(np.arange(len(groups)), 12))
    scores = answers(engine, "zscore", np.concatenate(groups), partition_by=keys)
    np.testing.assert_allclose(scores, np.concatenate(list(map(exact_zscores, groups))), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("file", "query", "expected"),
    [
        ("nominal", "SELECT nominal_dist(b, a, w := x) FROM (SELECT [1, 2] a, [1, 3] b, [3, 1] x, 0 w, 0 i)", [0.25]),
        ("nominal", "SELECT nominal_dist((SELECT [1]), (SELECT [2]), (SELECT [3]))", [1]),
        ("nominal", "SELECT nominal_dist(list(i), list(i % 2)) FROM range(4) t(i)", [0.5]),
        ("nominal", "SELECT list_transform([1, 2], lambda x: nominal_dist([x], [1]))", [[0, 1]]),
        ("binary", "SELECT as_binary(x) FROM (VALUES ('y'), ('?')) t(x) WHERE x <> '?'", [True]),
        ("binary", "SELECT contingency((SELECT [1]), [as_binary(n)]).q FROM (SELECT 'y' n)", [1]),
        ("ordinal", "SELECT ordinal_rank('b'::ENUM('b', 'a'), enum_range(NULL::ENUM('a', 'b')))", [2]),
        ("ordinal", "SELECT ordinal_rank('B', ['a', 'b']::ENUM('b', 'a')[2])", [2]),
        ("ordinal", "SELECT ordinal_z((SELECT 'b'), (SELECT ['a', 'b']))", [1]),
        ("ordinal", "SELECT ordinal_rank(y, x) FROM (VALUES (['a', 'b'], 'b'), (['b'], 'B')) t(x, y)", [2, 1]),
        ("ordinal", "SELECT ordinal_rank(discretize(7, [0, 5, 10]), [2, 1])", [1]),
        ("ordinal", "SELECT discretize(0.3, [0, 0.1, 0.3, 1])", [3]),
        ("scaling", "SELECT zscore(sum(i)) FROM range(4) t(i) GROUP BY i % 2 ORDER BY 1", [-1, 1]),
        ("scaling", "SELECT minmax_scale(i, partition_by := (i % 2, i < 9)) FROM range(3) t(i) ORDER BY i", [0, 0, 1]),
        ("scaling", "SELECT z FROM (SELECT i % 2 g, zscore(i, g) z FROM range(4) t(i)) ORDER BY z", [-1, -1, 1, 1]),
        ("scaling", "SELECT zscore(x) FROM unnest([1e15 + 3, 1e15 + 1]) t(x)", [1, -1]),
        (
            "scaling",
            "SELECT zscore(i, NULL) + minmax_scale(i, hi := (SELECT 2)) FROM range(2) t(i) ORDER BY i",
            [-1, 3],
        ),
        ("scaling", "SELECT x FROM range(20) t(x) QUALIFY zscore(x) > 1.6", [19]),
    ],
)
def test_macros_fit_into_any_query(file, query, expected):
    assert [value for (value,) in bare_duckdb(file).execute(query).fetchall()] == expected


@pytest.mark.parametrize("function", ["zscore", "minmax_scale"])
@pytest.mark.parametrize("key", ["'g'", "['g', 'x']", "('g', 'x')"])
def test_a_key_in_single_quotes_is_refused(function, key):
    with pytest.raises(duckdb.InvalidInputException, match=f"{function}: partition_by is a constant"):
        bare_duckdb("scaling").execute(f"SELECT {function}(x, partition_by := {key}) FROM (SELECT 1 x, 2 g)")


def test_yes_no_column_that_duckdb_read_as_boolean(tmp_path):
    (path := tmp_path / "answers.csv").write_text("smokes\nYes\nNo\n")
    query = "SELECT typeof(smokes), ordinal_z(smokes, ['No', 'Yes']) FROM read_csv(?)"
    assert bare_duckdb("ordinal").execute(query, [str(path)]).fetchall() == [("BOOLEAN", 1), ("BOOLEAN", 0)]


def test_helpers_repeated_across_files_are_identical():
    definitions = defaultdict(set)
    for path in SQL.glob("*.sql"):
        for name, body in re.findall(r"TEMP MACRO (\w+)(.*?);$", path.read_text(encoding="utf-8"), re.S | re.M):
            definitions[name].add(body)
    assert [name for name, bodies in definitions.items() if len(bodies) > 1] == []


WIDE = pl.DataFrame(
    {"colour": ["red", "blue", None], "size": [1, 2, 1], "new": [True, False, False], "v": [[1, 0], [0, 0], None]}
)


@pytest.mark.parametrize(
    ("helper", "expected"),
    [
        (nominal.nominal_dist(["colour", "size"], [pl.lit("red"), pl.lit(2)]), [0.5, 0.5, 1]),
        (nominal.nominal_dist(["colour", "size"], [pl.lit("red"), pl.lit(2)], w=np.array([1, 3])), [0.75, 0.25, 1]),
        (nominal.nominal_sim(cs.string(), pl.lit(["red"])), [1, 0, None]),
        (nominal.nominal_sim([1, 0], "v", w=["size", "size"]), [1, 0.5, None]),
        (nominal.nominal_sim(cs.list(), (1, 0.0)), [1, 0.5, None]),
        (nominal.nominal_sim(pl.struct(cs.integer() | cs.boolean()), "v"), [0.5, 0.5, None]),
        (nominal.nominal_sim([1, 2], pl.Series([1, 3])), [0.5] * 3),
        (binary.asymmetric_binary_sim([pl.col("size") > 1, pl.col("size") < 2], [True, None]), [0, 1, 0]),
        (scaling.minmax_scale("size").over("new"), [0, 1, 0]),
        (scaling.zscore("size", partition_by=["new", pl.col("size") > 0]), [0, 1, -1]),
        (ordinal.ordinal_dist("size", pl.lit(3), np.arange(1, 4)), [1, 0.5, 1]),
    ],
)
@pytest.mark.parametrize("polars_engine", ["in-memory", "streaming"])
def test_polars_argument_forms(helper, expected, polars_engine):
    assert WIDE.lazy().with_columns(out=helper).collect(engine=polars_engine)["out"].to_list() == expected
    assert WIDE.clear().lazy().with_columns(out=helper).collect(engine=polars_engine).is_empty()


def test_polars_helpers_keep_column_names():
    frame = pl.DataFrame({"a": [1, 3], "b": [4, 2]})
    assert frame.select(scaling.zscore(cs.numeric())).to_dict(as_series=False) == {"a": [-1, 1], "b": [1, -1]}
    assert frame.select(scaling.minmax_scale(pl.col("a").alias("z"))).columns == ["z"]


@pytest.mark.parametrize(
    ("literal", "dtype", "row"),
    [
        ([1, 2.5, None], pl.Float64, [1, 2.5, None]),
        ((True, None), pl.Boolean, [True, None]),
        (np.ones(2, np.float32), pl.Float32, [1, 1]),
        (np.eye(2), pl.List(pl.Float64), [[1, 0], [0, 1]]),
        ([[1], [0.5]], pl.List(pl.Float64), [[1], [0.5]]),
    ],
)
def test_literal_vectors_broadcast(literal, dtype, row):
    column = WIDE.with_columns(out=vector(literal))["out"]
    assert (column.dtype, column.to_list()) == (pl.List(dtype), [row] * 3)


@pytest.mark.parametrize("argument", [3, None, ["a", 1], {1, 2}, np.array(["a"])])
def test_what_is_not_a_vector_is_refused(argument):
    with pytest.raises(ProxsqlError, match=r"nominal_dist: .* is not a vector"):
        nominal.nominal_dist("v", argument)
