"""Spark must give exactly what one machine gives."""

import datetime
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from itertools import combinations, product

import numpy as np
import pyarrow as pa
import pytest
from engines import scalar

import proxsql
from proxsql import Gower, ProxsqlError
from proxsql.maths import registry

on_spark = pytest.mark.spark
on_separate_executors = pytest.mark.parametrize("cluster", ["local-cluster[2,1,1024]"], indirect=True)
through_connect = pytest.mark.parametrize("cluster", ["connect"], indirect=True)
ROWS = 120
RANDOM = np.random.default_rng(0)
IDS = RANDOM.permutation(ROWS) * 3 - 50


def with_gaps(values, every):
    return [None if i % every == 1 else value for i, value in enumerate(values)]


def choose(*values):
    return [values[i] for i in RANDOM.integers(len(values), size=ROWS)]


POINTS = pa.table(
    {
        "id": IDS,
        "tied": with_gaps(RANDOM.integers(0, 3, (ROWS, 3)).tolist(), 17),
        "real": with_gaps((RANDOM.normal(size=(ROWS, 4)) * [1, 100, 1e-3, 5] + 7).tolist(), 13),
        "flags": (RANDOM.random((ROWS, 9)) < 0.4).tolist(),
        "tags": choose(["a"], ["a", "b"], ["c", "b", "d"], [], None),
        "word": choose("karolin", "kathrin", "kerstin", "größere"),
        "terms": pa.array(choose({"a": 1}, {"a": 2, "b": 1}, {"c": 3, "b": 2}), pa.map_(pa.string(), pa.int64())),
        "series": choose([1.0, 2.0], [1.0, 1.5, 4.0], [0.0], None),
        "kind": choose("Yes", "Yes", "yes ", "no", "no", " ", None),
        "price": with_gaps(RANDOM.normal(size=ROWS).tolist(), 5),
        "day": [datetime.date(2024, 1, int(day)) for day in RANDOM.integers(1, 29, ROWS)],
        "key": pa.array(with_gaps(choose(0, 0, 0, 0, 1, 2, 3), 11), pa.int32()),
    }
)
PEOPLE = pa.table(
    {
        "id": IDS,
        "age.years": with_gaps(RANDOM.integers(18, 90, ROWS).tolist(), 7),
        "in`come": with_gaps([*RANDOM.lognormal(10, 1, ROWS - 1), float("nan")], 9),
        "price": [Decimal(int(cents)) / 100 for cents in RANDOM.integers(1, 9999, ROWS)],
        "born": [datetime.date(1970, 1, 1) + datetime.timedelta(int(day)) for day in RANDOM.integers(0, 9999, ROWS)],
        "city": choose("12", "Oslo", "Rome", "Lima", " ", None),
        "typed": choose("9", "10", "2.5", ""),
        "member": choose(True, False, None),
        "fever": choose("Y", "y", "N", None),
        "tier": choose("low", "mid", "High"),
        "unknown": pa.nulls(ROWS, pa.string()),
    }
)
SPEC = Gower(
    numeric=["typed"],
    log_ratio=["in`come"],
    asymmetric={"fever": "Y"},
    ordinal={"tier": ["low", "mid", "high"]},
    weights={"city": 2},
)


@pytest.fixture(scope="module")
def cluster(request):
    pytest.importorskip("pyspark")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        pytest.skip("Spark needs Java")
    from pyspark.find_spark_home import _find_spark_home

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", _find_spark_home())
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        config = {
            "spark.sql.shuffle.partitions": "2",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.session.timeZone": "Asia/Tokyo",
        }
        master = getattr(request, "param", "local[2]")
        with connected(config, patch) if master == "connect" else proxsql.spark.session(master, config) as spark:
            yield spark


@contextmanager
def connected(config, patch):
    """A client of a Spark Connect server, which runs in a process of its own on a free loopback port."""
    pytest.importorskip("grpc")
    from pyspark.sql import SparkSession

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = config | {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    serve = (
        f"import sys, proxsql.spark\nwith proxsql.spark.session(config={config}): print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", serve], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline(), "the server did not start"
        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # so that it is unset afterwards
        with SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate() as spark:
            yield spark


@pytest.fixture
def spark(cluster):
    cluster.conf.set("spark.proxsql.blockRows", "60")
    return cluster


def rows_of(table):
    return sorted(zip(*(column.to_pylist() for column in table.columns), strict=True), key=repr)


def assert_same(spark, name, *tables, **options):
    expected = getattr(proxsql, name)(*tables, **options)
    found = getattr(proxsql, name)(*map(spark.createDataFrame, tables), **options).toArrow()
    assert found.column_names == expected.column_names
    assert rows_of(found) == [tuple(map(near, row)) if name == "lof" else row for row in rows_of(expected)]


def near(value):
    return pytest.approx(value) if isinstance(value, float) else value


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    monkeypatch.delitem(sys.modules, "proxsql.spark", raising=False)
    with pytest.raises(ImportError, match=r'pip install "\.\[spark\]"'):
        __import__("proxsql.spark")


@on_spark
def test_any_two_cells_meet_once():
    pytest.importorskip("pyspark")
    from proxsql.engines.spark.layouts import layout_for

    for blocks in range(1, 9):
        plane = layout_for([10 * blocks], 10)
        tasks = [set(plane.tasks_of(0, cell)) for cell in range(plane.cells(0))]
        assert all(len(a & b) == 1 for a, b in combinations(tasks, 2))
        assert set.union(*tasks) == set(range(plane.tasks))
        grid = layout_for([10 * blocks, 25], 10)
        cells = product(range(grid.cells(0)), range(grid.cells(1)))
        met = [task for a, b in cells for task in set(grid.tasks_of(0, a)) & set(grid.tasks_of(1, b))]
        assert sorted(met) == list(range(grid.tasks))


@on_spark
def test_scalar_functions(spark):
    assert proxsql.spark.register(spark) is spark
    rows = POINTS.append_column("other", POINTS["real"].take(np.arange(ROWS)[::-1]))
    spark.createDataFrame(rows).createOrReplaceTempView("points")
    found = spark.sql(
        """SELECT cosine_sim(real, other), minkowski_dist(real, other, 1.5, array(1, 2, 0, 1), 'skip'),
                  cityblock_dist(real, other, NULL), hamming_dist(word, 'kathrin'), set_jaccard_sim(tags, array('b')),
                  dot_sim(terms, map('b', 2))
           FROM points"""
    ).toArrow()
    a, b = rows["real"].combine_chunks(), rows["other"].combine_chunks()
    assert [column.to_pylist() for column in found.columns] == [
        scalar("arrow", "cosine_sim", a, b),
        scalar("arrow", "minkowski_dist", a, b, p=1.5, w=[1, 2, 0, 1], missing="skip"),
        scalar("arrow", "manhattan_dist", a, b),
        scalar("arrow", "hamming_dist", rows["word"].to_pylist(), ["kathrin"] * ROWS),
        scalar("arrow", "set_jaccard_sim", rows["tags"].to_pylist(), [["b"]] * ROWS),
        [2 * dict(terms).get("b", 0) for terms in rows["terms"].to_pylist()],
    ]
    model = Gower().fit(pa.table({"x": [0, 8], "c": ["a", "b"]})).to_json()
    query = "SELECT gower_dist(named_struct('x', 1, 'c', 'a'), named_struct('x', 3, 'c', 'a'), :model)"
    assert spark.sql(query, args={"model": model}).first()[0] == 0.125


@on_spark
@pytest.mark.parametrize(
    ("name", "options", "tables"),
    [
        ("knn_join", {"k": 4}, [POINTS[:70], POINTS[20:]]),
        ("knn_join", {"k": 4}, [POINTS, POINTS[:8]]),
        ("knn_join", {"k": 4}, [POINTS[:8], POINTS]),
        ("radius_join", {"radius": 1}, [POINTS]),
        ("radius_join", {"radius": 1}, [POINTS[:8], POINTS]),
        ("pairwise", {}, [POINTS]),
        ("pairwise", {}, [POINTS[:70], POINTS[20:]]),
    ],
)
def test_every_plan_gives_what_one_machine_does(spark, name, options, tables):
    assert_same(spark, name, *tables, on="tied", id="id", **options)


@on_spark
@pytest.mark.parametrize(
    "options",
    [
        {"on": "real", "measure": "mahalanobis", "scale": "zscore"},
        {"on": "real", "measure": "minkowski", "p": 3, "w": [1, 2, 0, 1], "scale": "minmax", "radius": 0.2},
        {"on": "flags", "measure": "jaccard"},
        {"on": "tags", "measure": "set_dice"},
        {"on": "word", "measure": "hamming"},
        {"on": "word", "measure": "fuzzy"},
        {"on": "series", "measure": "dtw"},
        {"on": "terms", "measure": "cosine"},
        {"on": "tied", "partition_by": "key"},
    ],
    ids=lambda options: options.get("measure", "partition_by"),
)
def test_measures_and_options(spark, options):
    assert_same(spark, "knn_join", POINTS, k=3, id="id", **options)


@on_spark
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("knn_join", {"k": 3, "before": "day", "differ_by": "key", "keep": ["word", "day"]}),
        ("radius_join", {"radius": 1, "within": {"day": (datetime.timedelta(1), None), "price": 1}}),
    ],
)
def test_conditions_and_kept_columns(spark, name, options):
    assert_same(spark, name, POINTS, on="tied", **options)


@on_spark
@pytest.mark.parametrize(
    ("name", "options", "tables"),
    [
        ("knn_classify", {"label": "kind", "k": 4, "keep": "word"}, [POINTS]),
        ("knn_classify", {"label": "word", "k": 4, "vote": "distance", "scale": "minmax"}, [POINTS, POINTS[:12]]),
        ("knn_regress", {"value": "price", "k": 4, "before": "day"}, [POINTS[:70], POINTS[20:]]),
        ("knn_outliers", {"k": 9, "partition_by": "key"}, [POINTS]),
        ("lof", {"k": 4}, [POINTS]),
        ("lof", {"k": 4, "differ_by": "key"}, [POINTS[:9], POINTS[20:50]]),
    ],
)
def test_predictions(spark, name, options, tables):
    assert_same(spark, name, *tables, on="tied", **options)


@on_spark
def test_recall_is_met_by_visiting_a_few_cells(spark, monkeypatch):
    from proxsql.engines.spark import approximate

    visits, keyed = [], approximate.Cells.keyed
    monkeypatch.setattr(approximate, "_FROM_ROWS", 0)
    monkeypatch.setattr(approximate.Cells, "keyed", lambda *given: visits.append(given[-1]) or keyed(*given))
    spark.conf.set("spark.proxsql.blockRows", "20000")
    rows = [None, *np.random.default_rng(1).normal(size=(20_000, 4)).tolist()]
    data = pa.table({"id": range(len(rows)), "v": rows})
    found = set(rows_of(proxsql.knn_join(spark.createDataFrame(data), k=5, recall=0.95).toArrow().drop("rank")))
    exact = set(rows_of(proxsql.knn_join(data, k=5).drop("rank")))
    assert len(found) == len(exact) and (0, None, None) in found
    assert 0.95 <= len(found & exact) / len(exact) < 1 and visits[0] <= 5


@on_spark
def test_collated_keys_are_equal_where_spark_says_so(spark):
    rows = "VALUES ('a', 0, 'Oslo'), ('b', 1, 'OSLO'), ('B', 2, 'Rome') t(id, x, city)"
    plain = spark.sql(f"SELECT * FROM {rows}")
    collated = spark.sql(f"SELECT id, x, city COLLATE UTF8_LCASE AS city FROM {rows}")
    assert rows_of(proxsql.pairwise(collated, partition_by="city").toArrow()) == [("a", "b", 1)]
    assert proxsql.pairwise(plain, collated, differ_by="city").count() == 4
    with pytest.raises(ProxsqlError, match="not unique"):
        proxsql.pairwise(plain.selectExpr("id COLLATE UTF8_LCASE AS id", "x"))
    with pytest.raises(ProxsqlError, match="compared by their bytes"):
        proxsql.pairwise(collated.selectExpr("id", "array(city) AS tags"), measure="set_jaccard")


@on_spark
def test_columns_pair_by_name_or_as_written(spark):
    left, right = pa.table({"id": [1], "x": [0], "y": [10]}), pa.table({"id": [2], "y": [10], "x": [0]})
    assert_same(spark, "pairwise", left, right)
    assert_same(spark, "pairwise", left, right, on=["x", "y"], other_on=["y", "x"], measure="gower")


@on_spark
def test_two_tables_with_other_names_and_types(spark):
    other = POINTS[30:].select(["real", "key", "word"]).rename_columns(["v", "key", "word"])
    other = other.set_column(1, "key", other["key"].cast(pa.int64())).append_column("name", [list(map(str, IDS[30:]))])
    options = {"on": "real", "other_on": "v", "id": "id", "other_id": "name", "partition_by": ["key", "word"]}
    assert_same(spark, "knn_join", POINTS[:90], other, k=10**12, measure="seuclidean", **options)


@on_spark
def test_positions_are_the_default_ids(spark):
    data = spark.range(0, ROWS, numPartitions=5).where("id NOT BETWEEN 20 AND 50").selectExpr("id % 7 AS x")
    assert rows_of(proxsql.spark.knn_join(data, k=2).toArrow()) == rows_of(proxsql.knn_join(data.toArrow(), k=2))


@on_spark
def test_nested_ids_with_nulls_and_times(spark):
    times = [datetime.datetime(2020, 1, 1 + i % 5, tzinfo=datetime.UTC) for i in range(ROWS)]
    ids = pa.array([{"a": a, "b.c": time, "n": n} for a, time, n in zip(choose(1, 2, None), times, IDS, strict=True)])
    expected = proxsql.knn_join(pa.table({"id": ids, "v": POINTS["tied"]}), k=3, id="id")
    found = proxsql.knn_join(spark.createDataFrame(pa.table({"id": ids, "v": POINTS["tied"]})), k=3, id="id")
    assert rows_of(found.toArrow().cast(expected.schema)) == rows_of(expected)


@on_spark
def test_ids_that_cannot_be_null_may_have_no_neighbour(spark):
    data = spark.range(2).selectExpr("named_struct('n', id) AS id", "id AS x")
    found = proxsql.knn_join(data, data.where("x = 0"), k=1, radius=0, id="id").toArrow()
    assert rows_of(found) == [({"n": 0}, {"n": 0}, 0.0, 1), ({"n": 1}, None, None, None)]


@on_spark
def test_ml_vectors(spark):
    from pyspark.ml.linalg import Vectors

    data = spark.createDataFrame([(1, Vectors.dense([3, 0])), (2, Vectors.sparse(2, {1: 4}))], ["id", "features"])
    assert rows_of(proxsql.pairwise(data, id="id").toArrow()) == [(1, 2, 5.0)]
    query = "SELECT euclidean_dist(features, array(0, 0)) FROM {data} ORDER BY id"
    assert [row[0] for row in proxsql.spark.register(spark).sql(query, data=data).collect()] == [3, 4]


@on_spark
@pytest.mark.parametrize("tables", [[POINTS[:0]], [POINTS[:0], POINTS], [POINTS, POINTS[:0]], [POINTS[:1]]])
def test_nothing_to_compare(spark, tables):
    assert_same(spark, "knn_join", *tables, k=2, on="real", id="id", scale="minmax")


@on_spark
def test_gower_is_fitted_over_all_rows(spark):
    fitted = proxsql.spark.gower_fit(spark.createDataFrame(PEOPLE).repartition(3), SPEC, id="id")
    assert fitted == SPEC.fit(PEOPLE, id="id")
    assert_same(spark, "knn_join", PEOPLE, k=3, id="id", measure=fitted)
    assert_same(spark, "knn_join", PEOPLE[:60], PEOPLE[50:], k=3, id="id", measure=SPEC)


@on_spark
@pytest.mark.parametrize(
    ("labels", "complaint"),
    [
        (["1"] * 11 + ["n/a"] * 30 + list("abcdefghij"), "mostly numbers"),
        ([f"user {i}" for i in range(50)], "a new value in every row"),
        (["Aa", *"bcdefghijk", "AA"], "looks meaningful"),
    ],
)
def test_gower_refuses_doubtful_text(spark, labels, complaint):
    data = pa.table({"text": labels})
    with pytest.raises(ProxsqlError, match=f"column 'text'.*{complaint}"):
        Gower().fit(data)
    with pytest.raises(ProxsqlError, match=f"column 'text'.*{complaint}"):
        proxsql.spark.gower_fit(spark.createDataFrame(data).repartition(3))


@on_spark
def test_bad_input_is_refused_on_the_driver(spark):
    def frame(**columns):
        return spark.createDataFrame(pa.table(columns))

    late_infinity = frame(id=IDS, x=[*[1.0] * (ROWS - 1), float("inf")])
    cases = {
        "the id 7 is not unique": lambda: proxsql.pairwise(frame(id=[7, 1, 7], x=[1, 2, 3]), id="id"),
        "an id is NULL": lambda: proxsql.pairwise(frame(id=[None, 1], x=[1, 2]), id="id"),
        "did you mean 'size'": lambda: proxsql.pairwise(frame(size=[1]), on="sise"),
        "holds string": lambda: proxsql.pairwise(frame(id=[1], x=["a"]), id="id"),
        "inf is not finite": lambda: proxsql.pairwise(late_infinity, id="id", scale="minmax"),
        "spark.createDataFrame": lambda: proxsql.pairwise(frame(x=[1]), POINTS),
        "kmedoids: it does not run on Spark": lambda: proxsql.kmedoids(frame(x=[1]), k=1),
        "'customer_id' is named like a key": lambda: proxsql.pairwise(frame(customer_id=[1], x=[1])),
        "column 'x' has no value at all": lambda: proxsql.pairwise(frame(x=pa.nulls(2, pa.float64()))),
        "label 0.5 is a fraction": lambda: proxsql.knn_classify(frame(x=[1], y=[0.5]), label="y", k=1),
        "give a column's name": lambda: proxsql.knn_classify(frame(x=[1]), label=[1], k=1),
        "only 1 labelled rows": lambda: proxsql.knn_classify(frame(x=[1, 2], y=["a", " "]), label="y", k=2),
        "value holds string": lambda: proxsql.knn_regress(frame(x=[1], y=["a"]), value="y", k=1),
    }
    for message, call in cases.items():
        with pytest.raises(ProxsqlError, match=message):
            call()


@on_spark
@on_separate_executors
def test_a_users_measure_reaches_the_executors(spark, monkeypatch):
    monkeypatch.setattr(registry, "_BY_NAME", dict(registry._BY_NAME))  # no other test should meet it

    @proxsql.measure
    def uphill_on_spark(a, b):
        total = 0.0
        for i in range(len(a)):
            total += max(b[i] - a[i], 0.0)
        return total

    assert_same(
        spark, "knn_join", POINTS, POINTS[:8], k=3, on="tied", id="id", measure="uphill_on_spark", scale="minmax"
    )
    assert_same(spark, "radius_join", POINTS, radius=0, on="tied", id="id", measure="uphill_on_spark")


@on_spark
@on_separate_executors
def test_a_task_that_fails_once_is_retried(spark, monkeypatch, tmp_path):
    from proxsql.engines.spark import plans
    from proxsql.engines.spark.search import Search

    class FailsOnce(Search):
        def __call__(self, *arguments):
            yield from super().__call__(*arguments)
            try:
                (tmp_path / "failed").touch(exist_ok=False)
            except FileExistsError:
                return
            raise OSError("lost after giving its rows")

    monkeypatch.setattr(plans, "Search", FailsOnce)
    spark.conf.set("spark.proxsql.blockRows", "45")
    assert_same(spark, "knn_join", POINTS, k=4, on="tied", id="id")
    assert (tmp_path / "failed").exists()


@on_spark
@through_connect
def test_through_spark_connect(spark):
    assert "connect" in type(spark).__module__ and proxsql.spark.session() is spark
    assert proxsql.spark.register().sql("SELECT manhattan_dist(array(0, 1), array(2, 4))").first()[0] == 5
    assert_same(spark, "knn_join", POINTS.drop("id"), k=3, on="real", scale="zscore", partition_by="key", keep="word")
    assert_same(spark, "radius_join", PEOPLE, PEOPLE[:9], radius=0.3, measure=SPEC)
    assert_same(spark, "knn_classify", POINTS, on="tied", label="kind", k=3)
    assert_same(spark, "lof", POINTS, on="tied", k=4)
