"""SIMD values that emit LLVM instructions when NumPy operators and ufuncs are applied to them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

F64, F32 = ir.DoubleType(), ir.FloatType()
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
Operation = Callable[..., "Lanes"]

OPERATIONS: dict[Any, Operation] = {}


def type_suffix(kind: ir.VectorType) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    """A vector of numbers or truth values. One lane broadcasts against many, as in NumPy."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        if not isinstance(value.type, ir.VectorType):
            value = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, I32(0))
        self.builder, self.value = builder, value
        self.invertible = False  # set on a divisor that may be replaced by its reciprocal, at one more rounding
        self.factors: tuple[Lanes, Lanes] | None = None  # set on a product, so that a sum can fuse with it

    def __len__(self) -> int:
        return self.value.type.count

    def __bool__(self) -> bool:
        raise TypeError("traced maths cannot branch; use np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Lanes":
        return OPERATIONS[ufunc](*inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "Lanes":
        return OPERATIONS[function](*arguments)

    def __pow__(self, exponent: Any) -> "Lanes":
        return OPERATIONS[np.power](self, exponent)

    def wrap(self, value: ir.Value) -> "Lanes":
        return Lanes(self.builder, value)

    def constant(self, number: float, element: ir.Type | None = None) -> "Lanes":
        element = element or self.value.type.element
        return self.wrap(ir.Constant(ir.VectorType(element, len(self)), [element(number)] * len(self)))

    def pick(self, positions: list[int], following: "Lanes | None" = None) -> "Lanes":
        """Lanes by position, counting on into `following`."""
        order = ir.Constant(ir.VectorType(I32, len(positions)), [I32(position) for position in positions])
        second = self if following is None else following
        return self.wrap(self.builder.shuffle_vector(self.value, second.value, order))

    def spread(self, count: int) -> "Lanes":
        return self if len(self) == count else self.pick([0] * count)

    def lane(self, position: int = 0) -> ir.Value:
        return self.builder.extract_element(self.value, I32(position))

    def convert(self, instruction: str, element: ir.Type, count: int = 0) -> "Lanes":
        return self.wrap(getattr(self.builder, instruction)(self.value, ir.VectorType(element, count or len(self))))

    def intrinsic(self, name: str, *others: "Lanes") -> "Lanes":
        kind = self.value.type
        prototype = ir.FunctionType(kind, [kind] * (1 + len(others)))
        function = cgutils.get_or_insert_function(self.builder.module, prototype, f"llvm.{name}.{type_suffix(kind)}")
        return self.wrap(self.builder.call(function, [self.value, *(other.value for other in others)]))

    def unordered(self, other: "Lanes") -> "Lanes":
        """Where either is NaN."""
        return instruction("fcmp_unordered", "uno")(self, other)

    def bits(self) -> ir.Value:
        """Truth values as the low bits of a 64-bit integer."""
        return self.builder.zext(self.builder.bitcast(self.value, ir.IntType(len(self))), I64)

    def any(self) -> ir.Value:
        return self.builder.icmp_unsigned("!=", self.bits(), I64(0))

    def reduce(self, combine: Operation, keep: int) -> "Lanes":
        """Combine the lanes by halves until `keep` are left."""
        rest = self
        while len(rest) > keep:
            half = len(rest) // 2
            rest = combine(rest.pick([*range(half)]), rest.pick([*range(half, 2 * half)]))
        return rest

    def by_lane(self, scalar: Callable[..., ir.Value], *others: Any) -> "Lanes":
        operands = aligned(self, *others)
        result = operands[0].value
        for position in range(len(operands[0])):
            value = scalar(*(operand.lane(position) for operand in operands))
            result = self.builder.insert_element(result, value, I32(position))
        return self.wrap(result)


def aligned(*operands: Any) -> list[Lanes]:
    """The operands with one lane count; Python numbers become doubles."""
    widest = max((operand for operand in operands if isinstance(operand, Lanes)), key=len)
    return [each.spread(len(widest)) if isinstance(each, Lanes) else widest.constant(each, F64) for each in operands]


def instruction(name: str, *fixed: str) -> Operation:
    def apply(*operands: Any) -> Lanes:
        lanes = aligned(*operands)
        return lanes[0].wrap(getattr(lanes[0].builder, name)(*fixed, *(each.value for each in lanes)))

    return apply


def _multiply(x: Any, y: Any) -> Lanes:
    product = instruction("fmul")(x, y)
    product.factors = (x, y)
    return product


def multiply_add(x: Any, y: Any, addend: Any) -> Lanes:
    first, *rest = aligned(x, y, addend)
    return first.intrinsic("fmuladd", *rest)


def _divide(x: Any, y: Any) -> Lanes:
    by_power_of_two = not isinstance(y, Lanes) and math.frexp(y)[0] == 0.5
    return (
        x * (1 / y)
        if by_power_of_two or (getattr(y, "invertible", False) and isinstance(x, Lanes))
        else instruction("fdiv")(x, y)
    )


where = instruction("select")


def minimum(x: Any, y: Any) -> Lanes:
    """One instruction, like `maximum`. Both give x when either is NaN, so NaN in x survives."""
    return where(y < x, y, x)


def maximum(x: Any, y: Any) -> Lanes:
    return where(y > x, y, x)


OPERATIONS |= {
    np.add: instruction("fadd"),
    np.subtract: instruction("fsub"),
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.absolute: lambda x: x.intrinsic("fabs"),
    np.sqrt: lambda x: x.intrinsic("sqrt"),
    np.floor: lambda x: x.intrinsic("floor"),
    np.minimum: minimum,
    np.maximum: maximum,
    np.equal: instruction("fcmp_ordered", "=="),
    np.not_equal: instruction("fcmp_unordered", "!="),
    np.less: instruction("fcmp_ordered", "<"),
    np.less_equal: instruction("fcmp_ordered", "<="),
    np.greater: instruction("fcmp_ordered", ">"),
    np.greater_equal: instruction("fcmp_ordered", ">="),
    np.bitwise_and: instruction("and_"),
    np.bitwise_or: instruction("or_"),
    np.invert: instruction("not_"),
    np.where: where,
}
