"""Telling from its name that a column identifies rows, and does not describe them."""

import re
from collections.abc import Sequence

from proxsql.columns.names import plain_name
from proxsql.errors import ProxsqlError

_SIGNS = ("id", "key", "index", "level", "row", "unnamed", "column0", "column_0", "_c0", "...", "\0\0", "\0 ")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
# "paid" and "lipid" end in id too, so a name without a break between its words needs a stem that is known.
_RUN_TOGETHER = re.compile(
    r"(uu|gu|row|record|user|customer|cust|client|account|member|person|patient|subject|student|employee|emp|"
    r"product|item|order|invoice|transaction|store|session|movie|object)id"
)
_ROW_NUMBERS = re.compile(r"|unnamed: 0(\.\d+)?|\.\.\.1|index|level_0|__index_level_0__|row_?(nr|num|number|names)")
_FIRST_UNNAMED, _UNNAMED = re.compile(r"(column_?|_c)0+"), re.compile(r"(column_?|_c)\d+")


def named_id(names: Sequence[str]) -> str | None:
    """The column named id, in any letter case."""
    if "id" in names:
        return "id"
    found = [name for name in names if plain_name(name) == "id"] if "id" in "".join(names).lower() else []
    if len(found) > 1:
        raise ProxsqlError(f"both {found[0]!r} and {found[1]!r} could be the id; choose one with id=")
    return found[0] if found else None


def named_like_keys(names: Sequence[str]) -> list[str]:
    return [name for name in names if _has_sign([name]) and _is_key(name.strip(), names)] if _has_sign(names) else []


def _has_sign(names: Sequence[str]) -> bool:
    """A quick test that every key's name passes, which spares wide frames the rest."""
    text = "\0".join(["", *names, ""]).lower()
    return any(map(text.__contains__, _SIGNS))


def _is_key(name: str, names: Sequence[str]) -> bool:
    if _ROW_NUMBERS.fullmatch(name.lower()):
        return True
    if _FIRST_UNNAMED.fullmatch(name):  # a file without a header has more such names
        return len(names) > 1 and sum(bool(_UNNAMED.fullmatch(each)) for each in names) == 1
    words = [word.lower() for word in _WORD.findall(name) if not word.isdigit()] or [""]
    if "id" in (words[0], words[-1]) or (len(words) > 1 and words[-1] == "key"):
        return True
    return bool(_RUN_TOGETHER.fullmatch(words[-1]))
