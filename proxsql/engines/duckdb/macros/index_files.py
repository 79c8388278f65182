"""Reading and writing an Index's file, only where the connection may itself read and write."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

import duckdb

from proxsql.errors import ProxsqlError
from proxsql.index import file
from proxsql.index.snapshot import Snapshot

_KEPT_LOADED = 4
_loaded: "weakref.WeakValueDictionary[tuple[object, ...], Snapshot]" = weakref.WeakValueDictionary()
_loading = threading.Lock()


def _is_remote(path: str) -> bool:
    return "://" in path


class IndexFiles:
    """One connection's access to the files. The last few that it searched stay loaded for as long as it lives."""

    def __init__(self, connection: Callable[[], duckdb.DuckDBPyConnection | None] = lambda: None) -> None:
        self._connection = connection
        self._recent: deque[Snapshot] = deque(maxlen=_KEPT_LOADED)

    def _read(self, column: str, path: str) -> list[tuple[bytes]]:
        """The limits belong to the database, so a cursor has them too. They also apply to a missing file."""
        if (connection := self._connection()) is None:
            raise ProxsqlError(
                "an index file needs the connection that proxsql.register returned; keep it in a variable"
            )
        try:
            with connection.cursor() as cursor:
                return cursor.execute(f"SELECT {column} FROM read_blob($1)", [path]).fetchall()
        except (duckdb.PermissionException, duckdb.IOException) as refusal:
            raise ProxsqlError(str(refusal).partition("\n")[0]) from None

    def allowed(self, path: object) -> str:
        """The local file that a path leads to. It is this that DuckDB is asked about, and this that is then opened."""
        if not isinstance(path, str) or not path or "\0" in path or _is_remote(path):
            raise ProxsqlError(f"{path!r} is not the path of a local file")
        real = os.path.realpath(os.path.expanduser(path))
        self._read("filename", real)
        return real

    def load(self, path: object) -> Snapshot:
        if isinstance(path, str) and _is_remote(path):
            if len(found := self._read("content", path)) != 1:
                raise ProxsqlError(f"cannot read {path!r}: it names {len(found)} files")
            content = found[0][0]
            return self._once((path, file.checksum(content, repr(path))), lambda: file.from_bytes(content, repr(path)))
        real = self.allowed(path)
        try:
            state = os.stat(real)
        except OSError as error:
            raise ProxsqlError(f"cannot read {path!r}: {error.strerror}") from None
        return self._once((real, state.st_ino, state.st_size, state.st_ctime_ns), lambda: file.load(real))

    def _once(self, version: tuple[object, ...], load: Callable[[], Snapshot]) -> Snapshot:
        with _loading:
            if (snapshot := _loaded.get(version)) is None:
                snapshot = _loaded[version] = load()
            if snapshot not in self._recent:
                self._recent.append(snapshot)
        return snapshot
