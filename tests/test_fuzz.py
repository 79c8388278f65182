"""The native path reads raw memory: generated types, NULLs and query shapes must match the Arrow path and NumPy."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import reference
from engines import assert_close, connection

SEEDS = range(int(os.environ.get("PROXSQL_FUZZ_SEEDS", "40")))
ELEMENTS = ["FLOAT", "DOUBLE", "TINYINT", "INTEGER", "BIGINT", "UTINYINT", "HUGEINT", "DECIMAL(4, 1)", "DECIMAL(30, 8)"]
# Each gives columns i and j (row numbers, NULL after an outer join) with their vectors x and y.
SHAPES = [
    "SELECT id AS i, id AS j, a AS x, b AS y FROM f",
    "SELECT id AS i, id AS j, a AS x, b AS y FROM f WHERE id % 3 = 1 ORDER BY hash(id)",
    "SELECT s.id AS i, t.id AS j, s.a AS x, t.b AS y FROM f s, f t WHERE s.id < 40 AND t.id % 67 = 0",
    "SELECT s.id AS i, t.id AS j, s.a AS x, t.b AS y FROM f s LEFT JOIN f t ON s.id = t.id * 2",
    "SELECT id AS i, 0 AS j, a AS x, (SELECT b FROM f WHERE id = 0) AS y FROM f",
    "SELECT id AS i, lag(id) OVER w AS j, a AS x, lag(b) OVER w AS y FROM f WINDOW w AS (ORDER BY id)",
    "SELECT s.id AS i, s.id AS j, s.a AS x, s.b AS y FROM (SELECT unnest(list({id: id, a: a, b: b})) AS s FROM f)",
    "SELECT id AS i, if(id % 2 = 0, id, NULL) AS j, a AS x, if(id % 2 = 0, b[:], NULL) AS y FROM f OFFSET 5",
]


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_queries(seed):
    rng = np.random.default_rng(seed)
    name = str(rng.choice(["euclidean", "cosine", "supremum", "jaccard", "hamming", "correlation"]))
    count, width = int(rng.choice([1, 9, 300, 2500])), int(rng.choice([1, 2, 3, 7, 8, 9, 16, 23, 64, 130]))
    values = rng.integers(0, 2 if name == "jaccard" else 100, (2, count, width)).astype(float)
    values[rng.random(values.shape) < rng.choice([0, 0.3 / width])] = np.nan
    known = rng.random((2, count)) >= rng.choice([0, 0.1])
    columns = {"id": np.arange(count)}
    for side, column in enumerate("ab"):
        elements = pa.array(values[side].ravel(), from_pandas=True)
        columns[column] = pa.FixedSizeListArray.from_arrays(elements, width, mask=pa.array(~known[side]))
    elements = ELEMENTS[:2] if rng.random() < 0.5 else ELEMENTS
    a_type, b_type = (f"{rng.choice(elements)}[{rng.choice(['', str(width)])}]" for _ in "ab")
    w = rng.integers(1, 4, width) if rng.random() < 0.3 else None
    weights = "" if w is None else f", {w.tolist()}"
    query = f"SELECT i, j, {name}_dist(x, y{weights}) FROM ({rng.choice(SHAPES)}) ORDER BY i, j"

    results = []
    for backend in ("native", "arrow"):
        with connection(backend).cursor() as con:
            con.register("given", pa.table(columns))
            con.execute(f"CREATE TEMP TABLE f AS SELECT id, a::{a_type} AS a, b::{b_type} AS b FROM given")
            results.append(con.execute(query).fetchall())
    assert results[0] == results[1]

    def expected(i, j):
        if j is None or not (known[0, i] and known[1, j]):
            return None
        both = ~np.isnan(values[0, i] + values[1, j])
        if not (both.any() if name == "jaccard" else both.all()):
            return None
        if name == "correlation" and not (np.ptp(values[0, i]) and np.ptp(values[1, j])):
            return None
        return reference.dist(name, values[0, i, both], values[1, j, both], w=None if w is None else w[both])

    checked = results[0][:: 1 + len(results[0]) // 300]
    assert_close([dist for _, _, dist in checked], [expected(i, j) for i, j, _ in checked])


@pytest.mark.slow
def test_with_bounds_checks():
    """A failed check inside a C callback is printed and not raised, so warnings count as failures."""
    tests = [f"{__file__}::test_generated_queries", os.path.join(os.path.dirname(__file__), "test_search.py")]
    chosen = "generated or euclidean or jaccard or gower"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-W",
        "error::pytest.PytestUnraisableExceptionWarning",
        "-k",
        chosen,
    ]
    done = subprocess.run(
        [*command, *tests], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
