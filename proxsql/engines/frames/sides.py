"""Giving roles to the columns of a call's two sides, so that they meet each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from proxsql.columns.arrow import is_list
from proxsql.encodings.base import Options
from proxsql.encodings.registry import encoding_of
from proxsql.engines.frames.reading import Input
from proxsql.engines.frames.roles import assign, is_name, listed, present_names
from proxsql.engines.frames.source import Source
from proxsql.errors import ProxsqlError
from proxsql.index.snapshot import Snapshot


@dataclass(frozen=True)
class Sides:
    options: Options
    keywords: Mapping[str, Any]
    conditions: Sequence[str]
    label: Any  # of the right side

    def _assign(self, source: Source, given: Mapping[str, Any], *, is_right: bool, spare: Sequence[str] = ()) -> Input:
        spare = [*spare, str(self.label)] if is_name(self.label) else spare
        label = self.label if is_right else None
        return assign(source, self.options, given, conditions=self.conditions, label=label, spare=spare)

    def of_one(self, source: Source) -> Input:
        return self._assign(source, self.keywords, is_right=True)

    def of_two(self, source: Source, other: Source) -> tuple[Input, Input]:
        left, get = self._assign(source, self.keywords, is_right=False), self.keywords.get
        on, id = get("other_on"), get("other_id")
        if id is None and (other.has_names or not source.has_names):
            id = get("id")
        given = {"on": on, "id": id, "partition_by": get("partition_by"), "keep": get("keep")}
        if on is None and get("on") is None and source.has_names != other.has_names and _has_plain_v(source, other):
            return left, self._assign(other, given, is_right=True)
        if on is None:
            must_share = get("on") is not None and other.has_names
            return left, self._meeting(other, given, left.on, is_right=True, must_share=must_share)
        right = self._assign(other, given, is_right=True)
        if other.expand(on) is not on:  # a selector does not write out an order
            return left, right
        return left, replace(right, paired_as=encoding_of(self.options.measure).names_as_written(left.on, right.on))

    def with_index(self, source: Source, snapshot: Snapshot) -> tuple[Input, Input]:
        names, get = snapshot.names, self.keywords.get
        for name in ("other_on", "other_id"):
            if get(name) is not None:
                raise ProxsqlError(f"{name} names a column of other, but an index knows its own; leave it out")
        if not (self.label is None or is_name(self.label)):
            raise ProxsqlError("an index's labels are a column that it keeps; give that column's name")
        partition = list(names.partition) if get("partition_by") is None else listed(get("partition_by"))
        if len(partition) != len(names.partition):
            built = f"partition_by={list(names.partition)!r}" if names.partition else "no partitions"
            raise ProxsqlError(f"partition_by is {get('partition_by')!r}, but the index was built with {built}")
        given = {"on": get("on"), "id": get("id"), "partition_by": partition or None, "keep": get("keep")}
        if given["id"] is None and names.id is not None:
            given["id"] = next(iter(present_names([names.id], source.names)), None)
        if given["on"] is None:
            left = self._meeting(source, given, names.on, is_right=False, spare=names.keep)
        else:
            left = self._assign(source, given, is_right=False)
        types = snapshot.parts[0].segment.table
        columns = {**types.extras} if names.id is None else {**types.extras, names.id: types.ids}
        return left, Input(
            Source(pa.table(columns)),
            list(names.on),
            names.id,
            label=None if self.label is None else snapshot.kept(self.label),
            conditions={name: snapshot.kept(name) for name in self.conditions},
            keep=[] if get("keep") is None else present_names(listed(get("keep")), list(names.keep)),
        )

    def _meeting(
        self,
        source: Source,
        given: Mapping[str, Any],
        wanted: Sequence[str],
        *,
        is_right: bool,
        must_share: bool = False,
        spare: Sequence[str] = (),
    ) -> Input:
        """The side that compares the other side's columns if it has them all, and else its own by position."""
        shared = present_names(wanted, source.names)
        if len(shared) == len(wanted):
            return self._assign(source, {**given, "on": shared}, is_right=is_right)
        if not must_share:
            own = self._assign(source, given, is_right=is_right, spare=spare)
            may_be_vectors = not shared and 1 in (len(wanted), len(own.on))
            if len(own.on) == len(wanted) or may_be_vectors:
                return own
        absent = next(name for name in wanted if not present_names([name], source.names))
        remedy = "list the columns to compare in on=" + " and other_on=" * is_right
        raise ProxsqlError(f"{'other' if is_right else 'data'} has no column {absent!r}; {remedy}")


def require_like_periods(left: Input, right: Input) -> None:
    """Periods are compared as counts, and month 600 is not day 600."""
    for name, frequency in left.source.periods(left.meeting).items():
        twin = dict(zip(left.meeting, right.meeting, strict=False)).get(name, name)
        if (theirs := right.source.periods([twin]).get(twin, frequency)) != frequency:
            raise ProxsqlError(
                f"column {name!r} holds {frequency} in data and {theirs} in other; "
                "convert them with .dt.asfreq() or .dt.to_timestamp()"
            )


def _has_plain_v(*sources: Source) -> bool:
    """An array's vectors are a column named v, which is not the same as a frame's plain column of that name."""
    return any(each.has_names and "v" in each.names and not is_list(each.field("v").type) for each in sources)
