"""Sending measures to executors. A `Measure` holds compiled code, so it travels as a name or as its recipe."""

import pickle
from dataclasses import fields
from functools import cache

from pyspark import cloudpickle

from proxsql.encodings.options import Options
from proxsql.maths import registry
from proxsql.maths.model import Measure


def pack_measure(measure: Measure) -> str | bytes:
    return measure.name if measure.built_in else cloudpickle.dumps(measure.recipe)


@cache  # a worker compiles a user's measure once
def unpack_measure(packed: str | bytes) -> Measure:
    return registry.lookup(packed) if isinstance(packed, str) else pickle.loads(packed)()


class PackedOptions:
    def __init__(self, options: Options) -> None:
        self._measure = pack_measure(options.measure)
        self._rest = {each.name: getattr(options, each.name) for each in fields(options) if each.name != "measure"}

    def unpack(self) -> Options:
        return Options(unpack_measure(self._measure), **self._rest)
