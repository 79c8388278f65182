"""Documents as sparse vectors; the twin of sql/text.sql."""

import polars as pl

from proxsql.engines.polars.values import map_column
from proxsql.errors import ProxsqlError

__all__ = ["term_counts", "tf_idf"]

_SPARSE = pl.Map(pl.String, pl.Float64)
_ENTRIES = pl.List(pl.Struct({"key": pl.String, "value": pl.Float64}))
_WORD = r"[\pL\pN_][\pL\pN\pM_]*"  # a mark continues a word but cannot start one


def term_counts(text: str | pl.Expr) -> pl.Expr:
    """A Map of each lower-cased word's count, in key order. Null for null, and empty for text with no words."""
    return map_column("term_counts", text, _count_terms, _SPARSE)


def tf_idf(counts: str | pl.Expr) -> pl.Expr:
    """Weigh a column of term counts by 1 + ln((1 + n) / (1 + df)), and scale each row to unit length."""
    return map_column("tf_idf", counts, _weigh_terms, _SPARSE, is_elementwise=False)


def _count_terms(documents: pl.Series) -> pl.Series:
    if documents.dtype.is_nested():
        raise ProxsqlError(f"needs text, got {documents.dtype}")
    text = documents.cast(pl.String).str.normalize("NFC")
    # Lower-casing letter by letter, as DuckDB does, keeps the engines' keys the same.
    lower = text.str.replace_all("İ", "i", literal=True).str.to_lowercase().str.replace_all("ς", "σ", literal=True)
    words = _by_row(lower.str.extract_all(_WORD), "key").sort("row", "key")
    runs = words.select(pl.struct("row", "key").rle().struct.unnest())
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
