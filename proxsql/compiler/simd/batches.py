"""Kernels that compare many pairs of rows, `GROUP` at a time, to the same numbers as a pair's own kernel."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.fold import Folder, for_each_case
from proxsql.compiler.simd.lanes import F64, I1, I64, Lanes, where
from proxsql.compiler.simd.pairs import GROUP, WIDE, Sums, Variant
from proxsql.maths.model import Fold, Measure

# How a matrix lies: row after row; as one row that stands for all; or, if narrow, as its columns' addresses.
Form = Literal["rows", "one row", "columns"]


def _combine_across(rows: list[Lanes], combine: Callable[..., Lanes]) -> Lanes:
    """Each row's lanes combined by halves, as `Lanes.reduce` does, with the rows sharing each instruction."""
    half = GROUP // 2
    while len(rows) > 1:
        low = [lane for lane in range(2 * GROUP) if lane % (2 * half) < half]
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [combine(x.pick(low, y), x.pick([lane + half for lane in low], y)) for x, y in pairs]
        half //= 2
    return rows[0]


def _transposed(sums: Sums, side: int, start: Integer, width: int) -> list[Lanes]:
    """Each position of a group of adjacent rows."""
    block = sums.variant.read(side, start, 0, width * GROUP)
    return [block.pick([*range(position, width * GROUP, width)]) for position in range(width)]


def _across(sums: Sums, a: list[Lanes], b: list[Lanes]) -> list[Lanes]:
    """A group's sums with a lane for each pair."""
    running = sums.start(GROUP)
    for x, y in zip(a, b, strict=True):
        sums.add(running, x, y, None, None, None)
    return [variable.get() for variable in running]


def _along(sums: Sums, pair: Callable[[Integer], Sequence[Integer]]) -> list[Lanes]:
    """A group's sums with lanes along each pair, whose a, b, n, w and c are given by its place in the group."""
    flow = sums.folder.flow
    by_row = [flow.stack(GROUP**2) for _ in sums.start(1)]
    with flow.range(0, GROUP) as row:
        a, b, n, w, c = pair(row)
        for memory, value in zip(by_row, sums.along(a, b, n, w, c, GROUP), strict=True):
            memory.store(row * GROUP, value)
    return [
        _combine_across([memory.load(row * GROUP, GROUP) for row in range(GROUP)], sums.folder.combine(position))
        for position, memory in enumerate(by_row)
    ]


def _across_narrow_rows(
    sums: Sums, tables: list[Integer], n: Integer, first: Integer, done: Callable[..., None]
) -> None:
    """If a group's rows are narrow, and on each side adjacent or one and the same, give each pair a lane."""
    flow, width = sums.folder.flow, n.load_integer(first)
    starts = [table.load_integer(first) for table in tables]
    regular, repeated = n.steps_by(first, GROUP, 0), [table.steps_by(first, GROUP, 0) for table in tables]
    for side, table in enumerate(tables):
        adjacent = table.steps_by(first, GROUP, width * sums.variant.item_bytes(side))
        regular = flow.builder.and_(regular, flow.builder.or_(adjacent, repeated[side]))
    with flow.builder.if_then(flow.builder.and_(regular, width < WIDE)):
        for size in range(1, WIDE):
            with flow.builder.if_then(width.equals(size)):
                columns = [[Variable(flow.constant(0.0, GROUP)) for _ in range(size)] for _ in tables]
                for side, start in enumerate(starts):
                    with flow.builder.if_else(repeated[side]) as (one_row, many_rows):
                        with one_row:
                            for position, column in enumerate(columns[side]):
                                column.set(sums.variant.read(side, start, position, 1))
                        with many_rows:
                            for column, lanes in zip(columns[side], _transposed(sums, side, start, size), strict=True):
                                column.set(lanes)
                done(_across(sums, *([column.get() for column in each] for each in columns)))


def batch_kernel(measure: Measure, variant: Variant) -> int:
    """`pair_kernel` for many pairs with the same options; returns whether any answer is NaN.

    `a`, `b`, `n`, `w` and `c` are arrays with an entry a pair, and `count` is a multiple of `GROUP`. A pair with n = 0
    gives NaN.
    """
    maths = measure.maths
    assert isinstance(maths, Fold)

    def trace(
        flow: Flow,
        count: Integer,
        a: Integer,
        b: Integer,
        n: Integer,
        w: Integer,
        c: Integer,
        p: Lanes,
        floor: Lanes,
        similarity: Integer,
        out: Integer,
    ) -> Integer:
        any_nan = Variable(flow.constant(0, GROUP, I1))

        def emit(fold: Fold) -> None:
            sums = Sums(Folder(flow, fold, p, variant.skipping), measure.domain, variant)
            totals = sums.start(GROUP)
            with flow.range(0, count, GROUP) as first:
                with flow.block() as leave_if:

                    def done(values: list[Lanes]) -> None:
                        for total, value in zip(totals, values, strict=True):
                            total.set(value)
                        leave_if(I1(1))

                    if not (variant.weighted or sums.folder.needs_c or maths.cases) and measure.built_in:
                        _across_narrow_rows(sums, [a, b], n, first, done)
                    done(_along(sums, lambda row: [each.load_integer(first + row) for each in (a, b, n, w, c)]))
                lengths = n.load(first, GROUP, I64).convert("sitofp", F64)
                answers = sums.finish(measure, [total.get() for total in totals], lengths, floor, similarity)
                answers = where(lengths > 0, answers, math.nan)
                out.store(first, answers)
                any_nan.set(any_nan.get() | answers.unordered(answers))

        for_each_case(flow, maths, p, emit)
        return Integer(flow.builder, any_nan.get().bits())

    return traced(("batch", measure, variant), trace, stored=measure.built_in)


def matrix_rows_kernel(measure: Measure, variant: Variant, width: int, forms: tuple[Form, Form]) -> int:
    """`(count, a, b, n, floor, similarity, out)` for two matrices of at least `GROUP` rows; whether any answer is NaN.

    The width `n` is compiled in if it is narrow.
    """
    fold, narrow = measure.maths, width if width < WIDE else 0
    assert isinstance(fold, Fold)

    def trace(
        flow: Flow, count: Integer, a: Integer, b: Integer, n: Integer, floor: Lanes, similarity: Integer, out: Integer
    ) -> Integer:
        sums = Sums(Folder(flow, fold, floor, False), measure.domain, variant)
        any_nan = Variable(flow.constant(0, GROUP, I1))

        def start(side: int, row: Integer) -> Integer:
            return (a, b)[side] + row * n * (0 if forms[side] == "one row" else variant.item_bytes(side))

        def positions(side: int, first: Integer) -> list[Lanes]:
            if forms[side] == "columns":
                return [variant.read(side, (a, b)[side].load_integer(at), first, GROUP) for at in range(narrow)]
            if forms[side] == "one row":
                return [variant.read(side, start(side, first), position, 1).spread(GROUP) for position in range(narrow)]
            start(side, first).prefetch(narrow * GROUP * variant.item_bytes(side))
            return _transposed(sums, side, start(side, first), narrow)

        with flow.range(0, count, GROUP) as next_row:
            first = next_row.at_most(count - GROUP)  # the last group overlaps the one before
            if narrow:
                totals = _across(sums, positions(0, first), positions(1, first))
            else:
                totals = _along(sums, lambda row: [start(0, first + row), start(1, first + row), n, n, n])
            answers = sums.finish(measure, totals, n.as_float().spread(GROUP), floor, similarity)
            out.store(first, answers)
            any_nan.set(any_nan.get() | answers.unordered(answers))
        return Integer(flow.builder, any_nan.get().bits())

    return traced(("matrix_rows", measure, variant, narrow, forms), trace, stored=measure.built_in)
