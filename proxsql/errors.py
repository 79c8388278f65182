"""The error that bad input raises."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any


class ProxsqlError(ValueError):
    """Bad input. The message names the function, the offending value and, where there is one, the remedy."""

    function: str | None = None

    def __str__(self) -> str:
        return f"{self.function}: {self.args[0]}" if self.function else str(self.args[0])


_deferred = threading.local()


def defer(error: ProxsqlError) -> None:
    """Keep an error that cannot leave compiled code. It stays with its thread, and so with the call that caused it."""
    _deferred.error = error


def raise_deferred() -> None:
    if error := vars(_deferred).pop("error", None):
        raise error


@contextmanager
def blame(function: str) -> Iterator[None]:
    """Name the public function in errors raised below it; the outermost name wins."""
    try:
        try:
            yield
        finally:
            raise_deferred()
    except ProxsqlError as error:
        error.function = function
        raise
    except MemoryError as shortage:
        refusal = ProxsqlError(f"out of memory ({shortage}); use fewer rows, a smaller k or radius, or partition_by")
        refusal.function = function
        raise refusal from None


def unknown(what: str, name: object, known: Iterable[str]) -> ProxsqlError:
    """An error for a misspelt name, with the closest known one as the remedy."""
    choices = {choice.lower(): choice for choice in known}
    close = get_close_matches(str(name).lower(), choices, n=1)
    if close:
        return ProxsqlError(f"unknown {what} {name!r}; did you mean {choices[close[0]]!r}?")
    listed = ", ".join(list(choices.values())[:50]) + (", ..." if len(choices) > 50 else "")
    return ProxsqlError(f"unknown {what} {name!r}; choose from {listed}")


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """Read an option that counts something."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool | str) and int(value) == value and value >= least:
            return int(value)
    raise ProxsqlError(f"{name} is {value!r}; it must be a whole number of {least} or more")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ImportError as error:
        command = f'pip install ".[{extra}]"'
        raise ImportError(
            f"proxsql's {extra} extra is not installed ({error}); in a clone of proxsql, run {command}"
        ) from error
