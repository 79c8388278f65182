"""Users' own measures."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from engines import ERRORS, connection, one, run, table
from pytest import approx
from scipy.spatial.distance import cdist

import proxsql
from proxsql.maths import registry


@pytest.fixture(scope="module", autouse=True)
def own_measures():
    connection("native"), connection("arrow")  # already open when the measures arrive
    before = dict(registry._BY_NAME)

    @proxsql.measure(metric=True)
    def lorentzian(a, b):
        """Σ ln(1 + |x − y|)"""
        return np.log1p(np.abs(a - b)).sum()

    @proxsql.measure(per_coordinate=True, finish=lambda total: total**0.5)
    def shortfall(x, y):
        return (y - x) ** 2 if y > x else 0.0

    @proxsql.measure(similarity=True, symmetric=True)
    def mountford(q, r, s, t):
        return 2 * q / (q * (r + s) + 2 * r * s + 2 * q)

    @proxsql.measure
    def third_value(a, b):
        return a[2] - b[2]

    @proxsql.measure(similarity=True)
    def affinity(a, b):
        return np.exp(-((a - b) ** 2).sum())

    @proxsql.measure(input="series", symmetric=True)
    def final_step(a, b):
        return abs(a[-1] - b[-1])

    @proxsql.measure(input="text", similarity=True)
    def same_start(a, b):
        same = 0
        while same < min(len(a), len(b)) and a[same] == b[same]:
            same += 1
        return same / max(len(a), len(b), 1)

    yield
    registry._BY_NAME.clear()
    registry._BY_NAME.update(before)


def test_scalar_functions(engine):
    assert one(engine, "lorentzian_dist", [0, 0], [1, 3]) == approx(np.log(8))
    assert one(engine, "lorentzian_dist", [0, None], [1, 3]) is None
    assert one(engine, "lorentzian_dist", [0, None], [1, 3], missing="skip") == approx(np.log(2))
    assert one(engine, "shortfall_dist", [0, 9], [3, 1], w=[4, 1]) == 6
    assert one(engine, "shortfall_dist", [0.0, np.nan], [3, 1]) is None
    assert one(engine, "mountford_sim", [1, 1, 0], [1, 0, 1]) == approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("lorentzian", lambda a, b: np.log1p(abs(a - b)).sum()),
        ("shortfall", lambda a, b: np.linalg.norm(np.maximum(b - a, 0))),
    ],
)
def test_table_functions(frames, name, formula):
    rows = np.random.default_rng(0).normal(size=(100, 20)).astype(np.float32)
    expected = cdist(rows.astype(float), rows.astype(float), formula)
    np.testing.assert_allclose(proxsql.matrix(rows, measure=name), expected)
    pairs = [(i, j, expected[i, j]) for i in range(100) for j in range(100) if i != j]
    found = run(frames, "knn_join", table(rows), k=3, measure=name)
    assert [row[:2] for row in found] == [row[:2] for row in reference.nearest(pairs, range(100), 3)]
    close = run(frames, "radius_join", table(rows), radius=np.median(expected) * 0.8, measure=name)
    assert [row[:2] for row in close] == [(i, j) for i, j, d in pairs if i < j and d <= np.median(expected) * 0.8]


def test_a_formula_over_counts_runs_on_packed_bits():
    rows = np.random.default_rng(1).random((80, 70)) < 0.4
    q, sizes = rows @ rows.T.astype(float), rows.sum(axis=1)
    r, s = sizes[:, None] - q, sizes - q
    np.testing.assert_allclose(proxsql.matrix(rows, measure="mountford"), 1 - 2 * q / (q * (r + s) + 2 * r * s + 2 * q))


def test_check_metric_sees_an_asymmetric_measure():
    report = proxsql.check_metric(np.array([[0.0], [2.0]]), measure="shortfall")
    assert report.row(1) == ("symmetry", 1, 1, 0, 1, None, 2)


def test_new_connections_and_the_catalogue_have_them():
    query = "SELECT formula, lorentzian_dist([0], [0]) FROM proxsql_measures() WHERE name = 'lorentzian'"
    assert proxsql.connect().sql(query).fetchall() == [("Σ ln(1 + |x − y|)", 0)]


def test_an_exception_is_reported(engine):
    with pytest.raises(ERRORS, match="third_value_dist: the measure third_value raised an exception"):
        one(engine, "third_value_dist", [1], [2])
    with pytest.raises(proxsql.ProxsqlError, match="raised an exception"):
        proxsql.knn_join(np.eye(2), k=1, measure="third_value")
    assert one(engine, "third_value_dist", [1, 1, 5], [2, 2, 3]) == 2


def test_replacing(engine):
    for answer in (1.0, 2.0):
        proxsql.measure(_constant(answer), name="fixed", replace=True)
        assert one(engine, "fixed_dist", [1], [2]) == answer


def _constant(answer):
    return lambda a, b: answer


def _changes_its_row(a, b):
    a[0] = 0.0
    return 0.0


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda a, b: 0.0, {}, "pass name="),
        (lambda a, b: 0.0, {"name": "Cosine"}, "belongs to a built-in"),
        (lambda a, b: 0.0, {"name": "cume", "replace": True}, "belongs to a built-in"),
        (lambda a, b: 0.0, {"name": "lorentzian"}, "already a measure named 'lorentzian'"),
        (lambda a: 0.0, {"name": "lonely"}, "takes 1 arguments"),
        (lambda a, b: cdist(a, b), {"name": "foreign"}, "foreign cannot be compiled"),
        (lambda a, b: a - b, {"name": "many"}, "must return one number"),
        (_changes_its_row, {"name": "meddling"}, "leave its arguments unchanged"),
    ],
)
def test_bad_measures_are_refused(function, options, message):
    with pytest.raises(proxsql.ProxsqlError, match=f"measure: .*{message}"):
        proxsql.measure(function, **options)


def test_a_tiny_similarity_keeps_its_digits(engine):
    assert one(engine, "affinity_sim", [0.0], [7.0]) == approx(np.exp(-49), rel=1e-12, abs=0)
    assert one(engine, "affinity_sim", [0.0, None], [7.0, 1.0], missing="skip") == approx(np.exp(-49), rel=1e-12, abs=0)
    assert one(engine, "affinity_dist", [0.0], [1.0]) == approx(1 - np.exp(-1))


def test_an_exception_fails_only_the_call_that_caused_it():
    def call(width):
        try:
            return len(proxsql.knn_join(np.random.default_rng(0).random((300, width)), k=1, measure="third_value"))
        except proxsql.ProxsqlError as error:
            return "raised an exception" in str(error)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, [2, 3] * 20)) == [True, 300] * 20


def test_rows_of_unequal_length(engine):
    assert one(engine, "final_step_dist", [1.0, 2.0, 9.0], [4.0]) == 5
    assert one(engine, "same_start_sim", "Åsa", "Åse") == 2 / 3
    assert one(engine, "same_start_dist", "Åsa", None) is None


def test_joins_on_rows_of_unequal_length(frames):
    found = run(frames, "knn_join", table([[1.0, 9.0], [2.0], [5.0, 5.0, 8.0]]), k=1, measure="final_step")
    assert [row[:3] for row in found] == [(0, 2, 1), (1, 2, 6), (2, 0, 1)]
    found = run(frames, "radius_join", table(["ann", "bob", "anna"]), radius=0.5, measure="same_start")
    assert found == [(0, 2, 0.25)]
