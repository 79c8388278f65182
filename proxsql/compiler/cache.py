"""Compiled kernels on disk. A file's name follows from all that shaped its code, and a damaged file is written anew."""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import config
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parent.parent
_PREBUILT = _PACKAGE / "compiler" / "prebuilt"  # filled when the package is built
_IMPORT = re.compile(rb"(?m)^from (proxsql[\w.]*) import (.*)")
_SETTINGS: dict[str, Any] = vars(config)
_CHECKSUM_BYTES = 32

TARGET_FEATURES: str = get_host_cpu_features() if _SETTINGS["CPU_FEATURES"] is None else _SETTINGS["CPU_FEATURES"]
"""The instructions that kernels may use, such as "+avx2". They differ from the host's under NUMBA_CPU_NAME."""


def folders() -> list[Path]:
    """Where kernels are looked for. A new one goes to the first that can be written."""
    if chosen := _SETTINGS["CACHE_DIR"]:
        return [Path(chosen) / "proxsql"]
    return [_PACKAGE / "__pycache__" / "kernels", platformdirs.user_cache_path("proxsql")]


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A module's digest and the proxsql modules that it imports; nothing for a name that is no module."""
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    file = next((each for each in (path.with_suffix(".py"), path / "__init__.py") if each.is_file()), None)
    if file is None:
        return b"", []
    text, imported = file.read_bytes(), []
    for parent, names in _IMPORT.findall(text):
        is_package = _PACKAGE.joinpath(*parent.decode().split(".")[1:]).is_dir()
        listed = re.findall(r"\w+", names.partition(b"#")[0].decode())
        imported += [f"{parent.decode()}.{name}" for name in listed] if is_package else [parent.decode()]
    return hashlib.sha256(text).digest(), imported


@cache
def _digest_with_imports(module: str) -> bytes:
    reached = [module]
    for each in reached:  # grows as it is read
        reached += [name for name in _source(each)[1] if name not in reached]
    return b"".join(_source(each)[0] for each in reached)


def fingerprint(label: str, modules: Sequence[str]) -> str:
    """A name for the kernel that these modules, and all that they import, define under this label."""
    tools = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, _SETTINGS["BOUNDSCHECK"])
    return hashlib.sha256(
        f"{label}{tools}{list(modules)}".encode() + b"".join(map(_digest_with_imports, modules))
    ).hexdigest()[:16]


class KernelCache(NullCache):
    """One kernel's file, behind the interface of Numba's caches: a checksum, then the machine code."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, codegen: Any) -> str:
        processor = hashlib.sha256(str(codegen.magic_tuple()).encode()).hexdigest()[:8]
        return f"{self._name}_{processor}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba's own cache imports all its implementations, which machine code does not need
        for folder in (_PREBUILT, *folders()):
            path = folder / self._file_name(context.codegen())
            with suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == _checksum(path, payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, f"{self._name} holds an address of this process"
        payload = numba.core.serialize.dumps(result._reduce())
        for folder in folders():
            path = folder / self._file_name(result.codegen)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            with suppress(OSError):  # with nowhere to write, each process compiles for itself
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(_checksum(path, payload) + payload)
                os.replace(draft, path)
                return


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()
