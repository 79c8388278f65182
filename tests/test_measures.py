"""The scalar measures: worked examples, independent references, and the properties that each one declares."""

import csv
import math
from decimal import Decimal, getcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import reference
from engines import ERRORS, assert_close, one, scalar, vectors
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from reference import DENSE, MEASURES, SETS, SPARSE

DOCUMENTS = [5, 0, 3, 0, 2, 0, 0, 2, 0, 0], [3, 0, 2, 0, 1, 1, 0, 1, 0, 1]
SKIP = {"missing": "skip"}


@pytest.mark.parametrize(
    ("function", "a", "b", "options", "expected"),
    [
        ("euclidean_dist", [1, 2, 3], [4, 5, 6], {}, 5.1962),
        ("manhattan_dist", [1, 2, 3], [4, 5, 6], {}, 9),
        ("minkowski_dist", [1, 2, 3], [4, 5, 6], {"p": 3}, 4.3267),
        ("euclidean_dist", [22, 1, 42, 10], [20, 0, 36, 8], {}, 6.7082),
        ("cityblock_dist", [22, 1, 42, 10], [20, 0, 36, 8], {}, 11),
        ("minkowski_dist", [22, 1, 42, 10], [20, 0, 36, 8], {"p": 3}, 6.1534),
        ("supremum_dist", [1, 2], [3, 5], {}, 3),
        ("chebyshev_dist", [1, 2], [3, 5], {}, 3),
        ("euclidean_dist", [1, 2], [3, 5], {"w": [4, 1]}, 5),
        ("hamming_dist", "euclidean", "manhattan", {}, 7),
        ("cosine_sim", *DOCUMENTS, {}, 0.9356),
        ("tanimoto_sim", *DOCUMENTS, {}, 25 / 34),
        ("cosine_sim", [3, 1], [2, 2], {}, 0.8944),
        ("cosine_dist", [3, 1], [2, 2], {}, 0.1056),
        ("angular_dist", [3, 1], [2, 2], {}, 26.57 / 180),
        ("cosine_sim", [1, 1, 1, 0], [1, 1, 0, 1], {}, 2 / 3),
        ("ochiai_sim", [1, 1, 1, 0], [1, 1, 0, 1], {}, 2 / 3),
        ("tanimoto_sim", [1, 1, 1, 0], [1, 1, 0, 1], {}, 1 / 2),
        ("jaccard_dist", [1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0], {}, 2 / 3),
        ("jaccard_dist", [1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 1, 0], {}, 3 / 4),
        ("matching_dist", [1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0], {}, 1 / 3),
        ("euclidean_dist", [0, 0], [1, 0.5], {}, math.sqrt(1.25)),
    ],
)
def test_textbook(engine, function, a, b, options, expected):
    assert one(engine, function, a, b, **options) == approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("function", "a", "b", "options", "expected"),
    [
        ("cosine_sim", [1, 1, 1], [1, 1, 1], {}, 1),
        ("cosine_sim", [1, 2], [0, 0], {}, None),
        ("correlation_sim", [0.1, 0.1, 0.1], [1, 2, 3], {}, None),
        ("euclidean_dist", [1e8], [1e8 + 1], {}, 1),
        ("euclidean_dist", [0, 0], [3, 4], {"w": [4, 1]}, math.sqrt(52)),
        ("minkowski_dist", [0, 0], [1, 1], {"p": 0.5}, 4),
        ("minkowski_dist", [0, 0], [4, 0], {"p": 3}, 4),
        ("minkowski_dist", [0, 0, 0], [1, 7, 9], {"p": math.inf, "w": [1, 3, 0]}, 7),
        ("minkowski_dist", [0, 0], [1e10, 3e10], {"p": 1e6}, 3e10),
        ("supremum_dist", [0, 0], [1, 7], {"w": [5, 0]}, 1),
        ("euclidean_dist", [1, None, 3], [4, 5, 7], {}, None),
        ("euclidean_dist", [1, None, 3], [4, 5, 7], SKIP, math.sqrt(37.5)),
        ("euclidean_dist", [1, math.nan, 3], [4, 5, 7], {"missing": " Skip"}, math.sqrt(37.5)),
        ("manhattan_dist", [1, None, 3], [4, 5, 7], {"w": [1, 2, 1], **SKIP}, 14),
        ("supremum_dist", [1, math.nan, 3], [4, 5, 7], {}, None),
        ("supremum_dist", [1, None, 3], [4, 50, 7], SKIP, 4),
        ("dot_sim", [1, None], [3, 5], SKIP, 6),
        ("spearman_sim", [1, None, 2, 3], [10, 15, 20, 90], SKIP, 1),
        ("total_variation_dist", [1, None, 1], [5, 90, 5], SKIP, 0),
        ("haversine_dist", [1, None], [3, 5], SKIP, None),
        ("euclidean_dist", [1, None], [None, 2], SKIP, None),
        ("euclidean_dist", None, [1, 2], {}, None),
        ("euclidean_dist", [], [], {}, None),
        ("jaccard_dist", [0, 0], [0, 0], {}, 0),
        ("jaccard_dist", [1, None, 0], [1, 1, 1], {}, 0.5),
        ("jaccard_dist", [True, False], [1, 1], {}, 0.5),
        ("jaccard_dist", [1] * 10, [1] * 7 + [0] * 3, {}, 0.3),
        ("jaccard_sim", [1] * 5, [1] + [0] * 4, {}, 0.2),
        ("jaccard_dist", b"\xf0\x01", b"\x30\x03", {}, 0.5),
        ("phi_sim", [0, 0], [0, 0], {}, None),
        ("ochiai_sim", [0, 0], [0, 1], {}, None),
        ("braycurtis_dist", [0, 0], [0, 0], {}, 0),
        ("hellinger_dist", [0, 0], [1, 1], {}, None),
        ("hamming_dist", "", "", {}, 0),
        ("hamming_dist", "é", "e", {}, 1),
        ("hamming_dist", "a long 😀 string of text", "a lung 😁 string of test", {}, 3),
        ("hamming_dist", ["red", "big"], ["red", "small"], {}, 1),
        ("hamming_dist", ["red", None], ["red", "small"], {}, None),
        ("hamming_dist", [2**62, 1], [2**62 + 1, 1], {}, 1),
        ("hamming_dist", b"\xf0", b"\x31", {}, 3),
        ("set_jaccard_dist", [18, 11, 11], [11, 19, None], {}, 2 / 3),
        ("set_jaccard_dist", [2**62], [2**62 + 1], {}, 1),
        ("set_jaccard_dist", [1, 2], [1.0, 2.0, math.nan], {}, 0),
        ("set_dice_dist", [], [], {}, 0),
        ("set_cosine_dist", [], ["a"], {}, None),
    ],
)
def test_corners_are_exact(engine, function, a, b, options, expected):
    assert one(engine, function, a, b, **options) == expected


@pytest.mark.parametrize(
    ("function", "a", "b", "options", "expected"),
    [
        ("euclidean_dist", [3e200, 0], [0, 4e200], {}, 5e200),
        ("euclidean_dist", [3e-200, 0], [0, 4e-200], {}, 5e-200),
        ("euclidean_dist", [1e308], [-1e308], {"w": [0.25]}, 1e308),
        ("euclidean_dist", [1e308, 3], [-1e308, 0], {"w": [0, 1]}, 3),
        ("euclidean_dist", [3e5, 0], [0, 4e5], {"w": [1e300, 1e300]}, 5e155),
        ("minkowski_dist", [1e-5, 0], [0, 1e-5], {"p": 100}, 1e-5 * 2**0.01),
        ("cosine_sim", [3e200, 4e200], [4e-200, 3e-200], {}, 0.96),
        ("cosine_sim", [3, 4], [4, 3], {"w": [1e-300, 1e-300]}, 0.96),
        ("correlation_sim", [1e15, 1e15 + 1, 1e15 + 3], [0, 1e300, 3e300], {}, 1),
        ("dot_sim", [1e200, 1e200, 1e200], [1e108, 1e108, -1e108], {}, 1e308),
        ("tanimoto_sim", [1e200, 1e200], [1e200, 0], {}, 0.5),
        ("canberra_dist", [1.5e308, 1e-10], [0.5e308, 3e-10], {}, 1),
        ("braycurtis_dist", [1.5e308, 1.5e308], [0.5e308, 0.5e308], {}, 0.5),
        ("total_variation_dist", [1.5e308, 1.5e308], [1, 0], {}, 0.5),
        ("angular_dist", [1, 0], [1, 1e-10], {}, 1e-10 / math.pi),
        ("haversine_dist", [0, 180 - 2**-30], [0, 2**-30 - 180], {}, 6371.0088 * math.radians(2**-29)),
        ("haversine_dist", [0, 0], [1e-6, 180], {}, 6371.0088 * math.radians(180 - 1e-6)),
        ("mahalanobis_dist", [0, None], [2, 9], {"third": np.linalg.inv([[4, 1], [1, 3]]), **SKIP}, math.sqrt(2)),
    ],
)
def test_extreme_values(engine, function, a, b, options, expected):
    assert one(engine, function, [x and float(x) for x in a], list(map(float, b)), **options) == approx(
        expected, 1e-9, 0
    )


@pytest.mark.parametrize("gap", [1e-2, 3e-2, 1e-5, 1e-9])
def test_jensen_shannon_of_close_distributions(engine, gap):
    getcontext().prec = 60
    a, b = [0.25, 0.75], [0.25 + gap, 0.75 - gap]
    p, q = ([Decimal(x) / sum(map(Decimal, row)) for x in row] for row in (a, b))
    exact = (sum(x * (2 * x / (x + y)).ln() + y * (2 * y / (x + y)).ln() for x, y in zip(p, q, strict=True)) / 2).sqrt()
    assert one(engine, "jensenshannon_dist", a, b) == approx(float(exact), abs=1e-13)


@pytest.mark.parametrize(
    ("function", "a", "b", "options", "message"),
    [
        ("euclidean_dist", [1, 2], [1, 2, 3], {}, "unequal lengths 2 and 3"),
        ("hamming_dist", "é", "ab", {}, "unequal lengths 1 and 2"),
        ("jaccard_dist", b"a", b"ab", {}, "unequal lengths 8 and 16"),
        ("jaccard_dist", [18, 11], [19, 11], {}, "value 18 is not 0 or 1; did you mean set_jaccard"),
        ("dice_sim", [0.5], [1], {}, "value 0.5 is not 0 or 1; did you mean set_dice"),
        ("jaccard_dist", ["a"], ["b"], {}, "did you mean set_jaccard"),
        ("euclidean_dist", [1, math.inf], [1, None], SKIP, "value inf is not finite"),
        ("supremum_dist", [-math.inf], [-math.inf], {}, "value -inf is not finite"),
        ("hamming_dist", [math.inf], [math.inf], {}, "value inf is not finite"),
        ("set_dice_dist", [math.inf], [1.0], {}, "value inf is not finite"),
        ("euclidean_dist", [1, 2], [3, 4], {"w": [1, -2]}, "weight -2 "),
        ("euclidean_dist", [1, 2], [3, 4], {"w": [1, math.nan]}, "weight nan "),
        ("euclidean_dist", [1, 2], [3, 4], {"w": [1]}, "1 weights for 2 positions"),
        ("spearman_dist", [1, 2], [3, 4], {"w": [1, 1]}, "no weighted form"),
        ("set_dice_dist", [1, 2], [3, 4], {"w": [1, 1]}, "no weighted form"),
        ("minkowski_dist", [1], [2], {"p": 0}, "p is 0"),
        ("euclidean_dist", [1], [2], {"missing": "skp"}, "missing is 'skp'"),
        ("cosine_sim", "a", "b", {}, "expected lists of numbers.*term_counts"),
        ("cosine_sim", 1, 2, {}, "expected lists of numbers"),
        ("hamming_dist", "a", [1], {}, "cannot compare"),
        ("set_dice_dist", ["a"], [1], {}, "cannot compare sets"),
        ("braycurtis_dist", [1, -1], [1, 1], {}, "value -1 is negative"),
        ("hellinger_dist", [1, -0.5], [1, 1], {}, "value -0.5 is negative"),
        ("haversine_dist", [120, 0], [0, 0], {}, "value 120 is not a latitude"),
        ("haversine_dist", [1, 2, 3], [1, 2, 3], {}, "expected 2 values in a row, got 3"),
        ("seuclidean_dist", [1, 2], [3, 4], {"third": [1, 0]}, "value 0 cannot be in the variances"),
        ("mahalanobis_dist", [1, 4], [3, 2], {"third": [[1, 2], [2, 1]]}, "negative square"),
        ("mahalanobis_dist", [1, 2], [3, 4], {"third": [[1]]}, "1 values in the inverse covariance for 2"),
    ],
)
def test_bad_input_is_named(engine, function, a, b, options, message):
    with pytest.raises(ERRORS, match=f"{function}: .*{message}"):
        one(engine, function, a, b, **options)
    assert one(engine, "manhattan_dist", [0], [1]) == 1


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()),
        *(pa.float32(), pa.float64(), pa.decimal128(4, 1), pa.decimal128(18, 3), pa.decimal128(38, 10)),
    ],
    ids=str,
)
@pytest.mark.parametrize("fixed", [False, True])
def test_every_number_type(engine, kind, fixed):
    column = pa.list_(kind, 2) if fixed else pa.list_(kind)
    a, b = pa.array([[0, 127], None, [1, None], [5, 6]], column), pa.array([[127, 0], [1, 1], [1, 1], [5, 6]], column)
    assert scalar(engine, "manhattan_dist", a, b) == [254, None, None, 0]


def test_integers_neither_wrap_nor_round(engine):
    def column(value, kind):
        return pa.array([[value]], pa.list_(kind))

    assert scalar(engine, "manhattan_dist", column(0, pa.uint8()), column(255, pa.uint8())) == [255]
    assert scalar(engine, "manhattan_dist", column(16777216, pa.float32()), column(16777217, pa.int32())) == [1]
    assert scalar(engine, "dot_sim", column(2**62, pa.int64()), column(4, pa.int64())) == [2.0**64]


@pytest.mark.parametrize("name", DENSE)
def test_agrees_with_references(engine, name):
    measure, rng = MEASURES[name], np.random.default_rng(1)
    for width in (1, 3, 8, 17, 70, 300 if name == "spearman" else 12):
        a, b = (reference.rows_for(name, rng, 90, width) for _ in "ab")
        weightings = [None, rng.integers(0, 4, width) + np.eye(width)[0] / 2] if measure.weighted else [None]
        for w in weightings:
            for p in (0.5, 1, 1.7, 2, 3, 4, 9, math.inf) if measure.takes_p else (None,):
                options = {"p": p, "third": reference.third_for(name, a), "w": w}
                expected = [reference.dist(name, x, y, **options) for x, y in zip(a, b, strict=True)]
                if name == "correlation" and (width if w is None else np.count_nonzero(w)) == 1:
                    expected = [None] * len(a)  # SciPy's rounding leaves noise where a row is constant
                assert_close(scalar(engine, f"{name}_dist", a, b, **options), expected)
        if measure.has_similarity:
            flipped = [None if d is None else (name != "dot") - d for d in scalar(engine, f"{name}_dist", a, b)]
            assert scalar(engine, f"{name}_sim", a, b) == approx(flipped, abs=1e-15)


@pytest.mark.parametrize("name", DENSE)
@given(seed=st.integers(0, 2**32), width=st.integers(2, 40))
def test_declared_properties(name, seed, width):
    measure, rng = MEASURES[name], np.random.default_rng(seed)
    a, b, c = (reference.rows_for(name, rng, 60, width) for _ in "abc")
    third = reference.third_for(name, a)

    def d(x, y):
        return np.array(scalar("polars", f"{name}_dist", x, y, third=third), float)

    ab = d(a, b)
    assert not (ab < measure.low).any() and not (ab > measure.high).any()
    np.testing.assert_array_equal(ab, d(b, a))
    if measure.zero_on_copy:
        assert not np.nan_to_num(d(a, a)).any()
    if measure.metric:
        assert not (d(a, c) > (ab + d(b, c)) * (1 + 1e-12)).any()


@pytest.mark.parametrize("name", ["euclidean", "cosine", "manhattan", "dot"])
def test_the_float_type_does_not_change_the_number(engine, name):
    a, b = np.random.default_rng(2).normal(size=(2, 50, 100)).astype(np.float32)
    expected = scalar(engine, f"{name}_dist", a.astype(float), b.astype(float))
    assert scalar(engine, f"{name}_dist", a, b) == scalar(engine, f"{name}_dist", a, b.astype(float)) == expected


@pytest.mark.parametrize("width", [3, 8, 21])
def test_mahalanobis_of_a_lopsided_matrix(engine, width):
    rng = np.random.default_rng(4)
    matrix, (a, b) = rng.random((width, width)) + width * np.eye(width), rng.normal(size=(2, 30, width))
    expected = np.sqrt(np.einsum("ni,ij,nj->n", a - b, matrix, a - b))
    for scale in (1, 1e-90):  # the second leaves the quick kernel's range
        found = scalar(engine, "mahalanobis_dist", a * scale, b * scale, third=matrix)
        np.testing.assert_allclose(found, expected * scale, 1e-12)


@pytest.mark.parametrize("name", SETS)
def test_sets(engine, name):
    rng = np.random.default_rng(3)
    a, b = ([[f"w{x}" for x in rng.integers(0, 9, rng.integers(0, 7))] for _ in range(200)] for _ in "ab")
    assert scalar(engine, f"{name}_dist", a, b) == approx(
        [reference.set_dist(name, *pair) for pair in zip(a, b, strict=True)]
    )


@pytest.mark.parametrize("name", SPARSE)
@pytest.mark.parametrize("key", [str, int])
def test_sparse_maps_equal_their_dense_rows(engine, name, key):
    rng = np.random.default_rng(4)
    a, b = rng.normal(size=(2, 200, 12)) * (rng.random((2, 200, 12)) < 0.2)

    def maps(rows):
        entries = [[(key(i), row[i]) for i in rng.permutation(12) if row[i]] for row in rows]
        return pa.array(entries, pa.map_(pa.string() if key is str else pa.int64(), pa.float64()))

    expected = scalar(engine, f"{name}_dist", vectors(a), vectors(b))
    assert_close(scalar(engine, f"{name}_dist", maps(a), maps(b)), expected)


FROM_R = list(csv.DictReader((Path(__file__).parent / "data/binary_coefficients.csv").read_text().splitlines()))


@pytest.mark.parametrize("name", list(FROM_R[0])[4:])
def test_agrees_with_r_proxy(engine, name):
    for row in FROM_R:
        counts = [int(row[count]) for count in "qrst"]
        a, b = (np.repeat(pattern, counts).tolist() for pattern in ([1, 1, 0, 0], [1, 0, 1, 0]))
        # Where R has 0/0, two all-absent rows are identical, and Yule follows SciPy.
        fallback = 1 if name == "yule" or (not any(counts[:3]) and name != "phi") else None
        assert_close([one(engine, f"{name}_sim", a, b)], [float(row[name]) if row[name] else fallback])
