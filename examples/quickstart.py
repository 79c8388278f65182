"""The most alike handwritten digits, by a DuckDB self-join and by a Polars chain.

The data is scikit-learn's copy of the UCI optical digits (Alpaydin and Kaynak): 1,797 images of 8 × 8 pixels.
"""

import polars as pl
from polars.testing import assert_frame_equal
from sklearn.datasets import load_digits

import proxsql
import proxsql.polars as px

pixels, labels = load_digits(return_X_y=True)
digits = pl.DataFrame({"digit": labels, "v": pixels}).with_row_index("id")

con = proxsql.connect()
con.execute("CREATE TABLE images AS FROM digits")
in_duckdb = con.sql("""
    SELECT a.id, b.id AS id_b, a.digit, b.digit AS digit_b, cosine_sim(a.v, b.v) AS sim
    FROM images a, images b
    WHERE a.id < b.id
    ORDER BY sim DESC, a.id, b.id
    LIMIT 5
""").pl()
print(f"The most similar pairs in DuckDB ({proxsql.backend(con)} path):", in_duckdb, sep="\n")

# knn_join finds the candidates without building every pair.
in_polars = (
    proxsql.knn_join(digits.lazy(), on="v", k=5, measure="cosine")
    .filter(pl.col("left_id") < pl.col("right_id"))
    .join(digits.lazy(), left_on="left_id", right_on="id")
    .join(digits.lazy(), left_on="right_id", right_on="id", suffix="_b")
    .select(
        pl.col("left_id").alias("id"),
        pl.col("right_id").alias("id_b"),
        "digit",
        "digit_b",
        sim=px.cosine_sim("v", "v_b"),
    )
    .sort("sim", "id", "id_b", descending=[True, False, False])
    .head(5)
    .collect()
)
print("The same from Polars:", in_polars, sep="\n")
assert_frame_equal(in_duckdb, in_polars, check_exact=True)
