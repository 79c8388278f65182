"""Fitting a model: each column's kind, then its range or states, from summaries that add up in any order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import pyarrow as pa

from proxsql.columns.arrow import example, is_list, is_text, whole
from proxsql.columns.names import find_column
from proxsql.encodings.gower import numbers, states
from proxsql.encodings.gower.attribute import BINARY, EMPTY, NUMBERS, PARTS, UNDECIDED, Attribute, about
from proxsql.encodings.gower.balance import balanced
from proxsql.encodings.gower.coders import count_values
from proxsql.encodings.gower.columns import Tables, values_of
from proxsql.encodings.gower.doubts import Text
from proxsql.encodings.gower.extent import extents
from proxsql.encodings.gower.model import Model
from proxsql.encodings.gower.parts import read_part
from proxsql.errors import ProxsqlError
from proxsql.runtime.workers import Workers


def fit(model: Model, tables: Tables) -> Model:
    """Decide every column of the first table, over the rows of all of them."""
    attributes = _in_column_order(model, tables.names)
    filled = _filled_samples(attributes, tables)
    attributes = _changed(
        attributes, lambda each: _inferred(each, filled[each.name]) if each.kind == UNDECIDED else each
    )
    for each in (each for each in attributes if each.kind in PARTS):
        with about(each.name):  # no summary reads these, so a wrong type would only show at their first use
            for sample in filled[each.name]:
                read_part(each, sample, Workers())
    text_labels = [each for each in attributes if each.kind == "nominal" and _are_text(filled[each.name])]
    summaries = tables.summed([each for each in attributes if each.kind in (*NUMBERS, *BINARY)] + text_labels, _summary)
    # An enum's values are labels, whatever they look like.
    guessed = [each for each in text_labels if each.inferred and not _has_enum(filled[each.name])]
    as_numbers = {each.name: replace(each, kind="numeric") for each in guessed if summaries[each.name].is_numeric}
    for name in (each.name for each in guessed if each.name not in as_numbers):
        with about(name):
            summaries[name].refuse_doubtful(name)
    summaries |= tables.summed(list(as_numbers.values()), _summary)
    summaries |= extents([each for each in attributes if each.kind == "places"], tables)
    attributes = _changed(
        attributes, lambda each: _with_summary(as_numbers.get(each.name, each), summaries.get(each.name))
    )
    return replace(model, attributes=tuple(balanced(attributes, tables) if model.balanced else attributes), fitted=True)


def _changed(attributes: Sequence[Attribute], change: Callable[[Attribute], Attribute]) -> list[Attribute]:
    changed = []
    for each in attributes:
        with about(each.name):
            changed.append(change(each))
    return changed


def _are_text(samples: Sequence[pa.Array]) -> bool:
    return {is_text(whole(column).type) for column in samples} == {True}


def _has_enum(samples: Sequence[pa.Array]) -> bool:
    return any(pa.types.is_dictionary(column.type) for column in samples)


def _in_column_order(model: Model, names: Sequence[str]) -> list[Attribute]:
    """An attribute for each column; a place stands at its first one."""
    declared: dict[str, list[Attribute]] = {}
    for each in model.attributes:
        found = tuple(find_column(name, names) for name in each.columns)
        each = replace(each, coordinates=found) if each.coordinates else replace(each, name=found[0])
        declared.setdefault(found[0], []).append(replace(each, kind=each.kind or model.other_columns))
        declared.setdefault(found[-1], [])
    attributes = [each for name in names for each in declared.get(name, [Attribute(name, model.other_columns)])]
    taken = [each.name for each in attributes]
    if len(set(taken)) < len(taken):
        raise ProxsqlError(f"two attributes are named {max(taken, key=taken.count)!r}; rename one, or declare it once")
    return attributes


def _filled_samples(attributes: Sequence[Attribute], tables: Tables) -> dict[str, list[pa.Array]]:
    """Each attribute's sample from the tables in which it has a value; only those say what its type is."""
    filled: dict[str, list[pa.Array]] = {each.name: [] for each in attributes}
    with_rows = 0
    for table, columns in zip(tables.tables, tables.samples, strict=True):
        samples = {each.name: values_of(each, columns) for each in attributes}
        unseen = [each for each in attributes if not count_values(each, samples[each.name])]
        counts = tables.in_table(table, unseen, count_values)
        with_rows += bool(len(table.sample) or table.reduce(len))
        for name, sample in samples.items():
            filled[name] += [sample] if counts.get(name, 1) else []
    if with_rows == len(tables.tables) > max(map(len, filled.values())):
        others = ", and no other column has values to compare" * (len(attributes) > 1)
        where = "in one of the tables" if filled[attributes[0].name] else "at all"
        raise ProxsqlError(f"column {attributes[0].name!r} has no value {where}{others}, so no pair has a distance")
    return filled


def _inferred(attribute: Attribute, samples: Sequence[pa.Array]) -> Attribute:
    """A column's kind, from its type in each table."""

    def decided(kind: str, levels: Sequence[Any] = ()) -> Attribute:
        return replace(attribute, kind=kind, inferred=True, values=tuple(levels))

    if ordered := [column.dictionary.to_pylist() for column in samples if getattr(column.type, "ordered", False)]:
        longest = max(ordered, key=len)
        if any([level for level in longest if level in levels] != levels for levels in ordered):
            raise ProxsqlError("its ordered categories differ between the tables; declare its levels as ordinal")
        return decided("ordinal", longest)
    kinds = [whole(column).type for column in samples]
    if pa.bool_() in kinds:
        return decided("symmetric")
    if any(map(numbers.quantity_of, kinds)) and not _has_enum(samples):
        return decided("numeric")
    for column in (column for column in samples if pa.types.is_nested(whole(column).type)):
        as_sets = f", or declare it with Gower(sets=[{attribute.name!r}])" * is_list(column.type)
        raise ProxsqlError(f"it holds {example(column)}, which is no kind of attribute; leave it out{as_sets}")
    return decided("nominal" if samples else EMPTY)


def _summary(attribute: Attribute, column: pa.Array) -> Any:
    if attribute.kind in NUMBERS:
        return numbers.read(column, logarithm=attribute.kind == "log_ratio").extent()
    if attribute.kind in BINARY:
        return states.Spellings(attribute, frozenset(states.distinct(column)[0]))
    return Text.of(column)


def _with_summary(attribute: Attribute, found: Any) -> Attribute:
    if attribute.kind in NUMBERS and found.quantity:
        return replace(attribute, quantity=found.quantity, low=found.low, high=found.high)
    if attribute.kind == "places" and found is not None:
        return replace(attribute, quantity="number", low=Fraction(0), high=Fraction(found))
    if attribute.kind in (*NUMBERS, "places"):
        return replace(attribute, kind=EMPTY, quantity=None, low=None, high=None)
    if attribute.kind in BINARY:
        return replace(attribute, values=found.states())
    if found is not None:
        found.refuse_meaningful_case(attribute.name)
    return attribute
