"""Cleaning text, and text as sparse vectors; the twin of sql/text.sql."""

from functools import partial

import polars as pl

from proxsql.columns import text as arrow_text
from proxsql.columns.arrow import whole
from proxsql.engines.polars.values import map_column
from proxsql.errors import ProxsqlError, blame, whole_number

__all__ = ["clean_text", "ngram_counts", "term_counts", "tf_idf"]

_SPARSE = pl.Map(pl.String, pl.Float64)
_ENTRIES = pl.List(pl.Struct({"key": pl.String, "value": pl.Float64}))
_WORD = r"[\pL\pN_][\pL\pN\pM_]*"  # a mark continues a word but cannot start one


def clean_text(text: str | pl.Expr) -> pl.Expr:
    """Lower case, no accents on Latin letters, and one space for each run of punctuation and spaces, trimmed."""
    return map_column("clean_text", text, _clean, pl.String())


def ngram_counts(text: str | pl.Expr, n: int = 3) -> pl.Expr:
    """A Map of the count of each run of n characters, in lower case and with single spaces. Shorter text is one."""
    with blame("ngram_counts"):
        return map_column("ngram_counts", text, partial(_count_ngrams, whole_number("n", n)), _SPARSE)


def term_counts(text: str | pl.Expr) -> pl.Expr:
    """A Map of each lower-cased word's count, in key order. Null for null, and empty for text with no words."""
    return map_column("term_counts", text, _count_terms, _SPARSE)


def tf_idf(counts: str | pl.Expr) -> pl.Expr:
    """Weigh a column of term counts by 1 + ln((1 + n) / (1 + df)), and scale each row to unit length."""
    return map_column("tf_idf", counts, _weigh_terms, _SPARSE, is_elementwise=False)


def _as_text(documents: pl.Series) -> pl.Series:
    if documents.dtype.is_nested():
        raise ProxsqlError(f"needs text, got {documents.dtype}")
    return documents.cast(pl.String)


def _lower(documents: pl.Series) -> pl.Series:
    """Lower-casing letter by letter, as DuckDB does, keeps the engines' keys the same."""
    text = _as_text(documents).str.normalize("NFC")
    return text.str.replace_all("İ", "i", literal=True).str.to_lowercase().str.replace_all("ς", "σ", literal=True)


def _clean(documents: pl.Series) -> pl.Series:
    return pl.Series(documents.name, arrow_text.clean_text(whole(_as_text(documents).to_arrow())))


def _count_terms(documents: pl.Series) -> pl.Series:
    return _counted(_by_row(_lower(documents).str.extract_all(_WORD), "key"), documents)


def _count_ngrams(n: int, documents: pl.Series) -> pl.Series:
    text = _lower(documents).str.replace_all(r"[\pZ\p{Cc}]+", " ").str.strip_chars(" ").to_frame("text")
    count = (pl.col("text").str.len_chars().cast(pl.Int64) - n + 1).clip(1)
    starts = text.with_row_index("row").filter(pl.col("text") != "").with_columns(at=pl.int_ranges(count))
    grams = starts.explode("at", empty_as_null=False).select("row", key=pl.col("text").str.slice("at", n))
    return _counted(grams, documents)


def _counted(keys: pl.DataFrame, documents: pl.Series) -> pl.Series:
    runs = keys.sort("row", "key").select(pl.struct("row", "key").rle().struct.unnest())
    return _as_maps(runs.select(pl.col("value").struct.unnest(), value=pl.col("len").cast(pl.Float64)), documents)


def _weigh_terms(counts: pl.Series) -> pl.Series:
    value = pl.col("value")
    terms = _by_row(_entries(counts), "entry").unnest("entry").sort("row", "key")
    if len(bad := terms.filter((value < 0) | value.is_infinite())):
        raise ProxsqlError(f"counts must be finite and non-negative, got {bad['value'][0]}")
    idf = 1 + ((1 + counts.count()) / (1 + pl.len().over("key"))).log()
    weights = (
        terms.filter(value > 0, value.is_not_nan())
        # Counts are taken relative to the document's largest, so that their squares stay in range.
        .with_columns(value / value.max().over("row") * idf)
        .with_columns(value / (value * value).sum().over("row").sqrt())
    )
    return _as_maps(weights, counts)


def _entries(counts: pl.Series) -> pl.Series:
    if counts.null_count() == len(counts):
        return pl.Series(dtype=_ENTRIES)
    dtype = counts.dtype
    if (
        isinstance(dtype, pl.List)
        and isinstance(dtype.inner, pl.Struct)
        and [*dtype.inner.to_schema()] == ["key", "value"]
    ):
        counts = counts.list.to_map()
    if not isinstance(counts.dtype, pl.Map):
        raise ProxsqlError(f"needs a map of counts, got {counts.dtype}; wrap text in term_counts()")
    return counts.map.entries().cast(_ENTRIES)


def _by_row(lists: pl.Series, name: str) -> pl.DataFrame:
    return lists.to_frame(name).with_row_index("row").explode(name, empty_as_null=False, keep_nulls=False)


def _as_maps(terms: pl.DataFrame, documents: pl.Series) -> pl.Series:
    """Gather (row, key, value) into a map for each document, null where the document is."""
    gathered = terms.group_by("row").agg(entries=pl.struct("key", "value"))
    rows = documents.is_not_null().to_frame("known").with_row_index("row")
    entries = pl.when("known").then(pl.col("entries").fill_null([]))
    return rows.join(gathered, on="row", how="left", maintain_order="left").select(entries.list.to_map()).to_series()
