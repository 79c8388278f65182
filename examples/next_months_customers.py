"""Segment this month's customers, store the medoids, and assign next month's customers to the same segments."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import proxsql


def customers(first_id, count):
    """Made-up students, families and retired people, with one column that says nothing about them."""
    random = np.random.default_rng(first_id)
    kind = random.integers(0, 3, count)
    return pl.DataFrame(
        {
            "customer_id": np.arange(first_id, first_id + count),
            "age": random.normal(np.array([22, 41, 70])[kind], 3).round(),
            "basket": random.normal(np.array([18, 110, 45])[kind], 6).round(2),
            "channel": np.array(["app", "web", "shop"])[kind],
            "newsletter": random.choice(["yes", "no"], count),
        }
    )


january, february = customers(1, 600), customers(1001, 200)

# Balanced weights keep a label such as `newsletter` from drowning the numbers.
options = {"id": "customer_id", "measure": proxsql.Gower(weights="balanced")}
segments = proxsql.kmedoids(january, k=3, **options)
january = january.with_columns(segment=segments["cluster"])

# The index is fitted on all of January, and `only` keeps that fit. One built from three rows would have other ranges.
medoids = proxsql.Index(january, keep=["segment"], **options).only(segments["medoid_id"])

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "segments.proxsql"
    medoids.save(path)
    stored = proxsql.Index.load(path)

february = february.with_columns(segment=proxsql.knn_classify(february, stored, label="segment", k=1)["label"])
print(february.group_by("segment").agg(pl.len(), pl.col("age", "basket").mean().round()).sort("segment"))
print("nearest medoid:", stored.nearest({"age": 68, "basket": 50, "channel": "shop", "newsletter": None}, k=1))
