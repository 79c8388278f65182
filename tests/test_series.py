"""Dynamic time warping, against dtaidistance."""

import numpy as np
import pyarrow as pa
import pytest
import reference
from dtaidistance import dtw
from engines import ERRORS, assert_close, one, run, scalar, table
from pytest import approx

import proxsql
from proxsql.search.strategies.registry import forced


def walks(count, lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(-2, 3, random.choice(lengths)).cumsum() / 2 for _ in range(count)]


def expected(a, b, band=None):
    return dtw.distance_fast(a, b, window=None if band is None else band + 1, use_pruning=False)


@pytest.mark.parametrize("band", [None, 0, 3])
def test_scalar_values(engine, band):
    a, b = walks(60, range(1, 30)), walks(60, range(1, 30), 1)
    found = scalar(engine, "dtw_dist", a, b, third=band)
    assert_close(found, [expected(x, y, band) for x, y in zip(a, b, strict=True)])


def test_gaps_and_empty_series(engine):
    assert one(engine, "dtw_dist", [1, None, 3], [1, 3]) is None
    assert one(engine, "dtw_dist", [1, None, 3], [1, 5], missing="skip") == 2
    assert scalar(engine, "dtw_dist", [[], None, [1]], [[1], [1], [1, 1]]) == [None, None, 0]


@pytest.mark.parametrize("size", [1e-170, 1e160])
def test_nothing_underflows_or_overflows(engine, size):
    assert one(engine, "dtw_dist", [0, 3 * size], [4 * size, 0]) == approx(5 * size, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("a", "message"),
    [([1.0, np.inf], "not finite"), ([0.0] * 20_001, "limit is 20,000"), ("abc", "fuzzy"), (3, "list.value ORDER BY")],
)
def test_bad_input(engine, a, message):
    with pytest.raises(ERRORS, match=message):
        one(engine, "dtw_dist", a, [1.0])


@pytest.mark.parametrize("band", [None, 0, 2])
@pytest.mark.parametrize("lengths", [[12], range(1, 25)], ids=["equal", "unequal"])
@pytest.mark.parametrize("size", [1, 2.0**-600, 2.0**600])
def test_matrices_and_searches_are_exact(lengths, band, size):
    rows = walks(90, lengths)
    rows[7] = rows[3]
    square = np.array([[expected(a, b, band) for b in rows] for a in rows]) * size
    data, options = table([row * size for row in rows] + [None, []], key=np.arange(92) % 2), {"band": band}
    options |= {"measure": "dtw", "on": "v"}
    found = proxsql.matrix(data, **options)
    assert np.isnan(found[90:]).all() and np.isnan(found[:, 90:]).all()
    np.testing.assert_allclose(found[:90, :90], square)
    np.testing.assert_array_equal(proxsql.matrix(data, condensed=True, **options), found[np.triu_indices(92, 1)])
    pairs = [(i, j, found[i, j]) for i in range(90) for j in range(90) if i != j and i % 2 == j % 2]
    radius = np.quantile(square, 0.1)
    with forced("warping") as ran:
        nearest = run("pyarrow", "knn_join", data, k=3, partition_by="key", **options)
        close = run("pyarrow", "radius_join", data, radius=radius, partition_by="key", **options)
    assert ran == ["warping"] * 2
    assert nearest == [*reference.nearest(pairs, range(90), 3), (90, None, None, None), (91, None, None, None)]
    assert close == [(i, j, dist) for i, j, dist in pairs if i < j and dist <= radius]


def test_classifying_series(frames):
    rising, falling = [[0, 1, 2, 3], [0, 0, 1, 3, 3]], [[3, 2, 1], [3, 3, 2, 0]]
    known = table(rising + falling, shape=["up", "up", "down", "down"])
    found = run(frames, "knn_classify", table([[0, 2, 3], [3, 1]]), known, label="shape", k=2, measure="dtw", band=1)
    assert found == [(0, "up", 1), (1, "down", 1)]


def test_plain_columns_are_a_series():
    months = pa.table({"jan": [0, 0], "feb": [1, 0], "mar": [2, 1], "apr": [2, 2]})
    assert proxsql.matrix(months, measure="dtw", condensed=True).tolist() == [0]
