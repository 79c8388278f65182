"""Columns of Python objects as Arrow arrays."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import broken_text
from proxsql.columns.describe import is_numeric
from proxsql.errors import ProxsqlError


def of_several_types(name: str, error: Exception) -> ProxsqlError:
    return ProxsqlError(f"column {name!r} does not hold values of one type ({error}); convert it")


def from_objects(cells: Sequence[Any], name: str) -> pa.Array:
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if isinstance(first, set | frozenset):
        cells = [list(cell) if isinstance(cell, set | frozenset) else cell for cell in cells]
    try:
        return pa.array(cells, from_pandas=True)
    except UnicodeEncodeError as error:
        raise broken_text(error) from None
    except (pa.ArrowException, OverflowError, TypeError) as error:
        if any(map(_is_blank, cells)):  # a spreadsheet's gap, among numbers, dates or booleans
            return from_objects([None if _is_blank(cell) else cell for cell in cells], name)
        raise of_several_types(name, error) from None


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def as_maps(cells: Sequence[Any], name: str, *, even_if_alike: bool) -> pa.Array | None:
    """Dicts of numbers as maps, where an absent key is 0 and not a gap. None for other cells.

    Dicts that all have the same keys are as much rows of named columns, and are left to be that unless `even_if_alike`.
    """
    missing = []
    for cell in cells:
        missing.append(not isinstance(cell, Mapping))
        if missing[-1] and not (is_missing(cell) or _is_blank(cell)):
            return None
    dicts = [cell for cell in cells if isinstance(cell, Mapping)]
    if not dicts or not (even_if_alike or any(each.keys() != dicts[0].keys() for each in dicts)):
        return None
    try:
        values = pa.array(list(chain.from_iterable(each.values() for each in dicts)), from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return None
    if not is_numeric(values.type):
        return None
    try:
        keys = pa.array(list(chain.from_iterable(dicts)))
    except (pa.ArrowException, OverflowError) as error:
        raise ProxsqlError(f"the dicts in column {name!r} have keys of several types ({error}); convert them") from None
    sizes = np.zeros(len(cells) + 1, np.int64)
    sizes[1:][~np.array(missing)] = list(map(len, dicts))
    entries = pa.StructArray.from_arrays([keys, values], ["key", "value"])
    return pa.LargeListArray.from_arrays(sizes.cumsum(), entries, mask=pa.array(missing))


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ in ("NAType", "NaTType")
