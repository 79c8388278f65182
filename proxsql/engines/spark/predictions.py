"""knn_classify, knn_regress and knn_outliers: each row's list of neighbours, then the step that one machine takes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, FloatType, StringType, StructField

from proxsql.columns.arrow import whole
from proxsql.columns.labels import NO_LABEL, codes
from proxsql.engines.spark.approximate import nearest_lists
from proxsql.engines.spark.lists import answered, without_own
from proxsql.engines.spark.plans import Planner
from proxsql.engines.spark.sides import Side
from proxsql.operations.checks import require_rows
from proxsql.operations.classify import read_classes, read_values
from proxsql.operations.operation import NULL
from proxsql.operations.outliers import furthest
from proxsql.operations.votes import Lists, means, require_vote, tally

NUMBER = StructField("number", DoubleType())


def _with_value(side: Side) -> DataFrame:
    known = side.frame.where(F.col("value").isNotNull())
    return known.where(~F.isnan("value")) if isinstance(side.type_of("value"), FloatType | DoubleType) else known


def _voters(planner: Planner, sides: Sequence[Side], voting: Side, k: int, vote: str, what: str) -> DataFrame:
    require_vote(planner.terms.encoding.options.measure, vote)
    if sides[0].count:
        require_rows(k, voting.count, what)
    if len(sides) == 2:
        return nearest_lists(planner, [sides[0], voting], k)
    if voting.count == sides[0].count:
        return nearest_lists(planner, sides, k)
    return without_own(nearest_lists(planner, [sides[0], voting], k + 1), k)


def classify(planner: Planner, sides: Sequence[Side], k: int, vote: str) -> DataFrame:
    right = sides[-1]
    labelled = _with_value(right)
    read_classes(whole(right.sample["value"]))  # a column of fractions would have a label for every row
    counted = labelled.groupBy("value").count().toArrow()
    spellings, counts = whole(counted["value"]), counted["count"].to_numpy()
    classes, shown = _classes(spellings, counts)
    if isinstance(right.type_of("value"), StringType):
        labelled = labelled.where(~F.col("value").isin(spellings.filter(classes == NO_LABEL).to_pylist()))
    voting = right.with_rows(labelled, int(counts[classes != NO_LABEL].sum()))

    def answer(batch: pa.RecordBatch, lists: Lists, entries: Mapping[str, pa.Array]) -> list[pa.Array | np.ndarray]:
        votes = tally(lists, classes[_places(entries["value"], spellings)], vote)
        return [shown.take(pa.array(votes.winners, mask=votes.winners == NULL)), votes.winning_shares]

    lists = _voters(planner, sides, voting, k, vote, "labelled rows")
    return answered(lists, answer, [StructField("label", right.type_of("value")), NUMBER])


def _classes(spellings: pa.Array, counts: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Each distinct spelling's class, and each class's commonest spelling."""
    classes = read_classes(spellings).codes
    most = np.zeros(len(classes) + 1, np.int64)
    np.maximum.at(most, classes, counts)
    commonest = np.flatnonzero((counts == most[classes]) & (classes != NO_LABEL))
    chosen = commonest[read_classes(spellings.take(commonest)).shown_by]  # which settles ties as one machine does
    return classes, spellings.take(chosen[np.argsort(classes[chosen])])


def _places(values: pa.Array, among: pa.Array) -> np.ndarray:
    (known, asked), count = codes([among, values], "labels")
    places = np.zeros(count + 1, np.int64)
    places[known] = np.arange(len(known))
    return places[asked]


def regress(planner: Planner, sides: Sequence[Side], k: int, vote: str) -> DataFrame:
    right = sides[-1]
    known = _with_value(right)
    read_values(whole(known.select("value").limit(1).toArrow()["value"]))
    count, *ends = known.agg(F.count("*"), F.min("value"), F.max("value")).toArrow().columns
    for end in ends:
        read_values(whole(end))
    lists = _voters(planner, sides, right.with_rows(known, count[0].as_py()), k, vote, "rows with a value")
    return answered(lists, lambda _, found, entries: [means(found, read_values(entries["value"]), vote)], [NUMBER])


def outliers(planner: Planner, sides: Sequence[Side], k: int) -> DataFrame:
    if sides[0].count:
        require_rows(k, sides[-1].count)
    return answered(nearest_lists(planner, sides, k), lambda _, found, entries: [furthest(found)], [NUMBER])
