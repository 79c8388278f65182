"""Searches under conditions, on awkward data and on little data."""

from functools import partial

import numpy as np
import pyarrow as pa
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import proxsql
from benchmarks import data
from benchmarks.harness import Case

K = 10


def _knn(rows, **options):
    return partial(proxsql.knn_join, rows, k=K, **options)


def _sets(members):
    return pa.table(
        {"v": pa.ListArray.from_arrays(np.append(0, np.cumsum(list(map(len, members)))), np.concatenate(members))}
    )


def _same_rows(ours, peer, theirs):
    """Against another join, whose neighbours differ by design: both answer for the same rows, nearly all in full."""
    return np.array_equal(np.unique(ours["left_id"]), np.unique(theirs["left_id"])) and len(ours) > 0.99 * len(theirs)


def conditions():
    rng = np.random.default_rng(0)
    for label, rows, measure in (
        ("30,000 rows, 128 wide", data.normal(30_000, 128, np.float32), "euclidean"),
        ("30,000 rows, 16 wide, canberra", rng.random((30_000, 16)), "canberra"),
        ("100,000 rows, 8 wide", rng.random((100_000, 8)), "euclidean"),
        ("300,000 rows, 2 wide", rng.random((300_000, 2)), "euclidean"),
    ):
        count = len(rows)
        table = pa.table({"v": data.vectors(rows), "day": rng.integers(0, 2100, count), "house": np.arange(count) // 3})
        join = partial(_knn, table, on="v", measure=measure)
        peer = {"proxsql with no condition": join()}
        yield Case("kNN with before or differ_by", f"before, {label}", join(before="day"), peer, 0.67, _same_rows)
        yield Case(
            "kNN with before or differ_by", f"differ_by, {label}", join(differ_by="house"), peer, 0.67, _same_rows
        )
        yield Case("kNN within 1% of the pairs", label, join(within={"day": 10}), peer, 5, _same_rows)


def awkward():
    """The peer is an ordinary table of the same size."""
    rng = np.random.default_rng(0)

    def case(detail, rows, twin, **options):
        return Case(
            "kNN on awkward data",
            detail,
            _knn(rows, **options),
            {"proxsql on ordinary rows": _knn(twin, **options)},
            1 / 3,
            _same_rows
            if "NULL" not in detail
            else lambda ours, _, theirs: ours["left_id"][-1] == theirs["left_id"][-1],
        )

    for measure, count, width in (("euclidean", 100_000, 2), ("cosine", 100_000, 3), ("euclidean", 20_000, 64)):
        twin = data.normal(count, width)
        rows = twin.copy()
        rows[5, 1] = np.nan
        yield case(f"one NaN, {measure}, {count:,} × {width}", rows, twin, measure=measure, missing="skip")
    for width in (2, 4, 6):
        twin = data.normal(100_000, width)
        yield case(
            f"10% gaps, 100,000 × {width}", np.where(rng.random(twin.shape) < 0.1, np.nan, twin), twin, missing="skip"
        )
    for count, width in ((30_000, 3), (20_000, 32)):
        rows = data.normal(3, width)[rng.integers(0, 3, count)] * rng.random((count, 1))
        yield case(
            f"cosine along three directions, {count:,} × {width}", rows, data.normal(count, width), measure="cosine"
        )
    for count, width in ((100_000, 2), (20_000, 32)):
        twin = data.normal(count, width)
        yield case(f"50 distinct rows, {count:,} × {width}", twin[rng.integers(0, 50, count)], twin)
    x, y, z = data.normal(100_000, 3).T
    houses, keyed = np.arange(len(x)) // 3, lambda key: pa.table({"x": x, "y": y, "z": z, "key": key})
    for detail, key in (
        ("the sign of a column", x > 0),
        ("a key that 99% share", rng.random(len(x)) < 0.01),
        ("a key that is half NULL", pa.array(houses, mask=rng.random(len(x)) < 0.5)),
    ):
        for measure in ("euclidean", "gower"):
            options = {"on": ["x", "y", "z"], "differ_by": "key", "measure": measure}
            yield case(f"differ_by {detail}, {measure}", keyed(key), keyed(houses), **options)

    def labelled(*labels):
        columns = {f"label {at}": np.char.add("L", each.astype(str)) for at, each in enumerate(labels)}
        return pa.table(dict(zip("xy", np.random.default_rng(1).random((2, 200_000)), strict=True)) | columns)

    for detail, labels in (
        ("a label of 500 values", rng.integers(0, 500, (1, 200_000))),
        ("a label of 50,000 values", rng.integers(0, 50_000, (1, 200_000))),
        ("a label of skewed values", rng.zipf(1.2, (1, 200_000))),
        ("two labels of 500 values", rng.integers(0, 500, (2, 200_000))),
    ):
        twin = labelled(*rng.integers(0, 3, labels.shape))
        yield case(f"Gower with {detail}, 200,000 rows", labelled(*labels), twin, measure="gower")
    members = [rng.integers(1, 200_000, size) for size in rng.integers(4, 16, 100_000)]
    shared = _sets([np.append(each, 0) for each in members])
    yield case("100,000 sets that share a member", shared, _sets(members), measure="set_jaccard")


def small():
    def same_distances(ours, name, theirs):
        return np.allclose(np.sort(ours["dist"]), np.sort(np.ravel(theirs)))

    for width in (2, 8, 32):
        rows = data.normal(200, width)
        peer = {"SciPy cKDTree": lambda rows=rows: cKDTree(rows).query(rows, K + 1)[0][:, 1:]}
        yield Case("kNN on 200 rows", f"{width} wide", _knn(rows), peer, 1, same_distances)
    for size, width in ((20, 4), (50, 32), (200, 8)):
        rows = data.normal(200_000, width)
        keys = np.random.default_rng(0).permutation(len(rows)) // size

        def by_group(rows=rows, keys=keys, size=size):
            groups = np.split(rows[np.argsort(keys)], len(rows) // size)
            blocks = (cdist(group, group) for group in groups)
            return np.concatenate([np.take_along_axis(each, np.argsort(each)[:, 1 : K + 1], 1) for each in blocks])

        ours = _knn(pa.table({"v": data.vectors(rows), "key": keys}), on="v", partition_by="key")
        yield Case(
            "kNN in tiny partitions",
            f"{size} rows each, {width} wide",
            ours,
            {"SciPy by group": by_group},
            2,
            same_distances,
        )
