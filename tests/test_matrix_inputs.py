"""Sparse matrices and precomputed distances as data, and the distance between two plain values."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

import proxsql
from proxsql import ProxsqlError

POINTS = np.random.default_rng(0).normal(size=(40, 2))
SQUARE = squareform(pdist(POINTS))
COUNTS = np.random.default_rng(1).poisson(0.6, (12, 15))


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix])
@pytest.mark.parametrize(
    ("measure", "in_scipy"),
    [("cosine",) * 2, ("euclidean",) * 2, ("correlation",) * 2, ("jaccard",) * 2, ("set_jaccard", "jaccard")],
)
def test_sparse_matrices_give_scipys_distances(layout, measure, in_scipy):
    rows = COUNTS > 0 if in_scipy == "jaccard" else COUNTS
    expected = cdist(rows, rows, in_scipy)
    assert proxsql.matrix(layout(rows), measure=measure) == approx(expected)
    assert proxsql.matrix(layout(rows[:3]), layout(rows), measure=measure) == approx(expected[:3])
    if measure != "set_jaccard":
        assert proxsql.matrix(rows[:3], layout(rows), measure=measure) == approx(expected[:3])


def test_a_sparse_matrix_stays_sparse_and_adds_up_repeated_cells():
    rows = sparse.csr_array(([1, 2, 4], [10**11, 10**11, 5], [0, 2, 3]), shape=(2, 10**12))
    assert proxsql.knn_join(rows, k=1)["dist"].to_list() == [5, 5]
    assert rows.nnz == 3
    with pytest.raises(ProxsqlError, match=r"dense matrix for jaccard.*set_jaccard keeps it sparse"):
        proxsql.knn_join(rows, k=1, measure="jaccard")


def test_skip_compares_the_cells_that_two_sparse_rows_share():
    ratings = sparse.csr_array([[1, 2, 4, 0, 5], [2, 3, 5, 1, 0]])
    assert proxsql.matrix(ratings, measure="correlation", missing="skip")[0, 1] == approx(0)


CALLS = {
    "knn_join": {"k": 3},
    "radius_join": {"radius": 0.5},
    "pairwise": {},
    "knn_classify": {"k": 3, "label": np.arange(40) % 3},
    "knn_regress": {"k": 3, "value": np.arange(40.0)},
    "knn_outliers": {"k": 2},
    "lof": {"k": 5},
    "dbscan": {"radius": 0.5, "min_samples": 3},
    "hdbscan": {},
    "kmedoids": {"k": 3},
    "hierarchical": {"k": 3},
    "silhouette": {"cluster": np.arange(40) % 3},
}


@pytest.mark.parametrize("function", CALLS)
def test_a_precomputed_matrix_gives_what_its_rows_give(function):
    def call(data, **options):
        found = getattr(proxsql, function)(data, **CALLS[function], **options)
        return found.to_numpy().astype(float)

    for given in (SQUARE, pdist(POINTS)):
        np.testing.assert_allclose(call(given, measure="precomputed"), call(POINTS), 1e-6)


def test_a_precomputed_frame_has_ids_and_keys():
    ids, shop = np.arange(40)[::-1], np.arange(40) % 2
    expected = proxsql.knn_join(pl.DataFrame(POINTS).with_columns(id=ids, shop=shop), k=2, partition_by="shop")
    as_columns = pl.DataFrame(SQUARE).with_columns(id=ids, shop=shop)
    as_lists = pl.DataFrame({"id": ids, "shop": shop, "to": SQUARE})
    for data in (as_columns, as_lists, as_columns.to_pandas()):
        found = proxsql.knn_join(data, k=2, partition_by="shop", measure="precomputed")
        assert found.to_numpy() == approx(expected.to_numpy())
    assert proxsql.matrix(pdist(POINTS), measure="precomputed") == approx(SQUARE)


def test_charts_take_a_precomputed_matrix():
    for chart, column in (("map", "x"), ("heatmap", "dist"), ("dendrogram", "dist"), ("distances", "dist")):
        draw = getattr(proxsql.plot, chart)
        assert draw(SQUARE, measure="precomputed").data[column].to_list() == approx(draw(POINTS).data[column].to_list())


def changed(**cells):
    matrix = SQUARE.copy()
    for place, value in cells.items():
        matrix[int(place[1]), int(place[2])] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (SQUARE[:3], "is 3 × 40"),
        (sparse.csr_array(SQUARE), "a sparse matrix may lack a cell"),
        (np.ones(4), r"n\(n − 1\)/2 cells, which 4 is not"),
        (changed(c25=9), r"cell \[2, 5\] of the matrix is 9, but \[5, 2\] is"),
        (changed(c25=math.nan), r"cell \[2, 5\] of the matrix is nan, but"),
        (changed(c25=-1, c52=-1), r"cell \[2, 5\] of the matrix is -1; distances cannot be negative"),
        (squareform(changed(c25=-1, c52=-1)), r"cell \[2, 5\] of the matrix is -1"),
        (changed(c25=math.inf), r"cell \[2, 5\] of the matrix is inf; use NaN"),
        (np.exp(-SQUARE), r"cell \[0, 0\] of the matrix is 1.*similarities"),
        (pd.DataFrame({"name": ["a"], "a": [0]}), "column 'name' holds .* name it as id"),
    ],
)
def test_a_bad_matrix_is_refused_by_its_cell(matrix, message):
    with pytest.raises(ProxsqlError, match=f"kmedoids: .*{message}"):
        proxsql.kmedoids(matrix, k=2, measure="precomputed")


def test_a_matrix_needs_only_what_the_function_does():
    one_way = np.array([[0, 5, 1], [-2, 0, 3], [math.nan, math.nan, 0]])
    assert proxsql.knn_join(one_way, k=1, measure="precomputed")["dist"].to_list() == [1, -2, None]
    axioms = proxsql.check_metric(np.nan_to_num(one_way) + np.eye(3), measure="precomputed")
    assert (axioms["violations"] > 0).sum() >= 3
    rounded = 1 - np.corrcoef(np.vstack([COUNTS, COUNTS * 3.3]))
    assert proxsql.hierarchical(rounded, k=12, measure="precomputed")["cluster"].to_list() == [*range(1, 13)] * 2


@pytest.mark.parametrize(
    ("a", "b", "options", "expected"),
    [
        ([0, 0], np.array([3, 4]), {}, 5),
        (1, 3.5, {}, 2.5),
        ((0, 0), pl.Series([1, 2]), {"measure": "minkowski", "p": 1, "w": [2, 1]}, 4),
        ([1, None, 3], [4, 5, 7], {}, None),
        ([1, math.nan, 3], [4, 5, 7], {"missing": "skip"}, math.sqrt(37.5)),
        (None, [1], {}, None),
        (pd.NA, "a", {"measure": "fuzzy"}, None),
        ([1, "a"], [2, "a"], {"measure": "hamming"}, 1),
        ({"x": 0, "y": 10}, pd.Series({"y": 10, "x": 0}), {}, 0),
        ({"a": 3}, {"b": 4}, {}, 5),
        ({"lon": 0, "lat": 60}, {"lat": 61, "lon": 0}, {"measure": "haversine"}, 111.195),
        ({"a", "b"}, ["b", "c"], {"measure": "set_jaccard"}, 2 / 3),
        ("aap", "apen", {"measure": "jaro_winkler"}, 0.25),
        ("abc", "abd", {"measure": "hamming"}, 1),
        ([0, 1, 2], [0, 0, 1, 3], {"measure": "dtw"}, 1),
        ({"c": "Red", "d": "x"}, {"d": "y", "c": "red "}, {"measure": "nominal"}, 0.5),
    ],
)
def test_the_distance_between_two_values(a, b, options, expected):
    assert proxsql.distance(a, b, **options) == (expected and approx(expected, rel=1e-5))


def test_distance_needs_a_fit_from_a_table():
    people = pl.DataFrame({"age": [20, 30, 60], "town": ["Oslo", "Rome", "Oslo"]})
    a, b, _ = people.to_dicts()
    assert proxsql.distance(a, b, proxsql.Gower().fit(people)) == approx(0.625)
    for measure in ("gower", "mahalanobis"):
        with pytest.raises(ProxsqlError, match=f"distance: {measure} is fitted on a table"):
            proxsql.distance(a, b, measure)
    with pytest.raises(ProxsqlError, match="distance: unequal lengths"):
        proxsql.distance([1], [1, 2])


def test_a_dense_array_beside_a_sparse_matrix_is_the_same_kind_of_set():
    expected = cdist(COUNTS[:3] > 0, COUNTS > 0, "jaccard")
    assert proxsql.matrix(COUNTS[:3], sparse.csr_array(COUNTS), measure="set_jaccard") == approx(expected)
    assert proxsql.matrix(sparse.coo_array(COUNTS[:3]), COUNTS, measure="set_jaccard") == approx(expected)


@pytest.mark.parametrize("measure", ["cosine", "set_jaccard"])
@pytest.mark.parametrize("layout", [sparse.csr_array, np.array])
def test_sparse_matrices_of_different_widths_are_refused(measure, layout):
    with pytest.raises(ProxsqlError, match="data has 14 columns and other has 15"):
        proxsql.knn_join(layout(COUNTS[:, 1:]), sparse.csr_array(COUNTS), k=1, measure=measure)


def test_two_labels_have_a_nominal_distance():
    assert [proxsql.distance("Red", label, "nominal") for label in ("red ", "blue")] == [0, 1]
