"""Comparing two columns of dense vectors row by row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_list, ragged
from proxsql.columns.describe import describe, holds_numbers, is_numeric
from proxsql.columns.faults import Fault, fault_error, skips
from proxsql.encodings.base import Options
from proxsql.encodings.weights import column_by_position
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Function, Measure
from proxsql.rowwise.arguments import run_loop
from proxsql.rowwise.kernel_choice import call_for
from proxsql.rowwise.loop import compare_rows_address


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
        if role in ("w", "spread") and not holds_numbers(array):
            name = measure.coefficients.name if role == "spread" and measure.coefficients else "weights"
            raise ProxsqlError(f"the {name} must be a list of numbers, got {example(array)}")


def compare_dense(function: Function, kind: Any, given: Mapping[str, pa.Array], out: np.ndarray) -> bool:
    """Write the function's value for each row, and say if any is NaN. A one-row argument is a constant."""
    measure, arguments = function.measure, dict(given)
    encoding = kind.for_scalars(Options(measure), [given["a"], given["b"]])
    arguments["a"], arguments["b"] = encoding.readable_pair(given["a"], given["b"])
    if "w" in given:
        arguments["w"] = column_by_position(given["w"], encoding.names)
    if measure.coefficients:
        spread = given["spread"]
        if spread.type == pa.null():
            out[:] = np.nan
            return True
        is_matrix = measure.coefficients.square and is_list(spread.type)
        arguments["spread"] = _flat_matrices(spread) if is_matrix else encoding.arranged(spread)
    _check_options(arguments, measure)
    exact = encoding.holds_labels
    while True:
        columns = {
            role: describe(array, exact=exact and role in ("a", "b"), constant=len(array) == 1)
            for role, array in arguments.items()
        }
        call = call_for(function, {role: column.element for role, column in columns.items()})
        call.update(**{role: column.record for role, column in columns.items()})
        fault = Fault(run_loop(compare_rows_address(), call, out))
        if fault == Fault.NONE:
            return bool(call.value["undefined"])
        if fault == Fault.INEXACT:
            arguments["a"], arguments["b"] = encoding.readable_pair(given["a"], given["b"], exact=True)
            exact = False
        elif fault == Fault.MODE:
            modes = arguments["missing"].dictionary_encode()
            spelt = ["skip" if skips(mode) else "null" for mode in modes.dictionary.to_pylist()]
            arguments["missing"] = pa.array(spelt).take(modes.indices)
        else:
            raise fault_error(fault, measure, call.value["found"], call.value["expected"])
