"""Gower's distance: worked examples, every column type, files as people save them, and stored models."""

import datetime as dt
import io
import json
import math
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engines import ERRORS, run, scalar
from pytest import approx

import proxsql
from proxsql import Gower

GRADES = ["fair", "good", "excellent"]
TEXTBOOK = {
    "code": ["A", "B", "C", "A"],
    "grade": ["excellent", "fair", "good", "excellent"],
    "score": [45, 22, 64, 28],
}
DATA = Path(__file__).parent / "data"


def distances(frames, columns, measure="gower", **options):
    data = pa.table(columns)
    rows = run(
        frames,
        "pairwise",
        data.append_column("id", [range(len(data))]),
        on=data.column_names,
        measure=measure,
        **options,
    )
    return [dist for _, _, dist in rows]


def read_csv(reader, path):
    if reader == "pandas":
        return pd.read_csv(path, keep_default_na=False, na_values=[""])
    return pl.read_csv(path) if reader == "polars" else duckdb.read_csv(str(path))


def test_textbook(frames):
    expected = [0.8492, 0.6508, 0.1349, 0.8333, 0.7143, 0.7857]
    assert distances(frames, TEXTBOOK, Gower(ordinal={"grade": GRADES})) == approx(expected, abs=5e-5)
    assert distances(frames, {"code": TEXTBOOK["code"]}, "nominal") == [1, 1, 0, 1, 1, 1]
    assert distances(frames, {"grade": TEXTBOOK["grade"]}, Gower(ordinal={"grade": GRADES})) == [1, 0.5, 0, 0.5, 1, 0.5]
    assert distances(frames, {"colour": ["red", "red"], "sold": ["yes", "no"]}, "nominal", w=[5, 2]) == [2 / 7]
    patients = dict(zip("abcdef", map(list, ["YYY", "NYN", "PNP", "NNN", "NNP", "NNN"]), strict=True))
    assert distances(frames, patients, Gower(asymmetric=dict(zip("abcdef", "YYPPPP", strict=True)))) == [
        2 / 3,
        1 / 3,
        3 / 4,
    ]


@pytest.mark.parametrize(
    ("columns", "spec", "expected"),
    [
        ({"x": [0, math.nan, 10], "y": [0, 1, 2]}, {}, [0.5, 1, 0.5]),
        ({"x": [5, 5, 5], "y": [0, 1, 2]}, {}, [0.25, 0.5, 0.25]),
        ({"x": pa.nulls(3, pa.float64()), "t": pa.nulls(3, pa.string()), "y": [0, 1, 2]}, {}, [0.5, 1, 0.5]),
        ({"x": [0, None, 1], "y": [None, 1, 1]}, {}, [None, 1, 0]),
        ({"x": [0, None, 1], "y": [0, 1, 1]}, {"min_compared": 2}, [None, 1, None]),
        ({"x": [True, False, True], "y": [True, True, False]}, {}, [0.5, 0.5, 1]),
        ({"x": [False, False, True]}, {"asymmetric": ["x"]}, [None, 1, 1]),
        ({"x": ["Yes", " yes ", "NO"], "y": [0, 1, 2]}, {"asymmetric": {"x": "Y"}}, [0.25, 1, 0.75]),
        ({"x": [True, False, False], "y": [0, 1, 2]}, {"asymmetric": {"x": "Yes"}}, [0.75, 1, 0.5]),
        ({"x": ["M", "f ", "F"]}, {"symmetric": ["x"]}, [1, 1, 0]),
        ({"x": [" Good", "FAIR", ""]}, {"ordinal": {"x": GRADES}}, [0.5, None, None]),
        ({"x": [True, False, True]}, {"ordinal": {"x": ["No", "Maybe", "Yes"]}}, [1, 0, 1]),
        ({"x": ["a", "A", "  "]}, {"exact": ["x"]}, [1, None, None]),
        ({"x": ["a", "A", "  "]}, {"nominal": ["x"]}, [0, None, None]),
        ({"x": ["Zürich", "zu\u0308rich ", "Zurich"]}, {}, [0, 1, 1]),
        ({"x": ["AA", "Aa", "Aa"]}, {"exact": ["x"]}, [1, 1, 0]),
        ({"x": [0, 1, 2], "y": [0, 0, 1]}, {"nominal": ["x"], "weights": {"X": 3}}, [0.75, 1, 1]),
        ({"x": [" 1", "2.0", "5 "]}, {"numeric": ["x"]}, [0.25, 1, 0.75]),
        ({"x": [" 1", " 2", " 5"], "y": [" 2024-02-28", " 2024-02-29", " 2024-03-03"]}, {}, [0.25, 1, 0.75]),
        ({"x": ["Tre\u0300s  bon", "bon", "très\u00a0bon"]}, {"ordinal": {"x": ["bon", "très bon"]}}, [1, 0, 1]),
        ({"x": ["Ma\u0308nner", "Frauen", "MÄNNER"]}, {"symmetric": ["x"]}, [1, 0, 1]),
        ({"x": ["2024-02-28", "2024-02-29 00:00", "2024-03-03"]}, {}, [0.25, 1, 0.75]),
        ({"x": [1, 10, 100]}, {"log_ratio": ["x"]}, [0.5, 1, 0.5]),
        ({"x": [0, 1, 1], "y": [0, 0, 1]}, {"weights": {"X": 3}}, [0.75, 1, 0.25]),
    ],
)
def test_rules(frames, columns, spec, expected):
    assert distances(frames, columns, Gower(**spec)) == approx(expected, abs=1e-15)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0, 1, 4], pa.uint8()),
        pa.array([2**62, 2**62 + 1, 2**62 + 4]),
        pa.array([2**64 - 5, 2**64 - 4, 2**64 - 1], pa.uint64()),
        pa.array([-(2**63), -(2**62), 2**63 - 1]),
        pa.array([1e15, 1e15 + 1, 1e15 + 4]),
        pa.array([-1.6e308, -0.8e308, 1.6e308]),
        pa.array([0, 1e-320, 4e-320]),
        pa.array([Decimal("0.10"), Decimal("0.11"), Decimal("0.14")]),
        pa.array([Decimal(10**30 + step) for step in (0, 1, 4)], pa.decimal128(38, 0)),
        pa.array([dt.date(2024, 2, 28), dt.date(2024, 2, 29), dt.date(2024, 3, 3)]),
        pa.array([1_700_000_000 * 10**9 + step for step in (0, 1, 4)], pa.timestamp("ns")),
        pa.array([0, 1, 4], pa.timestamp("us", "UTC")),
        pa.array([dt.timedelta(hours=hours) for hours in (0, 12, 48)]),
        pa.array([dt.time(8), dt.time(9), dt.time(12)]),
    ],
    ids=lambda column: f"{column.type} {column[0]}",
)
def test_numeric_types(frames, column):
    assert distances(frames, {"x": column}) == approx([0.25, 1, 0.75], abs=1e-15)
    data = pa.table({"x": column})
    stored = Gower.from_json(Gower().fit(data).to_json())
    assert distances(frames, data, stored) == approx([0.25, 1, 0.75], abs=1e-15)


def test_enums_are_nominal_and_ordered_categoricals_ordinal(con):
    ordered = pd.DataFrame({"x": pd.Categorical(GRADES, GRADES, ordered=True)})
    assert proxsql.matrix(ordered, measure="gower", condensed=True).tolist() == [0.5, 1, 0.5]
    enum = pl.DataFrame({"x": pl.Series(GRADES, dtype=pl.Enum(GRADES))})
    relation = con.sql("SELECT unnest(['fair', 'good', 'excellent'])::ENUM('fair', 'good', 'excellent') AS x")
    for data in (enum, enum.lazy(), enum.to_arrow(), relation, pd.DataFrame({"x": pd.Categorical([1, 2, 3])})):
        assert proxsql.matrix(data, measure="gower", condensed=True).tolist() == [1, 1, 1]


def test_tables_share_labels_and_ranges(frames):
    left = pa.table({"id": [0], "c": pa.array(["b"]).dictionary_encode(), "d": [dt.date(2020, 1, 1)]})
    times = [dt.datetime(2020, 1, 2), dt.datetime(2020, 1, 1, 12)]
    right = pa.table({"id": [0, 1], "c": pa.array(["a", "b"]).dictionary_encode(), "d": times})
    assert run(frames, "pairwise", left, right, on=["c", "d"], measure="gower") == [(0, 0, 1), (0, 1, 0.25)]


def test_a_fitted_model_keeps_its_ranges(engine):
    model = Gower().fit(pa.table({"x": [0, 10], "c": ["a", "b"], "same": [1, 1]}))
    a = [{"x": 100, "c": "new", "same": 1, "extra": 1}, {"x": 0, "c": "new", "same": 1, "extra": 1}, None]
    b = [{"x": 105, "c": "new", "same": 1, "extra": 2}, {"x": 500, "c": "newer", "same": 2, "extra": 2}, a[0]]
    assert scalar(engine, "gower_dist", a, b, third=model) == [0.5 / 3, 1, None]
    assert scalar(engine, "gower_sim", a, b, third=model) == [2.5 / 3, 0, None]
    with pytest.raises(ERRORS, match=r"gower_dist: .*needs a fitted model"):
        scalar(engine, "gower_dist", a, b, third=Gower())


def test_sql_fits_and_reads_the_same_json(con):
    con.register("items", pa.table({"id": [1, 2, 3, 4], **TEXTBOOK}))
    spec = "{ordinal: {grade: ['fair', 'good', 'excellent']}, weights: {score: 1.5}, 'symmetric': NULL}"
    fit = f"FROM gower_fit('items', struct_pack(code, grade, score), spec := {spec})"
    model = Gower(ordinal={"grade": GRADES}, weights={"score": 1.5}).fit(pa.table(TEXTBOOK))
    assert con.sql(fit).fetchall() == [(model.to_json(),)]
    expected = con.sql(
        f"SELECT a.id, b.id, gower_dist(a, b, ({fit})) FROM items a, items b WHERE a.id < b.id ORDER BY ALL"
    ).fetchall()
    for given in (spec, f"({fit})"):
        joined = f"FROM pairwise('items', id, struct_pack(code, grade, score), measure := 'gower', spec := {given})"
        assert con.sql(joined).fetchall() == expected


def test_format_version_1_opens():
    stored = """{"format": "proxsql.gower", "version": 1, "fitted": true, "min_compared": 2, "columns": [
        {"name": "age", "kind": "numeric", "weight": 2.0, "inferred": true, "quantity": "number", "range": [20, 60.5]},
        {"name": "price", "kind": "numeric", "weight": 1.0, "inferred": true, "quantity": "number",
         "range": ["1/10", "3/10"]},
        {"name": "pay", "kind": "log_ratio", "weight": 1.0, "inferred": false, "quantity": "number", "range": [0, 2]},
        {"name": "city", "kind": "nominal", "weight": 1.0, "inferred": true},
        {"name": "sex", "kind": "symmetric", "weight": 1.0, "inferred": false, "values": ["F", "M"]},
        {"name": "fever", "kind": "asymmetric", "weight": 1.0, "inferred": false, "values": ["Y", "N"]},
        {"name": "tier", "kind": "ordinal", "weight": 1.0, "inferred": false, "values": ["low", "mid", "top"]}]}"""
    model = Gower.from_json(stored)
    assert Gower.from_json(model.to_json()) == model
    rows = {"age": [20, 40.25], "price": [0.1, 0.2], "pay": [1, math.e], "city": ["é", "e"], "sex": ["F", "F"]}
    rows |= {"fever": ["N", "N"], "tier": ["low", "mid"]}
    assert proxsql.matrix(pa.table(rows), measure=model, condensed=True) == approx([3.5 / 7])


def test_models_that_the_first_release_wrote_give_its_distances(frames):
    written = json.loads((DATA / "gower_version_1.json").read_text(encoding="utf-8"))
    rows = written["rows"] | {"day": pa.array(written["rows"]["day"]).cast(pa.date32())}
    models = [Gower.from_json(each["json"]) for each in written["models"]]
    assert [json.loads(model.to_json())["min_compared"] for model in models] == [None, 4, None]
    for model, each in zip(models, written["models"], strict=True):
        assert distances(frames, rows, model) == approx(each["distances"], abs=1e-15)


def test_a_column_that_the_fit_saw_no_value_in_takes_none_later(engine):
    version_1 = """{"format": "proxsql.gower", "version": 1, "fitted": true, "min_compared": 1, "columns": [
        {"name": "x", "kind": "numeric", "weight": 1.0, "inferred": true},
        {"name": "y", "kind": "numeric", "weight": 1.0, "inferred": true, "quantity": "number", "range": [0, 4]}]}"""
    fitted = [Gower().fit(pa.table({"x": pa.nulls(2, kind), "y": [0, 4]})) for kind in (pa.float64(), pa.string())]
    for model in [Gower.from_json(version_1), *fitted]:
        assert scalar(engine, "gower_dist", [{"x": None, "y": 1}], [{"x": None, "y": 2}], third=model) == [0.25]
        with pytest.raises(ERRORS, match="column 'x': it had no value when the model was fitted"):
            scalar(engine, "gower_dist", [{"x": 1, "y": 1}], [{"x": 2, "y": 2}], third=model)


def test_a_table_with_nothing_to_compare_is_an_error(frames):
    empty = pa.table({"id": [1, 2], "x": pa.nulls(2, pa.float64()), "y": ["", None]})
    with pytest.raises(ERRORS, match="column 'x' has no value at all"):
        run(frames, "pairwise", empty, on=["x", "y"], measure="gower")
    with pytest.raises(ERRORS, match="column 'x' has no value in one of the tables"):
        run(frames, "pairwise", pa.table({"id": [1], "x": [1], "y": ["a"]}), empty, on=["x", "y"], measure="gower")


def test_a_model_finds_its_columns_by_name_or_fails(engine):
    model = Gower().fit(pa.table({"x": [0, 10], "y": [0, 10]}))
    assert scalar(engine, "gower_dist", [{"x": 0, "y": 10}], [{"Y": 10, "x": 0}], third=model) == [0]
    for other in ({"y": 10, "xx": 0}, {"a": 0, "b": 10}):
        with pytest.raises(ERRORS, match="unknown column 'x'"):
            scalar(engine, "gower_dist", [{"x": 0, "y": 10}], [other], third=model)


def test_measure_nominal_keeps_a_weighted_column_nominal(con):
    con.register("items", pa.table({"id": [1, 2, 3], "x": [0, 1, 9], "c": ["Red", "red ", "blue"]}))
    query = "FROM pairwise('items', id, struct_pack(x, c), measure := 'nominal', spec := {weights: {x: 3}})"
    assert [dist for *_, dist in con.sql(query).fetchall()] == [0.75, 1, 1]


def test_spellings_meet_across_tables(frames):
    right = pa.table({"id": [0, 1, 2], "c": ["Red", "AA", "blue"]})
    left = pa.table({"id": [0, 1], "c": [" RED", "green"]})
    assert [row[2] for row in run(frames, "pairwise", left, right, on=["c"], measure="nominal")] == [0, 1, 1, 1, 1, 1]
    with pytest.raises(ERRORS, match="'AA' and 'Aa' differ only in letter case"):
        run(
            frames, "pairwise", pa.table({"id": [0], "c": ["Aa"]}), right, on=["c"], measure=Gower().fit(right, id="id")
        )


def test_a_number_is_the_same_in_every_type():
    tables = [pa.table({"x": [0.07, 0.07]}), pa.table({"x": [Decimal("0.07")] * 2})]
    assert not proxsql.matrix(*tables, measure="gower").any()
    hundreds = pa.table({"x": pa.array([Decimal("1E2"), Decimal("5E2")], pa.decimal128(3, -2))})
    assert proxsql.matrix(hundreds, pa.table({"x": [200]}), measure="gower").tolist() == [[0.25], [0.75]]


def test_binned_pandas_columns_are_ordinal():
    binned = pd.DataFrame({"x": pd.cut([1, 15, 25], [0, 10, 20, 30])})
    stored = Gower.from_json(Gower().fit(binned).to_json())
    for model in ("gower", stored, Gower(ordinal={"x": binned["x"].cat.categories})):
        assert proxsql.matrix(binned, measure=model, condensed=True).tolist() == [0.5, 1, 0.5]
    assert proxsql.Index(binned, measure="gower").nearest({"x": binned["x"][2]}, k=2) == [(2, 0), (1, 0.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a Gower model's JSON"),
        ("[]", "lacks"),
        ('{"format": "proxsql.gower", "version": 99}', "version is 99.*upgrade"),
        ('{"format": "proxsql.gower", "version": 1, "columns": [{"name": "x"}]}', "lacks 'kind'"),
        (
            '{"format": "proxsql.gower", "version": 1, "fitted": true, "min_compared": 1, "columns": '
            '[{"name": "x", "kind": "numeric", "weight": 1, "inferred": true, "quantity": "number"}]}',
            "'x' is numeric, yet has no range",
        ),
    ],
)
def test_malformed_json(text, message):
    with pytest.raises(proxsql.ProxsqlError, match=f"Gower.from_json: .*{message}"):
        Gower.from_json(text)


@pytest.mark.parametrize(
    ("column", "spec", "message"),
    [
        (["1", "2", "N/A"], {}, "mostly numbers.*'N/A'"),
        (["N/A", "N/A", "N/A", "2"], {}, "mostly numbers.*'N/A'"),
        ([" 0150", " 5003"], {}, "mostly numbers"),
        ([" 2024-02-30", " 2024-02-01"], {}, "a date does not exist"),
        (["1", "2,5", "3"], {}, "mostly numbers.*'2,5'"),
        (["2024-01-05", "2024-02-01", "soon"], {}, "mostly dates.*'soon'"),
        (["01/05/2024", "02/01/2024"], {}, "mostly dates"),
        (["5 Jan 2024", "March 3, 2024", "07-Feb-24"], {}, "mostly dates"),
        (["Aa", "AA", "bb"], {}, "'AA' and 'Aa' differ only in letter case.*exact"),
        (["a0Bx", "a0bX"], {"nominal": ["x"]}, "looks meaningful.*exact"),
        ([[1], [2]], {"text": ["x"]}, "expected text"),
        (["a,b", "c"], {"sets": ["x"]}, "split the text"),
        ([f"name {i}" for i in range(50)], {}, "new value in every row.*'name 0'.*text="),
        ([[1], [2]], {}, "no kind of attribute.*sets="),
        (["1", "N/A"], {"numeric": ["x"]}, "'N/A' is not a number"),
        (["1", "2,5"], {"numeric": ["x"]}, "'2,5' is not a number; write it with a decimal point"),
        ([1, math.inf], {}, "inf is not finite"),
        ([1, 0], {"log_ratio": ["x"]}, "0 has no logarithm"),
        (["good", "great"], {"ordinal": {"x": GRADES}}, "unknown level 'great'"),
        (["Y", "N", "?"], {"asymmetric": {"x": "Y"}}, "two states"),
        (["cat", "dog"], {"asymmetric": {"x": "Y"}}, "two states"),
        ([0, 1, 2], {"symmetric": ["x"]}, "two states"),
        (["F", "N"], {"symmetric": ["x"]}, "all read as False"),
    ],
)
def test_doubtful_columns_are_named(frames, column, spec, message):
    with pytest.raises(ERRORS, match=f"pairwise: column 'x': .*({message})"):
        distances(frames, {"x": column, "y": range(len(column))}, Gower(**spec))


def test_bad_specs(frames):
    with pytest.raises(ERRORS, match="unknown column 'scor'; did you mean 'score'"):
        distances(frames, TEXTBOOK, Gower(numeric=["scor"]))
    for spec, message in [
        ({"numeric": ["x"], "nominal": ["x"]}, "both numeric and nominal"),
        ({"weights": {"x": -1}}, "weight -1"),
        ({"places": {"home": ["lat", "lon"]}, "weights": {"lat": 2}}, "part of the place 'home'"),
        ({"ordinal": ["x"]}, "mapping of column to levels"),
        ({"ordinal": {"x": ["a", "a"]}}, "must not repeat"),
        ({"min_compared": 0}, "min_compared is 0"),
    ]:
        with pytest.raises(proxsql.ProxsqlError, match=f"Gower: .*{message}"):
            Gower(**spec)


@pytest.mark.parametrize("reader", ["polars", "pandas", "duckdb"])
def test_a_csv_as_people_save_it(reader, tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("age,smoker,fever,grade,note\r\n20,Yes,Yes,Good ,\r\n30,yes ,No,fair,\r\n,No,No,EXCELLENT,\r\n")
    model = Gower(symmetric=["smoker"], asymmetric={"fever": "Yes"}, ordinal={"grade": GRADES})
    assert proxsql.matrix(read_csv(reader, path), measure=model, condensed=True) == approx([2.5 / 4, 2.5 / 3, 1])
    assert proxsql.matrix(read_csv(reader, path), measure="gower", condensed=True) == approx([3 / 4, 1, 2 / 3])


def test_a_model_prints_what_was_decided():
    data = pl.read_csv(io.StringIO("n,<b>,day\n1,x,2024-01-05\n9,y,2024-03-01"), try_parse_dates=True)
    model = Gower(weights={"n": 2}).fit(data)
    lines = [" ".join(line.split()) for line in repr(model).splitlines()]
    assert lines[2:] == [
        "n numeric (inferred) 2 1 to 9",
        "<b> nominal (inferred) 1",
        "day numeric (inferred) 1 2024-01-05 to 2024-03-01",
    ]
    assert "&lt;b&gt;" in model._repr_html_()


def test_agrees_with_the_formula_on_random_rows():
    rng, count = np.random.default_rng(0), 150
    x, label, flag = rng.normal(size=count), rng.integers(0, 4, count), rng.random(count) < 0.3
    x[rng.random(count) < 0.2] = np.nan
    gaps = np.stack(
        [abs(x[:, None] - x) / (np.nanmax(x) - np.nanmin(x)), label[:, None] != label, flag[:, None] != flag]
    )
    used = (
        np.stack([~np.isnan(gaps[0]), np.ones((count, count)), flag[:, None] | flag])
        * np.array([2, 1, 0.5])[:, None, None]
    )
    model = Gower(nominal=["label"], asymmetric=["flag"], weights={"x": 2, "flag": 0.5})
    found = proxsql.matrix(pa.table({"x": x, "label": label, "flag": flag}), measure=model)
    np.testing.assert_allclose(found, np.nansum(gaps * used, axis=0) / used.sum(axis=0), atol=1e-14)


EVERY_KIND = {
    "log_ratio": ["income"],
    "nominal": ["shop"],
    "symmetric": ["sex"],
    "asymmetric": {"fever": 1, "cough": 1},
    "ordinal": {"grade": ["poor", "fair", "good", "great"], "size": [5, 10, 50, 200]},
}
R_WEIGHTS = {"height": 2, "income": 0.5, "region": 3, "sex": 0, "fever": 4, "grade": 1.5}


@pytest.mark.parametrize("reader", ["polars", "pandas", "duckdb"])
@pytest.mark.parametrize(
    ("case", "on", "spec"),
    [
        ("inferred", ["height", "visits", "income", "region", "sex"], {}),
        ("every_kind", None, EVERY_KIND),
        ("weighted", None, EVERY_KIND | {"weights": R_WEIGHTS}),
        ("symmetric", ["fever", "cough"], {"symmetric": ["fever", "cough"]}),
        ("asymmetric", ["fever", "cough"], {"asymmetric": ["fever", "cough"]}),
    ],
)
def test_agrees_with_r_daisy(case, on, spec, reader):
    """data/daisy/write.R wrote the rows and the distances, with cluster 2.1.4."""
    found = proxsql.matrix(read_csv(reader, DATA / "daisy/rows.csv"), on=on, measure=Gower(**spec), condensed=True)
    np.testing.assert_allclose(found, pd.read_csv(DATA / "daisy/distances.csv")[case], rtol=0, atol=1e-12)
