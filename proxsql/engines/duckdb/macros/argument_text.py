"""What DuckDB's text for a macro's argument says: which columns it lists, or that it is only a constant."""

import re

import numpy as np
import pyarrow as pa

from proxsql.engines.frames.relations import quoted
from proxsql.errors import ProxsqlError

_TEXT = r"'((?:[^']|'')*)'"
_WRAPPER = r'(?:list_value\(|array_value\(|struct_pack\(|"row"\(|\(ARRAY\[|\[)'
_HOLDS_TEXT = re.compile(rf"{_TEXT}|(?:CAST\()?{_WRAPPER}[^()']*{_TEXT}(?:[^()']|{_TEXT})*(?:\]?\)|\])(?: AS .*)?")
# What is left once texts, functions, types, fields' names, parameters and numbers are taken out is a column.
_NOT_A_COLUMN = re.compile(rf"{_TEXT}|{_WRAPPER}|\w+\(| AS \w+|\w+ :=|\$\w+|\b\d[\w.]*|\b(?:true|false)\b|[^\w\"]")
_NAME = r'(?:\w+|"(?:[^"]|"")+")'
_ELEMENT = re.compile(rf"(?:(?P<field>{_NAME}) := )?(?:{_NAME}\.)*(?P<column>{_NAME})(?:, |$)")


def spelt(name: str) -> str:
    return name if name.isidentifier() else quoted(name)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def is_list_of_values(written: str) -> bool:
    """Whether it is a struct, tuple or list made in the call, and not a column that holds one."""
    return re.match(_WRAPPER, written) is not None


def listed_columns(written: str) -> list[str] | None:
    """The columns in a struct, tuple or list that holds nothing else and renames none."""
    inside = re.fullmatch(rf"{_WRAPPER}(.*)\)", written, re.DOTALL)
    elements = list(_ELEMENT.finditer(inside[1])) if inside else []
    if not inside or "".join(element[0] for element in elements) != inside[1]:
        return None
    names = [_unquoted(element["column"]) for element in elements]
    fields = [_unquoted(element["field"] or element["column"]) for element in elements]
    return names if list(map(str.lower, names)) == list(map(str.lower, fields)) else None


def refuse_constant(role: str, written: str, values: pa.Array) -> None:
    """SQL would give every row the same value. A column may be named 2024, so its values settle a doubt."""
    if _HOLDS_TEXT.fullmatch(written):
        names = [text.replace("''", "'") for text in re.findall(_TEXT, written)]
        if written.startswith("'"):
            raise ProxsqlError(f"{written} is a constant, not a column; write {spelt(names[0])}")
        raise ProxsqlError(
            f"{names[0]!r} in {role} is a constant, not a column; name columns without single quotes, as in "
            f"struct_pack({', '.join(map(spelt, names))})"
        )
    if len(values) < 2 or _NOT_A_COLUMN.sub("", written) or not re.search(r"\w", written):
        return
    is_numbered_column = written.isdigit() and written != str(values[0].as_py())
    if not is_numbered_column and values.equals(values.take(np.zeros(len(values), int))):
        raise ProxsqlError(f"{role} is the constant {values[0].as_py()!r}, not a column; write a column's name")
