"""A newcomer's first queries. The build runs them, so that the loops that every measure shares come compiled."""

import sys

import pyarrow as pa

from proxsql.api.tables import knn_join, radius_join
from proxsql.engines.duckdb.connection import connect


def scalars() -> None:
    with connect() as con:
        for kind in ("INTEGER", "BIGINT", "DECIMAL(2, 1)", "DECIMAL(11, 1)", "FLOAT", "DOUBLE"):
            con.execute(f"SELECT cosine_sim([1, 2]::{kind}[], [3, 4]::{kind}[])").fetchall()


def joins() -> None:
    rows = pa.table({"v": [[1, 0], [1, 1], [0, 5]], "x": [1.5, None, 3.0], "city": ["Oslo", "Oslo", "Rome"]})
    knn_join(rows, k=1, on="v", measure="cosine")
    knn_join(rows, k=1, on="v")
    knn_join(rows, k=1, on=["x", "city"], measure="gower")
    radius_join(rows, radius=1, on="x")


if __name__ == "__main__":
    {"scalars": scalars, "joins": joins}[sys.argv[1]]()
