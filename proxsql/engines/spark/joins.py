"""A table function on Spark DataFrames: checking and fitting, then the job that gives its result."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from proxsql.encodings.registry import fit
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.results import Kept, kept_columns
from proxsql.engines.spark import predictions
from proxsql.engines.spark.approximate import nearest_lists
from proxsql.engines.spark.fitting import OnCluster
from proxsql.engines.spark.lists import as_pairs
from proxsql.engines.spark.lof import lof
from proxsql.engines.spark.plans import Planner
from proxsql.engines.spark.search import JOINS, Terms
from proxsql.engines.spark.sessions import cores_of
from proxsql.engines.spark.sides import Side, open_call
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Operation

_PREDICTIONS: dict[str, Any] = {
    "knn_classify": predictions.classify,
    "knn_regress": predictions.regress,
    "knn_outliers": predictions.outliers,
    "lof": lof,
}


def run(
    operation: Operation, data: DataFrame, other: Any, keywords: Mapping[str, Any], given: Mapping[str, Any]
) -> DataFrame:
    """Ids are checked and scales fitted now; the search runs when the result is used."""
    if operation.name not in JOINS and operation.name not in _PREDICTIONS:
        names = ", ".join([*JOINS, *_PREDICTIONS])
        raise ProxsqlError(f"it does not run on Spark, where there are {names}; for one machine, pass data.toArrow()")
    if operation.label and given[operation.label] is None:
        raise ProxsqlError(f"{operation.label} is missing; name its column")
    sides, call = open_call(operation.name, data, other, keywords, given.get(operation.label or ""))
    arguments, kept = operation.read_arguments(given, call.options), kept_columns(operation, call)
    sides = [side.counted() for side in sides]
    planner = _planner(operation, call, sides)
    if operation.name in JOINS:
        found = _join(planner, operation.name, sides, arguments)
    else:
        found = _PREDICTIONS[operation.name](planner, sides, **arguments).toDF(*operation.columns)
    return _with_kept(found, kept, call, sides)


def _with_kept(found: DataFrame, kept: Kept, call: Call, sides: Sequence[Side]) -> DataFrame:
    """Kept columns are joined on by id, and get their own names last, so that Spark never parses one."""
    joins: dict[tuple[str, int], dict[int, str]] = {}
    for at, (id, side, name) in enumerate(kept.values()):
        joins.setdefault((id, side), {})[call.inputs[side].keep.index(name)] = f"kept{at}"
    columns = [*map(F.col, found.columns), *(F.col(f"kept{at}").alias(name) for at, name in enumerate(kept))]
    for (id, side), names in joins.items():
        found = found.join(sides[side].kept(names, id), id, "left")
    return found.select(*columns)


def _planner(operation: Operation, call: Call, sides: Sequence[Side]) -> Planner:
    spark, options = sides[0].frame.sparkSession, call.options
    fitted_on = sides[-1:] if operation.fits_on_other and sides[-1].count else sides
    threads = int(call.keywords.get("threads") or spark.conf.get("spark.task.cpus", "1") or 1)
    terms = Terms(operation.name, fit(options, [OnCluster(side, options) for side in fitted_on]), call.rules, threads)
    trial = terms.problem([side.reader for side in sides], [side.sample for side in sides])
    _ = trial.comparison, trial.groups  # wrong types and widths then raise here, and not from an executor
    return Planner(terms, max(side.sample.nbytes // max(len(side.sample), 1) for side in sides), cores_of(spark))


def _join(planner: Planner, name: str, sides: Sequence[Side], arguments: Mapping[str, Any]) -> DataFrame:
    if name != "knn_join" or planner.has_all_of_other(sides, arguments["k"]):
        return planner.pairs(name, sides, arguments)
    return as_pairs(nearest_lists(planner, sides, **arguments))
