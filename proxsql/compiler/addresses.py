"""Raw addresses: records that carry them into compiled code, and the intrinsics that follow them there."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from proxsql.compiler.jit import inline, intrinsic

_I64 = ir.IntType(64)


def layout(integers: str, floats: str = "", **records: np.dtype) -> np.dtype:
    """A record type of int64 fields (counts, codes and addresses), float64 fields and nested records."""
    fields: list[tuple[str, Any]] = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float64) for name in floats.split()] + list(records.items()), align=True)


@cache
def _places_in(dtype: Any) -> dict[str, tuple[int, str]]:
    """Each field's word, and NumPy's letter for its kind."""
    return {name: (offset // 8, kind.kind) for name, (kind, offset) in dtype.fields.items()}


class Record:
    """One record for compiled code. An array is stored as its address and kept alive; unset fields are 0.

    A small call fills a hundred fields, so they are written as plain words, at a tenth of NumPy's cost.
    """

    def __init__(self, dtype: np.dtype, **fields: Any) -> None:
        memory = bytearray(dtype.itemsize)
        self.array = np.frombuffer(memory, dtype)
        self.value, self.address = self.array[0], pa.py_buffer(memory).address
        self._words, self._places = memoryview(memory).cast("q"), _places_in(dtype)
        self._alive: dict[str, Any] = {}
        self.update(**fields)

    def update(self, **fields: Any) -> None:
        self._alive |= fields
        words, places = self._words, self._places
        for name, content in fields.items():
            at, kind = places[name]
            if content is None:
                continue
            if kind == "f":
                self.value[name] = content
            elif type(content) is int:
                words[at] = content
            elif kind == "V":
                words[at : at + len(content._words)] = content._words
            elif isinstance(content, np.ndarray):
                assert content.flags.c_contiguous, name
                words[at] = pa.py_buffer(content).address
            else:
                words[at] = int(getattr(content, "address", content))

    def copy(self) -> "Record":
        twin = Record(self.array.dtype).keeping(self)
        twin._words[:] = self._words
        return twin

    def keeping(self, owner: Any) -> "Record":
        self._alive["owner"] = owner
        return self


def in_cache_lines(words: int) -> np.ndarray:
    """Zeros that SIMD loads read without straddling two lines."""
    memory = np.zeros(words + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:words]


@intrinsic
def view(typing_context: Any, address: Any, dtype: Any, length: Any) -> Any:
    """A one-dimensional array over memory that someone else owns."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        item = context.get_data_type(array_type.dtype)
        size = _I64(context.get_abi_sizeof(item))
        data = builder.inttoptr(arguments[0], item.as_pointer())
        populate_array(array, data=data, shape=[arguments[2]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return array_type(types.int64, dtype, types.int64), emit


@intrinsic
def address_of(typing_context: Any, array: Any) -> Any:
    """Where an array's data starts. The caller must keep the array alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, _I64)

    return types.int64(array), emit


@intrinsic(prefer_literal=True)
def scratch(typing_context: Any, words: Any) -> Any:
    """The address of a constant number of 8-byte words on the calling function's stack."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, _I64, size=words.literal_value), _I64)

    return types.int64(words), emit


@inline
def aligned(address: int) -> int:
    """The next address at the start of a cache line."""
    return (address + 63) & -64


def _caller(result: Any) -> Any:
    @intrinsic
    def call(typing_context: Any, address: Any, *arguments: Any) -> Any:
        """Call the C function at an address; floats pass as doubles and everything else as 64-bit integers."""
        packed = types.Tuple([types.float64 if isinstance(each, types.Float) else types.int64 for each in arguments])

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[1])
            function = ir.FunctionType(context.get_value_type(result), [value.type for value in unpacked])
            return builder.call(builder.inttoptr(values[0], function.as_pointer()), unpacked)

        return result(types.int64, types.StarArgTuple.from_types(packed.types)), emit

    return call


call_float = _caller(types.float64)
call_int = _caller(types.int64)


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit
