import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import proxsql

EXAMPLE = Path(__file__).parent.parent / "examples" / "dbt"


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dbt.adapters.duckdb.credentials", None)
    monkeypatch.delitem(sys.modules, "proxsql.dbt", raising=False)
    with pytest.raises(ImportError, match=r'pip install "\.\[dbt\]"'):
        __import__("proxsql.dbt")


@pytest.fixture
def adapter(monkeypatch):
    monkeypatch.setenv("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    return pytest.importorskip("dbt.adapters.duckdb")


@pytest.mark.dbt
def test_the_example_project_builds(adapter, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("target", "*.duckdb"))
    (project / "models" / "as_view.sql").write_text(
        "{{ config(materialized='view') }} WITH placed AS (FROM {{ ref('stores') }}) "
        "FROM pairwise('placed', store, [latitude, longitude], measure := 'haversine')"
    )
    (project / "models" / "from_view.sql").write_text("SELECT count(*) AS pairs FROM {{ ref('as_view') }}")
    for command in ("seed", "run --empty", "run", "test"):
        arguments = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", *command.split()]
        done = subprocess.run(arguments, cwd=project, capture_output=True, text=True, env=os.environ, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    with duckdb.connect(project / "nearest_store.duckdb") as con:  # the tables need no proxsql
        rows = con.execute("FROM nearest_store ORDER BY customer_id").fetchall()
        assert con.execute("FROM from_view").fetchall() == [(10,)]
        assert con.execute("SELECT count(*) FROM duckdb_functions() WHERE function_name = 'knn_join'").fetchone() == (
            0,
        )
    stores = ["London", "Bristol", "Birmingham", "Edinburgh", "Manchester", "Manchester", None]
    assert [store for _, store, _ in rows] == stores
    assert rows[0][2] == 76.7  # 0.69 degrees of latitude


@pytest.mark.dbt
def test_an_empty_run_reads_no_rows(adapter):
    from proxsql.dbt import Plugin

    Plugin("proxsql", {}).configure_cursor(con := duckdb.connect())
    con.execute("CREATE TABLE t AS FROM range(3)")
    names = [str(adapter.relation.DuckDBRelation.create(identifier="t", limit=limit)) for limit in (None, 0)]
    assert [len(con.execute("FROM pairwise(?, range, range)", [name]).fetchall()) for name in names] == [3, 0]


@pytest.mark.dbt
@pytest.mark.parametrize(
    ("profile", "backend", "unsigned"),
    [
        ({}, "native", False),
        ({"keep_open": False}, "native", False),
        ({"config_options": {"allow_unsigned_extensions": True}}, "native", True),
        ({"config_options": {"allow_unsigned_extensions": False}}, "arrow", False),
        ({"config_options": {"lock_configuration": True}}, "arrow", False),
        ({"config_options": {"enable_external_access": False}}, "arrow", False),
    ],
)
def test_every_cursor_has_the_functions(adapter, tmp_path, profile, backend, unsigned):
    from dbt.adapters.duckdb.environments.local import LocalEnvironment

    given = {"path": str(tmp_path / "db.duckdb"), "database": "db", "plugins": [{"module": "proxsql.dbt"}], **profile}
    environment = LocalEnvironment(adapter.DuckDBCredentials.from_dict(given))
    for _ in range(2):
        handle = environment.handle()
        query = "SELECT euclidean_dist([0, 0], [3, 4]), as_binary('yes'), current_setting('allow_unsigned_extensions')"
        assert handle.cursor().execute(query).fetchall() == [(5.0, True, unsigned)]
        assert proxsql.backend(environment.conn) == backend
        handle.close()
    environment.close()


@pytest.mark.dbt
@pytest.mark.parametrize(
    "profile", [{"extensions": ["json"]}, {"plugins": [{"module": "another"}, {"module": "proxsql.dbt"}]}]
)
def test_other_extensions_keep_their_signature_check(adapter, profile):
    from proxsql.dbt import Plugin

    config = {}
    Plugin("proxsql", {}).update_connection_config(adapter.DuckDBCredentials.from_dict(profile), config)
    assert config == {}
