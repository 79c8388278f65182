"""A record in traced code."""

import numpy as np

from proxsql.compiler.simd.flow import Integer
from proxsql.compiler.simd.lanes import Lanes


class Fields:
    def __init__(self, address: Integer, kind: np.dtype) -> None:
        self._address, self._kind = address, kind

    def at(self, name: str) -> Integer:
        return self._address + self._kind.fields[name][1]  # type: ignore[index]

    def __getitem__(self, name: str) -> Integer:
        return self.at(name).load_integer(0)

    def floats(self, name: str, count: int = 1) -> Lanes:
        return self.at(name).load(0, count)
