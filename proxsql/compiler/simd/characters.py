"""Reading many characters of a string at once, without a loop whose end the processor would mispredict."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from proxsql.compiler.jit import intrinsic
from proxsql.compiler.simd.flow import Flow, Integer, Variable
from proxsql.compiler.simd.lanes import I1, I8, I32, I64, Lanes
from proxsql.compiler.simd.scans import Bits

_PAGE = 4096
_WORD = 64
WIDENED = 32


def chosen(condition: ir.Value, x: Integer, y: Integer) -> Integer:
    return Integer(x.builder, x.builder.select(condition, x.value, y.value))


def _pointer(address: Integer) -> ir.Value:
    return address.builder.inttoptr(address.value, I8.as_pointer())


def load_characters(flow: Flow, address: Integer, known: Integer, count: int, unit: ir.IntType) -> Lanes:
    """`count` characters, of which those past the `known` are arbitrary. It reads no page that the text is not on."""
    size = unit.width // 8
    spare = flow.stack(count * size // 8)
    in_place = flow.builder.and_((address & (_PAGE - 1)) < _PAGE - count * size + 1, flow.builder.not_(known < 1))
    with cgutils.if_unlikely(flow.builder, flow.builder.not_(in_place)):
        cgutils.raw_memcpy(flow.builder, _pointer(spare), _pointer(address), known.at_most(count).value, size)
    return chosen(in_place, address, spare).load(0, count, unit)


@intrinsic
def is_ascii(typing_context: Any, address: Any, size: Any) -> Any:
    """Whether all these bytes are below 128."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        flow, (start, length) = Flow(context, builder), (Integer(builder, each) for each in arguments)
        high = Variable(flow.constant(0, 1, I64))
        with flow.range(0, length, _WORD) as at:
            signs = Bits(load_characters(flow, start + at, length - at, _WORD, I8)).truths("<", 0)
            found = Bits(Lanes(builder, signs.bits()))
            high.set((Bits(high.get()) | found & found.like(length - at).low_bits()).lanes)
        return Bits(high.get()).truths("==", 0).lane()

    return types.boolean(types.int64, types.int64), emit


@intrinsic
def widen_ascii(typing_context: Any, address: Any, size: Any, out: Any) -> Any:
    """Write `WIDENED` uint32, and return how many of the first are ASCII characters of the string."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        start, length, target = (Integer(builder, each) for each in arguments)
        characters = load_characters(Flow(context, builder), start, length, WIDENED, I8)
        target.store(0, characters.convert("zext", I32))
        first_other = builder.cttz(Bits(characters).truths("<", 0).bits(), I1(0))
        return Integer(builder, first_other).at_most(length.at_most(WIDENED)).value

    return types.int64(types.int64, types.int64, types.int64), emit
