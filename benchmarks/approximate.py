"""kNN at a recall of 0.95. Each peer is built once, and gets the quickest of its settings that reaches the recall.

A peer's self-join is its building, and its search for a sample scaled up. Its tuning is not counted; proxsql's is.
"""

import itertools
import math
import time
from functools import partial
from typing import NamedTuple

import faiss
import numpy as np
import polars as pl

import proxsql
from benchmarks.harness import THREADS, Case, Seconds

K, RECALL, QUERIES, SAMPLE = 10, 0.95, 10_000, 1000


def image_patches(count):
    """8 × 8 patches of scikit-learn's two sample photographs (by danielbuechele and vultilion, CC BY 2.0)."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    patches = np.concatenate(
        [extract_patches_2d(each, (8, 8)).reshape(-1, 192) for each in load_sample_images().images]
    )
    return np.random.default_rng(0).permutation(patches)[:count].astype(np.float32)


def word_embeddings(count):
    """The vectors of a multilingual model's 250,000 word pieces, at length 1 so that every peer ranks by cosine."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    path = hf_hub_download("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "model.safetensors")
    with safe_open(path, "np") as tensors:
        rows = np.random.default_rng(0).permutation(tensors.get_tensor("embeddings.word_embeddings.weight"))[:count]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def timed(run):
    started = time.perf_counter()
    answer = run()
    return time.perf_counter() - started, answer


def recall(found, truth):
    return np.mean(
        [len({*own} & {*true}) / len(true) for own, true in zip(found.tolist(), truth.tolist(), strict=False)]
    )


def neighbours(result):
    return result["right_id"].to_numpy().reshape(-1, K)


def fast_scan(rows):
    index = faiss.index_factory(
        rows.shape[1], f"IVF{round(1.5 * math.sqrt(len(rows)))},PQ{rows.shape[1] // 2}x4fs,RFlat"
    )
    index.train(rows[: 50 * round(1.5 * math.sqrt(len(rows)))])
    index.add(rows)

    def search(factor, effort):
        index.k_factor, faiss.extract_index_ivf(index).nprobe = factor, effort
        return lambda queries: index.search(queries, K)[1]

    return [partial(search, factor) for factor in (3, 10, 40)]


def hnsw(rows):
    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.add(rows)

    def search(effort):
        index.hnsw.efSearch = effort
        return lambda queries: index.search(queries, K)[1]

    return [search]


def usearch(rows):
    from usearch.index import Index

    index = Index(ndim=rows.shape[1], metric="l2sq", dtype="bf16", expansion_add=48)
    index.add(np.arange(len(rows)), rows, threads=THREADS)

    def search(effort):
        index.expansion_search = effort
        return lambda queries: index.search(queries, K, threads=min(THREADS, len(queries))).keys.reshape(-1, K)

    return [search]


class Tuned(NamedTuple):
    building: float
    seconds_a_query: float
    search: object


def tuned(build, rows, queries, truth):
    """None if no setting reaches the recall."""
    (building, settings), best = timed(partial(build, rows)), None
    for setting in settings:
        before = 0
        for effort in sorted({round(1.25**step) for step in range(6, 31)}):
            seconds, found = timed(partial(setting(effort), queries[:SAMPLE]))
            if best and seconds / SAMPLE > best[0]:
                break
            if (reached := recall(found, truth)) >= RECALL:
                best = seconds / SAMPLE, setting, effort
                break
            if effort > 40 and reached - before < 0.001:
                break
            before = reached
    return best and Tuned(building, best[0], best[1](best[2]))


def cases(label, rows):
    queries, rows = rows[:QUERIES], rows[QUERIES:]
    detail = f"{label}, {len(rows):,} × {rows.shape[1]}"
    truth = neighbours(proxsql.knn_join(queries[:SAMPLE], rows, k=K))
    builders = {"FAISS IVF fast-scan": fast_scan, "FAISS HNSW": hnsw, "USearch": usearch}
    peers = {name: peer for name, build in builders.items() if (peer := tuned(build, rows, queries, truth))}

    own_truth = own_neighbours(rows)
    joins = {name: partial(Seconds, peer.building + peer.seconds_a_query * len(rows)) for name, peer in peers.items()}
    join = partial(proxsql.knn_join, rows, k=K, recall=RECALL)
    yield Case("kNN self-join at recall 0.95", detail, join, joins, 2, reaches(neighbours, own_truth))

    index = proxsql.Index(rows, recall=RECALL)
    batches = {name: partial(peer.search, queries) for name, peer in peers.items()}
    batch = partial(proxsql.knn_join, queries, index, k=K)
    yield Case("Index at recall 0.95, 10,000 queries", detail, batch, batches, 2, reaches(neighbours, truth))

    def one_by_one(search, rows):
        return lambda: [search(row) for row in rows]

    singles = {name: one_by_one(peer.search, queries[:SAMPLE, None]) for name, peer in peers.items()}
    agree = reaches(lambda found: np.array(found)[:, :, 0], truth)
    yield Case(
        "Index at recall 0.95, 1,000 single lookups",
        detail,
        one_by_one(index.nearest, queries[:SAMPLE]),
        singles,
        1,
        agree,
    )


def own_neighbours(rows):
    """The first rows' exact neighbours in a self-join."""
    is_other, found = pl.col("left_id") != pl.col("right_id"), proxsql.knn_join(rows[:SAMPLE], rows, k=K + 1)
    return neighbours(found.filter(is_other & (is_other.cum_sum().over("left_id") <= K)))


def reaches(read, truth):
    """The sample's own error is about 0.003."""
    return lambda ours, *_: recall(read(ours), truth) >= RECALL - 0.01


def patches():
    """Their self-join is in `growth`."""
    return itertools.islice(cases("image patches", image_patches(100_000 + QUERIES)), 1, None)


def embeddings():
    return cases("word embeddings", word_embeddings(100_000 + QUERIES))


def growth():
    """On patches the quickest peer is PyNNDescent, which builds the graph itself."""
    from pynndescent import NNDescent

    NNDescent(image_patches(2000), n_jobs=THREADS, random_state=0)
    for count in (20_000, 100_000, 500_000):
        rows = image_patches(count)
        truth = own_neighbours(rows)
        for size in (12, 16, 20, 24, 40):  # if none reaches the recall, the last is a lower bound on its time
            seconds, graph = timed(partial(NNDescent, rows, n_neighbors=size, n_jobs=THREADS, random_state=0))
            if recall(graph.neighbor_graph[0][:SAMPLE, : K + 1], truth) >= RECALL:
                break
        join, peer = partial(proxsql.knn_join, rows, k=K, recall=RECALL), {"PyNNDescent": partial(Seconds, seconds)}
        group = "kNN self-join of image patches at recall 0.95"
        yield Case(group, f"{count:,} rows", join, peer, 2, reaches(neighbours, truth))
