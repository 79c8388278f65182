"""Reading a frame's columns in the roles that a call gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.sparse_inputs import takes_maps, takes_sets
from proxsql.engines.frames.arrays import as_vectors
from proxsql.engines.frames.objects import as_maps
from proxsql.engines.frames.source import Origin, Source
from proxsql.errors import ProxsqlError
from proxsql.tables.table import Table, as_given, as_rows, one_chunk

_EXACT_UP_TO = 2.0**53


@dataclass(frozen=True)
class Input:
    """A frame with its columns' roles."""

    source: Source
    on: list[str]
    id: str | None = None
    partition: list[str] = field(default_factory=list)
    label: str | Origin | None = None  # a column of the frame, or values given apart from it
    conditions: Mapping[str, str] = field(default_factory=dict)  # each name in a condition, and its column
    keep: list[str] = field(default_factory=list)
    paired_as: Sequence[str] | None = None  # the names under which `on` meets the other table's columns
    id_note: str = ""  # how the id was chosen, if the caller did not name it

    @property
    def columns(self) -> list[str]:
        """Every column that has a role."""
        return list(dict.fromkeys([*self.on, *self._beside_on]))

    @property
    def meeting(self) -> list[str]:
        """The columns whose values are compared with the other side's."""
        return [*self.partition, *self.conditions.values(), *self.on]

    @property
    def _beside_on(self) -> list[str]:
        roles = [self.id, *self.partition, self.label, *self.conditions.values(), *self.keep]
        return [name for name in roles if isinstance(name, str)]

    def read(self, options: Options, *, nameless: bool = False, part: Source | None = None, first: int = 0) -> Table:
        """The whole frame, or a `part` of it that starts at row `first`. `nameless` rows may come as one block."""
        source = part or self.source.loaded(self.columns)
        rows = self._block(source) if nameless else self._maps(source, options)
        names = self.columns if rows is None else list(dict.fromkeys(self._beside_on))
        columns = dict(zip(names, source.read(names), strict=True))
        if rows is None:
            rows = as_rows(self._struct(columns, self.on, self.paired_as), options)
        count = len(rows)
        if isinstance(self.label, Origin):
            label = as_given(self.label.source.read([self.label.name])[0])
            if len(label) != count:
                raise ProxsqlError(f"got {len(label)} labels for {count} rows")
        else:
            label = None if self.label is None else as_given(columns[self.label])
        extras = {name: name for name in self.keep} | dict(self.conditions)
        return Table(
            rows,
            pa.array(np.arange(first, first + count)) if self.id is None else self.as_ids(columns[self.id]),
            self._struct(columns, self.partition) if self.partition else None,
            label,
            extras={name: as_given(columns[column]) for name, column in extras.items()},
            name=self.on[0] if len(self.on) == 1 and self.source.has_names else "",
            id_note=self.id_note,
        )

    def as_ids(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        return self.source.as_ids(as_given(column))

    def _block(self, source: Source) -> pa.Array | None:
        block = source.read_block(self.on)
        if block is None or not len(block) or block.dtype.kind not in "biuf" or not block.dtype.isnative:
            return None
        # Floats may have merged large integers, which some measures tell apart, and an empty column's error names it.
        is_ordinary = block.dtype.kind != "f" or (np.fmax.reduce(abs(block), dtype=float) < _EXACT_UP_TO).all()
        return as_vectors(block) if is_ordinary else None

    def _maps(self, source: Source, options: Options) -> pa.Array | None:
        """A lone column of dicts as maps. Gower reads each key as an attribute instead."""
        cells = source.read_objects(self.on[0]) if len(self.on) == 1 and options.model is None else None
        if cells is None:
            return None
        if not takes_sets(options) and any(isinstance(cell, set | frozenset) for cell in cells):
            raise ProxsqlError(f"column {self.on[0]!r} holds sets, which have no order; use measure='set_jaccard'")
        return as_maps(cells, self.on[0], even_if_alike=takes_maps(options))

    def _struct(
        self, columns: Mapping[str, pa.Array], parts: list[str], names: Sequence[str] | None = None
    ) -> pa.Array:
        arrays = [one_chunk(columns[name]) for name in parts]
        if not any(isinstance(array, pa.DictionaryArray) for array in arrays):
            return pa.StructArray.from_arrays(arrays, names or parts)
        fields = [
            pa.field(name, array.type, metadata=self.source.field(part).metadata if hasattr(array, "indices") else None)
            for part, name, array in zip(parts, names or parts, arrays, strict=True)
        ]
        return pa.StructArray.from_arrays(arrays, fields=fields)
