"""The metric check, explanations, and what all analyses share."""

import math

import numpy as np
import pyarrow as pa
import pytest
from analyses import line
from engines import ERRORS, run, table
from pytest import approx
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import proxsql

WINE = scale(load_wine().data)


def test_check_metric_finds_the_cosine_triangle(frames):
    data = table([[1, 0], [1, 1], [0, 1], [2, 0]], ids=["x", "xy", "y", "z"])
    assert run(frames, "check_metric", data, measure="cosine") == [
        ("non_negativity", 10, 0, None, None, None, None),
        ("symmetry", 6, 0, None, None, None, None),
        ("identity", 10, 1, "x", "z", None, 0),
        ("triangle", 12, 2, "x", "xy", "y", approx(math.sqrt(2) - 1)),
    ]
    assert [row[2] for row in run(frames, "check_metric", table(np.vstack([WINE, WINE])), sample=60, seed=3)] == [0] * 4


def test_explain(frames):
    data = pa.table({"id": [1, 2], "age": [20, 23], "height": [170.5, 174.5], "gap": [1, None]})
    assert run(frames, "explain", data, on=["age", "height"], pairs=[(1, 2)]) == [
        (1, 2, "age", "20", "23", 9, 0.36),
        (1, 2, "height", "170.5", "174.5", 16, 0.64),
    ]
    found = run(
        frames, "explain", data, on=["age", "height", "gap"], pairs=[(2, 1)], measure="manhattan", missing="skip"
    )
    assert [row[5] for row in found] == [4.5, 6, None]
    assert run(frames, "explain", data, on="age", pairs=[(1, 2)], partition_by="height")[0][5:] == (None, None)


def test_explain_gower(frames):
    data = pa.table(
        {"id": ["a", "b", "c"], "age": [20, 30, 60], "city": ["Oslo", "Rome", None], "ill": ["N", "N", "Y"]}
    )
    found = run(
        frames,
        "explain",
        data,
        on=["age", "city", "ill"],
        pairs=[("a", "b")],
        measure=proxsql.Gower(asymmetric={"ill": "Y"}),
    )
    assert [row[2:] for row in found] == [
        ("age", "20", "30", 0.125, 0.2),
        ("city", "Oslo", "Rome", 0.5, 0.8),
        ("ill", "N", "N", None, None),
    ]


@pytest.mark.parametrize(
    ("measure", "power"),
    [
        ("sqeuclidean", 1),
        ("seuclidean", 2),
        ("canberra", 1),
        ("braycurtis", 1),
        ("hamming", 1),
        ("dot", 1),
        ("jaccard", 1),
        ("hellinger", 2),
        ("jensenshannon", 2),
    ],
)
def test_terms_add_up_to_the_distance(measure, power):
    rows = np.random.default_rng(2).integers(0, 2 if measure == "jaccard" else 9, (6, 12))
    pairs = proxsql.pairwise(rows, measure=measure)
    terms = proxsql.explain(rows, pairs=pairs, measure=measure)
    assert terms["term"].to_numpy().reshape(-1, 12).sum(axis=1) == approx(pairs["dist"].to_numpy() ** power)
    assert terms["share"].to_numpy().reshape(-1, 12).sum(axis=1) == approx(1)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("knn_classify", {"label": "c", "k": 4}, "k is 4, but there are only 3 labelled rows"),
        ("knn_classify", {"label": "c", "k": 1, "vote": "distanse"}, "did you mean 'distance'"),
        ("knn_regress", {"value": "c", "k": 4}, "k is 4, but there are only 3 rows with a value"),
        ("knn_regress", {"value": "c", "k": 1, "vote": "distance", "measure": "dot"}, "can be negative"),
        ("lof", {}, "k is 20, but there are only 3 rows"),
        ("knn_outliers", {"k": 9}, "only 3 rows"),
        ("check_metric", {"sample": 10**6}, "limit is 1,000"),
        ("explain", {"pairs": [(0, 7)]}, "right_id 7, which is not an id"),
        ("explain", {"pairs": [(0, 1)], "measure": "cosine"}, "cosine is not a sum over attributes"),
    ],
)
def test_bad_arguments_are_named(frames, function, options, message):
    rows = [[1, 1], [2, 2], [3, 4]]
    with pytest.raises(ERRORS, match=f"{function}(_dist)?: .*{message}"):
        run(frames, function, table(rows, c=[1, 2, 2]), **options)


def test_a_missing_label_column():
    with pytest.raises(proxsql.ProxsqlError, match="knn_classify: unknown column 'kind'"):
        proxsql.knn_classify(line([1, 2]), label="kind", k=1)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("knn_classify", {"label": "c", "k": 1}),
        ("knn_regress", {"value": "c", "k": 1}),
        ("knn_impute", {}),
        ("knn_outliers", {"k": 1}),
        ("lof", {}),
    ],
)
def test_empty_tables(frames, function, options):
    assert run(frames, function, line([1], c=[1]).slice(0, 0), **options) == []
