"""Every measure through every interface, with each element type and option, from 100 rows to a million."""

from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import proxsql
import proxsql.polars as px
from benchmarks import data, rowwise
from benchmarks.harness import THREADS, Case, Converted, Sampled
from benchmarks.scalar import connect, load, select, total
from benchmarks.tables import FAISS_METRICS, IN_SCIPY, K, faiss_flat, in_sql
from proxsql.maths import registry

WIDTH = 32
GOAL = 2
MEASURES = [measure for measure in registry.declared() if measure.family not in ("mixed", "text", "trigram", "series")]
BUILT_INS = {"euclidean": "list_distance", "cosine": "list_cosine_distance", "dot": "list_negative_inner_product"}


def _scalar_inputs():
    """(measure, rows, element type, option)"""
    for measure in MEASURES:
        yield measure, 100_000, np.float64, ""
    for name in ("euclidean", "cosine", "jaccard"):
        measure = registry.lookup(name)
        yield from ((measure, count, np.float32, "") for count in (100, 10_000, 1_000_000))
        yield from ((measure, 100_000, dtype, "") for dtype in (np.int32, np.uint8))
        yield from ((measure, 100_000, np.float64, option) for option in ("weights", "skip"))


def _rows(measure, count, dtype, option, seed):
    rows = data.for_measure(measure, count, WIDTH, seed=seed)
    if np.issubdtype(dtype, np.integer):
        rows = (rows if rows.dtype == bool else abs(rows) * 20).astype(dtype)
    elif rows.dtype.kind == "f":
        rows = rows.astype(dtype)
    if option == "skip":
        rows = np.where(np.random.default_rng(seed).random(rows.shape) < 0.02, np.nan, rows)
    return rows


def _values(con, expression):
    return lambda: con.execute(f"SELECT {expression} FROM t").to_arrow_table()


def _by_row(con, expression):
    return Converted(total(con, expression), lambda _: _values(con, expression)())


def scalar_functions():
    """The peer is what the engine has built in, or else NumPy on rows that are already exported."""
    connections = {"DuckDB native": connect(), "DuckDB Arrow": connect("arrow")}
    for measure, count, dtype, option in _scalar_inputs():
        a, b = (_rows(measure, count, dtype, option, seed) for seed in (0, 1))
        extras = {"p": 3} if measure.takes_p else {}
        if measure.coefficients:
            extras["spread"] = (np.eye(WIDTH) if measure.coefficients.square else np.ones(WIDTH)).tolist()
        extras |= {"weights": {"w": list(range(1, WIDTH + 1))}, "skip": {"missing": "skip"}}.get(option, {})
        some = min(count, 5000) if measure.family == "set" or measure.name == "spearman" else count
        numpy = {"NumPy": Sampled(partial(rowwise.distances, measure.name, a[:some], b[:some], option), some / count)}
        detail = f"{measure.name}, {count:,} rows of {a.dtype}" + f", {option}" * bool(option)
        call = f"{measure.name}_dist({', '.join(['a', 'b', *map(repr, extras.values())])})"
        for interface, con in connections.items():
            load(con, a=a, b=b)
            export = partial(con.execute, f"SELECT a, b FROM t LIMIT {some}")
            peers = {
                "export and NumPy": Sampled(
                    lambda e=export, n=numpy: (e().to_arrow_table(), n["NumPy"].run())[1], some / count
                )
            }
            if measure.name in BUILT_INS and not option:
                peers["list_*"] = _by_row(con, f"{BUILT_INS[measure.name]}(a, b)")
            if measure.name == "set_jaccard":
                peers["list_*"] = _by_row(con, "1 - len(list_intersect(a, b)) / list_unique(a || b)")
            yield Case(f"Sweep: {interface}", detail, total(con, call), peers, GOAL, answer=_values(con, call))
        frame, expression = pl.DataFrame({"a": a, "b": b}), getattr(px, f"{measure.name}_dist")("a", "b", **extras)
        for interface in ("eager", "lazy"):
            yield Case(
                f"Sweep: Polars {interface}", detail, select(frame, expression, interface == "lazy"), numpy, GOAL
            )


def _nearest_in(block):
    """Each row's K least distances to others; row i of the block is column i."""
    np.fill_diagonal(block, np.inf)
    return np.sort(np.partition(block, min(K, block.shape[1] - 1))[:, :K])


def _by_matrix(measure, rows, some, **options):
    """The nearest rows from a block of all distances: SciPy's where it has the measure, else NumPy's."""

    def search():
        if measure.name in IN_SCIPY:
            block = cdist(rows[:some], rows, IN_SCIPY[measure.name], **options) * (
                WIDTH if measure.name == "hamming" else 1
            )
        else:
            block = np.array(
                [rowwise.distances(measure.name, np.broadcast_to(row, rows.shape), rows) for row in rows[:some]]
            )
        return _nearest_in(block)

    return Sampled(search, some / len(rows))


def _peers(measure, rows, option, keys):
    name, count = measure.name, len(rows)
    some = min(count, max(200_000 // count, 4))

    def scikit_learn(rows, queries=None, **options):
        model = NearestNeighbors(n_neighbors=min(K + 1, len(rows)), n_jobs=THREADS, **options)
        return model.fit(rows).kneighbors(rows[:queries])[0][:, 1:]

    if option == "partitions":
        groups = np.split(rows[np.argsort(keys, kind="stable")], np.cumsum(np.bincount(keys))[:-1])
        places = np.argsort(np.argsort(keys, kind="stable"))
        by_group = Converted(
            lambda: [_nearest_in(cdist(each, each, name)) for each in groups], lambda found: np.vstack(found)[places]
        )
        return {"SciPy by group": by_group}
    if option == "scale":
        return {
            "FAISS flat": Converted(
                lambda: faiss_flat(scaled := StandardScaler().fit_transform(rows), scaled, name).run(), np.sqrt
            )
        }
    if option == "weights":
        return {
            "FAISS flat": Converted(
                lambda: faiss_flat(weighted := rows * np.arange(1, WIDTH + 1) ** 0.5, weighted, name).run(), np.sqrt
            )
        }
    if option == "skip":
        return {"scikit-learn": Sampled(partial(scikit_learn, rows, 1000, metric="nan_euclidean"), 1000 / count)}
    fitted = {"minkowski": {"p": 3}, "seuclidean": {"V": rows.var(axis=0, ddof=1)}}.get(name, {})
    fitted = {"VI": np.linalg.inv(np.cov(rows.T))} if name == "mahalanobis" else fitted
    peers = {"SciPy" if name in IN_SCIPY else "NumPy": _by_matrix(measure, rows, some, **fitted)}
    if name in FAISS_METRICS and name != "dot":  # under dot a row need not be its own nearest
        queries = rows[:2000]
        timed = Sampled(faiss_flat(queries, rows, name, K + 1), len(queries) / count)
        peers["FAISS flat"] = Converted(timed, lambda found: found[:, 1:])
    if name == "haversine":
        peers["scikit-learn"] = Converted(
            partial(scikit_learn, np.radians(rows), metric=name), lambda arcs: arcs * 6371.0088
        )
    return peers


def table_functions():
    con, euclidean = connect(), registry.lookup("euclidean")
    inputs = [(measure, 6000, np.float64, "") for measure in MEASURES]
    inputs += [(euclidean, count, np.float32, "") for count in (100, 1000, 10_000, 100_000)]
    inputs += [(euclidean, 10_000, dtype, "") for dtype in (np.int32, np.uint8)]
    inputs += [(euclidean, 10_000, np.float64, option) for option in ("weights", "skip", "scale")]
    inputs += [(euclidean, count, np.float32, "partitions") for count in (10_000, 1_000_000)]
    for measure, count, dtype, option in inputs:
        rows, keys = (
            _rows(measure, count, dtype, option, 0),
            np.random.default_rng(0).integers(0, max(count // 50, 1), count),
        )
        options = {"measure": measure.name} | ({"p": 3} if measure.takes_p else {})
        options |= {
            "weights": {"w": list(range(1, WIDTH + 1))},
            "skip": {"missing": "skip"},
            "scale": {"scale": "zscore"},
            "partitions": {"partition_by": "key"},
        }.get(option, {})
        peers = _peers(measure, rows, option, keys)
        detail = f"knn_join, {measure.name}, {count:,} rows of {rows.dtype}" + f", {option}" * bool(option)
        table = pa.table({"v": data.vectors(rows), "key": keys})
        yield Case(
            "Sweep: Python table functions",
            detail,
            partial(proxsql.knn_join, table, on="v", k=K, **options),
            peers,
            GOAL,
        )
        load(con, v=rows, key=pa.array(keys))
        named = ", ".join(
            f"{name} := {value if name == 'partition_by' else repr(value)}" for name, value in options.items()
        )

        timed, answer = in_sql(con, f"knn_join('t', id, v, k := {K}, {named})")
        yield Case("Sweep: SQL table macros", detail, timed, peers, GOAL, answer=answer)
