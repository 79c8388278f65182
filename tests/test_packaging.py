"""Installed outside the checkout: from a wheel, from a git URL, with no compiler, and read-only."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("uv"), reason="builds with uv")]

ROOT = Path(__file__).parent.parent
CHECK = """
import proxsql
con = proxsql.connect()
answers = con.sql("SELECT euclidean_dist([0, 0], [3, 4]), as_binary('yes')").fetchall()
print(proxsql.__file__, proxsql.backend(con), answers)
"""


def install(source, target, **environment):
    command = ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", target, source]
    subprocess.run(command, check=True, env=os.environ | environment)


def check(target, backend, **environment):
    """The dependencies come from this environment, but not its editable proxsql."""
    paths = os.pathsep.join([str(target), *site.getsitepackages()])
    done = subprocess.run(
        [sys.executable, "-c", CHECK],
        cwd=target,
        env=os.environ | {"PYTHONPATH": paths} | environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{target / 'proxsql/__init__.py'} {backend} [(5.0, True)]\n", done.stderr


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["uv", "build", "--quiet", "--out-dir", folder, ROOT], check=True)  # the wheel comes from the sdist
    return folder


def test_a_wheel_runs_natively_even_with_nowhere_to_cache(distributions, tmp_path):
    install(next(distributions.glob("*.whl")), tmp_path)
    # A file in the place of each cache folder stops root too, as permissions would not.
    for package in (tmp_path / "proxsql").rglob("__init__.py"):
        shutil.rmtree(package.with_name("__pycache__"), ignore_errors=True)
        package.with_name("__pycache__").touch()
    blocked = str(tmp_path / "proxsql/__pycache__")
    check(tmp_path, "native", XDG_CACHE_HOME=blocked, HOME=blocked, NUMBA_CACHE_DIR="")


def test_a_first_answer_compiles_only_its_measure(distributions, tmp_path):
    install(next(distributions.glob("*.whl")), tmp_path)
    check(tmp_path, "native", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert {file.name.partition("_")[0] for file in (tmp_path / "cache").rglob("*.nbc")} <= {"pair", "batch"}
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.nbc")) < 5e6


def test_without_a_compiler_it_takes_the_arrow_path(distributions, tmp_path):
    options = ["--quiet", "--wheel", "--out-dir", tmp_path / "pure", next(distributions.glob("*.tar.gz"))]
    subprocess.run(["uv", "build", *options], check=True, env=os.environ | {"CC": "no-such-compiler"})
    install(next((tmp_path / "pure").glob("*-none-any.whl")), tmp_path / "site")
    check(tmp_path / "site", "arrow")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_runs_natively(tmp_path):
    install(f"git+{ROOT.as_uri()}", tmp_path)
    check(tmp_path, "native")
