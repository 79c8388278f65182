"""Text that is equal under a collation, such as NOCASE.

SQL hands over each value's `hash`, which follows the collation. That hash collides too easily to stand for the text,
so two texts count as equal only if they also agree once case and accents are dropped.
"""

from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import is_number, is_text, whole
from proxsql.errors import ProxsqlError
from proxsql.tables.keys import group_codes


def composed(key: str) -> str:
    """`hash` follows NOCASE and NOACCENT. Other collations equate Unicode's forms of a text, which only `=` shows."""
    as_nfc = f"try(cast_to_type(nfc_normalize({key}::VARCHAR), {key}))"
    may_differ = f"contains(typeof({key}), 'VARCHAR') AND strlen({key}::VARCHAR) > length({key}::VARCHAR)"
    return f"CASE WHEN {may_differ} AND {key} = {as_nfc} THEN {as_nfc} ELSE {key} END"


def refusal_for_index(caller: str, role: str, column: str) -> str:
    """SQL that fails if a column has a collation, which it shows by equating two constants."""
    own = f"(CASE WHEN false THEN {column} END)::VARCHAR"
    equates = " OR ".join(f"concat('é', {own}) = '{other}'" for other in ("É", "e", "e\u0301"))
    remedy = f"give {role} in one spelling, as in lower(name) COLLATE C"
    return f"CASE WHEN {equates} THEN error('{caller}: an index does not keep a collation; {remedy}') END"


def _leaves(column: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            yield from _leaves(field)
    else:
        yield whole(column)


def _bare(text: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(text)).as_py():
        return pc.ascii_lower(text)
    spellings = text.dictionary_encode()
    bare = pc.replace_substring_regex(pc.utf8_normalize(spellings.dictionary, "NFKD"), r"[\pM\p{Cf}]", "")
    return pc.utf8_lower(bare).take(spellings.indices)


def _struct(columns: list[pa.Array]) -> pa.StructArray:
    return pa.StructArray.from_arrays(columns, list(map(str, range(len(columns)))))


def _read_as(column: pa.Array, other: pa.Array) -> pa.Array:
    """A JOIN reads text as the number, boolean or date that it meets."""
    is_read = is_number(other.type) or pa.types.is_boolean(other.type) or pa.types.is_date(other.type)
    if not (is_read and is_text(column.type)):
        return column
    with duckdb.connect() as scratch:
        kind = scratch.from_arrow(pa.table({"other": other[:0]})).types[0]
        try:
            return whole(scratch.from_arrow(pa.table({"key": column})).project(f"key::{kind}").to_arrow_table()[0])
        except duckdb.ConversionException as error:
            raise ProxsqlError(f"one table's key is text, and the other's is {kind}: {error}".split("\n")[0]) from None


def as_collated(keys: pa.Array, hashes: pa.Array, facing: pa.Array | None = None) -> pa.Array:
    """Keys that are equal where SQL's `=` says that the given ones are, among themselves or to the `facing` ones."""
    leaves = list(_leaves(keys))
    if facing is not None and len(theirs := list(_leaves(facing[:0]))) == len(leaves):
        leaves = list(map(_read_as, leaves, theirs))
    if not any(is_text(leaf.type) for leaf in leaves):
        return _struct(leaves)
    return _struct([*(_bare(leaf) if is_text(leaf.type) else leaf for leaf in leaves), hashes])


def two_spellings(keys: pa.Array, hashes: pa.Array) -> tuple[object, object] | None:
    """Two keys that only their collation makes equal, if there are any."""
    if not any(is_text(leaf.type) for leaf in _leaves(keys)) or np.diff(np.sort(hashes.to_numpy())).all():
        return None
    (collated,), (exact,) = group_codes([as_collated(keys, hashes)]), group_codes([_struct(list(_leaves(keys)))])
    order = np.argsort(collated, kind="stable")
    for at in np.flatnonzero((np.diff(collated[order]) == 0) & (np.diff(exact[order]) != 0)):
        return keys[int(order[at])].as_py(), keys[int(order[at + 1])].as_py()
    return None


def refuse_equal_ids(ids: pa.Array, hashes: pa.Array) -> None:
    if found := two_spellings(ids, hashes):
        raise ProxsqlError(f"the id {found[0]!r} is not unique: under its collation it equals {found[1]!r}")
