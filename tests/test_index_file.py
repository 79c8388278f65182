"""Index files: those of earlier releases open, and nothing but a whole one does."""

import os
import struct
import zlib
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import proxsql
from proxsql import Index, ProxsqlError
from proxsql.index import container, file

STORED = Path(__file__).parent / "stored"
ITEMS = pl.DataFrame(
    {"sku": ["b", "a", "c"], "x": [0, 10, 5], "y": [1.0, 3.0, 1.0], "shop": [1, 1, 2], "price": [5, 6, 7]}
)


@pytest.fixture
def saved(tmp_path):
    Index(ITEMS, id="sku", on=["x", "y"], keep=["price"]).save(tmp_path / "items.proxsql")
    return tmp_path / "items.proxsql"


def test_files_of_format_version_1_open():
    """These were written once, and are never written again."""
    scaled = Index.load(STORED / "scaled.proxsql")  # ITEMS by shop, with scale="minmax", w={"y": 4} and the price kept
    assert scaled.nearest({"x": 5, "y": 1, "shop": 1}) == [("b", 0.5), ("a", pytest.approx(4.25**0.5))]
    assert scaled.nearest({"x": 5, "y": 1, "shop": 1}, where="price > 5") == [("a", pytest.approx(4.25**0.5))]

    mixed = Index.load(STORED / "mixed.proxsql")  # ages 20, 60 and none, in Oslo, Rome and Rome
    assert mixed.nearest({"age": 30, "city": "rome"}) == [(2, 0.0), (1, 0.375), (0, 0.625)]

    names = Index.load(STORED / "names.proxsql")  # kitten and sitting, by levenshtein
    assert names.nearest("mitten") == [(0, 1.0), (1, 3.0)]

    grid = Index.load(STORED / "grid.proxsql")  # a 64 by 64 grid, with the order of its tree
    dist = cdist([[10.23, 20.1]], np.indices((64, 64)).reshape(2, -1).T)[0]
    assert grid.nearest([10.23, 20.1], k=5) == [(row, pytest.approx(dist[row])) for row in np.argsort(dist)[:5]]


def test_duckdb_reads_the_ids_and_kept_columns(saved):
    assert duckdb.execute("FROM read_parquet(?)", [str(saved)]).fetchall() == [("a", 6), ("b", 5), ("c", 7)]


def test_every_damaged_byte_and_every_cut_is_an_error(saved):
    content = saved.read_bytes()
    for at in range(len(content)):
        for broken in (content[:at], content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]):
            with pytest.raises(ProxsqlError, match="damaged"):
                file.from_bytes(broken, "the file")
    saved.write_bytes(content[:100])
    with pytest.raises(ProxsqlError, match=r"Index.load: '.*items.proxsql' is damaged \(it is cut short, at 100 bytes"):
        Index.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    content = bytearray(saved.read_bytes())
    trailer = content.rindex(b"PROXSQL\0")
    struct.pack_into("<I", content, trailer + 8, 2)
    struct.pack_into("<I", content, trailer + 20, zlib.crc32(content[: trailer + 20] + content[trailer + 24 :]))
    saved.write_bytes(content)
    with pytest.raises(ProxsqlError, match=r"format version 2.*upgrade"):
        Index.load(saved)


def test_other_files_are_not_taken_for_an_index(tmp_path):
    ITEMS.write_parquet(tmp_path / "a.parquet")
    ITEMS.write_csv(tmp_path / "a.csv")
    for name, message in [("a.parquet", "not a proxsql index"), ("a.csv", "not a proxsql index"), ("b", "cannot read")]:
        with pytest.raises(ProxsqlError, match=message):
            Index.load(tmp_path / name)


def test_a_wrong_hint_changes_no_answer():
    values = np.random.default_rng(0).normal(size=(5000, 2))
    header, tables = container.unpack(pa.py_buffer(file.to_bytes(Index(values).snapshot)), "the file")
    order = tables["hint"]["order"].to_numpy()
    for hint in (order[::-1], order[1:], order * 0, order + 10**9, -order):
        content = b"".join(container.pack(pa.table({"id": [0]}), header, tables | {"hint": pa.table({"order": hint})}))
        index = Index._of(file.from_bytes(content, "the file"), 1)
        assert proxsql.knn_join(values[:50], index, k=3).equals(proxsql.knn_join(values[:50], values, k=3))


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((ProxsqlError, KeyboardInterrupt), match="No space" if failure.args else None):
        Index(np.eye(2)).save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_a_files_links_and_permissions(saved):
    link = saved.with_name("link")
    link.symlink_to(saved)
    saved.chmod(0o600)
    Index(np.eye(2)).save(link)
    assert link.is_symlink() and len(Index.load(saved)) == 2 and saved.stat().st_mode & 0o777 == 0o600
    for path in (saved.parent, saved.parent / "missing" / "index"):
        with pytest.raises(ProxsqlError, match="cannot write"):
            Index(np.eye(2)).save(path)
