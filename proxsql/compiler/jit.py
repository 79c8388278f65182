"""Compiling on first use: loops that Python calls, and C functions that compiled code calls by address."""

import types as python_types
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any

import numba
import numpy as np
from numba import extending
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from proxsql.compiler.cache import KernelCache, fingerprint

_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
_LOOP_OPTIONS = _OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
_loaded: dict[Hashable, Any] = {}

helper = register_jitable(_nrt=False, **_OPTIONS)
"""For functions that loops call and that allocate nothing; they carry no reference counting."""

inline = register_jitable(_nrt=True, forceinline=True, **_OPTIONS)
allocating = register_jitable(_nrt=True, **_OPTIONS)
intrinsic: Any = extending.intrinsic  # its callers leave out the typing context, which its annotations do not say


def _renamed(function: Callable[..., Any], label: str, modules: Sequence[str]) -> Any:
    """A copy with a name of its own, since kernels that different processes compiled must not share a symbol."""
    copy = python_types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{fingerprint(f'{function.__qualname__} {label}', modules)}"
    return copy


def _once(key: Hashable, build: Callable[[], Any]) -> Any:
    if key not in _loaded:
        with global_compiler_lock:
            if key not in _loaded:
                _loaded[key] = build()
    return _loaded[key]


def _type_key(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.c_contiguous, argument.flags.writeable
    return argument.dtype if isinstance(argument, np.generic) else type(argument)


def loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that Python calls and that runs without the GIL."""

    def build(arguments: Sequence[Any]) -> Any:
        signature = tuple(map(numba.typeof, arguments))
        copy = _renamed(function, str(signature), [function.__module__])
        compiled: Any = numba.njit(**_LOOP_OPTIONS)(copy)
        compiled._cache = KernelCache(copy.__qualname__)
        compiled.compile(signature)
        compiled.disable_compile()
        return compiled

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return _once((function, *map(_type_key, arguments)), lambda: build(arguments))(*arguments)

    return run


def compiled_address(key: tuple[Hashable, ...]) -> int:
    """The address that `entry_point` gave for a key, or 0."""
    return _loaded[key].address if key in _loaded else 0


def entry_point(
    key: tuple[Hashable, ...],
    signature: Any,
    define: Callable[[], Callable[..., Any]],
    *,
    stored: bool = True,
    reads: Sequence[str] = (),
) -> int:
    """The address of a C function, compiled from `define()` once for each key.

    `reads` names the modules whose code it takes in, beyond those that its own module imports.
    """

    def build() -> Any:
        function = define()
        label = " ".join(str(getattr(part, "name", part)) for part in key)
        copy = _renamed(function, label, [function.__module__, *reads])
        compiled: Any = CFunc(copy, (signature.args, signature.return_type), {}, _OPTIONS)
        if stored:
            compiled._cache = KernelCache(copy.__qualname__)
        compiled.compile()
        return compiled

    return _once(key, build).address
