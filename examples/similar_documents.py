# marimo shows a cell's last expression and a SQL cell's variable, and stores SQL as f-strings.
# ruff: noqa: B018, F541, F841

import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium")


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # Similar documents

    Which pages of Python's language reference are about the same thing? The pages are those that `help()` shows.
    They ship with the standard library, © the Python Software Foundation, under the PSF licence.
    """)


@app.cell
def _():
    from pydoc_data.topics import topics

    import marimo as mo
    import polars as pl

    import proxsql
    import proxsql.polars as px

    con = proxsql.connect()
    return con, mo, pl, proxsql, px, topics


@app.cell
def _(pl, topics):
    pages = pl.DataFrame({"topic": list(topics), "body": list(topics.values())})
    pages
    return (pages,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Weigh the words

    `term_counts` turns each page into a sparse vector. `tf_idf` then lowers the weight of words that most pages
    use.
    """)


@app.cell
def _(pages, px):
    vectors = pages.select("topic", words=px.tf_idf(px.term_counts("body")))
    return (vectors,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Pages like this one
    """)


@app.cell
def _(mo, topics):
    chosen = mo.ui.dropdown(sorted(topics), value="for", label="Topic", allow_select_none=False)
    chosen
    return (chosen,)


@app.cell
def _(proxsql, vectors):
    neighbours = proxsql.knn_join(vectors, id="topic", k=5, measure="cosine")
    return (neighbours,)


@app.cell
def _(chosen, neighbours):
    similar = neighbours.filter(left_id=chosen.value)
    similar


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Near-duplicates, in SQL

    Some topics share most of their text. A radius join finds every pair within a distance, here a cosine similarity
    of at least 0.8.
    """)


@app.cell
def _(con, mo, pages):
    near_duplicates = mo.sql(
        f"""
        WITH documents AS (FROM pages),
            weighted AS (FROM tf_idf('documents', topic, term_counts(body)))
        SELECT left_id, right_id, 1 - dist AS similarity
        FROM radius_join('weighted', id, tf_idf, radius := 0.2, measure := 'cosine')
        ORDER BY similarity DESC
        """,
        engine=con,
    )


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## The whole collection

    On the map, loops gather in one corner and number literals in another. Two axes hold little of the variation
    among thousands of words, so trust the tree for the detail.
    """)


@app.cell
def _(proxsql, vectors):
    proxsql.plot.map(vectors, id="topic", measure="cosine")


@app.cell
def _(proxsql, vectors):
    proxsql.plot.dendrogram(vectors, id="topic", measure="cosine", method="complete", k=12, leaves=len(vectors))


if __name__ == "__main__":
    app.run()
