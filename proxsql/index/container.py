"""The frame of an index file: named parts of plain data and a checksum, inside a Parquet file.

DuckDB must know the types of a macro's result before it runs, and can learn them from Parquet. docs/index.md gives the
layout. Every format version keeps the trailer and its checksum, so that a newer file is told from a damaged one.
"""

import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from proxsql.errors import ProxsqlError

FORMAT_VERSION = 1
_MAGIC, _PARQUET = b"PROXSQL\0", b"PAR1"
_TRAILER = struct.Struct("<8sIQ")  # the magic, the format version and the header's length; then the checksum
_WORD = struct.Struct("<I")
_ALIGNMENT = 64
_REMEDY = "restore it from a copy, or build the index again"


def pack(view: pa.Table, header: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> list[Any]:
    """The file's bytes, in pieces. A Parquet reader sees `view` alone."""
    import pyarrow.parquet as pq  # slow to import

    sink = pa.BufferOutputStream()
    pq.write_table(view, sink, use_dictionary=False, write_statistics=False, store_schema=False)
    parquet = memoryview(sink.getvalue()).cast("B")
    footer = _footer_start(parquet)
    pieces: list[Any] = [parquet[:footer]]
    size, parts = footer, {}
    for name, table in tables.items():
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        padding, content = bytes(-size % _ALIGNMENT), sink.getvalue()
        parts[name] = [size + len(padding), len(content)]
        pieces += [padding, content]
        size = sum(parts[name])
    text = json.dumps({**header, "parts": parts}).encode()
    pieces += [text, _TRAILER.pack(_MAGIC, FORMAT_VERSION, len(text))]
    return [*pieces, _WORD.pack(_crc(*pieces, parquet[footer:])), parquet[footer:]]


def unpack(content: pa.Buffer, name: str) -> tuple[dict[str, Any], dict[str, pa.Table]]:
    """The header and the tables, which share the content's memory."""
    data = memoryview(content).cast("B")
    trailer = _trailer_start(data, name)
    checksum = trailer + _TRAILER.size
    if _WORD.unpack_from(data, checksum)[0] != _crc(data[:checksum], data[checksum + _WORD.size :]):
        raise damaged(name, "its checksum is wrong")
    _, version, length = _TRAILER.unpack_from(data, trailer)
    if version > FORMAT_VERSION:
        raise ProxsqlError(
            f"{name} has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade proxsql"
        )
    try:
        header = json.loads(bytes(data[trailer - length : trailer]))
        tables = {part: pa.ipc.open_stream(content.slice(*span)).read_all() for part, span in header["parts"].items()}
        for table in tables.values():
            table.validate(full=True)  # kernels trust the offsets
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(name, str(error)) from None
    return header, tables


def stated_checksum(content: Any, name: str) -> int:
    data = memoryview(content).cast("B")
    return _WORD.unpack_from(data, _trailer_start(data, name) + _TRAILER.size)[0]


def damaged(name: str, reason: str) -> ProxsqlError:
    return ProxsqlError(f"{name} is damaged ({reason}); {_REMEDY}")


def _crc(*pieces: Any) -> int:
    total = 0
    for piece in pieces:
        total = zlib.crc32(piece, total)
    return total


def _footer_start(data: memoryview) -> int:
    end = len(data) - len(_PARQUET) - _WORD.size
    return end - _WORD.unpack_from(data, end)[0]


def _trailer_start(data: memoryview, name: str) -> int:
    starts, ends = _PARQUET.startswith(bytes(data[:4])), len(data) >= 12 and data[-4:] == _PARQUET
    if starts and not ends:
        raise damaged(name, f"it is cut short, at {len(data):,} bytes")
    trailer = _footer_start(data) - _WORD.size - _TRAILER.size if ends else -1
    if trailer < 0 or data[trailer : trailer + len(_MAGIC)] != _MAGIC:
        raise ProxsqlError(f"{name} is not a proxsql index, or is damaged; Index.save and create_index write them")
    return trailer
