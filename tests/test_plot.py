"""The charts hold the right numbers, say what they summarise, and render."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import vl_convert
from engines import as_frame
from pytest import approx
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import proxsql
from proxsql import plot

WINE = scale(load_wine().data)
OF_A_TABLE = [plot.heatmap, plot.dendrogram, plot.map]
MIXED = pa.table(
    {
        "id": [4, 3, 2, 1],
        "code": ["A", "C", "B", "A"],
        "grade": ["excellent", "good", "fair", "excellent"],
        "amount": [28, 64, 22, 45],
    }
)
GOWER = proxsql.Gower(ordinal={"grade": ["fair", "good", "excellent"]})


def drawn_text(chart):
    """The text in the rendered picture. Making the spec enforces Altair's row limit."""
    picture = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    return [element.text for element in picture.iter() if element.text]


def notes(chart):
    return "\n".join(chart.title.subtitle)


def blobs(rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, 3)) + 20 * np.eye(3)[np.arange(rows) % 3]


def rows_by_color(table):
    return dict(table.group_by("color").agg(pl.col("rows").sum()).rows())


def test_heatmap_is_the_matrix_in_the_order_of_the_tree():
    rows = WINE[::4]
    chart, order = plot.heatmap(rows, method="complete"), leaves_list(linkage(rows, "complete"))
    assert chart.data["dist"].to_numpy() == approx(cdist(rows[order], rows[order]).ravel())
    assert chart.data.filter(row=0)["right"].to_list() == [str(row) for row in order]
    assert not notes(chart)


def test_heatmap_averages_bands():
    chart, order = plot.heatmap(WINE[:140]), leaves_list(linkage(WINE[:140], "average"))
    expected = cdist(WINE[order], WINE[order]).reshape(70, 2, 70, 2).mean(axis=(1, 3))
    assert chart.data["dist"].to_numpy() == approx(expected.ravel())
    assert "A cell is the mean over two bands of 2 rows" in drawn_text(chart)


@pytest.mark.parametrize("kind", ["pyarrow", "polars", "lazy", "pandas", "relation"])
def test_every_kind_of_frame_with_gower(kind):
    data, options = as_frame(kind, MIXED), {"id": "id", "measure": GOWER}
    assert plot.heatmap(data, **options).data.filter(left="1", right="2")["dist"].item() == approx(0.8492, abs=1e-4)
    assert plot.dendrogram(data, **options).data["to_dist"].min() == approx(0.1349, abs=1e-4)
    assert plot.map(data, k=3, **options).data["color"].to_list() == ["1", "2", "3", "1"]
    assert "1 and 4: distance 0.1349" in drawn_text(plot.explain(data, pairs=[(1, 4)], **options))


@pytest.mark.parametrize("leaves", [10, 178])
def test_dendrogram_draws_the_last_merges(leaves):
    chart, merges = plot.dendrogram(WINE, method="ward", k=3, leaves=leaves), linkage(WINE, "ward")
    across = chart.data.filter(pl.col("place") != pl.col("to_place"))[::2]
    assert across.select("dist", "rows").to_numpy() == approx(merges[1 - leaves :, 2:])
    assert across["color"].null_count() == 2
    assert ("Cut back to 10 leaves" in notes(chart)) == (leaves == 10)
    sizes = proxsql.hierarchical(WINE, k=3, method="ward")["cluster"].cast(str).value_counts()
    assert rows_by_color(chart.layer[-1].data) == dict(sizes.rows())


@pytest.mark.parametrize("unit", [1, 1e200])
def test_a_euclidean_map_is_the_principal_components(unit):
    chart, pca = plot.map(WINE * unit), PCA(2).fit(WINE)
    assert abs(chart.data.select("x", "y").to_numpy() / unit) == approx(abs(pca.transform(WINE)))
    assert f"axis 1 ({pca.explained_variance_ratio_[0]:.0%} of the variation)" in drawn_text(chart)


def test_landmarks_recover_a_plane():
    rows = np.random.default_rng(0).normal(size=(1500, 2))
    chart = plot.map(rows)
    np.testing.assert_allclose(pdist(chart.data.select("x", "y").to_numpy()), pdist(rows), atol=1e-9)
    assert "a sample of 1,000 rows" in notes(chart)


def test_a_large_map_counts_every_row_and_keeps_an_outlier():
    chart = plot.map(np.vstack([blobs(30_000), [[40, -10, -10]]]), color=np.arange(30_001) % 3)
    assert rows_by_color(chart.data) == {"0": 10_001, "1": 10_000, "2": 10_000}
    assert chart.data.filter(label="30000")["rows"].item() == 1
    assert f"Rows that fall together share one of {len(chart.data):,} points" in drawn_text(chart)


@pytest.mark.parametrize("draw", [plot.heatmap, plot.dendrogram])
def test_rows_outside_a_trees_sample_join_their_cluster(draw, monkeypatch):
    monkeypatch.setattr("proxsql.plot.tree.MOST_CLUSTERED", 500)
    chart = draw(blobs(9000), k=3)
    assert rows_by_color(chart.layer[-1].data) == {"1": 3000, "2": 3000, "3": 3000}
    assert any("a sample of 500 rows" in line for line in drawn_text(chart))
    assert ("estimated from 100 of each" in notes(chart)) == (draw is plot.heatmap)


def test_undefined_distances():
    data = pl.DataFrame({"id": list("abcde"), "x": [1, None, 2, 9, None], "y": [None, 8, 2, 9, None]})
    cells, tree, points = charts = [draw(data, id="id", missing="skip", k=2) for draw in OF_A_TABLE]
    for chart in charts:
        assert "Left out 1 row with no distances: e" in drawn_text(chart)
        assert "the 3 rows that can all be compared" in notes(chart)
        assert "(missing)" not in drawn_text(chart)
    assert sorted(cells.data.filter(pl.col("dist").is_null()).select("left", "right").rows()) == [
        ("a", "b"),
        ("b", "a"),
    ]
    assert "a and 1 more" in drawn_text(tree)
    assert points.data.select("label", "color").rows() == [("a", "1"), ("b", "2"), ("c", "1"), ("d", "2")]
    assert np.isfinite(points.data.select("x", "y").to_numpy()).all()


@pytest.mark.parametrize("draw", OF_A_TABLE)
@pytest.mark.parametrize("rows", [np.ones((3, 2)), np.eye(2)], ids=["identical", "two"])
def test_tables_with_no_shape(draw, rows):
    chart = draw(rows)
    assert np.isfinite(chart.data.select(pl.selectors.float()).to_numpy()).all()
    assert {"0", "1"} <= set(drawn_text(chart))


def test_text_stays_text():
    names = ["a.b[0]", 'say "hi"\\', "Zoë's <b>", "constructor", "datum.x + 1", "007", "007"]
    title, number = 'kind "a".b\\', "size [m.²]"
    data = pl.DataFrame({"name.first": names, title: names[::-1], number: np.arange(7), "y": np.arange(7) ** 2 % 7})
    for draw, times in ((plot.heatmap, 2), (plot.dendrogram, 1), (plot.map, 1)):
        text = drawn_text(draw(data, label="name.first", color=title))
        assert title in text
        assert [text.count(name) for name in names] == [times * names.count(name) + 1 for name in names]
    text = drawn_text(plot.explain(data, label="name.first", measure="gower", pairs=[(1, 5)]))
    assert {title, number, '007 vs say "hi"\\'} <= set(text)
    assert any(line.startswith('say "hi"\\ and 007: distance') for line in text)
    assert "a b" in drawn_text(plot.map(pl.DataFrame({"id": ["a\x00\nb", "c"], "x": [1, 2]}), id="id"))


def test_colors():
    def colors(values):
        chart = plot.map(WINE[: len(values)], color=values)
        return chart.data["color"].to_list(), notes(chart)

    assert colors(["b", None, " ", "a", "a "])[0] == ["b", "(missing)", "(missing)", "a", "a"]
    assert colors(["AA", "Aa", "aa", None, "(missing)"])[0] == ["AA", "Aa", "aa", "(missing) (2)", "(missing)"]
    ranges, _ = colors([*np.linspace(0, 6000, 60), np.nan])
    assert (ranges[0], ranges[-2], ranges[-1]) == ("0 to 1,000", "5,000 to 6,000", "(missing)")
    many, note = colors([*map(str, range(30)), "9"])
    assert many.count("(other)") == 12 and many[-1] == "9"
    assert "the 18 commonest of 30 groups" in note


def test_explain_shows_the_terms_largest_first():
    left = pl.DataFrame({"name": ["x"], "age": [20], "height": [170.123456789], "gap": [1]})
    right = pl.DataFrame({"name": ["y"], "age": [23], "height": [174.123456789], "gap": [None]})
    chart = plot.explain(left, right, label="name", pairs=[(0, 0), (0, None)], measure="manhattan", missing="skip")
    assert chart.data.select("attribute", "values", "term").rows() == [
        ("height", "170.12 vs 174.12", approx(6)),
        ("age", "20 vs 23", approx(4.5)),
        ("gap", "1 vs (missing): not compared", None),
    ]
    assert {"x and y: distance 10.5", "gap", "Left out 1 pair with a NULL id"} <= set(drawn_text(chart))


def test_explain_summarises_many_pairs_and_attributes():
    pairs = proxsql.knn_join(WINE, k=1)
    chart = plot.explain(WINE, pairs=pairs)
    sums = chart.data.group_by("pair", maintain_order=True).agg(pl.col("term").sum())
    assert sums["term"].to_numpy() == approx(pairs["dist"][:8].to_numpy() ** 2)
    expected = {"Only the first 8 of 178 pairs are shown", "(2 others)", "part of the squared distance"}
    assert expected <= set(drawn_text(chart))


@pytest.mark.parametrize(
    ("draw", "options", "message"),
    [
        (plot.heatmap, {"label": "cod"}, "unknown column 'cod'; did you mean 'code'"),
        (plot.heatmap, {"label": ["code"]}, "give the name of one column"),
        (plot.heatmap, {"colour": "code"}, "unknown option 'colour'"),
        (plot.heatmap, {"partition_by": "code"}, "filter to one partition"),
        (plot.map, {"color": "code", "k": 2}, "not both"),
        (plot.map, {"color": [1, 2]}, "2 labels for 4 rows"),
        (plot.map, {"k": 5}, "only 4 rows"),
        (plot.map, {"on": "amount", "measure": "dot"}, "can be negative"),
        (plot.map, {"measure": proxsql.Gower(min_compared=2), "on": "code"}, "min_compared|two rows with a distance"),
        (plot.dendrogram, {"method": "ward"}, "'ward' needs Euclidean"),
        (plot.dendrogram, {"leaves": 1000}, "limit is 250"),
        (plot.explain, {"pairs": []}, "no pair of ids"),
        (plot.explain, {"pairs": [(1, 9)]}, "right_id 9"),
    ],
)
def test_bad_arguments_are_named(draw, options, message):
    with pytest.raises(proxsql.ProxsqlError, match=f"plot.{draw.__name__}: .*({message})"):
        draw(MIXED, **{"id": "id", "measure": "gower", **options})


@pytest.mark.parametrize("draw", OF_A_TABLE)
@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_rows(draw, rows):
    with pytest.raises(proxsql.ProxsqlError, match="needs two rows with a distance"):
        draw(WINE[:rows])


def test_without_altair_the_error_names_the_extra():
    program = "import sys; sys.modules['altair'] = None; import proxsql; print('imported'); proxsql.plot"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "imported\n"
    assert "ImportError" in done.stderr and '".[plot]"' in done.stderr


def test_distances_are_those_to_the_kth_neighbour_in_rising_order():
    chart = plot.distances(WINE, k=3)
    assert chart.data["dist"].to_numpy() == approx(np.sort(np.sort(cdist(WINE, WINE))[:, 3]))
    assert chart.data["share"][-1] == 1 and "share of rows" in drawn_text(chart)
    between = plot.distances(WINE[:10], WINE[10:]).data["dist"].to_numpy()
    assert between == approx(np.sort(cdist(WINE[:10], WINE[10:]).min(axis=1)))


def test_distances_keep_the_far_rows_and_name_the_lonely():
    rows = np.vstack([blobs(9000), [[500, 0, 0], [0, 900, 0]]])
    chart = plot.distances(rows)
    assert len(chart.data) <= 2000 and chart.data["label"][-2:].to_list() == ["9000", "9001"]
    chart = plot.distances(MIXED, on="amount", partition_by="code", label="grade")
    assert chart.data["dist"].to_list() == [17, 17] and "2 rows with no neighbour: fair, good" in notes(chart)
    with pytest.raises(proxsql.ProxsqlError, match=r"plot\.distances: no row has 4 neighbours; lower k"):
        plot.distances(MIXED, on="amount", k=4)


@pytest.mark.parametrize("draw", [*OF_A_TABLE, plot.distances])
def test_charts_follow_the_rules_on_ids(draw):
    shops = MIXED.select(["amount"]).to_pandas().set_axis(["ann", "bo", "cy", "di"]).rename_axis("owner")
    assert draw(shops).to_dict() == draw(shops.reset_index(), id="owner").to_dict()
    with pytest.raises(proxsql.ProxsqlError, match="'shop_id' is named like a key"):
        draw(shops.assign(shop_id=range(4)))


def test_a_color_series_is_aligned_by_index_and_read_as_labels():
    shops = MIXED.to_pandas()
    color = shops["code"].replace({"C": "a "})
    drawn = plot.map(shops.sort_values("amount"), on="amount", color=color).data
    assert dict(drawn.select("label", "color").rows()) == {"4": "A", "3": "A", "2": "B", "1": "A"}
    with pytest.raises(proxsql.ProxsqlError, match="got a whole DataFrame"):
        plot.map(shops, on="amount", color=proxsql.lof(shops, on="amount", k=1))


def test_a_row_with_few_values_does_not_shape_a_map():
    rows = WINE[:30, :5]
    with_thin = plot.map(np.vstack([rows, [0, *[np.nan] * 4]]), missing="skip")
    assert with_thin.data["x"][:30].to_numpy() == approx(plot.map(rows).data["x"].to_numpy())


def test_groups_that_cannot_be_compared_are_drawn_apart():
    rows = np.array([[0, 0, 0, np.nan, np.nan], [0, 1, 1, np.nan, np.nan]])
    rows = np.vstack([rows, rows[:, ::-1]])
    chart = plot.dendrogram(rows, missing="skip", k=2)
    assert "last 2 branches have too little in common" in notes(chart) and chart.data["to_dist"].is_finite().all()
    with pytest.raises(proxsql.ProxsqlError, match="fall into 2 groups"):
        plot.heatmap(rows, missing="skip", k=1)


def test_periods_are_drawn_as_they_print():
    rows = pd.DataFrame({"x": [1, 2, 4], "y": [1, 5, 2], "month": pd.period_range("2020-01", periods=3, freq="M")})
    drawn = plot.map(rows, label="month", color="month").data
    assert drawn["label"].to_list() == drawn["color"].to_list() == ["2020-01", "2020-02", "2020-03"]
