"""Asking for memory ahead of its use, where the order of reads is one that the processor cannot guess."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from proxsql.compiler.jit import inline, intrinsic

_LINE = 64


@intrinsic
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pointer = ir.IntType(32), builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [pointer, word(0), word(3), word(1)])  # to be read, and kept in every cache
        return context.get_dummy_value()

    return types.none(types.int64), emit


@inline
def prefetch(address: int, size: int) -> None:
    for line in range(address, address + size, _LINE):
        _prefetch_line(line)
