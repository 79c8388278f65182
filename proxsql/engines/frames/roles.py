"""Deciding which of a frame's columns are its id, its keys and its attributes, from their names and types alone."""

import datetime
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_number
from proxsql.columns.names import find_column, plain_name
from proxsql.encodings.base import Options
from proxsql.encodings.precomputed import PRECOMPUTED
from proxsql.engines.frames.inputs import library_of, open_values
from proxsql.engines.frames.key_names import named_id, named_like_keys
from proxsql.engines.frames.reading import Input
from proxsql.engines.frames.source import Source
from proxsql.errors import ProxsqlError

_NAME_TYPES = (str, int, np.integer)
_LISTED_TYPES = (*_NAME_TYPES, float, tuple, datetime.date)


def is_name(given: Any) -> bool:
    return isinstance(given, _NAME_TYPES)


def _shown(given: Any) -> str:
    return f"a {type(given).__name__}" if library_of(given) or hasattr(given, "shape") else repr(given)


def listed(given: Any) -> list[str]:
    """One name or several. In a list, a name may also be a float or a tuple, as pandas allows."""
    is_many = hasattr(given, "__iter__") and not isinstance(given, str) and getattr(given, "ndim", 1) == 1
    wanted = list(given) if is_many and not hasattr(type(given), "columns") else [given]
    if not wanted or not all(isinstance(name, _LISTED_TYPES) for name in wanted):
        raise ProxsqlError(f"{_shown(given)} is not a column name or a list of column names")
    return list(map(str, wanted))


def column_names(given: Any, known: Sequence[str]) -> list[str]:
    """One name or several, each resolved against the frame's."""
    counts = Counter(known)
    names = [name if name in counts else find_column(name, known) for name in listed(given)]
    if len(counts) < len(known) or len(set(names)) < len(names):
        for name, times in Counter(names).items():
            if times > 1 or counts[name] > 1:
                raise ProxsqlError(f"the column {name!r} appears twice")
    return sorted(names, key=list(known).index) if isinstance(given, set | frozenset) else names


def present_names(wanted: Sequence[str], known: Sequence[str]) -> list[str]:
    """Those of the names that the frame has, as it spells them."""
    plain = set(map(plain_name, known)) if wanted else set()
    found = [name for name in wanted if plain_name(name) in plain]
    return column_names(found, known) if found else []


def _one(given: Any, known: Sequence[str]) -> str:
    if not is_name(given):
        raise ProxsqlError(f"{_shown(given)} is not the name of one column")
    return column_names(given, known)[0]


def assign(
    source: Source,
    options: Options,
    given: Mapping[str, Any],
    *,
    conditions: Sequence[str] = (),
    label: Any = None,
    spare: Sequence[str] = (),
) -> Input:
    """`given` holds on, id, partition_by and keep. `spare` names are not compared by default, if the frame has them."""
    names = source.names
    on, id, partition_by, keep = map(given.get, ("on", "id", "partition_by", "keep"))
    model = options.model
    if on is None and model is not None and model.fitted:
        on = model.names
    chosen = source.expand(on)
    roles = Input(
        source,
        [] if on is None else column_names(chosen, names),
        None if id is None else _one(id, names),
        [] if partition_by is None else column_names(partition_by, names),
        None if label is None else _one(label, names) if is_name(label) else open_values(label, source),
        {name: _one(name, names) for name in conditions},
        [] if keep is None else present_names(listed(keep), names),
    )
    if names == ["v"] and not source.has_names:  # an array of vectors leaves nothing to decide
        return roles if roles.on else replace(roles, on=names)
    declared = present_names(model.names if model else (), names)
    is_selector = chosen is not on
    if id is None:
        roles = _with_default_id(roles, {*(() if is_selector else roles.on), *roles.partition, *declared})
    if on is not None and not is_selector:
        return roles
    # A selector such as numeric() is not meant to take in the id, the label or another key.
    taken = {*([roles.id, *roles.partition] if is_selector else roles.columns), *present_names(spare, names)}
    rest = [name for name in (roles.on if is_selector else source.columns) if name not in taken]
    for name in () if options.measure is PRECOMPUTED else named_like_keys(rest):
        if name not in declared and _is_read_as_number(source.field(name).type, options):
            raise _key_compared(name, roles.id)
    return _comparing(roles, rest if len(set(names)) == len(names) or not rest else column_names(rest, names))


def _is_read_as_number(kind: pa.DataType, options: Options) -> bool:
    """Only Gower takes a categorical's numbers as labels."""
    return is_number(kind.value_type if pa.types.is_dictionary(kind) and options.model is None else kind)


def _comparing(roles: Input, on: list[str]) -> Input:
    if not on:
        taken = ", ".join(map(repr, roles.columns))
        cause = f"; a column with another role ({taken}) is compared only if on= names it" if taken else ""
        raise ProxsqlError(f"there are no columns left to compare{cause}")
    return replace(roles, on=on)


def _with_default_id(roles: Input, taken: set[str]) -> Input:
    source = roles.source
    name = named_id([name for name in source.columns if name not in taken] if taken else source.columns)
    if name is not None:
        note = f"The column {name!r} is the id by default; choose another with id=, or rename it"
        return replace(roles, id=_one(name, source.names), id_note=note)
    if source.index_name is not None and source.index_name not in taken:
        note = f"The index {source.index_name!r} is the id by default; choose another with id=, or use reset_index()"
        return replace(roles, id=source.index_name, id_note=note)
    return roles


def _key_compared(name: str, id: str | None) -> ProxsqlError:
    as_id = f"pass id={name!r}, " if id is None else ""
    return ProxsqlError(
        f"column {name!r} is named like a key, and would be compared as a number; "
        f"{as_id}drop it, or list the columns to compare in on="
    )
