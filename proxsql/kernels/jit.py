"""Compiling on first use, with a disk cache that notices edits anywhere in the kernels or measures."""

import hashlib
import types as python_types
from collections.abc import Callable, Hashable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import extending
from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

_OPTIONS = {"error_model": "numpy"}

_loaded: dict[Hashable, Any] = {}

helper = register_jitable(_nrt=False, **_OPTIONS)
"""For functions that loops call and that allocate nothing; they carry no reference counting."""
inline = register_jitable(_nrt=True, forceinline=True, **_OPTIONS)
allocating = register_jitable(_nrt=True, **_OPTIONS)
intrinsic: Any = extending.intrinsic  # its callers leave out the typing context, which its annotations do not say


@cache
def _source_digest() -> bytes:
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("kernels/**/*.py"), *package.glob("measures/*.py"), package / "duckdb/chunk.py"])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def _compile(decorator: Callable[..., Any], function: Callable[..., Any], label: str, stored: bool) -> Any:
    """Compile under a name of its own, which gives it its own cache file: processes then never race on an index."""
    copy = python_types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    digest = hashlib.sha256(_source_digest() + f"{label}{vars(config)['BOUNDSCHECK']}".encode()).hexdigest()[:16]
    copy.__qualname__ = f"{function.__name__}_{digest}"
    try:
        return decorator(cache=stored, **_OPTIONS)(copy)
    except (OSError, RuntimeError):
        if not stored:
            raise
        return decorator(**_OPTIONS)(copy)  # nowhere to write the cache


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

    @wraps(function)
    def run(*arguments: Any) -> Any:
        def build() -> Any:
            signature = tuple(map(numba.typeof, arguments))
            return _compile(partial(numba.njit, signature, nogil=True), function, str(signature), stored=True)

        return _once((function, *map(_type_key, arguments)), build)(*arguments)

    return run


class _QuickCache(FunctionCache):
    """Numba imports all its implementations before it loads machine code, which does not need them."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _c_function(signature: Any, cache: bool = False, **options: Any) -> Callable[..., Any]:
    """`numba.cfunc` with the quick cache."""

    def build(function: Callable[..., Any]) -> Any:
        compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
        if cache:
            compiled._cache = _QuickCache(function)
        compiled.compile()
        return compiled

    return build


def compiled_address(key: tuple[Hashable, ...]) -> int:
    """The address that `entry_point` gave for a key, or 0."""
    return _loaded[key].address if key in _loaded else 0


def entry_point(
    key: tuple[Hashable, ...], signature: Any, define: Callable[[], Callable[..., Any]], *, stored: bool = True
) -> int:
    """The address of a C function, compiled from `define()` once for each key."""

    def build() -> Any:
        label = " ".join(str(getattr(part, "name", part)) for part in key)
        return _compile(partial(_c_function, signature), define(), label, stored)

    return _once(key, build).address
