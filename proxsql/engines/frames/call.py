"""One call of a Python table function: from its arguments to a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_sparse
from proxsql.encodings.options import read_options
from proxsql.encodings.precomputed import PRECOMPUTED
from proxsql.encodings.sparse_inputs import takes_sets
from proxsql.engines.frames import precomputed, roles
from proxsql.engines.frames.arrays import as_sparse_as, is_sparse_matrix, require_same_width, sparse_table
from proxsql.engines.frames.collations import Collations
from proxsql.engines.frames.inputs import array_source, like_ids, open_source
from proxsql.engines.frames.reading import Input
from proxsql.engines.frames.sides import Sides, require_like_periods
from proxsql.engines.frames.source import Source
from proxsql.errors import ProxsqlError, unknown, whole_number
from proxsql.index.snapshot import Snapshot
from proxsql.operations.problem import Problem
from proxsql.operations.registry import OPERATIONS
from proxsql.runtime.workers import Workers
from proxsql.tables.conditions import PairRules
from proxsql.tables.keywords import KEYWORDS, PAIR_KEYWORDS
from proxsql.tables.table import Table

_NAMING_COLUMNS = ("on", "id", "other_on", "other_id", "partition_by", "keep", "within", "before", "differ_by")
_COORDINATES = 2  # columns, whose names may say which is the latitude


def check_keywords(keywords: Mapping[str, Any], allowed: Mapping[str, Any]) -> None:
    for name, value in keywords.items():
        if name not in PAIR_KEYWORDS:
            raise unknown("option", name, allowed)
        if name not in allowed and value is not None:
            raise ProxsqlError(f"it takes no {name}; conditions on pairs are for joins, match and predictions")


class Call:
    """Names and options are checked at once, from the frames' names and types. Data is read by `tables`."""

    def __init__(self, name: str, data: Any, other: Any, keywords: Mapping[str, Any], label: Any = None) -> None:
        self.name, self.operation, self.is_self = name, OPERATIONS.get(name), other is None
        check_keywords(keywords, self.operation.keywords if self.operation else KEYWORDS)
        # It is read once, since the Index may change meanwhile.
        self.snapshot: Snapshot | None = other.snapshot if hasattr(type(other), "snapshot") else None
        if self.snapshot is None and self.operation and self.operation.defaults:
            keywords = self.operation.with_defaults(keywords)
        if precomputed.is_asked_for(keywords):
            keywords = precomputed.checked(keywords, name, other)
        if isinstance(keywords.get("keep"), list | tuple) and not keywords["keep"]:
            keywords = {**keywords, "keep": None}
        self.keywords, self.rules = keywords, PairRules.read(keywords)
        self.options = read_options(keywords) if self.snapshot is None else self.snapshot.options_for(keywords)
        if self.is_self and not (keywords.get("other_on") is keywords.get("other_id") is None):
            raise ProxsqlError("other_on and other_id name columns of other, which is not given")
        self._data = data
        self._by_column = self._names_columns(label)
        source = self._open(data, other)
        sides = Sides(self.options, keywords, self.rules.columns, label)
        if self.is_self:
            self.left = self.right = sides.of_one(source)
        elif self.snapshot is None:
            self.left, self.right = sides.of_two(source, self._open(other, data))
            require_like_periods(self.left, self.right)
            if is_sparse_matrix(data) or is_sparse_matrix(other):
                require_same_width(data, other)
        else:
            self.left, self.right = sides.with_index(source, self.snapshot)
        self._check_kept()
        threads = keywords.get("threads")
        self._threads = source.threads() if threads is None else whole_number("threads", threads)

    def _names_columns(self, label: Any) -> bool:
        """Whether an array's columns have to be told apart."""
        if self.options.model is not None or roles.is_name(label) or (self.operation and self.operation.fills):
            return True
        return any(self.keywords.get(each) is not None for each in _NAMING_COLUMNS)

    def _open(self, data: Any, beside: Any) -> Source:
        if self.options.measure is PRECOMPUTED and isinstance(data, np.ndarray):
            return array_source(precomputed.row_numbers(data))
        is_numbers = isinstance(data, np.ndarray) and data.dtype.kind in "biuf"
        if is_numbers and is_sparse_matrix(beside) and takes_sets(self.options):  # its cells are not a set's elements
            data = as_sparse_as(data, beside)
        if not is_sparse_matrix(data):
            return open_source(data, by_column=self._by_column)
        if self.options.measure is PRECOMPUTED:
            raise ProxsqlError(
                "a sparse matrix may lack a cell for 0 or for no distance; make it dense, with NaN for none"
            )
        if self.snapshot is not None:
            beside_dense = not is_sparse(self.snapshot.parts[0].segment.table.rows.type)
        else:
            beside_dense = beside is not None and not is_sparse_matrix(beside)
        return array_source(sparse_table(data, self.options, beside_dense=beside_dense))

    def _check_kept(self) -> None:
        for name in () if self.keywords.get("keep") is None else roles.listed(self.keywords["keep"]):
            if not roles.present_names([name], self.left.keep) + roles.present_names([name], self.right.keep):
                raise unknown("column", name, self.left.source.names + self.right.source.names)

    @property
    def inputs(self) -> list[Input]:
        return [self.left] if self.is_self else [self.left, self.right]

    @cached_property
    def collations(self) -> Collations | None:
        found = Collations.of(self.inputs)
        if found is None or (self.snapshot is None and self.name != "Index"):
            return found
        if found.changes_keys:
            raise ProxsqlError(
                "a key or list has a collation, which an index does not store; "
                'put the text of both sides in one form, as lower(key) COLLATE "binary" does'
            )
        return None

    def read(self, side: Input, *, by_name: bool = True, part: Source | None = None, first: int = 0) -> Table:
        """One input, or a `part` of it. Unless they are needed `by_name`, plain numbers are read as one block."""
        if self.snapshot is not None and side is self.right:
            table = self.snapshot.table(side.label if isinstance(side.label, str) else None)
            return replace(
                table, extras={**table.extras, **{name: table.extras[kept] for name, kept in side.conditions.items()}}
            )
        nameless = (
            not by_name
            and len(side.on) > _COORDINATES
            and self.options.model is None
            and self.snapshot is None
            and not isinstance(self.options.weights, Mapping)
            and list(self.right.paired_as or self.right.on) == self.left.on
        )
        return side.read(self.options, nameless=nameless, part=part, first=first)

    def tables(self, *, by_name: bool = True) -> list[Table]:
        return [self.read(each, by_name=by_name) for each in self.inputs]

    def as_ids(self, pairs: tuple[pa.Array, pa.Array], problem: Problem) -> tuple[pa.Array, pa.Array]:
        """The ids of some pairs, in the form that the problem has them."""
        left, right = like_ids(pairs[0], problem.left.ids), like_ids(pairs[1], problem.right.ids)
        return (
            (self.collations.of_ids(0, left), self.collations.of_ids(-1, right)) if self.collations else (left, right)
        )

    def workers(self) -> Workers:
        return Workers(self._threads, self.keywords.get("progress"), self.name)

    def problem(self, streams: bool = False, tables: Sequence[Table] | None = None) -> Problem:
        """The problem of `tables`, which by default are read now."""
        tables = tables or self.tables()
        if self.collations:
            tables = [self.collations.of_table(side, table) for side, table in enumerate(tables)]
        other = None if self.is_self else tables[-1]
        problem = Problem(
            tables[0], other, self.options, self.workers(), streams, rules=self.rules, index=self.snapshot
        )
        return precomputed.posed(problem, self._data) if self.options.measure is PRECOMPUTED else problem
