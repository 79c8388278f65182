"""The Index that users build, search, change and store."""

import math
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from proxsql.api.running import Frame
from proxsql.api.signatures import with_options
from proxsql.columns.arrow import whole
from proxsql.columns.names import find_column, is_among
from proxsql.encodings.options import distance_option
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import open_source, read_pairs
from proxsql.errors import ProxsqlError, blame, raise_deferred, whole_number
from proxsql.index import file
from proxsql.index.one_row import RowSearch
from proxsql.index.searching import allowed_by_segment
from proxsql.index.snapshot import Names, Snapshot
from proxsql.runtime.workers import Workers
from proxsql.tables.keywords import Keywords

if TYPE_CHECKING:
    import polars as pl


class Index:
    """Rows that are fitted and prepared once, and then searched any number of times, from any number of threads.

    An Index stands wherever `other` does. `keep` names the columns that it stores for `where`, `label` and conditions.

    >>> shops = pl.DataFrame({"name": ["a", "b", "c"], "x": [0, 3, 9], "y": [0, 4, 0]})
    >>> index = proxsql.Index(shops, id="name")
    >>> proxsql.knn_join(pl.DataFrame({"x": [8], "y": [0]}), index, k=1).rows()
    [(0, 'c', 1.0, 1)]
    """

    @with_options
    def __init__(self, data: Frame, **options: Unpack[Keywords]) -> None:
        with blame("Index"):
            call = Call("Index", data, None, options)
            problem, roles = call.problem(), call.left
            names = Names(roles.id, roles.on, roles.partition, roles.keep)
            self._start(Snapshot.build(problem.left, names, options, problem.workers), problem.workers.threads)

    def _start(self, snapshot: Snapshot, threads: int) -> None:
        self._threads, self._changing = threads, threading.Lock()
        self._search = RowSearch(snapshot, threads)
        self._filter: _Filter | None = None

    @classmethod
    def _of(cls, snapshot: Snapshot, threads: int) -> "Index":
        index = cls.__new__(cls)
        index._start(snapshot, threads)
        return index

    @property
    def snapshot(self) -> Snapshot:
        """Its rows at this moment, as the table functions read them."""
        return self._search.snapshot

    def __len__(self) -> int:
        return len(self.snapshot)

    def nearest(
        self, row: Any, k: int | None = 10, radius: float | None = None, where: "pl.Expr | str | None" = None
    ) -> list[tuple[Any, float]]:
        """The ids and distances of a row's k nearest, nearest first. With `k=None`, all within the radius.

        `row` is a vector, a dict of columns or text. `where` is a Polars expression or SQL text over the kept columns.

        >>> items = pl.DataFrame({"v": [[0, 0], [3, 4], [9, 0]], "price": [30, 10, 15]})
        >>> proxsql.Index(items, on="v", keep=["price"]).nearest([0, 0], k=1, where=pl.col("price") < 20)
        [(1, 5.0)]
        """
        search = self._search
        try:  # entering `blame` would take a tenth of the whole search
            if type(k) is not int or not 0 < k < sys.maxsize:
                k = sys.maxsize if k is None else min(whole_number("k", k), sys.maxsize)
            if radius is not None:
                radius = distance_option("radius", radius, search.snapshot.encoding.options.measure)
            allowed = None if where is None else self._allowed(search.snapshot, where)
            found = search.nearest(row, k, math.inf if radius is None else radius, allowed)
            raise_deferred()
            return found
        except (ProxsqlError, MemoryError):
            with blame("Index.nearest"):
                raise

    def _allowed(self, snapshot: Snapshot, where: Any) -> list[np.ndarray | None]:
        latest = self._filter
        if latest is None or latest.snapshot is not snapshot:
            self._filter = latest = _Filter(snapshot)
        return latest.masks(where)

    def add(self, rows: Frame) -> None:
        """Add rows under the same fit. A row replaces the one that has its id; without ids, the numbering goes on.

        >>> index = proxsql.Index(pl.DataFrame({"id": [1, 2], "x": [0, 10]}))
        >>> index.add(pl.DataFrame({"id": [2, 3], "x": [1, 2]}))
        >>> index.nearest([0])
        [(1, 0.0), (2, 1.0), (3, 2.0)]
        """
        with blame("Index.add"):
            names = self.snapshot.names
            call = Call("Index.add", rows, self, {"id": names.id, "keep": list(names.keep) or None})
            if names.id is None and call.left.id is not None:
                raise ProxsqlError(f"the rows have ids in {call.left.id!r}, but the index numbers its rows; drop them")
            table = call.left.read(call.options)
            with self._changing:
                self._search = RowSearch(self.snapshot.add(table, self._workers("Index.add")), self._threads)

    def remove(self, ids: Any) -> None:
        """Remove the rows with these ids. If one is not in the index, that is an error and nothing is removed.

        >>> index = proxsql.Index(pl.DataFrame({"id": [1, 2], "x": [0, 10]}))
        >>> index.remove([1])
        >>> len(index)
        1
        """
        with blame("Index.remove"), self._changing:
            self._search = RowSearch(self.snapshot.remove(_read_ids(ids), self._workers("Index.remove")), self._threads)

    def only(self, ids: Any) -> "Index":
        """A new Index of the rows with these ids, under the same fit.

        >>> index = proxsql.Index(pl.DataFrame({"id": [1, 2, 3], "x": [0, 5, 10]}), scale="minmax")
        >>> index.only([2]).nearest([0])
        [(2, 0.5)]
        """
        with blame("Index.only"):
            return self._of(self.snapshot.only(_read_ids(ids), self._workers("Index.only")), self._threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` and SQL's `other_index` read, in this and every later release.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     proxsql.Index(np.eye(3)).save(f"{folder}/axes.proxsql")
        """
        with blame("Index.save"):
            file.save(self.snapshot, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> "Index":
        """Read a file that `save` or SQL's `create_index` wrote.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     proxsql.Index(np.eye(3)).save(f"{folder}/axes.proxsql")
        ...     len(proxsql.Index.load(f"{folder}/axes.proxsql"))
        3
        """
        with blame("Index.load"):
            count = pa.cpu_count() if threads is None else whole_number("threads", threads)
            if pandas := sys.modules.get("pandas"):  # Arrow learns pandas' own types when it first meets one
                pa.array(pandas.array([], "period[D]"))
            return cls._of(file.load(path, Workers(count, None, "Index.load")), count)

    def _workers(self, label: str) -> Workers:
        return Workers(self._threads, None, label)

    def __getstate__(self) -> tuple[bytes, int]:
        return file.to_bytes(self.snapshot), self._threads

    def __setstate__(self, state: tuple[bytes, int]) -> None:
        content, threads = state
        self._start(file.from_bytes(content, "the pickled index", Workers(threads)), threads)

    def __repr__(self) -> str:
        snapshot = self.snapshot
        names, options = snapshot.names, snapshot.encoding.options
        on = [*names.on] if len(names.on) <= 8 else [*names.on[:7], "..."]
        shown = {"measure": options.measure.name, "id": names.id, "on": on, "scale": options.scale}
        shown |= {"partition_by": [*names.partition], "keep": [*names.keep], "recall": options.recall}  # type: ignore[dict-item]
        return f"Index({len(snapshot):,} rows, {', '.join(f'{name}={x!r}' for name, x in shown.items() if x)})"


class _Filter:
    """Evaluates `where` over a snapshot's kept columns, and remembers the last one."""

    def __init__(self, snapshot: Snapshot) -> None:
        import polars as pl

        table = snapshot.table()
        keys = (
            {}
            if table.partition is None
            else dict(zip(snapshot.names.partition, table.partition.flatten(), strict=False))
        )
        self.snapshot = snapshot
        self._columns = pl.DataFrame(pa.table({snapshot.names.id or "id": table.ids} | keys | dict(table.extras)))
        self._last: tuple[Any, list[np.ndarray | None]] = (None, [])

    def _column(self, name: str) -> "pl.Series":
        names = self._columns.columns
        return self._columns[find_column(name, names) if is_among(name, names) else self.snapshot.kept(name)]

    def masks(self, where: Any) -> list[np.ndarray | None]:
        import polars as pl

        last, masks = self._last
        if where is last:
            return masks
        if not isinstance(where, pl.Expr | str):
            raise ProxsqlError(f"where is a {type(where).__name__}; give pl.col('price') < 20, or 'price < 20'")
        try:
            condition = pl.sql_expr(where) if isinstance(where, str) else where
            as_named = [self._column(name).alias(name) for name in set(condition.meta.root_names())]
            result = self._columns.with_columns(as_named).select(condition)
        except pl.exceptions.PolarsError as error:
            raise ProxsqlError(f"where cannot be evaluated: {str(error).splitlines()[0]}") from None
        if result.dtypes != [pl.Boolean] or len(result) not in (1, len(self._columns)):
            raise ProxsqlError("where must give one true or false for each row")
        allowed = np.broadcast_to(result.to_series().fill_null(False).to_numpy(), len(self._columns)).copy()
        self._last = where, (masks := allowed_by_segment(self.snapshot, allowed))
        return masks


def _read_ids(given: Any) -> pa.Array:
    """One id or several. NULLs are left out, since a result has them for rows with no neighbour."""
    if hasattr(type(given), "columns"):
        raise ProxsqlError("ids is a whole frame; give its column of ids")
    if hasattr(given, "to_frame") and not hasattr(given, "levels"):
        source = open_source(given.to_frame(name="id"))
        return whole(source.read(["id"])[0]).drop_null()
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "iuf":
        given = pa.array(given, from_pandas=True)
    if not isinstance(given, pa.Array | pa.ChunkedArray):
        cells = [given] if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable) else given
        given = read_pairs([(cell, None) for cell in cells])[0]
    return whole(given).drop_null()
