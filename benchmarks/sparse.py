"""Fingerprints, sets and documents."""

from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse
import simsimd
import usearch.index
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case, Converted, Sampled
from benchmarks.scalar import connect, load

_SOME = 10_000
_PREFIX_FILTER = """
WITH
    members AS (SELECT id, len(v) AS size, unnest(v) AS item FROM t),
    rarest AS (
        SELECT id, size, item FROM members JOIN (SELECT item, count(*) AS uses FROM members GROUP BY item) USING (item)
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY uses, item) <= size - (4 * size + 4) // 5 + 1),
    candidates AS (
        SELECT DISTINCT a.id AS i, b.id AS j FROM rarest a JOIN rarest b ON a.item = b.item AND a.id < b.id
        WHERE 5 * least(a.size, b.size) >= 4 * greatest(a.size, b.size))
SELECT i - 1 AS left_id, j - 1 AS right_id FROM candidates JOIN t a ON a.id = i JOIN t b ON b.id = j
WHERE 9 * len(list_intersect(a.v, b.v)) >= 4 * (len(a.v) + len(b.v))
"""


def fingerprints():
    for width in (1024, 2048):
        packed = np.packbits(data.bits(20_000, width), axis=1)
        table, some = pa.table({"v": [row.tobytes() for row in packed]}), packed[:5000]
        simd = partial(simsimd.cdist, some, some, "jaccard", dtype="bin8", threads=THREADS)
        yield Case(
            "Jaccard matrix",
            f"{width} bits",
            partial(proxsql.matrix, table[:5000], measure="jaccard"),
            {"SimSIMD": simd},
            3,
        )
        search = partial(
            usearch.index.search,
            packed,
            packed[:2000],
            11,
            usearch.index.MetricKind.Tanimoto,
            exact=True,
            threads=THREADS,
        )
        block = partial(simsimd.cdist, packed[:1000], packed, "jaccard", dtype="bin8", threads=THREADS)
        peers = {
            "USearch exact": Converted(Sampled(search, 0.1), lambda found: found.distances[:, 1:]),
            "SimSIMD": Sampled(lambda block=block: np.sort(np.partition(block(), 11)[:, :11])[:, 1:], 0.05),
        }
        yield Case("Jaccard kNN", f"{width} bits", partial(proxsql.knn_join, table, k=10, measure="jaccard"), peers, 2)


def _random_sets(count, vocabulary, size):
    """Sets of unevenly common items; a tenth are near copies of others."""
    rng = np.random.default_rng(0)
    members = (vocabulary * rng.random((count, size)) ** 2).astype(np.int64)
    members[::10, 1:] = members[1::10, 1:]
    rows = np.repeat(np.arange(count), size)
    return scipy.sparse.csr_matrix((np.ones(members.size), (rows, members.ravel()))).sign()


def _top_n(matrix, **options):
    """Float32 is the peer's quicker type, and its preparation is not timed."""
    rows = normalize(matrix).astype(np.float32)
    return Sampled(
        partial(sp_matmul_topn, rows[:_SOME], rows.T.tocsr(), n_threads=THREADS, **options), _SOME / rows.shape[0]
    )


def _nearest(matrix):
    def distances(found):
        similarities = np.zeros((_SOME, 11))
        for row, values in zip(similarities, np.split(found.data, found.indptr[1:-1]), strict=True):
            row[: len(values)] = np.sort(values)[::-1]
        return 1 - similarities[:, 1:]

    return {"sparse_dot_topn": Converted(_top_n(matrix, top_n=11), distances)}


def _near_duplicates(matrix):
    """Jaccard similarities of 0.8 or more: among those of the cosine, and by prefix filtering in SQL."""

    def pairs(found):
        left, right = found.nonzero()
        shared, sizes = matrix[left].multiply(matrix[right]).sum(axis=1).A1, np.diff(matrix.indptr)
        kept = (left < right) & (5 * shared >= 4 * (sizes[left] + sizes[right] - shared))
        return {"left_id": left[kept], "right_id": right[kept]}

    con = connect()
    load(con, v=pa.ListArray.from_arrays(matrix.indptr, matrix.indices))
    return {
        "sparse_dot_topn": Converted(_top_n(matrix, top_n=500, threshold=0.7999), pairs),
        "prefix filter in DuckDB": lambda: con.execute(_PREFIX_FILTER).fetchnumpy(),
    }


def _same_pairs(ours, peer, theirs):
    found, expected = (
        {
            pair
            for pair in zip(*(np.asarray(each[side]).tolist() for side in ("left_id", "right_id")), strict=True)
            if pair[0] < _SOME
        }
        for each in (ours, theirs)
    )
    return found == expected


def sets_and_documents():
    documents = TfidfVectorizer().fit_transform(data.text(100_000))
    documents = documents[np.diff(documents.indptr) > 0]
    maps = pa.table({"v": pa.MapArray.from_arrays(documents.indptr, documents.indices, documents.data)})
    group = "kNN on 100,000 sets or documents"
    yield Case(
        group, "TF-IDF of sentences", partial(proxsql.knn_join, maps, k=10, measure="cosine"), _nearest(documents), 2
    )
    for label, matrix in (
        ("words of sentences", documents.sign()),
        ("30 of 50,000 items", _random_sets(100_000, 50_000, 30)),
    ):
        sets = pa.table({"v": pa.ListArray.from_arrays(matrix.indptr, matrix.indices)})
        yield Case(group, label, partial(proxsql.knn_join, sets, k=10, measure="set_cosine"), _nearest(matrix), 2)
        ours = partial(proxsql.radius_join, sets, radius=0.2, measure="set_jaccard")
        yield Case("Near-duplicate sets, radius 0.2", label, ours, _near_duplicates(matrix), 2, _same_pairs)
