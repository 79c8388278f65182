"""Making ids, keys and list elements equal where a collation of either table says that they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import pyarrow as pa

from proxsql.columns.arrow import is_list
from proxsql.engines.frames.reading import Input
from proxsql.tables.table import Table

Fold = Callable[[pa.Array], pa.Array]


def _folded(folds: Sequence[Fold], values: pa.Array) -> pa.Array:
    for fold in folds:
        values = fold(values)
    return values


@dataclass(frozen=True)
class Collations:
    """As in a JOIN, a collation on one side's key applies to both sides."""

    ids: list[list[Fold]]  # for each table
    partition: list[list[Fold]]  # for each key
    conditions: dict[str, list[Fold]]
    elements: list[Fold]

    @staticmethod
    def of(inputs: Sequence[Input]) -> "Collations | None":
        if not any(each.source.has_collations for each in inputs):
            return None

        def folds(names: Sequence[str | None], sides: Sequence[Input] = inputs) -> list[Fold]:
            found = (name and each.source.collation(name) for each, name in zip(sides, names, strict=True))
            return [fold for fold in found if fold]

        return Collations(
            [folds([each.id], [each]) for each in inputs],
            [folds(names) for names in zip_longest(*(each.partition for each in inputs))],
            {name: folds([each.conditions[name] for each in inputs]) for name in inputs[0].conditions},
            folds([each.on[0] if len(each.on) == 1 else None for each in inputs]),
        )

    @property
    def changes_keys(self) -> bool:
        return any([*self.partition, *self.conditions.values(), self.elements])

    def of_ids(self, side: int, ids: pa.Array) -> pa.Array:
        return _folded(self.ids[side], ids)

    def of_table(self, side: int, table: Table) -> Table:
        keys = table.partition
        if keys is not None and any(self.partition):
            keys = pa.StructArray.from_arrays(list(map(_folded, self.partition, keys.flatten())), keys.type.names)
        return replace(
            table,
            rows=_folded(self.elements, table.rows) if is_list(table.rows.type) else table.rows,
            ids=self.of_ids(side, table.ids),
            partition=keys,
            extras={name: _folded(self.conditions.get(name, ()), values) for name, values in table.extras.items()},
        )
