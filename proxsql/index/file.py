"""An index as bytes and as a file. It stores the user's columns and the fit, from which all else is made again."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.encodings.stored import from_stored, to_stored
from proxsql.errors import ProxsqlError
from proxsql.index import container
from proxsql.index.segment import Segment
from proxsql.index.snapshot import Names, Part, Snapshot
from proxsql.maths import registry
from proxsql.runtime.workers import Workers
from proxsql.tables.table import Table


def _for_parquet(column: pa.Array) -> pa.Array:
    """The column in a type that Parquet has."""
    import pyarrow.parquet as pq  # slow to import

    column = column if column.type == pa.uuid() else whole(column)
    try:
        pq.write_table(pa.table([column[:1]], ["column"]), pa.MockOutputStream())
    except pa.ArrowException:
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    return column


def _pieces(snapshot: Snapshot) -> list[Any]:
    names, table = snapshot.names, snapshot.table()
    roles = {"id": table.ids, "row": table.rows} | ({} if table.partition is None else {"partition": table.partition})
    tables = {"rows": pa.table(roles), "kept": pa.table({name: table.extras[name] for name in names.keep})}
    snapshot.whole.build(Workers(pa.cpu_count()))
    if (hint := snapshot.whole.searcher.hint()) is not None:
        tables["hint"] = pa.table({"order": hint})
    header = {
        "encoding": to_stored(snapshot.encoding),
        "own_measure": not snapshot.encoding.options.measure.built_in,
        "names": {"id": names.id, "on": [*names.on], "partition": [*names.partition], "keep": [*names.keep]},
        "column": table.name,
        "rows_given": snapshot.rows_given,
    }
    id_name = names.id or ("__proxsql_id" if "id" in map(str.lower, table.extras) else "id")
    view = {name: _for_parquet(column) for name, column in ({id_name: table.ids} | dict(table.extras)).items()}
    return container.pack(pa.table(view), header, tables)


def to_bytes(snapshot: Snapshot) -> bytes:
    return b"".join(_pieces(snapshot))


def from_bytes(content: Any, name: str, workers: Workers | None = None) -> Snapshot:
    """`content` is bytes or a buffer that will not change, and `name` is for messages."""
    buffer, workers = pa.py_buffer(content), workers or Workers(pa.cpu_count())
    if buffer.address % 8:  # kernels read the columns where they lie
        buffer = pa.py_buffer(np.frombuffer(buffer, np.uint8).copy())
    header, tables = container.unpack(buffer, name)
    try:
        measure = header["encoding"]["options"]["measure"]
        if header["own_measure"] and registry.find(measure) is None:
            raise ProxsqlError(f"{name} uses your own measure {measure!r}; declare it with @proxsql.measure first")
        roles, kept, hint = (_columns(tables.get(part)) for part in ("rows", "kept", "hint"))
        table = Table(roles["row"], roles["id"], roles.get("partition"), extras=kept, name=header["column"])
        encoding, names, rows_given = from_stored(header["encoding"]), Names(**header["names"]), header["rows_given"]
        order = hint["order"].to_numpy(zero_copy_only=False).astype(np.int64) if "order" in hint else None
    except (LookupError, TypeError, AttributeError) as error:
        raise container.damaged(name, f"its header lacks or misstates {error}") from None
    segment = Segment(encoding, table, workers, order)
    segment.build(workers)
    return Snapshot(encoding, names, (Part(segment),), rows_given)


def _columns(table: pa.Table | None) -> dict[str, pa.Array]:
    listed = {} if table is None else dict(zip(table.column_names, table.columns, strict=True))
    return {name: each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for name, each in listed.items()}


def checksum(content: Any, name: str = "the file") -> int:
    """The checksum that a file states, without reading the rest of it."""
    return container.stated_checksum(content, name)


def _path(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "\0" in os.fspath(given):
        raise ProxsqlError(f"{given!r} is not the path of a file")
    return Path(given).expanduser()


def save(snapshot: Snapshot, path: Any) -> None:
    """The file is written beside its place and then moved there, so that a reader sees the old one or the new."""
    target, pieces = Path(os.path.realpath(_path(path))), _pieces(snapshot)
    if target.exists() and not target.is_file():
        raise ProxsqlError(f"cannot write {os.fspath(path)!r}: it is a folder or a device")
    draft = target.with_name(f".proxsql-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise ProxsqlError(f"cannot write {os.fspath(path)!r}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def load(path: Any, workers: Workers | None = None) -> Snapshot:
    try:
        content = np.fromfile(_path(path), np.uint8)  # not mapped: the file may be written over while it is in use
    except OSError as error:
        raise ProxsqlError(f"cannot read {os.fspath(path)!r}: {error.strerror or error}") from error
    return from_bytes(content, repr(os.fspath(path)), workers)
