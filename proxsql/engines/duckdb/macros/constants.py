"""Refusing a constant where a macro expects a column. SQL would give every row the same value, with no error."""

import re

import numpy as np
import pyarrow as pa

from proxsql.engines.frames.relations import quoted
from proxsql.errors import ProxsqlError

_TEXT = r"'((?:[^']|'')*)'"
_WRAPPER = r'(?:list_value\(|array_value\(|struct_pack\(|"row"\(|\(ARRAY\[|\[)'
_HOLDS_TEXT = re.compile(rf"{_TEXT}|(?:CAST\()?{_WRAPPER}[^()']*{_TEXT}(?:[^()']|{_TEXT})*(?:\]?\)|\])(?: AS .*)?")
_NO_COLUMN = re.compile(rf"(?=.*\w)(?:{_WRAPPER}|CAST\(| AS \w+|\w+ :=|\$\w+|\d[\w.]*+|true|false|[^\w\"'])+")


def _name(text: str) -> str:
    return text if text.isidentifier() else quoted(text)


def refuse_constant(role: str, written: str, values: pa.Array) -> None:
    """`written` is DuckDB's text for the argument. A column may be named 2024, so its values settle a doubt."""
    if _HOLDS_TEXT.fullmatch(written):
        names = [text.replace("''", "'") for text in re.findall(_TEXT, written)]
        if written.startswith("'"):
            raise ProxsqlError(f"{written} is a constant, not a column; write {_name(names[0])}")
        raise ProxsqlError(
            f"{names[0]!r} in {role} is a constant, not a column; name columns without single quotes, as in "
            f"struct_pack({', '.join(map(_name, names))})"
        )
    if len(values) > 1 and _NO_COLUMN.fullmatch(written) and values.equals(values.take(np.zeros(len(values), int))):
        raise ProxsqlError(f"{role} is the constant {values[0].as_py()!r}, not a column; write a column's name")
