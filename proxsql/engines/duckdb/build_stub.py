"""The build hook that compiles the loadable stub. Without a C compiler the wheel is pure and uses the Arrow path."""

import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import duckdb
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

STUB = "proxsql/engines/duckdb/proxsql.duckdb_extension"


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


class StubHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = tempfile.TemporaryDirectory()
        library = _compile(root / "proxsql/engines/duckdb/stub.c", self._scratch.name)
        editable = version == "editable"
        if not editable:
            build_data["force_include"][str(root / "sql")] = "proxsql/sql"
        if not library.exists():
            return
        stub = root / STUB if editable else library.with_suffix(".duckdb_extension")
        content = library.read_bytes() + _footer()
        stub.unlink(missing_ok=True)  # a running process may have the old one mapped
        stub.write_bytes(content)
        if not editable:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["force_include"][str(stub)] = STUB
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
