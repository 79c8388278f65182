"""Predictions, outlier scores and matching, as Python programs call them."""

from typing import Any, Literal, Unpack

from proxsql.api.running import Frame, run
from proxsql.api.signatures import with_options
from proxsql.operations.axioms import CHECK_METRIC
from proxsql.operations.balance import BALANCE
from proxsql.operations.classify import KNN_CLASSIFY, KNN_REGRESS
from proxsql.operations.impute import KNN_IMPUTE
from proxsql.operations.matching.rounds import MATCH
from proxsql.operations.outliers import KNN_OUTLIERS, LOF
from proxsql.tables.keywords import Keywords, PairKeywords

Vote = Literal["uniform", "distance"]


@with_options
def knn_classify(
    data: Frame, other: Frame = None, *, label: Any, k: int, vote: Vote = "uniform", **options: Unpack[PairKeywords]
) -> Frame:
    """The label that each row's k nearest labelled rows vote for: id, label, share.

    `other` holds the labels; without it, each row is left out of its own vote. `label` is a column, or a value for
    each row. `vote="distance"` weighs a neighbour by 1/distance. A tied vote goes to the nearest neighbour's label.

    >>> known = pl.DataFrame({"area": [20, 25, 80, 90], "kind": ["kiosk", "kiosk", "market", "market"]})
    >>> proxsql.knn_classify(pl.DataFrame({"area": [30, 70]}), known, label="kind", k=2).rows()
    [(0, 'kiosk', 1.0), (1, 'market', 1.0)]
    """
    return run(KNN_CLASSIFY, data, other, options, label=label, k=k, vote=vote)


@with_options
def knn_regress(
    data: Frame, other: Frame = None, *, value: Any, k: int, vote: Vote = "uniform", **options: Unpack[PairKeywords]
) -> Frame:
    """The mean value of each row's k nearest rows that have one: id, value.

    `other` holds the values; without it, each row is left out of its own mean. `value` is a column, or a number for
    each row. `vote="distance"` weighs a neighbour by 1/distance.

    >>> sold = pl.DataFrame({"area": [20, 25, 80, 90], "price": [100, 120, 400, 500]})
    >>> proxsql.knn_regress(pl.DataFrame({"area": [30, 70]}), sold, value="price", k=2).rows()
    [(0, 110.0), (1, 450.0)]
    """
    return run(KNN_REGRESS, data, other, options, value=value, k=k, vote=vote)


@with_options(without=("keep",))
def knn_impute(
    data: Frame, other: Frame = None, *, k: int = 5, vote: Vote = "uniform", **options: Unpack[PairKeywords]
) -> Frame:
    """The table, with each gap in a compared column filled from the k nearest rows that have a value there.

    Numbers and times get those rows' mean, and labels their vote. The donors come from `other` if it is given, and a
    gap with no donor stays. Here the measure is Gower by default, and `missing` is "skip".

    >>> shops = pl.DataFrame({"area": [20, 22, 25, 90], "staff": [2, None, 3, 12], "kind": ["a", "a", None, "b"]})
    >>> proxsql.knn_impute(shops, k=2).rows()
    [(20, 2.0, 'a'), (22, 2.5, 'a'), (25, 3.0, 'a'), (90, 12.0, 'b')]
    """
    return run(KNN_IMPUTE, data, other, options, k=k, vote=vote)


@with_options
def knn_outliers(data: Frame, other: Frame = None, *, k: int, **options: Unpack[PairKeywords]) -> Frame:
    """Each row's distance to its kth nearest row, of `other` if it is given: id, score.

    >>> proxsql.knn_outliers(pl.DataFrame({"x": [0, 1, 2, 50]}), k=1)["score"].to_list()
    [1.0, 1.0, 1.0, 48.0]
    """
    return run(KNN_OUTLIERS, data, other, options, k=k)


@with_options
def lof(data: Frame, other: Frame = None, *, k: int = 20, **options: Unpack[PairKeywords]) -> Frame:
    """The local outlier factor: id, score. About 1 is ordinary, and higher is stranger.

    It compares how sparse the data is at a row and at its k nearest rows, with all that are tied with the kth.
    With `other`, the rows are scored as newcomers to that table.

    >>> proxsql.lof(pl.DataFrame({"x": [0, 1, 2, 50]}), k=1)["score"].to_list()
    [1.0, 1.0, 1.0, 48.0]
    """
    return run(LOF, data, other, options, k=k)


@with_options
def match(
    data: Frame, other: Frame, *, k: int = 1, radius: float | None = None, **options: Unpack[PairKeywords]
) -> Frame:
    """Up to k partners for each row, using each row of `other` once: left_id, right_id, dist, rank.

    Every row gets its first partner before any gets a second, and `rank` is the round. Within a round the nearest
    pairs are taken first, out to `radius`. A row with no partner appears once, with NULLs.

    >>> cases, controls = pl.DataFrame({"age": [40, 50]}), pl.DataFrame({"age": [41, 42]})
    >>> proxsql.match(cases, controls, k=2).rows()
    [(0, 0, 1.0, 1), (1, 1, 8.0, 1)]
    """
    return run(MATCH, data, other, options, k=k, radius=radius)


@with_options(without=("p", "w", "missing", "min_compared", "scale", "band", "recall", "keep"))
def balance(data: Frame, other: Frame, *, pairs: Any, **options: Unpack[Keywords]) -> Frame:
    """How far two tables differ before and after matching: attribute, level, before, after.

    Each figure is the mean in `data` less the mean in `other`, over their pooled standard deviation before matching.
    A column of labels has a row for each level. `pairs` is the result of `match`, or a list of pairs of ids.

    >>> cases, controls = pl.DataFrame({"age": [40, 50, 60]}), pl.DataFrame({"age": [20, 30, 40, 50, 60]})
    >>> found = proxsql.balance(cases, controls, pairs=proxsql.match(cases, controls))
    >>> found.select("attribute", pl.col("before", "after").round(2)).rows()
    [('age', 0.76, 0.0)]
    """
    return run(BALANCE, data, other, options, pairs=pairs)


@with_options
def check_metric(data: Frame, *, sample: int = 200, seed: int = 0, **options: Unpack[Keywords]) -> Frame:
    """Test the metric axioms on sampled rows: axiom, checked, violations, and the worst witness with its excess.

    >>> found = proxsql.check_metric(pl.DataFrame({"x": [0, 1, 2]}), measure="sqeuclidean")
    >>> found.filter(pl.col("violations") > 0).select("axiom", "a_id", "b_id", "c_id", "excess").rows()
    [('triangle', 0, 1, 2, 2.0)]
    """
    return run(CHECK_METRIC, data, None, options, sample=sample, seed=seed)
