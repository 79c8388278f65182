"""An Index answers as a join under the same fit does, whatever has been added and removed."""

import datetime
import pickle
import runpy
import threading
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engines import as_frame
from scipy import sparse
from scipy.spatial.distance import cdist

import proxsql
from proxsql import Index, ProxsqlError
from proxsql.maths import registry


def points(count, seed=0, first=0, **columns):
    """Small whole numbers, so that ties abound."""
    values = np.random.default_rng(seed).integers(0, 6, (count, 2)).astype(float)
    return pl.DataFrame({"id": np.arange(first, first + count), "x": values[:, 0], "y": values[:, 1], **columns})


def by_brute_force(rows, query, k):
    dist = cdist([query], rows.select("x", "y").to_numpy())[0]
    return [(id, dist) for dist, id in sorted(zip(dist.tolist(), rows["id"], strict=True))[:k]]


@pytest.mark.parametrize("as_id", [int, "c{}".format], ids=["numbers", "text"])
def test_any_history_of_changes_gives_the_answers_of_the_rows_that_remain(as_id):
    random = np.random.default_rng(1)

    def batch(numbers, seed):
        return points(len(numbers), seed).with_columns(id=pl.Series([as_id(each) for each in numbers.tolist()]))

    rows = batch(random.permutation(6000)[:5000], 0)
    index, queries = Index(rows), points(20, 99)
    for step in range(12):
        new = batch(random.choice(7000, [3, 40, 1][step % 3], replace=False), step)
        index.add(new)
        rows = pl.concat([rows.filter(~pl.col("id").is_in(new["id"].to_list())), new])
        gone = rows["id"].sample(1500 if step == 8 else 5, seed=step)
        index.remove(gone)
        rows = rows.filter(~pl.col("id").is_in(gone.to_list()))
        assert len(index) == len(rows)
        assert index.nearest([2.5, 1], k=300) == by_brute_force(rows, [2.5, 1], 300)
        assert proxsql.knn_join(queries, index, k=150).equals(proxsql.knn_join(queries, rows, k=150))
    assert len(index.snapshot.parts) > 1
    assert proxsql.radius_join(queries, index, radius=1).equals(proxsql.radius_join(queries, rows, radius=1))


def kinds_of_rows():
    random = np.random.default_rng(2)
    words = ["".join(random.choice(list("abcd"), 5)) for _ in range(60)]
    maps = [[(word[:2], 1.0), (word[:3], float(at % 4))] for at, word in enumerate(words)]
    return {
        "cosine": random.normal(size=(60, 12)).tolist(),
        "set_jaccard": [list(word) for word in words],
        "jaccard": (random.random((60, 20)) < 0.4).tolist(),
        "hamming": [list(word) for word in words],
        "haversine": random.uniform(-60, 60, (60, 2)).tolist(),
        "tanimoto": pa.array(maps, pa.map_(pa.string(), pa.float64())),
        "levenshtein": [word[: 2 + at % 4] for at, word in enumerate(words)],
        "dtw": [random.normal(size=3 + at % 4).tolist() for at in range(60)],
    }


@pytest.mark.parametrize(
    "measure", [pytest.param(name, marks=pytest.mark.slow if at > 1 else ()) for at, name in enumerate(kinds_of_rows())]
)
def test_every_kind_of_input(measure, tmp_path):
    table = pa.table({"id": np.arange(60), "v": kinds_of_rows()[measure]})
    index = Index(table[:45], measure=measure)
    index.add(table[45:50])
    index.save(tmp_path / "index")
    expected = proxsql.knn_join(table[50:], table[:50], measure=measure, k=7)
    row = table["v"][50].as_py(maps_as_pydicts="strict")
    for each in (index, Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert proxsql.knn_join(table[50:], each, k=7).equals(expected)
        assert each.nearest(row, k=7) == [(pair["right_id"], pair["dist"]) for pair in expected[:7].to_pylist()]


def test_the_fit_is_kept():
    rows, extreme = points(50), pl.DataFrame({"id": [99], "x": [1000.0], "y": [0.0]})
    values = rows.select("x", "y").to_numpy()
    for options, metric in [
        ({"scale": "minmax"}, {"metric": "seuclidean", "V": np.ptp(values, axis=0) ** 2}),
        ({"measure": "mahalanobis"}, {"metric": "mahalanobis", "VI": np.linalg.inv(np.cov(values.T))}),
    ]:
        index = Index(rows, **options)
        index.add(extreme)
        expected = cdist([[1, 2], [500, 0]], [values[3], [1000, 0]], **metric)
        queries = pl.DataFrame({"x": [1, 500], "y": [2, 0]})
        np.testing.assert_allclose(proxsql.matrix(queries, pickle.loads(pickle.dumps(index.only([99, 3])))), expected)


def test_mixed_rows_in_a_messy_pandas_frame():
    people = pd.DataFrame(
        {"age": [20, 30, 60, None], "city": pd.Categorical(["Oslo", "Rome", "Oslo", "Rome"]), "paid": [1, 0, 1, 0]},
        index=pd.Index(["d", "c", "b", "a"], name="who"),
    )
    index = Index(people, measure="gower", keep=["paid"])
    index.add(pd.DataFrame({"paid": [0.5], "city": ["Lima"], "age": [40.5]}, index=pd.Index(["e"], name="who")))
    assert index.nearest({"city": " oslo", "AGE": 30, "note": "x"}, k=2) == [("d", 0.125), ("b", 0.375)]
    assert index.nearest(people.loc["c"], k=1, where="paid = 0.5") == [("e", pytest.approx((1 + 10.5 / 40) / 2))]
    assert index.nearest([60, "Oslo"], k=1) == [("b", 0.0)]
    with pytest.raises(ProxsqlError, match="built with another"):
        proxsql.knn_join(people, index, k=1, measure="nominal")
    with pytest.raises(ProxsqlError, match="no 'city'"):
        index.nearest({"age": 3})


@pytest.mark.parametrize("frames", ["pyarrow", "polars", "lazy", "pandas", "relation"])
def test_it_stands_for_other_in_every_function(frames):
    rows = points(80, kind=np.arange(80) % 3, day=np.arange(80) % 7, shop=["a", "b"] * 40)
    queries = points(9, 1, 100, day=np.arange(9), shop=["a", "b", "c"] * 3)
    shared = {"on": ["x", "y"], "partition_by": "shop"}
    index = Index(as_frame(frames, rows[5:].to_arrow()), keep=["kind", "day"], **shared)
    index.add(as_frame(frames, rows[:5].to_arrow()))
    for function, arguments in [
        (proxsql.knn_join, {"k": 4, "before": "day", "keep": ["day"]}),
        (proxsql.radius_join, {"radius": 1, "within": {"day": 2}}),
        (proxsql.pairwise, {}),
        (proxsql.match, {"k": 2}),
        (proxsql.knn_classify, {"k": 3, "label": "kind", "differ_by": "day"}),
        (proxsql.knn_regress, {"k": 3, "value": "kind"}),
        (proxsql.knn_outliers, {"k": 3}),
        (proxsql.lof, {"k": 3}),
        (proxsql.explain, {"pairs": [(100, 2)]}),
    ]:
        assert function(queries, index, **arguments).equals(function(queries, rows, **shared, **arguments)), function


def test_its_own_rows_can_leave_themselves_out():
    rows = points(40)
    assert proxsql.knn_join(rows, Index(rows), k=5, differ_by="id").equals(proxsql.knn_join(rows, k=5))


@pytest.mark.parametrize("condition", ["differ_by", "before"])
def test_a_null_meets_no_condition(condition):
    rows = pl.DataFrame({"id": range(40), "x": range(40), "key": [None if i % 3 else i // 6 for i in range(40)]})
    known = rows.drop_nulls()
    expected = proxsql.knn_join(known, k=2, **{condition: "key"}).drop_nulls()
    grown = Index(rows[:38], keep="key")
    grown.add(rows[38:])
    for other in (None, rows, Index(rows, keep="key"), grown):
        found = proxsql.knn_join(rows, other, k=2, **{condition: "key"})
        assert found["left_id"].n_unique() == 40 and found.drop_nulls().equals(expected)


def test_ids_of_a_multiindex_are_tuples():
    rows = pd.DataFrame({"x": [0, 1]}, index=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["shop", "day"]))
    index = Index(rows)
    index.remove([("a", 1)])
    assert index.nearest([0]) == [(("a", 2), 1.0)]


def test_where_partitions_and_radius_for_one_row():
    rows = points(200, price=[None, *range(199)], shop=["a", "b", "c", None] * 50)
    index = Index(rows[:190], partition_by="shop", keep=["price"])
    index.add(rows[190:])
    in_b, row = rows.filter(shop="b"), {"x": 1, "y": 1, "shop": "b"}
    dear = pl.col("price") > pl.col("price").mean()
    assert index.nearest(row, where=dear) == by_brute_force(rows.filter(dear).filter(shop="b"), [1, 1], 10)
    assert index.nearest(row, k=None, radius=1) == [each for each in by_brute_force(in_b, [1, 1], 50) if each[1] <= 1]
    assert index.nearest(row | {"shop": "z"}) == index.nearest(row | {"shop": None}) == []
    assert index.nearest(row | {"x": None}) == index.nearest(row, where=pl.lit(False)) == []


@pytest.mark.parametrize(
    "ids",
    [
        [uuid.UUID(int=each) for each in (3, 1, 2)],
        [datetime.date(2020, 1, each) for each in (3, 1, 2)],
        [Decimal(each) for each in ("3.5", "1.5", "2.5")],
        pd.PeriodIndex(["2020-03", "2020-01", "2020-02"], freq="M"),
        pd.Categorical(["c", "a", "b"]),
    ],
    ids=lambda ids: type(ids[0]).__name__,
)
def test_ids_keep_their_type(ids):
    rows = pd.DataFrame({"id": ids, "x": [0.0, 1.0, 2.0]})
    index = Index(rows[:2])
    index.add(rows[1:])
    index = pickle.loads(pickle.dumps(index))
    assert index.nearest([0]) == list(zip(ids, [0.0, 1.0, 2.0], strict=True))
    index.remove(ids[0])
    assert index.only([ids[2]]).nearest([0]) == [(ids[2], 2.0)]


@pytest.mark.slow
def test_one_row_in_any_form():
    rows = points(30)
    values, expected = rows.select("x", "y").to_numpy(), by_brute_force(rows, rows.row(4)[1:], 3)
    for index, row in [
        (Index(rows), rows[4]),
        (Index(rows), rows.to_pandas()[4:5]),
        (Index(rows), {"Y": values[4, 1], "X": values[4, 0]}),
        (Index(values), values[4:5]),
        (Index(values), pd.Series(values[4])),
        (Index(values), sparse.csr_array(values[4:5])),
        (Index(sparse.csr_array(values)), values[4]),
        (Index(sparse.csr_array(values)), sparse.csr_array(values[4:5])),
    ]:
        assert index.nearest(row, k=3) == expected
    sets = sparse.csr_array(np.array([[1, 0, 1], [0, 1, 1]]))
    assert Index(sets, measure="set_jaccard").nearest(sets[1]) == [(1, 0.0), (0, pytest.approx(2 / 3))]
    assert Index(pl.DataFrame({"colour": ["red", "blue"]}), measure="gower").nearest("Blue", k=1) == [(1, 0.0)]
    assert Index(np.array([[1], [5]])).nearest(4, k=1) == [(1, 1.0)]


def test_added_rows_of_wider_types_lose_nothing():
    index = Index(pl.DataFrame({"id": pl.Series([1], dtype=pl.Int8), "v": [[1, 2]], "note": [None]}), keep="note")
    index.add(pl.DataFrame({"id": [2**40], "v": [[0.1, 2]], "note": ["new"]}))
    index.add(pl.DataFrame({"id": [7], "v": np.array([[5, 2]], np.float32), "NOTE": [None]}))
    with pytest.raises(ProxsqlError, match="keeps the column 'note', which the rows lack"):
        index.add(pl.DataFrame({"id": [8], "v": [[1, 1]]}))
    assert index.nearest([0, 2]) == [(2**40, 0.1), (1, 1.0), (7, 5.0)]
    assert index.nearest([5, 2], where="note = 'new'") == [(2**40, 4.9)]


def test_rows_without_ids_are_numbered_on_and_the_array_is_copied():
    values = np.array([[0.0, 0], [1, 0]])
    index = Index(values)
    values += 5
    index.remove(1)
    index = pickle.loads(pickle.dumps(index))
    index.add(np.array([[2.0, 0]]))
    assert index.nearest([0, 0]) == [(0, 0.0), (2, 2.0)]


def test_an_emptied_index_works_on():
    index = Index(points(3), scale="minmax").only([])
    assert (len(index), index.nearest([0, 0])) == (0, [])
    assert proxsql.knn_join(points(1), index, k=1).rows() == [(0, None, None, None)]
    index = pickle.loads(pickle.dumps(index))
    index.add(points(1, first=7))
    assert [id for id, _ in index.nearest([0, 0])] == [7]


def test_a_measure_of_ones_own_is_stored_by_name(tmp_path, monkeypatch):
    before = dict(registry._BY_NAME)
    monkeypatch.setattr(registry, "_BY_NAME", dict(before))
    proxsql.measure(lambda a, b: abs(a[0] - 2 * b[0]), name="lopsided")
    Index(np.array([[1.0], [4.0]]), measure="lopsided").save(tmp_path / "index")
    assert Index.load(tmp_path / "index").nearest([7]) == [(1, 1.0), (0, 5.0)]
    proxsql.measure(lambda a, b: a[int(a[0])] + b[0], name="fragile")
    fragile = Index(np.zeros((2, 1)), measure="fragile")
    with pytest.raises(ProxsqlError, match=r"Index\.nearest: the measure fragile raised"):
        fragile.nearest([5])
    assert fragile.nearest([0]) == [(0, 0.0), (1, 0.0)]
    monkeypatch.setattr(registry, "_BY_NAME", before)
    with pytest.raises(ProxsqlError, match="your own measure 'lopsided'; declare it"):
        Index.load(tmp_path / "index")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: proxsql.knn_join(points(1), index, k=1, measure="cosine"), "built with 'euclidean'"),
        (lambda index: proxsql.knn_join(points(1), index, k=1, scale="zscore"), "built with scale=None"),
        (lambda index: proxsql.knn_join(points(1), index, k=1, w=[1, 2]), "built with w=None"),
        (lambda index: proxsql.knn_classify(points(1), index, k=1, label="kind"), "keep"),
        (lambda index: index.nearest([1, 2, 3]), "3"),
        (lambda index: index.nearest("text"), "text"),
        (lambda index: index.nearest([1, np.inf]), "inf"),
        (lambda index: index.nearest([1, 2], k=0), "k is 0"),
        (lambda index: index.nearest([1, 2], radius=-1), "radius is -1"),
        (lambda index: index.nearest([1, 2], where=pl.col("cost") < 1), "does not keep a column 'cost'"),
        (lambda index: index.nearest([1, 2], where=pl.col("id") + 1), "true or false"),
        (lambda index: index.add(points(2).with_columns(id=9)), "not unique"),
        (lambda index: index.add(points(1).with_columns(id=pl.lit("a"))), "ids"),
        (lambda index: index.add(points(2).with_columns(x=pl.Series([1.0, np.inf]))), "inf"),
        (lambda index: index.add(points(1).drop("y")), "'y'"),
        (lambda index: index.remove([0, 77]), "the id 77 is not in the index"),
        (lambda index: index.only(["0"]), "ids"),
        (lambda index: index.remove(np.arange(5) < 3), "not a mask"),
        (lambda index: index.nearest(points(2)), "got 2 rows"),
        (lambda index: Index(points(0)), "no rows"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    index = Index(points(5))
    with pytest.raises(ProxsqlError, match=message):
        call(index)
    assert index.nearest([0, 0]) == by_brute_force(points(5), [0, 0], 10)


def test_searches_during_changes_see_each_one_whole():
    """Each addition moves the same ten rows to one new place, so a search must find them all at one distance."""
    far = points(3000, first=10).with_columns(pl.col("x") + 1000)
    index, seen, done = Index(far), [], threading.Event()

    def moved(step):
        return pl.DataFrame({"id": np.arange(10), "x": float(step), "y": 0.0})

    def search():
        while not done.wait(0.0005):
            seen.append(index.nearest([0, 0]))
            seen.append(proxsql.knn_join(moved(0)[:1], index, k=10).select("right_id", "dist").rows())

    index.add(moved(0))
    readers = [threading.Thread(target=search) for _ in range(3)]
    writers = [
        threading.Thread(target=index.add, args=[points(200, first=5000 + 200 * each).with_columns(x=2000)])
        for each in range(4)
    ]
    for thread in readers + writers:
        thread.start()
    step = 0
    while (step < 30 or len(seen) < 30) and all(reader.is_alive() for reader in readers):
        index.add(moved((step := step + 1) % 500))
    done.set()
    for thread in readers + writers:
        thread.join()
    assert len(index) == 3810 and len(seen) >= 30
    assert all(found == [(id, found[0][1]) for id in range(10)] for found in seen)


def test_the_example_finds_the_planted_segments(capsys):
    february = runpy.run_path(str(Path(__file__).parent.parent / "examples/next_months_customers.py"))["february"]
    assert february.n_unique("segment") == february.n_unique(["segment", "channel"]) == 3
