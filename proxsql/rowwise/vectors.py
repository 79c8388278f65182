"""Comparing two columns of dense vectors row by row."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_list, ragged
from proxsql.columns.describe import describe, holds_numbers, is_numeric
from proxsql.columns.faults import Fault, fault_error, skips
from proxsql.columns.labels import as_coded_vectors
from proxsql.encodings.dense import readable
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Function, Measure
from proxsql.rowwise.loop import call_for, compare_rows


def _flat_matrices(array: pa.Array) -> pa.Array:
    """Square matrices as flat lists."""
    rows = ragged(array)
    if is_list(rows.values.type):
        lines = ragged(rows.values)
        if (np.diff(lines.offsets) != np.repeat(np.diff(rows.offsets), np.diff(rows.offsets))).any():
            raise ProxsqlError("the inverse covariance is not square")
        rows = rows._replace(offsets=lines.offsets[rows.offsets], values=lines.values)
    return rows.as_array()


def _check_options(arguments: Mapping[str, pa.Array], measure: Measure) -> None:
    for role, array in arguments.items():
        if role == "p" and not is_numeric(array.type):
            raise ProxsqlError(f"p must be a number, got {example(array)}")
        if role in ("w", "c") and not (holds_numbers(array) or pa.types.is_null(array.type)):
            name = measure.coefficients.name if role == "c" and measure.coefficients else "weights"
            raise ProxsqlError(f"the {name} must be a list of numbers, got {example(array)}")


def compare_dense(function: Function, arguments: Mapping[str, pa.Array], out: np.ndarray) -> bool:
    """Write the function's value for each row, and say if any is NaN. A one-row argument is a constant."""
    measure = function.measure
    arguments = dict(arguments)
    arguments["a"], arguments["b"] = readable([arguments["a"], arguments["b"]], measure)
    if measure.coefficients and measure.coefficients.square and is_list(arguments["c"].type):
        arguments["c"] = _flat_matrices(arguments["c"])
    _check_options(arguments, measure)

    while True:
        columns = {
            role: describe(
                array, measure, exact=role in "ab" and measure.family == "position", constant=len(array) == 1
            )
            for role, array in arguments.items()
        }
        call = call_for(function, {role: column.element for role, column in columns.items()})
        call.update(**{role: column.record for role, column in columns.items()})
        fault = compare_rows(call, out)
        if fault == Fault.NONE:
            return bool(call.value["undefined"])
        if fault == Fault.INEXACT:
            arguments["a"], arguments["b"] = as_coded_vectors([arguments["a"], arguments["b"]])
        elif fault == Fault.MODE:
            modes = arguments["missing"].dictionary_encode()
            spelt = ["skip" if skips(mode) else "null" for mode in modes.dictionary.to_pylist()]
            arguments["missing"] = pa.array(spelt).take(modes.indices)
        else:
            raise fault_error(fault, measure, call.value["found"], call.value["expected"])
