"""Fingerprints, sets and documents."""

from functools import partial

import faiss
import numpy as np
import pyarrow as pa
import scipy.sparse
import simsimd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import proxsql
from benchmarks import data
from benchmarks.harness import THREADS, Case, Sampled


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
        index = faiss.IndexBinaryFlat(width)
        index.add(packed)
        peers = {"FAISS binary flat": partial(index.search, packed, 11), "SimSIMD": Sampled(simd, 1 / 16)}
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
    peer = partial(sp_matmul_topn, rows[:10_000], rows.T.tocsr(), n_threads=THREADS, **options)
    return {"sparse_dot_topn": Sampled(peer, 10_000 / rows.shape[0])}


def sets_and_documents():
    documents = TfidfVectorizer().fit_transform(data.text(100_000))
    maps = pa.table({"v": pa.MapArray.from_arrays(documents.indptr, documents.indices, documents.data)})
    group = "kNN on 100,000 sets or documents"
    yield Case(
        group,
        "TF-IDF of sentences",
        partial(proxsql.knn_join, maps, k=10, measure="cosine"),
        _top_n(documents, top_n=11),
    )
    for label, matrix in (
        ("words of sentences", documents.sign()),
        ("30 of 50,000 items", _random_sets(100_000, 50_000, 30)),
    ):
        sets = pa.table({"v": pa.ListArray.from_arrays(matrix.indptr, matrix.indices)})
        yield Case(group, label, partial(proxsql.knn_join, sets, k=10, measure="set_cosine"), _top_n(matrix, top_n=11))
        ours = partial(proxsql.radius_join, sets, radius=0.2, measure="set_jaccard")
        yield Case("Near-duplicate sets, radius 0.2", label, ours, _top_n(matrix, top_n=100, threshold=0.8), 5)
