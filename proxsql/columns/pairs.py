"""Comparing two columns of dense vectors row by row."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_list, is_packed, is_text, ragged
from proxsql.columns.describe import accepts, describe, holds_numbers, is_numeric, not_a_vector
from proxsql.columns.faults import fault_error, skips
from proxsql.columns.labels import as_coded_vectors
from proxsql.errors import ProxsqlError
from proxsql.kernels.calls import Fault
from proxsql.kernels.rowwise import call_for, compare_rows
from proxsql.measures.model import Function, Measure


def _is_string(array: pa.Array) -> bool:
    return is_text(array.type) or is_packed(array.type)


def readable(arrays: list[pa.Array], measure: Measure) -> list[pa.Array]:
    """Check that the columns are vectors of one sort, and turn labels into numbers where the measure allows them."""
    known = [array for array in arrays if not pa.types.is_null(array.type)]
    for array in known:
        if not (is_list(array.type) or pa.types.is_struct(array.type) or _is_string(array)):
            raise not_a_vector(array, measure)
        if _is_string(array) and not accepts(measure, "text" if is_text(array.type) else "blob"):
            raise not_a_vector(array, measure)
    if len({is_text(array.type) for array in known}) > 1:
        raise ProxsqlError(f"cannot compare {example(known[0])} with {example(known[1])}")
    if measure.family == "position" and not any(map(_is_string, known)):
        if any(pa.types.is_struct(array.type) for array in known) and not all(map(_holds_floats, known)):
            return as_coded_vectors(arrays)
        if not all(map(holds_numbers, known)):
            return as_coded_vectors(arrays)
    return arrays


def _holds_floats(array: pa.Array) -> bool:
    return all(pa.types.is_floating(array.type.field(i).type) for i in range(array.type.num_fields))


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
