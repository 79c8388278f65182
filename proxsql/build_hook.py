"""What is compiled when the package is built: DuckDB's loadable stub, and the kernels that a first answer needs.

Both are optional. Without a C compiler DuckDB takes the Arrow path, and a kernel that is missing, or was built for
another processor or version of Numba, compiles on first use.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import duckdb
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

STUB = "proxsql/engines/duckdb/proxsql.duckdb_extension"
PREBUILT = "proxsql/compiler/prebuilt"


def _footer() -> bytes:
    """What DuckDB reads from the end of an extension: eight 32-byte fields, last first, and an empty signature."""
    ((platform,),) = duckdb.execute("PRAGMA platform").fetchall()
    fields = ["4", platform, "v1.5.6", "", "C_STRUCT", "", "", ""]
    return b"".join(field.encode().ljust(32, b"\0") for field in reversed(fields)) + bytes(256)


def _compile(source: Path, folder: str) -> Path:
    build: Any = Distribution({"ext_modules": [Extension("stub", [str(source)], optional=True)]}).get_command_obj(
        "build_ext"
    )
    build.build_lib = build.build_temp = folder
    build.get_export_symbols = lambda extension: []  # it is not a Python module
    build.ensure_finalized()
    build.run()
    return Path(build.get_ext_fullpath("stub"))


def _prebuild(copy: Path) -> list[Path]:
    """Run first answers from a copy of the package, side by side, and give the kernels that they compiled."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(copy / "cache")}
    command = [sys.executable, "-m", "proxsql.api.first_answers"]
    for running in [subprocess.Popen([*command, part], cwd=copy, env=environment) for part in ("scalars", "joins")]:
        running.wait()
    return sorted((copy / "cache").rglob("*.nbc"))


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        root, copy = Path(self.root), Path(self._scratch.name)
        stale = shutil.ignore_patterns("__pycache__", "prebuilt", "*.duckdb_extension")
        shutil.copytree(root / "proxsql", copy / "proxsql", ignore=stale)
        shutil.copytree(root / "sql", copy / "sql")
        made = {}
        if (library := _compile(copy / "proxsql/engines/duckdb/stub.c", str(copy / "build"))).exists():
            made[STUB] = copy / STUB
            made[STUB].write_bytes(library.read_bytes() + _footer())
        made |= {f"{PREBUILT}/{kernel.name}": kernel for kernel in _prebuild(copy)}
        if version == "editable":
            _copy_into_checkout(root, made)
            return
        build_data["force_include"] |= {str(root / "sql"): "proxsql/sql"} | {str(made[name]): name for name in made}
        if STUB in made:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _copy_into_checkout(root: Path, made: dict[str, Path]) -> None:
    shutil.rmtree(root / PREBUILT, ignore_errors=True)
    (root / PREBUILT).mkdir()
    for name, file in made.items():
        (root / name).unlink(missing_ok=True)  # a running process may have the old one mapped
        shutil.copyfile(file, root / name)
