"""Text: joins, best matches, matrices and scalar functions. Peers get strings that are already cleaned, if need be."""

from functools import partial

import numpy as np
import polars as pl
import polars_distance
import polars_ds
import polars_strsim
import pyarrow as pa
from rapidfuzz import distance, process

import proxsql
import proxsql.polars as px
from benchmarks.harness import THREADS, Case, Sampled
from benchmarks.text_data import lists, with_duplicates
from proxsql.columns.text import clean_text

KINDS = ("names", "addresses", "titles")
SCORERS = {
    "levenshtein": distance.Levenshtein.distance,
    "osa": distance.OSA.distance,
    "damerau": distance.DamerauLevenshtein.distance,
    "edit": distance.Levenshtein.normalized_distance,
    "indel": distance.Indel.normalized_distance,
    "jaro": distance.Jaro.distance,
    "jaro_winkler": distance.JaroWinkler.distance,
    "fuzzy": distance.Indel.normalized_distance,
    "trigram": distance.Indel.normalized_distance,  # RapidFuzz has no trigrams, so this is its quickest measure
}
_COUNTS = ("levenshtein", "osa", "damerau")


def _table(texts):
    return pa.table({"text": texts})


def _for_peer(measure, texts):
    if measure != "fuzzy":
        return texts
    return [" ".join(sorted(each.split())) for each in clean_text(pa.array(texts)).to_pylist()]


def _cdist(measure, left, right, **options):
    """Bytes for counts and float32 for shares are the peer's quickest results."""
    options.setdefault("dtype", np.uint8 if measure in _COUNTS else np.float32)
    return process.cdist(left, right, scorer=SCORERS[measure], workers=THREADS, **options)


def _radius_case(kind, count, measure, radius):
    texts = with_duplicates(kind, count)
    strings, rows = _for_peer(measure, texts), max(128 if measure == "jaro_winkler" else 512, 10**7 // count)

    def peer():
        return np.nonzero(_cdist(measure, strings[:rows], strings, score_cutoff=cutoff) <= cutoff)

    def agree(ours, name, theirs):
        return (theirs[0] < theirs[1]).sum() == (ours["left_id"].to_numpy() < rows).sum()

    cutoff = radius if measure in _COUNTS else radius + 1e-6
    ours = partial(proxsql.radius_join, _table(texts), radius=radius, measure=measure)
    peers = {"RapidFuzz cdist": Sampled(peer, 2 * rows / count)}  # it need only compute half of the matrix
    return Case("Text radius join", f"{count:,} {kind}, {measure} {radius}", ours, peers, 10, agree)


def radius_joins():
    for kind in KINDS:
        for count in (10_000, 100_000 if kind != "titles" else 80_000):
            for measure, radius in (("levenshtein", 2), ("fuzzy", 0.1), ("jaro_winkler", 0.1)):
                yield _radius_case(kind, count, measure, radius)


def a_million():
    yield _radius_case("names", 1_000_000, "levenshtein", 2)
    yield _radius_case("addresses", 1_000_000, "levenshtein", 2)
    yield _best_case("names", 10_000, 1_000_000, "fuzzy")


def _best_case(kind, left_count, right_count, measure):
    left, right = lists(kind, left_count, right_count)
    rows = max(256, 5 * 10**6 // right_count)
    some, choices = _for_peer(measure, left[:rows]), _for_peer(measure, right)
    peers = {
        "RapidFuzz cdist": Sampled(lambda: _cdist(measure, some, choices).min(axis=1), rows / left_count),
        # It has no threads of its own, so it is credited with a perfect use of them.
        "RapidFuzz extractOne": Sampled(
            lambda: [process.extractOne(each, choices, scorer=SCORERS[measure])[1] for each in some[:8]],
            THREADS * 8 / left_count,
        ),
    }

    def agree(ours, name, theirs):
        return measure == "trigram" or np.allclose(ours["dist"].to_numpy()[: len(theirs)], theirs, atol=1e-6)

    ours = partial(proxsql.knn_join, _table(left), _table(right), k=1, measure=measure)
    return Case("Best text match", f"{left_count:,} in {right_count:,} {kind}, {measure}", ours, peers, 3, agree)


def best_matches():
    for kind in KINDS:
        for measure in SCORERS:
            yield _best_case(kind, 10_000, 10_000, measure)


def best_matches_among_more():
    for kind in KINDS:
        for measure in ("levenshtein", "jaro_winkler", "trigram", "fuzzy"):
            yield _best_case(kind, 5_000, 90_000, measure)


def matrices():
    for kind in KINDS:
        left, right = lists(kind, 10_000, 10_000)
        for measure in ("levenshtein", "indel", "jaro_winkler"):
            some = left[: 500 if kind == "titles" else 2_000]
            ours = partial(proxsql.matrix, _table(some), _table(right), measure=measure)
            peers = {"RapidFuzz cdist": partial(_cdist, measure, some, right, dtype=np.float64)}
            detail = f"{len(some):,} × 10,000 {kind}, {measure}"
            yield Case("Text matrix", detail, ours, peers, 1, lambda ours, name, theirs: np.allclose(ours, theirs))


def in_duckdb():
    con = proxsql.connect()
    con.execute(f"SET threads = {THREADS}").fetchall()
    builtins = {
        "levenshtein_dist": ("levenshtein", 3),
        "damerau_dist": ("damerau_levenshtein", 3),
        "jaro_winkler_sim": ("jaro_winkler_similarity", 1),
    }

    def total(function, table, rows):
        query = f"SELECT sum({function}(a.text, b.text)) FROM {table} a, {table} b WHERE a.id < {rows}"
        return con.execute(query).fetchall()[0][0]

    for kind in KINDS:
        texts = [each for each in lists(kind, 10_000, 20_000)[1] if each.isascii()][:10_000]  # DuckDB compares bytes
        con.from_arrow(pa.table({"id": range(len(texts)), "text": texts})).to_table(kind)
        for ours, (theirs, target) in builtins.items():
            rows = (200 if kind == "names" else 50) // (10 if target == 3 else 1)
            peers = {f"DuckDB {theirs}": partial(total, theirs, kind, rows)}
            yield Case(
                "Text in a DuckDB self-join",
                f"{kind}, {ours}",
                partial(total, ours, kind, rows),
                peers,
                target,
                lambda ours, name, theirs: np.isclose(ours, theirs, 1e-4),
            )


def in_polars():
    a, b = pl.col("a"), pl.col("b")
    plugin = polars_distance.col("a").dist_str
    peers_of = {
        "levenshtein_dist": {
            "polars-distance": plugin.levenshtein("b"),
            "polars-ds": polars_ds.str_leven(a, b, parallel=True),
        },
        "edit_sim": {"polars-strsim": polars_strsim.levenshtein(a, b)},
        "osa_dist": {"polars-distance": plugin.osa("b"), "polars-ds": polars_ds.str_osa(a, b, parallel=True)},
        "damerau_dist": {
            "polars-distance": plugin.damerau_levenshtein("b"),
            "polars-ds": polars_ds.str_d_leven(a, b, parallel=True),
        },
        "indel_sim": {"polars-ds": polars_ds.str_fuzz(a, b, parallel=True)},
        "jaro_winkler_sim": {
            "polars-distance": 1 - plugin.jaro_winkler("b"),
            "polars-ds": polars_ds.str_jw(a, b, parallel=True),
            "polars-strsim": polars_strsim.jaro_winkler(a, b),
        },
    }
    for kind, count in (("names", 10_000), ("names", 500_000), ("addresses", 200_000), ("titles", 60_000)):
        frame = pl.DataFrame(dict(zip("ab", lists(kind, count, count), strict=True)))
        for function, peers in peers_of.items():
            yield Case(
                "Text in Polars",
                f"{count:,} {kind}, {function}",
                partial(frame.select, getattr(px, function)(a, b)),
                {name: partial(frame.select, expression) for name, expression in peers.items()},
                1.5,
                lambda ours, name, theirs: np.isclose(ours.to_numpy().mean(), theirs.to_numpy().mean(), 1e-3),
            )


def gower():
    count, rows = 10_000, 500
    names, addresses, titles = (lists(kind, count, count) for kind in KINDS)
    sides = [
        {
            "given": [each.split(" ")[0] + "a" for each in names[side]],
            "family": [each.split(" ")[-1] + "a" for each in names[side]],
            "address": addresses[side],
            "title": titles[side],
        }
        for side in (0, 1)
    ]
    left, right = ([_for_peer("fuzzy", column) for column in side.values()] for side in sides)

    def peer():
        total = sum(_cdist("fuzzy", some[:rows], choices) for some, choices in zip(left, right, strict=True))
        return np.sort(np.partition(total, 4)[:, :5]) / 4

    yield Case(
        "Gower kNN on text",
        "10,000 in 10,000 rows, four columns",
        partial(proxsql.knn_join, *map(pa.table, sides), k=5, measure=proxsql.Gower(text=list(sides[0]))),
        {"RapidFuzz cdist, summed": Sampled(peer, rows / count)},
        3,
        lambda ours, name, theirs: np.allclose(ours["dist"][: theirs.size], theirs.ravel(), atol=1e-5),
    )
