# marimo shows a cell's last expression and a SQL cell's variable, and stores SQL as f-strings.
# ruff: noqa: B018, F541, F841

import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium")


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # A tour of the attribute types

    How far apart two rows are depends on what their columns hold. This notebook takes each type of attribute in
    turn, in SQL and in Polars, with the worked examples of Han, Kamber and Pei, *Data Mining: Concepts and
    Techniques*, chapter 2.

    `proxsql.connect()` gives a plain DuckDB connection, and every SQL cell here uses it as its engine.
    """)


@app.cell
def _():
    import marimo as mo
    import polars as pl

    import proxsql
    import proxsql.polars as px

    con = proxsql.connect()
    return con, mo, pl, proxsql, px


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Numeric

    Manhattan, Euclidean and supremum distance are the Minkowski distance with p = 1, 2 and ∞.
    """)


@app.cell
def _(pl):
    points = pl.DataFrame({"a": [[1, 2, 3], [22, 1, 42, 10], [1, 2]], "b": [[4, 5, 6], [20, 0, 36, 8], [3, 5]]})
    return (points,)


@app.cell
def _(con, mo, points):
    numeric_sql = mo.sql(
        f"""
        SELECT a, b,
            manhattan_dist(a, b) AS manhattan,
            euclidean_dist(a, b) AS euclidean,
            minkowski_dist(a, b, 3) AS minkowski,
            supremum_dist(a, b) AS supremum
        FROM points
        """,
        engine=con,
    )


@app.cell
def _(points, px):
    numeric_polars = points.with_columns(
        manhattan=px.manhattan_dist("a", "b"),
        euclidean=px.euclidean_dist("a", "b"),
        minkowski=px.minkowski_dist("a", "b", p=3),
        supremum=px.supremum_dist("a", "b"),
    )
    numeric_polars


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Nominal

    Labels match or they do not, so the distance is the share of attributes that differ. The next four objects come
    back in the ordinal and mixed sections. On `code` alone, only objects 1 and 4 agree.
    """)


@app.cell
def _(pl):
    objects = pl.DataFrame(
        {
            "id": [1, 2, 3, 4],
            "code": ["A", "B", "C", "A"],
            "grade": ["excellent", "fair", "good", "excellent"],
            "amount": [45, 22, 64, 28],
        }
    )
    objects
    return (objects,)


@app.cell
def _(con, mo, objects):
    nominal_sql = mo.sql(
        f"""
        SELECT a.id AS left_id, b.id AS right_id, nominal_dist([a.code], [b.code]) AS dist
        FROM objects a JOIN objects b ON a.id < b.id
        ORDER BY ALL
        """,
        engine=con,
    )


@app.cell
def _(objects, proxsql):
    nominal_polars = proxsql.pairwise(objects, id="id", on="code", measure="nominal")
    nominal_polars


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Binary

    Two patients are not alike merely because both lack a symptom. The asymmetric distance leaves shared absences
    out, and the symmetric one counts them as matches. Y and P both mean present.
    """)


@app.cell
def _(pl):
    patients = pl.DataFrame(
        {"name": ["Jack", "Jim", "Mary"], "signs": [list("YNPNNN"), list("YYNNNN"), list("YNPNPN")]}
    )
    return (patients,)


@app.cell
def _(con, mo, patients):
    binary_sql = mo.sql(
        f"""
        SELECT a.name, b.name AS name_right,
            asymmetric_binary_dist(a.signs, b.signs) AS without_absences,
            symmetric_binary_dist(a.signs, b.signs) AS with_absences
        FROM patients a JOIN patients b ON a.name < b.name
        ORDER BY ALL
        """,
        engine=con,
    )


@app.cell
def _(patients, pl, px):
    binary_polars = (
        patients.join_where(patients, pl.col("name") < pl.col("name_right"))
        .select(
            "name",
            "name_right",
            without_absences=px.asymmetric_binary_dist("signs", "signs_right"),
            with_absences=px.symmetric_binary_dist("signs", "signs_right"),
        )
        .sort("name", "name_right")
    )
    binary_polars


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Ordinal

    Levels have an order but no size. Their ranks are spread evenly from 0 to 1, and then compared as numbers.
    """)


@app.cell
def _(con, mo, objects):
    ordinal_sql = mo.sql(
        f"""
        SELECT id, grade, ordinal_z(grade, ['fair', 'good', 'excellent']) AS z FROM objects
        """,
        engine=con,
    )


@app.cell
def _(objects, px):
    ordinal_polars = objects.select("id", "grade", z=px.ordinal_z("grade", ["fair", "good", "excellent"]))
    ordinal_polars


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Mixed

    Gower's distance scores each attribute from 0 to 1 by its own type, and takes the mean. Text is inferred to be
    nominal and numbers numeric, so only the order of the grades needs declaring.

    A table macro takes its table's name in quotes, where marimo does not look for dependencies. The `WITH` line
    names `objects` outside quotes, so that this cell runs again when `objects` changes.
    """)


@app.cell
def _(con, mo, objects):
    mixed_sql = mo.sql(
        f"""
        WITH items AS (FROM objects)
        FROM pairwise('items', id, struct_pack(code, grade, amount), measure := 'gower',
                      spec := {{ordinal: {{grade: ['fair', 'good', 'excellent']}}}})
        ORDER BY ALL
        """,
        engine=con,
    )


@app.cell
def _(objects, proxsql):
    gower = proxsql.Gower(ordinal={"grade": ["fair", "good", "excellent"]})
    mixed_polars = proxsql.pairwise(objects, id="id", measure=gower)
    mixed_polars
    return (gower,)


@app.cell
def _(gower, mo, objects, proxsql):
    mo.hstack(
        [
            proxsql.plot.heatmap(objects, id="id", measure=gower),
            proxsql.plot.explain(objects, id="id", measure=gower, pairs=[(1, 2), (1, 4)]),
        ]
    )


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Documents

    A document is a vector of word counts, most of them 0. Cosine similarity compares the vectors' directions, so
    length does not matter.
    """)


@app.cell
def _(pl):
    texts = pl.DataFrame({"a": ["Bitcoin Bitcoin Bitcoin Money"], "b": ["Money Money Bitcoin Bitcoin"]})
    return (texts,)


@app.cell
def _(con, mo, texts):
    cosine_sql = mo.sql(
        f"""
        SELECT a, b, cosine_sim(term_counts(a), term_counts(b)) AS similarity FROM texts
        """,
        engine=con,
    )


@app.cell
def _(px, texts):
    cosine_polars = texts.with_columns(similarity=px.cosine_sim(px.term_counts("a"), px.term_counts("b")))
    cosine_polars


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Is it a metric?

    A metric is non-negative, symmetric, zero only between equal objects, and obeys the triangle inequality. Cosine
    distance is not one: going from east to north by way of north-east is shorter than going straight.
    """)


@app.cell
def _(pl, proxsql):
    directions = pl.DataFrame({"name": ["east", "north-east", "north"], "x": [1, 1, 0], "y": [0, 1, 1]})
    axioms = proxsql.check_metric(directions, id="name", measure="cosine")
    axioms


if __name__ == "__main__":
    app.run()
