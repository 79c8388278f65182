"""A fitted encoding as JSON values. Index files hold these, so every later release must read them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from proxsql.encodings.base import Encoding
from proxsql.encodings.options import read_options
from proxsql.encodings.registry import ENCODINGS


def to_stored(encoding: Encoding) -> dict[str, Any]:
    options, measure = encoding.options, encoding.options.measure
    given = {
        "measure": "nominal" if options.model and options.model.other_columns else measure.name,
        "spec": options.model and options.model.to_json(),
        "p": str(options.p) if measure.takes_p else None,  # JSON has no infinity
        "w": options.weights.tolist() if isinstance(options.weights, np.ndarray) else options.weights,
        "missing": "skip" if options.skip else "null",
        **{name: getattr(options, name) for name in ("scale", "min_compared", "band", "recall")},
    }
    return {"input": encoding.name, "options": given, "fit": encoding.stored_fit()}


def from_stored(stored: Mapping[str, Any]) -> Encoding:
    return ENCODINGS[stored["input"]].from_stored_fit(read_options(stored["options"]), stored["fit"])
