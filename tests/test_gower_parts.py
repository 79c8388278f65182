"""Gower's text, set and place attributes, balanced weights, and a fit that is made from batches."""

import itertools
import json
import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from engines import ERRORS, assert_close, run, scalar
from pytest import approx
from rapidfuzz import fuzz
from sklearn.metrics.pairwise import haversine_distances

import proxsql
from proxsql import Gower
from proxsql.encodings.gower import balance
from proxsql.encodings.gower.encoding import Mixed
from proxsql.encodings.options import read_options
from proxsql.runtime.workers import Workers

KINDS = {"text": ["name"], "sets": ["tags"], "places": {"home": ["lon", "lat"]}, "asymmetric": ["pet"]}
KINDS |= {"ordinal": {"size": ["s", "m", "l"]}}
ATTRIBUTES = ["name", "tags", "home", "age", "city", "pet", "size"]


def people(count, seed=0, gaps=0.15):
    rng = np.random.default_rng(seed)
    words = ["Ann", "anne", "Bo", "bob", "LEE", "li", "Marta", "martha"]
    columns = {
        "name": [" ".join(rng.choice(words, rng.integers(0, 4))) for _ in range(count)],
        "tags": [rng.choice(list("abcde"), rng.integers(0, 4)).tolist() for _ in range(count)],
        "lon": (rng.uniform(170, 190, count) + 180) % 360 - 180,
        "lat": rng.uniform(-50, -30, count),
        "age": rng.integers(18, 80, count),
        "city": rng.choice(["Oslo", "oslo ", "Rome", "Lima"], count),
        "pet": rng.random(count) < 0.3,
        "size": rng.choice(list("sml"), count),
    }
    return pa.table({"id": range(count)} | {k: pa.array(v, mask=rng.random(count) < gaps) for k, v in columns.items()})


def differences(table):
    """For each pair of rows, each attribute's difference; NaN if it is not compared."""

    def kilometres(a, b):
        return haversine_distances(np.radians([a, b]))[0, 1]

    rows = table.to_pylist()
    for row in rows:
        row["name"], row["home"] = row["name"] or None, (row["lat"], row["lon"])
        row["home"] = None if None in row["home"] else row["home"]
    extent = haversine_distances(np.radians([row["home"] for row in rows if row["home"]])).max()
    span = np.ptp(table["age"].drop_null().to_numpy())
    rules = [
        lambda a, b: 1 - fuzz.token_sort_ratio(a.lower(), b.lower()) / 100,
        lambda a, b: len({*a} ^ {*b}) / max(len({*a, *b}), 1),
        lambda a, b: kilometres(a, b) / extent,
        lambda a, b: abs(a - b) / span,
        lambda a, b: a.strip().lower() != b.strip().lower(),
        lambda a, b: a != b if a or b else np.nan,
        lambda a, b: abs("sml".index(a) - "sml".index(b)) / 2,
    ]
    named = list(zip(ATTRIBUTES, rules, strict=True))
    pairs = itertools.combinations(rows, 2)
    return np.array([[np.nan if None in (a[n], b[n]) else rule(a[n], b[n]) for n, rule in named] for a, b in pairs])


PEOPLE = people(20)
ON = PEOPLE.column_names[1:]
DIFFERENCES = differences(PEOPLE)
PAIRS = list(itertools.combinations(range(len(PEOPLE)), 2))
WEIGHTS = np.array([3, 1, 2, 1, 1, 1, 1])
SPEC = Gower(**KINDS, weights={"name": 3, "home": 2})
TERMS = DIFFERENCES * WEIGHTS / (~np.isnan(DIFFERENCES) * WEIGHTS).sum(axis=1, keepdims=True)


def test_every_kind_follows_its_formula(frames):
    assert_close([row[2] for row in run(frames, "pairwise", PEOPLE, on=ON, measure=SPEC)], np.nansum(TERMS, axis=1))
    explained = run(frames, "explain", PEOPLE, on=ON, measure=SPEC, pairs=PAIRS)
    assert [row[2] for row in explained[:7]] == ATTRIBUTES
    np.testing.assert_allclose(np.array([row[5] for row in explained], float), TERMS.ravel(), atol=1e-9)


def test_a_stored_model_serves_the_scalars(engine):
    model = Gower.from_json(SPEC.fit(PEOPLE, id="id").to_json())
    a, b = (PEOPLE.take(list(side)).to_struct_array().combine_chunks() for side in zip(*PAIRS, strict=True))
    assert_close(scalar(engine, "gower_dist", a, b, third=model), np.nansum(TERMS, axis=1))
    assert_close(scalar(engine, "gower_sim", a, b, third=model), 1 - np.nansum(TERMS, axis=1))


def test_sql_declares_the_same_kinds(con):
    con.register("people", PEOPLE)
    spec = "{text: ['name'], sets: ['tags'], places: {home: ['lon', 'lat']}, exact: ['city'], weights: 'balanced'}"
    fitted = con.sql(f"FROM gower_fit('people', struct_pack(name, tags, lon, lat, city), spec := {spec})").fetchall()
    same = Gower(text=["name"], sets=["tags"], places={"home": ["lon", "lat"]}, exact=["city"], weights="balanced")
    assert fitted[0][0] == same.fit(PEOPLE, on=["name", "tags", "lon", "lat", "city"]).to_json()


@pytest.mark.parametrize(
    ("column", "spec", "expected"),
    [
        ([["a", "b"], ["b"], None], {"sets": ["x"]}, [0.5, None, None]),
        (["Lee, Ann", "ann lée", " - "], {"text": ["x"]}, [0, None, None]),
        ([1234.0, 1243.0, np.nan], {"text": ["x"]}, [0.25, None, None]),
        ([[0, 179], [0, -179], [0, 180]], {"places": {"at": "x"}}, [1, 0.5, 0.5]),
        ([[5, 5], [5, 5], [5, None]], {"places": {"at": "x"}}, [0, None, None]),
    ],
)
def test_one_column_alone(frames, column, spec, expected):
    rows = run(frames, "pairwise", pa.table({"id": [1, 2, 3], "x": column}), on=["x"], measure=Gower(**spec))
    assert_close([row[2] for row in rows], expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"lat": [95, 0], "lon": [0, 0]}, "95 is not a latitude"), ({"x": [0, 1], "y": [0, 1]}, "ambiguous")],
)
def test_bad_places(frames, columns, message):
    with pytest.raises(ERRORS, match=f"column 'at': .*{message}"):
        spec = Gower(places={"at": list(columns)})
        run(frames, "pairwise", pa.table({"id": [1, 2]} | columns), on=list(columns), measure=spec)


@pytest.mark.parametrize("reach", [1e-4, 1, 40, 180])
def test_a_places_extent_is_its_greatest_distance(reach):
    places = np.random.default_rng(1).uniform(-reach, reach, (300, 2)) * [0.5, 1] + [0, 100]
    model = Gower(places={"at": ["lat", "lon"]}).fit(pa.table(list(places.T), ["lat", "lon"]))
    greatest = haversine_distances(np.radians(places)).max() * 6371.0088
    assert json.loads(model.to_json())["columns"][0]["range"] == approx([0, greatest], rel=1e-2 if reach > 90 else 1e-6)


def test_a_place_with_no_value_survives_storing():
    spec, table = Gower(places={"at": ["lat", "lon"]}), pa.table({"lat": [0, 1], "lon": [2, 3], "x": [0, 1]})
    stored = Gower.from_json(spec.fit(table.set_column(0, "lat", pa.nulls(2))).to_json())
    assert stored.fit(table) == spec.fit(table)


def test_a_fit_refuses_sets_that_are_plain_text():
    with pytest.raises(proxsql.ProxsqlError, match=r"Gower\.fit: column 'x': .*split the text"):
        Gower(sets=["x"]).fit(pa.table({"x": ["a,b", "c"]}))


def test_explain_shows_values_as_people_read_them():
    table = pa.table({"wait": pa.array([0, 3 * 86_400], pa.duration("s")), "x": [np.nan, 1.0]})
    shown = proxsql.explain(table, pairs=[(1, 0)], measure="gower").to_pydict()
    assert (shown["left_value"], shown["right_value"]) == (["3 days, 0:00:00", "1"], ["0:00:00", None])


def weights_of(model):
    return [column["weight"] for column in json.loads(model.to_json())["columns"]]


def test_balanced_weights_are_one_over_the_mean_difference():
    model = Gower(**KINDS, weights="balanced").fit(PEOPLE, id="id")
    assert weights_of(model) == approx(1 / np.nanmean(DIFFERENCES, axis=0))
    assert model.fit(people(30, 1)) == Gower(**KINDS, weights="balanced").fit(people(30, 1), id="id")
    assert weights_of(Gower(weights="balanced").fit(pa.table({"same": [1, 1, 1], "x": [0, 0, 1]}))) == [1, 1.5]


@dataclass
class Split:
    batches: list
    name = ""

    @property
    def sample(self):
        return self.batches[0]

    def reduce(self, summarise):
        return reduce(operator.add, map(summarise, self.batches))


def test_a_fit_does_not_depend_on_the_order_or_the_batches(monkeypatch):
    rows = people(300).drop(["id"]).to_struct_array().combine_chunks()
    options = read_options({"measure": Gower(**KINDS, weights="balanced")})
    exact = Mixed.fit(options, [Split([rows])]).model
    monkeypatch.setattr(balance, "_STEPS", 128)  # as for a very large table
    monkeypatch.setattr(balance, "_SAMPLE", 64)
    shuffled = rows.take(np.random.default_rng(0).permutation(len(rows)))
    whole = Mixed.fit(options, [Split([rows])]).model
    assert whole == Mixed.fit(options, [Split([shuffled[:1], shuffled[1:40], shuffled[:0], shuffled[40:]])]).model
    assert weights_of(whole) == approx(weights_of(exact), rel=0.2)


def test_one_dict_is_encoded_as_its_table_would_be():
    table = people(60).drop(["id", "name", "tags", "lon"])
    rows = table.to_struct_array().combine_chunks()
    spec = Gower(asymmetric=["pet"], ordinal=KINDS["ordinal"])
    encoding = Mixed.fit(read_options({"measure": spec}), [Split([rows])])
    right = encoding.encode(rows, Workers())
    for position, row in enumerate(table.to_pylist()):
        np.testing.assert_array_equal(encoding.encode_one(row, right).values[0], right.values[position])
    with pytest.raises(proxsql.ProxsqlError, match="column 'size': unknown level 'xl'"):
        encoding.encode_one(row | {"size": "xl"}, right)
