"""Finding columns by name."""

from collections.abc import Sequence

from proxsql.errors import unknown


def find_column(name: str, names: Sequence[str]) -> str:
    """The column that a name means: itself, or the only one that differs in case, as in SQL."""
    alike = [name] if name in names else [each for each in names if each.lower() == name.lower()]
    if len(alike) != 1:
        raise unknown("column", name, names)
    return alike[0]
