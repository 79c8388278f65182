"""The measures by name."""

import copyreg
from collections.abc import Callable, Iterator
from typing import Any

from proxsql.errors import unknown
from proxsql.maths.model import Function, Measure

_BY_NAME: dict[str, Measure] = {}


def declare(measure: Measure) -> Measure:
    _BY_NAME.update(dict.fromkeys(measure.names, measure))
    return measure


def declared() -> list[Measure]:
    return list(dict.fromkeys(_BY_NAME.values()))


def find(name: str) -> Measure | None:
    return _BY_NAME.get(name)


def lookup(name: object) -> Measure:
    """The measure that a user named, in any letter case and with or without `_dist`."""
    measure = find(str(name).strip().lower().removesuffix("_dist"))
    if measure is None:
        raise unknown("measure", name, [*_BY_NAME, "nominal"])
    return measure


def functions_of(measure: Measure) -> Iterator[Function]:
    for name in measure.names:
        yield Function(f"{name}_dist", measure, False)
        if measure.has_similarity:
            yield Function(f"{name}_sim", measure, True)


def functions() -> list[Function]:
    return [function for measure in declared() for function in functions_of(measure)]


def function(name: str) -> Function:
    measure_name, _, suffix = name.rpartition("_")
    return Function(name, _BY_NAME[measure_name], suffix == "sim")


def catalogue() -> list[dict[str, object]]:
    """A row of facts for each measure."""
    return [
        {
            "name": measure.name,
            "aliases": list(measure.aliases),
            "input": measure.family + (", sparse" if measure.sparse else ""),
            "formula": measure.formula,
            "min_dist": measure.low,
            "max_dist": measure.high,
            "is_metric": measure.metric,
            "has_sim": measure.has_similarity,
            "weighted": measure.weighted,
        }
        for measure in declared()
    ]


_BY_TOKEN: dict[str, Measure] = {}


def _rebuilt(token: str, recipe: Callable[[], Measure]) -> Measure:
    if token not in _BY_TOKEN:  # a process compiles a user's measure once
        _BY_TOKEN[token] = recipe()
    return _BY_TOKEN[token]


def _pickled(measure: Measure) -> Any:
    """A measure holds compiled code, so it travels to another process as its name or its recipe."""
    if measure.built_in:
        return lookup, (measure.name,)
    _BY_TOKEN[measure.token] = measure
    return _rebuilt, (measure.token, measure.recipe)


copyreg.pickle(Measure, _pickled)
