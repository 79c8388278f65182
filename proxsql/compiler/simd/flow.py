"""Memory access, branches and loops for traced code, and the wrapper that makes it a C function."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from proxsql.compiler.jit import compiled_address, entry_point, intrinsic
from proxsql.compiler.simd import elementary  # noqa: F401  (adds its operations to Lanes)
from proxsql.compiler.simd.lanes import F64, I8, I32, I64, Lanes, type_suffix

_PREFETCH_BYTES = 2048


class Integer:
    """A 64-bit integer in traced code: an address, a count or an index."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def _apply(self, name: str, other: "Index") -> "Integer":
        return Integer(self.builder, getattr(self.builder, name)(self.value, _raw(other)))

    def __add__(self, other: "Index") -> "Integer":
        return self._apply("add", other)

    def __sub__(self, other: "Index") -> "Integer":
        return self._apply("sub", other)

    def __mul__(self, other: "Index") -> "Integer":
        return self._apply("mul", other)

    def __and__(self, other: "Index") -> "Integer":
        return self._apply("and_", other)

    def __lt__(self, other: "Index") -> ir.Value:
        return self.builder.icmp_signed("<", self.value, _raw(other))

    def equals(self, other: "Index") -> ir.Value:
        return self.builder.icmp_signed("==", self.value, _raw(other))

    def steps_by(self, index: "Index", count: int, step: "Index") -> ir.Value:
        """Whether `count` integers from this address on each exceed the one before by `step`."""
        values = self.load(index, count, I64)
        gaps = self.builder.sub(values.pick([*range(1, count), 1]).value, values.pick([*range(count - 1), 0]).value)
        unequal = self.builder.icmp_signed("!=", gaps, values.wrap(_raw(step)).spread(count).value)
        return self.builder.not_(values.wrap(unequal).any())

    def at_most(self, other: "Index") -> "Integer":
        return Integer(self.builder, self.builder.select(self < other, self.value, _raw(other)))

    def as_float(self) -> Lanes:
        return Lanes(self.builder, self.builder.sitofp(self.value, F64))

    def first_lanes(self, count: int) -> Lanes:
        """A mask of the first `self` lanes out of `count`."""
        positions = ir.Constant(ir.VectorType(I32, count), [I32(position) for position in range(count)])
        limit = Lanes(self.builder, self.builder.trunc(self.at_most(count).value, I32)).spread(count)
        return limit.wrap(self.builder.icmp_signed("<", positions, limit.value))

    def _pointer(self, index: "Index", element: ir.Type, count: int) -> ir.Value:
        first = self.builder.gep(self.builder.inttoptr(self.value, element.as_pointer()), [_raw(index)])
        return self.builder.bitcast(first, ir.VectorType(element, count).as_pointer())

    def load(self, index: "Index", count: int = 1, element: ir.Type = F64, mask: Lanes | None = None) -> Lanes:
        """Read lanes from this address; masked-off lanes are 0 and not read."""
        pointer = self._pointer(index, element, count)
        if mask is None:
            return Lanes(self.builder, self.builder.load(pointer, align=1))
        kind = ir.VectorType(element, count)
        arguments = [pointer, I32(1), mask.value, ir.Constant(kind, None)]
        prototype = ir.FunctionType(kind, [argument.type for argument in arguments])
        name = f"llvm.masked.load.{type_suffix(kind)}.p0"
        function = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return Lanes(self.builder, self.builder.call(function, arguments))

    def prefetch(self, size: int) -> None:
        """Ask for the memory a little way past these bytes; a stream of rows then runs nearer the memory's speed."""
        for line in range(0, size, 64):
            ahead = self._pointer(_PREFETCH_BYTES + line, I8, 1)
            prototype = ir.FunctionType(ir.VoidType(), [ahead.type, I32, I32, I32])
            function = cgutils.get_or_insert_function(self.builder.module, prototype, "llvm.prefetch.p0")
            self.builder.call(function, [ahead, I32(0), I32(3), I32(1)])

    def load_integer(self, index: "Index") -> "Integer":
        return Integer(self.builder, self.load(index, 1, I64).lane())

    def store(self, index: "Index", lanes: Lanes) -> None:
        self.builder.store(lanes.value, self._pointer(index, lanes.value.type.element, len(lanes)), align=1)


Index = Integer | int


def _raw(index: Index) -> ir.Value:
    return index.value if isinstance(index, Integer) else I64(index)


class Variable:
    """Lanes that change inside a loop or branch."""

    def __init__(self, initial: Lanes) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(self._builder, initial.value.type)
        self._count = len(initial)
        self.set(initial)

    def get(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._slot))

    def set(self, lanes: Lanes) -> None:
        self._builder.store(lanes.spread(self._count).value, self._slot)


class Flow:
    """The function being traced."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.builder = builder
        builder.numba_context = context  # lets users' scalar functions compile into the trace

    def constant(self, number: float, count: int = 1, element: ir.Type = F64) -> Lanes:
        return Lanes(self.builder, ir.Constant(ir.VectorType(element, count), [element(number)] * count))

    def stack(self, words: int) -> Integer:
        """The address of scratch memory."""
        slot = cgutils.alloca_once(self.builder, I64, size=words)
        return Integer(self.builder, self.builder.ptrtoint(slot, I64))

    @contextmanager
    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Integer]:
        with cgutils.for_range_slice(self.builder, _raw(start), _raw(stop), I64(step)) as (index, _):
            yield Integer(self.builder, index)

    @contextmanager
    def block(self) -> Iterator[Callable[[ir.Value], None]]:
        """A stretch of code, with a function that leaves it early when a condition holds."""
        end = self.builder.append_basic_block()

        def leave_if(condition: ir.Value) -> None:
            with self.builder.if_then(condition):
                self.builder.branch(end)

        yield leave_if
        self.builder.branch(end)
        self.builder.position_at_end(end)


def traced(key: tuple[Hashable, ...], trace: Callable[..., Lanes | Integer], *, stored: bool = True) -> int:
    """Compile `trace(flow, *arguments)` to a C function and return its address.

    Parameters annotated `Lanes` are doubles and the rest are 64-bit integers; so is the result.
    """
    if address := compiled_address(key):
        return address
    annotations = trace.__annotations__

    def c_type(name: str) -> Any:
        return types.float64 if annotations[name] is Lanes else types.int64

    names = [name for name in annotations if name not in ("flow", "return")]
    signature = c_type("return")(*map(c_type, names))

    def emit(context: Any, builder: ir.IRBuilder, _: Any, packed: Any) -> ir.Value:
        values = cgutils.unpack_tuple(builder, packed[0])
        arguments = [annotations[name](builder, value) for name, value in zip(names, values, strict=True)]
        result = trace(Flow(context, builder), *arguments)
        return result.lane() if isinstance(result, Lanes) else result.value

    def define() -> Callable[..., Any]:
        @intrinsic
        def body(typing_context: Any, arguments: Any) -> Any:
            return signature.return_type(arguments), emit

        # A C function cannot take *arguments, hence the source text. The body is a global because Numba would pickle
        # a closure into the cache key, differently in each process.
        listed = ", ".join(names)
        scope: dict[str, Any] = {"body": body, "__name__": __name__}
        exec(compile(f"def {key[0]}({listed}): return body(({listed},))", __file__, "exec"), scope)
        return scope[str(key[0])]

    return entry_point(key, signature, define, stored=stored, reads=(trace.__module__, "proxsql.maths"))
