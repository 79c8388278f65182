"""Checking a call's options against those that an index was built with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from proxsql.encodings.base import Encoding, Options
from proxsql.encodings.options import read_model, read_options
from proxsql.encodings.stored import to_stored
from proxsql.errors import ProxsqlError

# Each option that shapes the distances, and its field of `Options`.
_FIELDS = {
    "p": "p",
    "w": "weights",
    "missing": "skip",
    "scale": "scale",
    "min_compared": "min_compared",
    "band": "band",
}


def agreed_options(encoding: Encoding, given: Mapping[str, Any]) -> Options:
    """The index's options. A call may repeat them, and may ask for a `recall` of its own."""
    own = encoding.options
    stated = {name: given[name] for name in ("measure", "spec", "recall", *_FIELDS) if given.get(name) is not None}
    if not stated:
        return own
    built = to_stored(encoding)["options"]
    if "measure" in stated or "spec" in stated:
        asked = read_options({name: stated.pop(name, None) for name in ("measure", "spec")})
        if asked.measure.name != own.measure.name:
            raise _contradiction(f"measure is {asked.measure.name!r}", repr(own.measure.name))
        if asked.model is not None and not _is_own_model(asked.model, encoding):
            raise _contradiction("a Gower model is given", "another")
    asked = read_options(built | stated)
    for name, field in _FIELDS.items():
        if name in stated and not np.array_equal(getattr(asked, field), getattr(own, field)):
            raise _contradiction(f"{name} is {stated[name]!r}", f"{name}={built[name]!r}")
    return replace(own, recall=asked.recall)


def _is_own_model(model: Any, encoding: Encoding) -> bool:
    """A model that is not fitted yet agrees if it is the one that was, or declares nothing."""
    known = (getattr(encoding, "model", None), encoding.options.model, read_model(None))
    return any(
        each and (each.to_json(), each.other_columns) == (model.to_json(), model.other_columns) for each in known
    )


def _contradiction(asked: str, built: str) -> ProxsqlError:
    return ProxsqlError(f"{asked}, but the index was built with {built}; leave it out, or build another index")
