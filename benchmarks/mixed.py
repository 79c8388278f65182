"""Gower's distance."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import faiss
import gower_exp
import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.spatial.distance import squareform

import proxsql
from benchmarks import data
from benchmarks.harness import Case, Converted, Sampled, Seconds

_DAISY = """
x <- read.csv(commandArgs(TRUE)[1], na.strings = "", stringsAsFactors = TRUE)
x[] <- lapply(x, function(column) if (is.logical(column)) factor(column) else column)
cat(system.time(d <- cluster::daisy(x, metric = "gower"))[["elapsed"]], d[1:1000])
"""


def _for_faiss(table):
    """FAISS wants numbers from 0 to 1, and labels as negative integers."""
    columns = []
    for column in table.columns:
        if column.type in (pa.string(), pa.bool_()):
            columns.append(-1 - column.combine_chunks().dictionary_encode().indices.to_numpy(zero_copy_only=False))
        else:
            values = column.to_numpy()
            columns.append((values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values)))
    return np.column_stack(columns).astype(np.float32)


def _daisy(table):
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(table, path := Path(folder) / "rows.csv")
        printed = subprocess.run(["Rscript", "-e", _DAISY, path], check=True, capture_output=True, text=True).stdout
    seconds, *distances = map(float, printed.replace("NA", "nan").split())
    (timed := Seconds(seconds)).answer = distances
    return timed


def gower():
    for width in (5, 20, 100):
        for gaps in (0, 0.1):
            detail = f"{width} columns, {'10% missing' if gaps else 'complete'}"
            table = data.mixed(20_000, width, gaps)
            index = faiss.IndexFlat(width, faiss.METRIC_GOWER)
            index.add(rows := _for_faiss(table))
            peer = Converted(
                Sampled(partial(index.search, rows[:500], 11), 500 / len(rows)), lambda found: found[0][:, 1:]
            )
            ours = partial(
                proxsql.knn_join, table, k=10, measure="gower", min_compared=1
            )  # as FAISS has no rule on gaps
            yield Case("Gower kNN self-join", detail, ours, {"FAISS Gower": peer}, 15)

            table, some = table[:5000], 1500
            peers, share = {}, (some / 5000) ** 2
            if not gaps:  # it does not leave them out
                square = Sampled(partial(gower_exp.gower_matrix, _for_gower_exp(table[:some])), share)
                peers["gower-exp"] = Converted(square, partial(squareform, checks=False))
            if shutil.which("Rscript"):
                peers["R daisy"] = Sampled(partial(_daisy, table[:some]), share)
            matrix = partial(proxsql.matrix, measure="gower", condensed=True, threads=1)
            if peers:
                yield Case(
                    "Gower condensed matrix",
                    detail,
                    partial(matrix, table),
                    peers,
                    50,
                    answer=partial(matrix, table[:some]),
                )


def _for_gower_exp(table):
    frame = table.to_pandas()
    return frame.astype({field.name: object for field in table.schema if field.type in (pa.string(), pa.bool_())})
