"""The kernel cache heals itself."""

import os
import subprocess
import sys

import pytest

ANSWER = """
import numpy as np
from proxsql.rows.bits import BitRows
print(BitRows.of(np.array([[7, 1]], np.uint8), 16, np.ones(1, bool)).sizes)
"""


def answer(folder):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.check_output([sys.executable, "-c", ANSWER], env=settings, text=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        pytest.param(lambda content: b"", marks=pytest.mark.slow),
        pytest.param(lambda content: content[:900] + bytes(200) + content[1100:], marks=pytest.mark.slow),
    ],
    ids=["truncated", "empty", "overwritten"],
)
def test_a_damaged_file_is_written_anew(tmp_path, damage):
    assert answer(tmp_path) == "[4.]\n"
    [file] = tmp_path.rglob("*.nbc")
    file.write_bytes(damaged := damage(file.read_bytes()))
    assert answer(tmp_path) == "[4.]\n"
    assert file.read_bytes() != damaged
