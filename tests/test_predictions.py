"""Classifying, regression and filling gaps."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from analyses import allowed_distances, column, line, with_gaps
from engines import ERRORS, run, table
from pytest import approx
from sklearn.datasets import load_breast_cancer
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import scale

import proxsql
from proxsql.api.running import run as run_operation
from proxsql.operations.classify import CLASS_SHARES

CANCER, DIAGNOSES = scale(load_breast_cancer().data), load_breast_cancer().target
VOTES = pytest.mark.parametrize("vote", ["uniform", "distance"])


@VOTES
def test_classify_agrees_with_scikit_learn(frames, vote):
    model = KNeighborsClassifier(7, weights=vote).fit(CANCER[100:], DIAGNOSES[100:])
    known = table(CANCER[100:], y=DIAGNOSES[100:])
    found = run(frames, "knn_classify", table(CANCER[:100]), known, label="y", k=7, vote=vote)
    assert column(found) == model.predict(CANCER[:100]).tolist()
    assert column(found, 2) == approx(model.predict_proba(CANCER[:100]).max(axis=1))


@VOTES
def test_class_shares_are_scikit_learns_probabilities(vote):
    found = run_operation(CLASS_SHARES, CANCER[:100], CANCER[100:], {}, label=DIAGNOSES[100:], k=7, vote=vote)
    shares = np.zeros((100, 2))
    shares[found["id"].to_numpy(), found["label"].to_numpy()] = found["share"]
    model = KNeighborsClassifier(7, weights=vote).fit(CANCER[100:], DIAGNOSES[100:])
    assert shares == approx(model.predict_proba(CANCER[:100]))


def test_classify_rules(frames):
    data = line([0, 1, 3, 0.4, None], kind=["z", "b", "a", None, "a"])
    assert sorted(run(frames, "knn_classify", data, label="kind", k=2)) == [
        *[(0, "b", 0.5), (1, "z", 0.5), (2, "b", 0.5), (3, "z", 0.5), (4, None, None)]
    ]
    known = line([0, 1, 1], kind=["exact", "near", "near"])
    assert run(frames, "knn_classify", line([0]), known, label="kind", k=3, vote="distance") == [(0, "exact", 1)]


def test_spellings_vote_together(frames):
    known = line([1, 2, 3, 4, 5], kind=["no", "no", "yes ", "YES", "Yes"])
    assert run(frames, "knn_classify", line([0]), known, label="kind", k=5) == [(0, "Yes", 0.6)]


def test_labels_and_values_are_not_confused(frames):
    data = line([0, 1, 2], price=[1.0, 2.5, 3.0], code=[1.0, 2.0, 2.0], kind=["a", "b", "c"])
    with pytest.raises(ERRORS, match=r"label 2\.5 is a fraction.*knn_regress"):
        run(frames, "knn_classify", data, label="price", k=1)
    with pytest.raises(ERRORS, match=r"value holds .*knn_classify"):
        run(frames, "knn_regress", data, value="kind", k=1)
    assert column(run(frames, "knn_classify", data, label="code", k=1)) == [2, 1, 2]


def test_python_results_follow_the_input_and_take_arrays():
    data = line([0, 10, 1], ids=["c", "a", "b"])
    found = proxsql.knn_classify(data, id="id", label=np.array([7, 8, 9]), k=1)
    assert found.to_pydict() == {"id": ["c", "a", "b"], "label": [9, 9, 7], "share": [1, 1, 1]}


@VOTES
def test_regress_agrees_with_scikit_learn(frames, vote):
    rows, sizes = CANCER[:, 1:], CANCER[:, 0].copy()
    model = KNeighborsRegressor(7, weights=vote).fit(rows[100:], sizes[100:])
    found = run(frames, "knn_regress", table(rows[90:110]), table(rows[100:], y=sizes[100:]), value="y", k=7, vote=vote)
    assert column(found) == approx(model.predict(rows[90:110]), abs=1e-6)


def test_regress_rules(frames):
    data = line([0, 1, 2, 3, None], y=[1e308, 1e308, None, 0.5e308, 1.0], day=[1, 2, 3, 4, 5])
    assert column(run(frames, "knn_regress", data, value="y", k=2)) == [0.75e308] * 3 + [1e308, None]
    assert column(run(frames, "knn_regress", data, value="y", k=2, before="day")) == [None, *[1e308] * 3, None]


@pytest.mark.parametrize("options", [{"scale": "minmax"}, {"measure": "gower"}, {"measure": "mahalanobis"}])
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("knn_classify", {"label": "y", "k": 3}),
        ("knn_regress", {"value": "y", "k": 3}),
        ("knn_outliers", {"k": 3}),
        ("lof", {"k": 3}),
    ],
)
def test_an_answer_does_not_depend_on_its_batch(function, arguments, options):
    known, batch = table(CANCER[50:, :3], y=DIAGNOSES[50:]), table(np.vstack([CANCER[:50, :3], [[1e6, 0, 0]]]))
    alone = run("pyarrow", function, batch[:50], known, **arguments, **options)
    assert run("pyarrow", function, batch, known, **arguments, **options)[:50] == alone


@VOTES
def test_impute_agrees_with_scikit_learn(frames, vote):
    rows = with_gaps(CANCER[:200], 0.1, np.random.default_rng(0))
    found = run(frames, "knn_impute", table(rows), measure="euclidean", vote=vote)
    assert np.array(column(found)) == approx(KNNImputer(weights=vote).fit_transform(rows))


@pytest.mark.parametrize("seed", range(4))
def test_impute_takes_the_nearest_donors_however_scarce(seed):
    rng = np.random.default_rng(seed)
    rows = with_gaps(rng.normal(size=(150, 4)), [0.05, 0.3, 0.5, 0.97], rng)
    rows[rows[:, 0] > 0.3, 1] = np.nan
    days = rng.integers(0, 30, 150)
    dist, expected = np.where(days[:, None] > days, allowed_distances(rows, rows), np.nan), rows.copy()
    for row, position in np.argwhere(np.isnan(rows)):
        donors = [each for each in np.argsort(dist[row]) if not np.isnan(dist[row, each] + rows[each, position])][:3]
        expected[row, position] = rows[donors, position].mean() if donors else np.nan
    found = run("pyarrow", "knn_impute", table(rows, day=days), k=3, measure="manhattan", before="day")
    assert np.array(column(found), float) == approx(expected, nan_ok=True)


def test_impute_cases_that_other_tools_get_wrong(frames):
    def filled(row, donors, **options):
        on = list("abc"[: len(row)])
        rows = pa.Table.from_pylist(
            [dict(zip(["id", *on], (at, *each), strict=True)) for at, each in enumerate([row, *donors])][::-1]
        )
        return run(frames, "knn_impute", rows[-1:], rows[:-1], on=on, **options)[0][1:]

    assert filled((0, None), [(1, 10), (3, 30)], k=2, vote="distance", measure="euclidean") == (0, approx(15))
    assert filled((None, None, 5), [(1, 2, 0), (50, 80, 5)], k=1) == (50, 80, 5)
    assert filled((None, None), [(1, 10), (3, 30)]) == (None, None)


def test_impute_a_mixed_table(frames):
    data = pa.table(
        {
            "id": [4, 3, 2, 1, 0],
            "note": ["kept", None, None, None, None],
            "x": [0.0, 0.1, 0.2, 0.3, 9.0],
            "y": [0.0, 0.1, 0.2, 0.3, 9.0],
            "rooms": [1, 2, None, 2, 9],
            "city": [" ", "oslo", "Oslo", "Oslo", "Rome"],
            "owns": [True, None, True, False, False],
            "since": [date(2020, 1, 1), date(2020, 1, 2), date(2020, 1, 6), None, date(2024, 1, 1)],
        }
    )
    found = sorted(run(frames, "knn_impute", data, on=data.column_names[2:], k=3), reverse=True)
    assert found == [
        (4, "kept", 0.0, 0.0, 1, "Oslo", True, date(2020, 1, 1)),
        (3, None, 0.1, 0.1, 2, "oslo", True, date(2020, 1, 2)),
        (2, None, 0.2, 0.2, approx(5 / 3), "Oslo", True, date(2020, 1, 6)),
        (1, None, 0.3, 0.3, 2, "Oslo", False, date(2020, 1, 3)),
        (0, None, 9.0, 9.0, 9, "Rome", False, date(2024, 1, 1)),
    ]


def test_impute_keeps_types_unless_a_mean_needs_more():
    data = pl.DataFrame(
        {
            "x": pl.Series([0, 1, 2, None], dtype=pl.Float32),
            "whole": pl.Series([1, 2, 3, 4], dtype=pl.Int8),
            "zip": pl.Series([None, 10, 10, 90], dtype=pl.Int32),
            "tier": pl.Series(["low", None, "low", "high"], dtype=pl.Enum(["low", "high"])),
            "at": [datetime(2024, 1, 1), datetime(2024, 1, 2), None, datetime(2024, 1, 4)],
            "empty": pl.Series([None] * 4, dtype=pl.Float64),
        }
    )
    found = proxsql.knn_impute(data, measure=proxsql.Gower(nominal=["zip"]))
    assert found.schema == data.schema
    assert found.null_count().row(0) == (0, 0, 0, 0, 0, 4)
    assert (found["zip"][0], found["tier"][1], found["at"][2]) == (10, "low", datetime(2024, 1, 2, 8))


def test_impute_one_new_pandas_row():
    known = pd.DataFrame({"age": [20, 30, 60], "city": ["Oslo", "Oslo", "Rome"], "pay": [1.0, 2.0, 9.0]})
    new = pd.DataFrame({"pay": [None], "city": [np.nan], "age": [58]}, index=["ann"])
    assert proxsql.knn_impute(new, known, k=1).to_dict("index") == {"ann": {"pay": 9.0, "city": "Rome", "age": 58}}


def test_impute_gives_numbers_in_text_their_mean():
    data = pa.table({"x": [1, 2, 3], "typed": ["", " 30", "35"]})
    assert proxsql.knn_impute(data, k=2)["typed"].to_pylist() == ["32.5", " 30", "35"]
    with pytest.raises(proxsql.ProxsqlError, match="under fuzzy, these rows have no fixed attributes"):
        proxsql.knn_impute(data, on="typed", measure="fuzzy")
