"""How Gower's kNN grows with the rows."""

from functools import partial

import faiss
import numpy as np
import pyarrow as pa

import proxsql
from benchmarks import data
from benchmarks.harness import Case, Converted, Sampled
from benchmarks.mixed import _for_faiss

_ROWS, _K, _CHECKED = 1_000_000, 10, 20


def _customers(count):
    """Skewed amounts, tied counts, labels of very unequal frequency, a place, and gaps in two columns."""
    rng = np.random.default_rng(0)
    towns = rng.uniform([45, 0], [60, 25], (300, 2))[np.minimum(rng.zipf(1.3, count), 300) - 1]
    lat, lon = (towns + rng.normal(0, 0.05, (count, 2))).T
    return pa.table(
        {
            "age": pa.array(rng.integers(18, 90, count), mask=rng.random(count) < 0.05),
            "spend": pa.array(rng.lognormal(5, 1.5, count), mask=rng.random(count) < 0.2),
            "orders": rng.poisson(3, count),
            "brand": pa.array([f"brand {each}" for each in range(200)]).take(np.minimum(rng.zipf(1.5, count), 200) - 1),
            "plan": rng.choice(["free", "plus", "team"], count, p=[0.8, 0.15, 0.05]),
            "churned": rng.random(count) < 0.1,
            "lat": lat,
            "lon": lon,
        }
    )


def _is_exact(table, measure, found, name, answer):
    """A few rows' distances, against their rows of the full matrix."""
    dist = proxsql.matrix(table[:_CHECKED], table, measure=measure)
    known = np.column_stack([column.is_valid() for column in table.columns if column.null_count] or [[True] * _ROWS])
    lacking = known[:_CHECKED].astype(int) @ ~known.T
    attributes = len(measure.fit(table[:100]).model.attributes)
    dist[2 * lacking > attributes - (~known[:_CHECKED]).sum(axis=1, keepdims=True)] = np.inf
    expected = np.sort(np.partition(dist, _K, axis=1)[:, : _K + 1], axis=1)[:, 1:]
    return np.allclose(found["dist"].to_numpy()[: _CHECKED * _K], expected.ravel(), rtol=0, atol=1e-12)


def scaling():
    """The peer is itself on a tenth of the rows, given twenty times its time."""
    cases = {
        "8 columns, complete": (partial(data.mixed, _ROWS, 8), proxsql.Gower()),
        "8 columns, 10% missing": (partial(data.mixed, _ROWS, 8, 0.1), proxsql.Gower()),
        "8 skewed columns with a place": (partial(_customers, _ROWS), proxsql.Gower(places={"home": ["lat", "lon"]})),
    }
    for detail, (make, measure) in cases.items():
        table, search = make(), partial(proxsql.knn_join, k=_K, measure=measure)
        peers = {"proxsql on 100,000 rows, times 20": Sampled(partial(search, table[: _ROWS // 10]), 1 / 20)}
        yield Case("Gower kNN, 1 M rows", detail, partial(search, table), peers, 1, partial(_is_exact, table, measure))


def against_faiss():
    for count in (10_000, 100_000, _ROWS):
        table, index, some = data.mixed(count, 8), faiss.IndexFlat(8, faiss.METRIC_GOWER), 20_000_000 // count
        index.add(rows := _for_faiss(table))
        peer = Converted(
            Sampled(partial(index.search, rows[:some], _K + 1), some / count), lambda found: found[0][:, 1:]
        )
        ours = partial(proxsql.knn_join, table, k=_K, measure="gower")
        yield Case("Gower kNN self-join, 8 columns", f"{count:,} rows", ours, {"FAISS Gower": peer}, 15)
