"""An exact kNN self-join on Spark, against Spark's own cross join and against proxsql on one machine.

Every side reads the same Parquet file, uses the same cores, and is timed after a small run that warms it up.
The cross join is given fewer rows, as it would take hours on all of them.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Window
from pyspark.sql import functions as F

import proxsql
import proxsql.spark

K = 10


def write(folder, rows, width):
    values = np.random.default_rng(0).standard_normal(rows * width, np.float32)
    path = str(Path(folder) / f"{rows}.parquet")
    table = pa.table({"id": np.arange(rows), "v": pa.FixedSizeListArray.from_arrays(values, width)})
    pq.write_table(table, path, row_group_size=20_000, use_dictionary=False)
    return path


def checksum(result):
    """Needs every row and its rank, without bringing them to the driver."""
    return result.agg(F.sum(F.col("right_id") * F.col("rank"))).first()[0]


def cross_join(spark, path, distance):
    left = spark.read.parquet(path).toDF("left_id", "a").repartition(spark.sparkContext.defaultParallelism)
    right = spark.read.parquet(path).toDF("right_id", "b")
    pairs = left.crossJoin(F.broadcast(right)).where("left_id <> right_id")
    pairs = pairs.select("left_id", "right_id", F.expr(distance).alias("dist"))
    rank = F.row_number().over(Window.partitionBy("left_id").orderBy("dist", "right_id"))
    return checksum(pairs.withColumn("rank", rank).where(F.col("rank") <= K))


def on_spark(spark, path):
    return checksum(proxsql.knn_join(spark.read.parquet(path), k=K, id="id"))


def on_one_machine(cores, path):
    result = proxsql.knn_join(pq.read_table(path), k=K, id="id", threads=cores, progress=False)
    return int(result["right_id"].to_numpy() @ result["rank"].to_numpy())


def timed(label, join, warm_up, path):
    join(warm_up)
    started = time.perf_counter()
    answer = join(path)
    seconds = time.perf_counter() - started
    print(f"  {label:<34}{seconds:8.1f} s   checksum {answer}", flush=True)
    return seconds, answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--cross-rows", type=int, default=20_000)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--cores", type=int, default=2)
    given = parser.parse_args()
    spark = proxsql.spark.session(f"local[{given.cores}]", {"spark.ui.showConsoleProgress": "false"})
    spark.sparkContext.setLogLevel("ERROR")
    # Spark's quickest spelling of the distance; before it had one, a fold over the arrays.
    distance = "vector_l2_distance(a, b)"
    if not spark.catalog.functionExists("vector_l2_distance"):
        distance = "sqrt(aggregate(zip_with(a, b, (x, y) -> (x - y) * (x - y)), 0D, (total, term) -> total + term))"

    with tempfile.TemporaryDirectory() as folder:
        tiny, small, some, every = (write(folder, n, given.width) for n in (1000, 5000, given.cross_rows, given.rows))
        print(f"{given.cross_rows:,} × {given.width}, k={K}, {given.cores} cores; Spark's distance is {distance}")
        theirs, _ = timed("cross join and window", partial(cross_join, spark, distance=distance), tiny, some)
        ours, _ = timed("proxsql on Spark", partial(on_spark, spark), small, some)
        print(f"proxsql on Spark is {theirs / ours:.1f}× as fast as the cross join")

        print(f"{given.rows:,} × {given.width}, k={K}, {given.cores} cores")
        alone, expected = timed("proxsql on one machine", partial(on_one_machine, given.cores), small, every)
        ours, found = timed("proxsql on Spark", partial(on_spark, spark), small, every)
        assert found == expected
        print(f"proxsql on Spark takes {ours / alone:.2f}× the time of one machine")
    spark.stop()


if __name__ == "__main__":
    main()
