"""Finding columns by name, and pairing those of two structs."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from proxsql.errors import ProxsqlError, unknown


def plain_name(name: str) -> str:
    """What two spellings of one column's name share: SQL ignores case, and the header "a, b" leaves a stray space."""
    return name.strip().lower()


def is_among(name: str, names: Iterable[str]) -> bool:
    return plain_name(name) in map(plain_name, names)


def find_column(name: str, names: Sequence[str]) -> str:
    """The column that a name means: itself, or the only one that differs in case or outer spaces."""
    alike = [name] if name in names else [each for each in names if plain_name(each) == plain_name(name)]
    if len(alike) != 1:
        raise unknown("column", name, names)
    return alike[0]


def paired(names: Sequence[str], reference: Sequence[str]) -> list[int]:
    """The position in `names` of each column of `reference`: by name if both have the same ones, else as they stand."""
    if list(names) == list(reference):
        return list(range(len(names)))
    if sorted(names) != sorted(reference) and all(
        len({*map(plain_name, each)}) == len(each) for each in (names, reference)
    ):
        own, wanted = (list(map(plain_name, each)) for each in (names, reference))
    else:
        own, wanted = list(names), list(reference)
    places = {name: position for position, name in enumerate(own)}
    if sorted(own) == sorted(wanted):
        return [places[name] for name in wanted]
    for position, name in enumerate(wanted):
        if places.get(name, position) != position:
            raise ProxsqlError(
                f"column {reference[position]!r} is at different positions in {_listed(reference)} and "
                f"{_listed(names)}, whose names differ; give both sides the same names"
            )
    return list(range(len(names)))


def _listed(names: Sequence[str]) -> str:
    return f"({', '.join(names[:12])}{', ...' * (len(names) > 12)})"


def field_names(kind: pa.DataType) -> tuple[str, ...]:
    """The names of a struct's columns; none for an unnamed struct or any other type."""
    return tuple(kind.names) if pa.types.is_struct(kind) and all(kind.names) else ()


def rearranged(array: pa.StructArray, order: Sequence[int], names: Sequence[str] | None = None) -> pa.StructArray:
    """A struct with its columns in another order, or under other names."""
    if names is None and list(order) == list(range(array.type.num_fields)):
        return array
    kept = [array.type.field(position) for position in order]
    kept = kept if names is None else [field.with_name(name) for field, name in zip(kept, names, strict=True)]
    mask = array.is_null() if array.null_count else None
    return pa.StructArray.from_arrays([array.field(position) for position in order], fields=kept, mask=mask)
