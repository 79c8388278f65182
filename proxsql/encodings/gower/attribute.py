"""What a Gower model has decided about one attribute."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from proxsql.errors import ProxsqlError

NUMBERS = ("numeric", "log_ratio")
LABELS = ("nominal", "exact")
BINARY = ("symmetric", "asymmetric")
PARTS = ("text", "sets", "places")  # each is compared by a measure of its own
KINDS = (*NUMBERS, *LABELS, *BINARY, "ordinal", *PARTS)
UNDECIDED = ""
EMPTY = "empty"  # the fit saw no value from which to take a kind or a range


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    weight: float = 1.0
    inferred: bool = False
    values: tuple[Any, ...] = ()  # ordinal levels, or binary states with an asymmetric one's positive first
    quantity: str | None = None  # what a numeric column measures
    low: Fraction | None = None  # its range: of the logarithms for log_ratio, and in kilometres from 0 for a place
    high: Fraction | None = None
    coordinates: tuple[str, ...] = ()  # a place's columns

    @property
    def columns(self) -> tuple[str, ...]:
        return self.coordinates or (self.name,)


@contextmanager
def about(name: str) -> Iterator[None]:
    try:
        yield
    except ProxsqlError as error:
        raise ProxsqlError(f"column {name!r}: {error.args[0]}") from None
