"""What a bit-parallel scan is traced on: integer lanes, and the loops over one text's words and the other's columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from proxsql.compiler.simd.flow import Flow, Integer, Variable
from proxsql.compiler.simd.lanes import F64, I32, Lanes


def _instruction(name: str) -> Callable[["Bits", Any], "Bits"]:
    return lambda x, y: Bits(x.lanes.wrap(getattr(x.lanes.builder, name)(x.lanes.value, x.like(y).lanes.value)))


class Bits:
    """Lanes of signed integers that wrap around. A comparison gives −1 where it holds and 0 elsewhere."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes, self.element = lanes, lanes.value.type.element

    __and__, __or__, __xor__ = _instruction("and_"), _instruction("or_"), _instruction("xor")
    __add__, __sub__ = _instruction("add"), _instruction("sub")
    __lshift__, __rshift__ = _instruction("shl"), _instruction("lshr")

    def like(self, value: "Bits | Integer | int") -> "Bits":
        """The value in lanes of this number and width."""
        if isinstance(value, int):
            return Bits(self.lanes.constant(value))
        if isinstance(value, Integer):
            return Bits(Bits(self.lanes.wrap(value.value)).resized(self.element).lanes.spread(len(self.lanes)))
        return value

    def resized(self, element: ir.IntType) -> "Bits":
        if element.width == self.element.width:
            return self
        return Bits(self.lanes.convert("trunc" if element.width < self.element.width else "sext", element))

    def truths(self, comparison: str, other: Any) -> Lanes:
        return self.lanes.wrap(
            self.lanes.builder.icmp_signed(comparison, self.lanes.value, self.like(other).lanes.value)
        )

    def __invert__(self) -> "Bits":
        return self ^ -1

    def __abs__(self) -> "Bits":
        return self.at_least(self.like(0) - self)

    def equals(self, other: Any) -> "Bits":
        return Bits(self.truths("==", other).convert("sext", self.element))

    def is_at_most(self, other: Any) -> "Bits":
        return Bits(self.truths("<=", other).convert("sext", self.element))

    def at_least(self, other: Any) -> "Bits":
        return Bits(self.lanes.intrinsic("smax", self.like(other).lanes))

    def at_most(self, other: Any) -> "Bits":
        return Bits(self.lanes.intrinsic("smin", self.like(other).lanes))

    def ones(self) -> "Bits":
        return Bits(self.lanes.intrinsic("ctpop"))

    def low_bits(self) -> "Bits":
        """As many of the lowest bits as each lane says, and as it has."""
        top = self.element.width - 1
        return ((self.like(1) << self.at_least(0).at_most(top)) - 1) | ~self.is_at_most(top)

    def as_float(self) -> Lanes:
        return self.resized(I32).lanes.convert("sitofp", F64)


class State:
    """Named Bits that keep their values from one turn of a traced loop to the next."""

    def __init__(self, **initial: Bits) -> None:
        vars(self)["_variables"] = {name: Variable(value.lanes) for name, value in initial.items()}

    def __getattr__(self, name: str) -> Bits:
        return Bits(self._variables[name].get())  # type: ignore[index]

    def __setattr__(self, name: str, value: Bits) -> None:
        self._variables[name].set(value.lanes)  # type: ignore[index]


@dataclass
class Pair:
    """Texts a, which lie along the bits, and texts b, which are all of one length."""

    flow: Flow
    a_length: Bits
    columns: Integer  # b's length
    word_count: Integer | None  # None: one word holds each a
    matcher: Callable[[Integer], Callable[[Integer], Bits]]  # word -> column -> the bits where a has b's character
    column_notes: Integer  # memory for a note on each column; all 0 at first, if there are several words
    word_notes: Integer
    note_element: ir.IntType

    @property
    def b_length(self) -> Bits:
        return self.a_length.like(self.columns)

    def state(self, **initial: Bits | int) -> State:
        return State(**{name: self.a_length.like(value) for name, value in initial.items()})

    def first_word(self) -> "Word":
        return Word(self, self.columns * 0)

    def words(self) -> Iterator["Word"]:
        if self.word_count is None:
            yield self.first_word()
            return
        with self.flow.range(0, self.word_count) as index:
            yield Word(self, index)

    def read(self, memory: Integer, index: Integer, element: ir.IntType) -> Bits:
        count = len(self.a_length.lanes)
        return Bits(memory.load(index * count, count, element)).resized(self.a_length.element)

    def write(self, memory: Integer, index: Integer, element: ir.IntType, value: Bits) -> None:
        memory.store(index * len(value.lanes), value.resized(element).lanes)


class Word:
    """As many of a's characters as a lane has bits."""

    def __init__(self, pair: Pair, index: Integer) -> None:
        self._pair, self._index = pair, index
        self.start = pair.a_length.like(index * pair.a_length.element.width)

    def count(self, bits: Bits) -> Bits:
        """The ones that lie within a."""
        return (bits & (self._pair.a_length - self.start).low_bits()).ones()

    def columns(self, most: int | None = None) -> Iterator["Column"]:
        pair = self._pair
        match_at = pair.matcher(self._index)
        with pair.flow.range(0, pair.columns if most is None else pair.columns.at_most(most)) as position:
            column = Column(pair, position, match_at(position))
            yield column
            column.hand_on_carries()

    @property
    def note(self) -> Bits:
        return self._pair.read(self._pair.word_notes, self._index, self.start.element)

    @note.setter
    def note(self, value: Bits) -> None:
        self._pair.write(self._pair.word_notes, self._index, self.start.element, value)


class Column:
    """One of b's characters against one word. Sums and shifts carry from word to word through the column's note."""

    def __init__(self, pair: Pair, position: Integer, match: Bits) -> None:
        self._pair, self._position, self._is_alone = pair, position, pair.word_count is None
        self.match, self.position = match, match.like(position)
        self.inherited = match.like(0) if self._is_alone else self.note
        self._carries: list[Bits] = []

    @property
    def note(self) -> Bits:
        """A small number for later words and later passes to read."""
        return self._pair.read(self._pair.column_notes, self._position, self._pair.note_element)

    @note.setter
    def note(self, value: Bits) -> None:
        self._pair.write(self._pair.column_notes, self._position, self._pair.note_element, value)

    def hand_on(self, value: Bits) -> None:
        """Leave a note that only later words read."""
        if not self._is_alone:
            self.note = value

    def hand_on_carries(self) -> None:
        if self._carries:
            self.hand_on(sum(self._carries[1:], self._carries[0]))

    def _carry_in(self) -> Bits:
        return self.inherited >> len(self._carries) & 1

    def _carry_out(self, top: Bits) -> None:
        self._carries.append(top >> (top.element.width - 1) << len(self._carries))

    def shift(self, bits: Bits) -> Bits:
        """Move each bit to a's next character."""
        shifted = bits << 1 | self._carry_in()
        self._carry_out(bits)
        return shifted

    def add(self, x: Bits, y: Bits) -> Bits:
        total = x + y + self._carry_in()
        self._carry_out((x & y) | ((x | y) & ~total))
        return total
