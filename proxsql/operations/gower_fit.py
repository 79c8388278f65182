"""Fitting a Gower model on a table."""

from collections.abc import Iterator

import pyarrow as pa

from proxsql.encodings.gower.encoding import Mixed
from proxsql.encodings.gower.model import Model
from proxsql.errors import ProxsqlError
from proxsql.operations.operation import Batch, Operation
from proxsql.operations.problem import Problem


def fitted_on(problem: Problem) -> Model:
    if not len(problem.left):
        raise ProxsqlError("the table has no rows to fit on")
    assert isinstance(problem.encoding, Mixed)
    return problem.encoding.model


def _gower_fit(problem: Problem) -> Iterator[Batch]:
    yield [pa.array([fitted_on(problem).to_json()])]


GOWER_FIT = Operation("gower_fit", _gower_fit, {"model": pa.string()})
