"""The compiled row-wise loop that each kind of input brings, for an engine that can call one without Python."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from proxsql.columns.buffers import COLUMN, element_fields
from proxsql.compiler.addresses import Record
from proxsql.encodings.base import Encoding
from proxsql.encodings.registry import encoding_of
from proxsql.encodings.text import Text
from proxsql.encodings.vectors import Vectors
from proxsql.maths.model import Function
from proxsql.rowwise.kernel_choice import call_for
from proxsql.rowwise.loop import compare_rows_address
from proxsql.rowwise.text_loop import text_loop


class ArgumentType(NamedTuple):
    sort: str  # as `scalar.roles` takes it
    element: str | None = None  # None if no loader reads it
    scale: int = 0


ByRole = Mapping[str, ArgumentType]
Loop = tuple[Record, int]  # a call whose columns are still to be filled, and the address of `(call, count, out)`


def _fits_vectors(function: Function, arguments: ByRole) -> bool:
    measure, a, b = function.measure, arguments["a"], arguments["b"]
    square = measure.coefficients is not None and measure.coefficients.square
    options = {"w": ["vector"], "spread": ["vector", "matrix"] if square else ["vector"]}
    return (
        all(each.element is not None for each in arguments.values())
        and all(
            each.sort not in ("number", "matrix") and encoding_of(measure).reads_in_place(each.element or "")
            for each in (a, b)
        )
        and (a.sort == "text") == (b.sort == "text")
        and all(arguments[role].sort in sorts for role, sorts in options.items() if role in arguments)
        and ("w" not in arguments or measure.weighted)
    )


def _for_vectors(function: Function, arguments: ByRole) -> Loop | None:
    if not _fits_vectors(function, arguments):
        return None
    elements = {role: str(argument.element) for role, argument in arguments.items()}
    call = call_for(function, {role: "decimal" if arguments[role].scale else name for role, name in elements.items()})
    for role, element in elements.items():
        is_label = role in "ab" and encoding_of(function.measure).holds_labels
        call.update(**{role: Record(COLUMN, **element_fields(element, arguments[role].scale, is_label))})
    return call, compare_rows_address()


def _for_text(function: Function, arguments: ByRole) -> Loop | None:
    return text_loop(function) if all(argument.sort == "text" for argument in arguments.values()) else None


_LOOPS: dict[type[Encoding], Callable[[Function, ByRole], Loop | None]] = {Vectors: _for_vectors, Text: _for_text}


def compiled_loop(function: Function, arguments: ByRole) -> Loop | None:
    """None where the arguments are in any way doubtful, which leaves them to `scalar.evaluate`."""
    kind = encoding_of(function.measure)
    return next((loop(function, arguments) for base, loop in _LOOPS.items() if issubclass(kind, base)), None)
