import io
import subprocess
import sys

import pytest

import proxsql
from proxsql.__main__ import main
from proxsql.engines.duckdb import compiling


def test_a_pipe_gets_csv(tmp_path, capfd):
    (people := tmp_path / "people.csv").write_text('name,x\n"Smith, Jo",0\nZoë,3\nAl,\n', encoding="utf-8")
    assert main([f"FROM knn_join('{people}', name, x, k := 1) ORDER BY left_id"]) == 0
    expected = ["left_id,right_id,dist,rank", "Al,,,", '"Smith, Jo",Zoë,3.0,1', 'Zoë,"Smith, Jo",3.0,1']
    assert capfd.readouterr().out.splitlines() == expected


def test_a_script_on_standard_input_and_a_database(tmp_path, capfd, monkeypatch):
    script = b"CREATE TABLE t AS SELECT dot_sim([2], [3]) AS a; SET threads = 1; SELECT a, '' AS a, NULL AS b FROM t;"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script)))
    database = ["--database", str(tmp_path / "my.duckdb")]
    assert main(database) == main([*database, "FROM t WHERE a < 0"]) == 0
    assert capfd.readouterr().out == 'a,a,b\n6.0,"",\na\n'


def test_a_terminal_gets_a_table(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["SELECT dot_sim([2], [3]) AS product"]) == 0
    assert "│ product │" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["WITH t AS (FROM range(2)) FROM knn_join('t', range, range, k := 0)"], "knn_join: k is 0"),
        (["SELEC 1"], "Parser Error"),
        (["--database", "no/such/folder.duckdb", "SELECT 1"], "IO Error"),
    ],
)
def test_an_error_is_a_message_and_a_status(capfd, arguments, message):
    assert main(arguments) == 1
    out, errors = capfd.readouterr()
    assert out == "" and errors.startswith(message)


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"proxsql {proxsql.__version__}\n"


def test_a_closed_pipe_ends_it_quietly():
    command = [sys.executable, "-m", "proxsql", "FROM range(1000000000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.slow
def test_compiling_leaves_nothing_for_a_first_query(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    fill = f"from {compiling.__name__} import compile_kernels; compile_kernels(['manhattan'])"
    subprocess.run([sys.executable, "-c", fill], check=True)
    cached = set(tmp_path.rglob("*"))
    queries = """CREATE TABLE t AS SELECT range AS id, [sin(id), cos(id), id] AS v FROM range(5000);
        FROM knn_join('t', id, v, k := 2, measure := 'manhattan'); SELECT manhattan_dist(v, v) FROM t"""
    subprocess.run([sys.executable, "-m", "proxsql", queries], check=True, stdout=subprocess.DEVNULL)
    assert cached and set(tmp_path.rglob("*")) == cached
