"""knn_outliers and lof."""

import numpy as np
import pytest
from analyses import allowed_distances, column, line, with_gaps
from engines import run, table
from pytest import approx
from sklearn.datasets import load_breast_cancer
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import scale

import proxsql
from proxsql.operations.lof import survey

CANCER = scale(load_breast_cancer().data)
CLOUD = np.random.default_rng(0).normal(size=200).tolist()


def by_definition(dist, k, new=None):
    """Breunig's factor from a matrix in which NaN is no neighbour; `new` holds other rows' distances to these."""

    def neighbours(row):
        known = np.sort(row[~np.isnan(row)])[:k]
        return np.flatnonzero(row <= known[-1] * (1 + 1e-9)) if len(known) else []

    def mean(values):
        values = [value for value in values if not np.isnan(value)]
        return np.mean(values) if values else np.nan

    def sparsity(row):
        return mean(np.fmax(row[other], reach[other]) for other in neighbours(row))

    reach = [max(row[neighbours(row)], default=np.nan) for row in dist]
    assert not any(each == 0 for each in reach), "the definition does not cover piles"
    theirs = np.array([sparsity(row) for row in dist])
    return [mean(sparsity(row) / theirs[neighbours(row)]) for row in (dist if new is None else new)]


def scores(values, k, other=None):
    return np.array(column(run("pyarrow", "lof", line(values), other and line(other), k=k)))


def test_outliers_agree_with_scikit_learn(frames):
    model = LocalOutlierFactor(20, novelty=True).fit(CANCER[5:])
    assert column(run(frames, "lof", table(CANCER[5:]))) == approx(-model.negative_outlier_factor_)
    assert column(run(frames, "lof", table(CANCER[:5]), table(CANCER[5:]))) == approx(-model.score_samples(CANCER[:5]))
    assert column(run(frames, "knn_outliers", table(CANCER), k=5)) == approx(
        NearestNeighbors().fit(CANCER).kneighbors()[0][:, -1]
    )


def test_lof_worked_examples(frames):
    data = table([[0, 0], [0, 1], [1, 1], [3, 0], None])
    assert column(run(frames, "lof", data, k=2, measure="manhattan")) == approx([0.875, 4 / 3, 0.875, 2, None])
    for values in ([0, 1, 4, 7, 9], [9, 7, 4, 1, 0], [0, 0.1, 0.4, 0.7, 0.9]):
        assert column(run(frames, "lof", line(values), k=1))[2] == approx(2.25)


@pytest.mark.parametrize("scans", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_lof_counts_every_tied_neighbour(seed, scans, monkeypatch):
    monkeypatch.setattr(survey, "_SEARCHED_SHARE", 0 if scans else 9)
    if seed >= 4:
        monkeypatch.setattr(survey, "_ENTRIES_KEPT", -(10**9))
    rng = np.random.default_rng(seed)
    rows = with_gaps(rng.integers(0, 40 if seed % 4 == 1 else 5, (160, 3)), 0.04 * (seed % 4 == 1), rng)
    keys, days = rng.integers(0, 2, (2, 160))
    dist, options = allowed_distances(rows, rows), {"measure": "manhattan", "missing": "skip", "k": 7}
    np.fill_diagonal(dist, np.nan)
    if seed % 4 == 2:
        dist[keys[:, None] != keys], options["partition_by"] = np.nan, "key"
    if seed % 4 == 3:
        dist[days[:, None] == days], options["differ_by"] = np.nan, "day"
    data, new = table(rows, key=keys, day=days), 2 if seed < 4 else 40
    found = column(run("pyarrow", "lof", data.take(rng.permutation(160)), **options))
    assert np.array(found, float) == approx(by_definition(dist, 7), nan_ok=True)
    found = column(run("pyarrow", "lof", data[:new], data[new:], **options))
    assert np.array(found, float) == approx(by_definition(dist[new:, new:], 7, dist[:new, new:]), nan_ok=True)


@pytest.mark.parametrize(
    ("values", "k"),
    [
        ([0, 0, 0, 1, 1000], 2),
        ([1, 2, 3, 4, 5] * 200 + [9999], 20),
        ([0] * 100 + [1000], 20),
        ([0] * 100 + [0.001], 1),
        ([0] * 100 + [1] * 100 + [1000] * 100 + [2000], 5),
        (CLOUD + [-999] * 50 + [-1500], 20),
        (CLOUD + [0.1] * 5000 + [0.1 + 1e-9, 40], 20),
    ],
)
def test_piles_neither_blow_scores_up_nor_hide_a_far_row(values, k):
    found = scores(values, k)
    assert np.isfinite(found).all() and found[-1] > 10 * found[:-1].max()
    assert scores(values[::-1], k)[::-1] == approx(found)
    assert scores(values[-1:], k, other=values[:-1])[0] > 10 * found[:-1].max()


def test_rows_in_a_pile_are_ordinary():
    assert scores([1] * 4, 2).tolist() == [1] * 4
    assert scores([1], 2, other=[1, 1, 1, 5]) == approx([1])
    assert proxsql.lof(np.arange(200_000.0).reshape(-1, 1) % 5)["score"].unique().to_list() == [1]
    multiples = np.vstack([np.outer(np.arange(1, 40), [0.1, 0.7]), np.outer(np.arange(1, 40), [0.1, 0.8]), [[1, 0]]])
    found = proxsql.lof(multiples, k=5, measure="cosine")["score"].to_numpy()
    assert found[:-1] == approx(1) and 10 < found[-1] < np.inf


@pytest.mark.parametrize("measure", ["set_jaccard", "cosine"])
def test_rows_that_overlap_few_others_have_everyone_as_neighbours(measure):
    rng = np.random.default_rng(0)
    rows = [np.unique(rng.geometric(0.02, rng.integers(1, 4))).tolist() for _ in range(200)]
    rows[50:53], keys = [[999]] * 3, rng.integers(0, 2, 200)
    rows[60:62] = [[], None]
    rows = [row and [{"key": each, "value": 1} for each in row] for row in rows] if measure == "cosine" else rows
    data, options = table(rows, key=keys), {"measure": measure, "partition_by": "key"}
    dist = proxsql.matrix(data, **options) + np.diag([np.nan] * 200)
    assert np.array(column(run("pyarrow", "lof", data, k=6, **options)), float) == approx(
        by_definition(dist, 6), nan_ok=True
    )
    found = column(run("pyarrow", "lof", data[:3], data[3:], k=6, **options))
    assert found == approx(by_definition(dist[3:, 3:], 6, dist[:3, 3:]))


@pytest.mark.parametrize("rows", [table([[row] for row in range(50_000)]), table(np.eye(300))], ids=["sets", "one-hot"])
def test_lof_of_rows_that_are_all_equally_far_apart(rows):
    found = proxsql.lof(rows, measure="set_jaccard" if len(rows) > 300 else "manhattan")["score"].to_numpy()
    assert abs(found - 1).max() < 1e-9
