"""The options that table functions share, declared once for Python's signatures, the SQL macros and Spark."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_type_hints

Names = str | Sequence[str] | None


class Keyword(NamedTuple):
    """`in_sql`: a constant "value", a "column" of each table, or None where SQL has another way or no need."""

    meaning: str
    in_sql: Literal["value", "column"] | None = "value"


class Keywords(TypedDict, total=False):
    """What every table function takes. None means the default."""

    on: Annotated[Any, Keyword("One vector column or several plain ones; by default all with no other role.", None)]
    id: Annotated[str | None, Keyword("A unique column; by default `id`, a named index or the row's position.", None)]
    other_on: Annotated[Names, Keyword("The columns of `other`, paired with `on` in the order written.", None)]
    other_id: Annotated[str | None, Keyword("The id of `other`, if it has another name.", None)]
    measure: Annotated[Any, Keyword("A measure's name or a `Gower`; by default 'euclidean'.")]
    p: Annotated[float | None, Keyword("The exponent of minkowski.")]
    w: Annotated[Any, Keyword("A weight for each position, or a mapping of column to weight; the rest weigh 1.")]
    missing: Annotated[Literal["null", "skip"] | None, Keyword("Whether a gap gives NULL (the default) or is skipped.")]
    min_compared: Annotated[int | None, Keyword("Where gaps are skipped, the fewest attributes that a pair needs.")]
    scale: Annotated[Literal["minmax", "zscore"] | None, Keyword("How to scale each column first.")]
    band: Annotated[int | None, Keyword("How many steps dtw may warp.")]
    recall: Annotated[float | None, Keyword("The share of true neighbours to find; by default searches are exact.")]
    partition_by: Annotated[Names, Keyword("Compare only rows with equal keys.", "column")]
    keep: Annotated[Names, Keyword("Columns to add to the result.", None)]
    threads: Annotated[int | None, Keyword("By default the engine's setting.", None)]
    progress: Annotated[bool | None, Keyword("By default a bar appears for long work in a terminal or notebook.", None)]


class PairKeywords(Keywords, total=False):
    """What functions that take conditions on pairs take."""

    within: Annotated[
        Mapping[str, Any] | None, Keyword("For each column, how far right − left may be: ± a value, or (low, high).")
    ]
    before: Annotated[str | None, Keyword("A column in which right is strictly earlier than left.", "column")]
    differ_by: Annotated[Names, Keyword("Keys that differ between left and right.", "column")]


def declared(keywords: type) -> dict[str, tuple[Any, Keyword]]:
    """Each option's type and description."""
    hints = get_type_hints(keywords, include_extras=True)
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}


KEYWORDS, PAIR_KEYWORDS = declared(Keywords), declared(PairKeywords)
