"""Characters in memory as the `str` that a user's compiled function takes."""

import numpy as np
from numba.cpython import unicode

from proxsql.compiler.jit import allocating


@allocating
def as_str(characters: np.ndarray) -> str:
    seen = 0
    for character in characters:
        seen |= character
    width = 1 if seen < 0x100 else 2 if seen < 0x10000 else 4  # CPython's kinds are named by their bytes
    text = unicode._empty_string(width, len(characters), seen < 0x80)
    for at in range(len(characters)):
        unicode._set_code_point(text, at, characters[at])
    return text
