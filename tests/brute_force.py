"""Joins worked out from the distances of all pairs, which no strategy has a part in."""

import numpy as np
import pyarrow as pa

import proxsql


def _known(data, options):
    """For each row, the weight of each attribute that it has; None if the rule on gaps is not in force."""
    on, measure = options["on"], options.get("measure", "euclidean")
    if not isinstance(on, str):
        if measure.model.min_compared:
            return None
        weights = {each.name: each.weight for each in measure.model.attributes}
        return np.column_stack([data[name].is_valid().to_numpy() * weights.get(name, 1) for name in on])
    if options.get("min_compared"):
        return None
    if pa.types.is_map(data[on].type):
        if options.get("missing") != "skip":
            return None
        return [{key for key, value in row or () if value == value} for row in data[on].to_pylist()]
    if not pa.types.is_fixed_size_list(data[on].type):
        return None
    values = data[on].combine_chunks().values.to_numpy(zero_copy_only=False).reshape(len(data), -1)
    return (values == values) * np.asarray(options.get("w", 1.0)) if (values != values).any() else None


def _covers(tables, options, left, right):
    """Whether each right row has half of what the left one knows."""
    whole = pa.concat_tables(tables)
    known, right = _known(whole, options), right + len(whole) - len(tables[-1])
    if known is None:
        return np.ones(len(left), bool)
    if isinstance(known, list):
        return np.array([2 * len(known[i] & known[j]) >= len(known[i]) for i, j in zip(left, right, strict=True)], bool)
    return 2 * (known[left] * (known[right] > 0)).sum(axis=1) >= known[left].sum(axis=1)


def _meets(tables, conditions, left, right):
    def sides(name):
        return (each[name].to_numpy().astype(float)[rows] for each, rows in ((tables[0], left), (tables[-1], right)))

    met = np.ones(len(left), bool)
    for name, reach in conditions.get("within", {}).items():
        (a, b), (low, high) = sides(name), reach if isinstance(reach, tuple) else (-reach, reach)
        met &= (b - a >= (-np.inf if low is None else low)) & (b - a <= (np.inf if high is None else high))
    if "before" in conditions:
        a, b = sides(conditions["before"])
        met &= b < a
    if "differ_by" in conditions:
        a, b = sides(conditions["differ_by"])
        met &= (a < b) | (a > b)
    return met


def check_against_all_pairs(data, other, k, **options):
    """radius_join, knn_join with and without a radius and, under conditions, pairwise."""
    options |= {"id": "id", "on": options.get("on", "v")}
    conditions = {name: options.pop(name) for name in ("within", "before", "differ_by") if name in options}
    tables = [each.sort_by("id") for each in (data, other) if each is not None]
    ids = [tables[0]["id"].to_numpy(), tables[-1]["id"].to_numpy()]
    pairs = proxsql.pairwise(data, other, **options)
    left, right = (np.searchsorted(ids[side], pairs[side].to_numpy()) for side in (0, 1))
    dist = pairs["dist"].to_numpy()
    if other is None:
        left, right, dist = np.append(left, right), np.append(right, left), np.append(dist, dist)
    met, covered = _meets(tables, conditions, left, right), _covers(tables, options, left, right)
    listed, joined = met, covered
    if other is None:  # the second half is the first reversed
        listed = met & ((left < right) | ~np.roll(met, len(pairs)))
        joined = covered & np.roll(covered, len(pairs))

    def assert_is(found, places, *more):
        expected = (ids[0][left[places]], ids[1][right[places]], dist[places], *more)
        for column, values in zip(found.columns, expected, strict=True):
            np.testing.assert_array_equal(column, values)

    def by_rows(chosen):
        return np.flatnonzero(chosen)[np.argsort(left[chosen] * len(ids[1]) + right[chosen])]

    if conditions:
        assert_is(proxsql.pairwise(data, other, **options, **conditions), by_rows(listed))
    finite = dist[listed & np.isfinite(dist)]
    radius = float(np.quantile(finite, min(3 * len(data) / len(finite), 0.3), method="lower")) if len(finite) else 1.0
    inside = dist <= radius + 1e-9 * abs(radius)
    assert_is(
        proxsql.radius_join(data, other, radius=radius, **options, **conditions), by_rows(listed & joined & inside)
    )

    order = np.flatnonzero(met & covered & (dist == dist))
    order = order[np.lexsort((right[order], dist[order], left[order]))]
    rank = np.arange(len(order)) - np.searchsorted(left[order], left[order]) + 1
    for limit, threads in ((None, 2), (radius, 1)):
        keep = (rank <= k) & (inside[order] | (limit is None))
        found = proxsql.knn_join(data, other, k=k, radius=limit, threads=threads, **options, **conditions)
        assert set(found["left_id"].to_pylist()) == set(ids[0].tolist())
        assert_is(found.drop_null(), order[keep], rank[keep])
