"""Predictions, outlier scores and matching, as Python programs call them."""

from typing import Any, Literal, Unpack

from proxsql.api.tables import Frame, Keywords, run
from proxsql.operations.registry import OPERATIONS


def knn_classify(
    data: Frame,
    other: Frame = None,
    *,
    label: Any,
    k: int,
    vote: Literal["uniform", "distance"] = "uniform",
    **options: Unpack[Keywords],
) -> Frame:
    """The label that each row's k nearest labelled rows vote for: id, label, share.

    `other` holds the labels; without it, each row is left out of its own vote.
    """
    return run(OPERATIONS["knn_classify"], data, other, options, label=label, k=k, vote=vote)


def knn_outliers(data: Frame, other: Frame = None, *, k: int, **options: Unpack[Keywords]) -> Frame:
    """Each row's distance to its kth nearest row: id, score."""
    return run(OPERATIONS["knn_outliers"], data, other, options, k=k)


def lof(data: Frame, *, k: int = 20, **options: Unpack[Keywords]) -> Frame:
    """The local outlier factor: id, score. About 1 is ordinary, and higher is stranger."""
    return run(OPERATIONS["lof"], data, None, options, k=k)


def match(data: Frame, other: Frame, *, k: int = 1, radius: float | None = None, **options: Unpack[Keywords]) -> Frame:
    """Like `knn_join`, but each row of `other` is used once, greedily by (dist, left_id, right_id)."""
    return run(OPERATIONS["match"], data, other, options, k=k, radius=radius)


def check_metric(data: Frame, *, sample: int = 200, seed: int = 0, **options: Unpack[Keywords]) -> Frame:
    """Test the metric axioms on sampled rows: axiom, checked, violations, and the worst witness with its excess."""
    return run(OPERATIONS["check_metric"], data, None, options, sample=sample, seed=seed)
