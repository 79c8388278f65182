"""Threads, processes, interruption, memory and size."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pytest
from engines import table

import proxsql
import proxsql.polars as px

ROWS = np.random.default_rng(0).normal(size=(3000, 12))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process limits")


def python(code, **environment):
    command = [sys.executable, "-c", "import numpy as np, proxsql\n" + textwrap.dedent(code)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )


def output(process):
    out, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return out.strip()


def test_sixteen_threads_on_one_database(con):
    def work(number):
        with proxsql.register(con.cursor()) as cursor:
            cursor.register("t", table(ROWS[: 200 + number]))
            joined = """SELECT count(*) FILTER (dist = cosine_dist(a.v, b.v))
                FROM knn_join('t', id, v, k := 2, measure := 'cosine')
                JOIN t a ON a.id = left_id JOIN t b ON b.id = right_id"""
            return cursor.sql(joined).fetchall()[0][0], cursor.sql("SELECT sum(set_dice_sim(v, v)) FROM t").fetchall()[
                0
            ][0]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(48))) == [(2 * (200 + number), 200 + number) for number in range(48)]


@pytest.mark.slow
def test_connections_leave_nothing_behind():
    def cycle(count):
        for _ in range(count):
            with proxsql.connect() as con:
                con.sql(
                    "WITH t AS (FROM range(3)) SELECT sum(dot_sim([dist], [1])) FROM pairwise('t', range, range)"
                ).fetchall()
        del con
        gc.collect()
        return psutil.Process().memory_info().rss

    settled = cycle(100)
    assert cycle(900) - settled < 40e6


def _total(_):
    in_sql = proxsql.connect().sql("SELECT dot_sim([2], [3])").fetchall()
    return proxsql.knn_join(table(ROWS), id="id", k=3, threads=2)["dist"].to_numpy().sum(), in_sql


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_worker_processes(method):
    expected = _total(None)
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(_total, range(2), timeout=300)) == [expected] * 2


@pytest.mark.slow
def test_several_processes_on_a_cold_cache(tmp_path):
    code = "print(proxsql.connect().sql('SELECT {0}_dist([1, 2]::FLOAT[], [4, 6])').fetchall()[0][0])"
    expected = {"euclidean": "5.0", "manhattan": "7.0", "supremum": "4.0"}
    for _ in ("cold", "warm"):
        running = {name: python(code.format(name), NUMBA_CACHE_DIR=str(tmp_path)) for name in expected}
        assert {name: output(process) for name, process in running.items()} == expected


LONG_WORK = [
    "proxsql.knn_join(rows, k=5, measure='canberra')",
    "proxsql.dbscan(rows, radius=1, measure='canberra')",
    "proxsql.matrix(rows[:12000], measure='jensenshannon', condensed=True, threads=1)",
    "con.sql(\"FROM knn_join('frame', id, v, k := 5, measure := 'canberra')\").fetchall()",
    "con.execute(\"SELECT sum(dist) FROM pairwise('frame', id, v)\").fetchall()",
]


@on_linux
def test_ctrl_c_stops_long_work():
    process = python(f"""
        import duckdb, polars as pl
        con = proxsql.connect()
        con.execute("SET enable_progress_bar = false")  # on a busy machine, DuckDB would draw it into the output
        every_row = np.random.default_rng(0).random((200_000, 100))
        for call in {LONG_WORK!r}:
            for rows in (every_row[:300], every_row):  # the first compiles the kernels
                frame = pl.DataFrame({{"v": rows}}).with_row_index("id")
                try:
                    rows is every_row and print("started", flush=True)
                    eval(call)
                except (KeyboardInterrupt, RuntimeError, duckdb.Error):  # DuckDB reports it in several ways
                    print("stopped", flush=True)
    """)
    with process, ThreadPoolExecutor(1) as reader:
        try:
            for call in LONG_WORK:
                assert process.stdout.readline() == "started\n", call
                answer = reader.submit(process.stdout.readline)
                with pytest.raises(TimeoutError):
                    answer.result(1)
                process.send_signal(signal.SIGINT)
                assert answer.result(30) == "stopped\n", call  # the work itself would take minutes
        finally:
            process.kill()
            print(process.stderr.read())


@on_linux
@pytest.mark.slow
def test_one_ctrl_c_interrupts_a_program_once():
    """Which of DuckDB's threads runs the macro is a matter of chance, hence the many tries."""
    process = python("""
        import duckdb, os, polars as pl, signal, threading, time
        con = proxsql.connect(config={"threads": 2})
        con.execute("SET enable_progress_bar = false")
        frame = pl.DataFrame({"v": np.random.default_rng(0).normal(size=(40_000, 100))}).with_row_index("id")
        con.execute("WITH few AS (FROM frame LIMIT 2000) SELECT sum(dist) FROM pairwise('few', id, v)")
        stopped = 0
        for _ in range(15):
            try:
                threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
                con.execute("SELECT sum(dist) FROM pairwise('frame', id, v)").fetchall()
            except (KeyboardInterrupt, RuntimeError, duckdb.Error):
                time.sleep(0.05)  # a second interruption would land here, and end the process
                stopped += 1
        print(stopped)
    """)
    assert output(process) == "15"


def test_progress_is_drawn_on_request_and_not_into_a_pipe(capfd):
    proxsql.knn_join(ROWS, k=1)
    assert capfd.readouterr().err == ""
    proxsql.knn_join(ROWS, k=1, progress=True, threads=2)
    assert "knn_join" in capfd.readouterr().err


def peak_megabytes(code):
    peak = "\nprint([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
    return int(output(python(textwrap.dedent(code) + peak)).split()[-1]) / 1000


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    "total",
    [
        "proxsql.connect().sql(\"SELECT count(dist) FROM pairwise('frame', id, v)\").fetchall()[0][0]",
        "proxsql.pairwise(frame.lazy(), id='id').select(pl.col('dist').count()).collect().item()",
    ],
)
def test_300_million_pairs_stream(total):
    code = f"""
        import duckdb, polars as pl
        frame = pl.DataFrame({{"v": np.random.default_rng(0).normal(size=(24_500, 8))}}).with_row_index("id")
        assert {total} == 24_500 * 24_499 // 2
    """
    assert peak_megabytes(code) < 1500


@on_linux
@pytest.mark.slow
def test_gower_neighbours_need_no_matrix():
    code = """
        import pyarrow as pa
        rng = np.random.default_rng(0)
        columns = [rng.random(140_000) if i % 2 else rng.choice(list("abcd"), 140_000) for i in range(20)]
        data = pa.table(columns, names=list(map(str, range(20))))
        assert len(proxsql.knn_join(data, k=10, measure="gower")) == 1_400_000
    """
    assert peak_megabytes(code) < 1000


@on_linux
def test_a_memory_cap_gives_a_clear_error():
    code = """
        import psutil, resource
        rows = np.random.default_rng(0).normal(size=(25_000, 2))
        calls = [proxsql.matrix, lambda r: proxsql.knn_join(r, k=3000), lambda r: proxsql.radius_join(r, radius=9)]
        for call in calls:
            call(rows[:3000])
        cap = psutil.Process().memory_info().vms + 500_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for call in calls:
            try:
                call(rows)
            except proxsql.ProxsqlError as error:
                print("memory" in str(error))
    """
    assert output(python(code)).split() == ["True"] * 3


@pytest.mark.slow
@pytest.mark.skipif(psutil.virtual_memory().available < 14e9, reason="needs 14 GB of memory")
def test_more_than_two_billion_elements():
    rows = np.zeros((2**21 + 2, 1024), np.float32)  # untouched pages cost nothing
    rows[-1, -2:] = 3, 4
    assert pl.DataFrame(table(rows)).select(px.euclidean_dist("v", np.zeros(1024))).to_series()[-2:].to_list() == [0, 5]
    found = proxsql.knn_join(pa.table({"v": [rows[-1] * 2]}), table(rows).select(["v"]), k=2)
    assert found.to_pydict() == {"left_id": [0, 0], "right_id": [2**21 + 1, 0], "dist": [5, 10], "rank": [1, 2]}


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("other", ["other := 'stores'", "other_index := 'stores.proxsql'"])
def test_a_left_table_larger_than_memory_streams_in_sql(tmp_path, other):
    code = f"""
        import os, psutil, resource
        os.chdir({str(tmp_path)!r})
        con = proxsql.connect(config={{"memory_limit": "100MB", "threads": 2}})
        rows = "SELECT range AS id, list_resize([range % 100]::DOUBLE[], 96, 0) AS v FROM range({{}})"
        con.execute("SET enable_progress_bar = false; CREATE TABLE stores AS " + rows.format(100))
        con.execute("FROM create_index('stores', id, v, 'stores.proxsql')").fetchall()
        for count in (100_000, 2_000_000):  # 1.5 GB of vectors
            query = f'''WITH homes AS ({{rows.format(count)}})
                SELECT count(*) FILTER (right_id = left_id % 100) FROM knn_join('homes', id, v, k := 1, {other})'''
            assert con.execute(query).fetchall() == [(count,)]
            cap = psutil.Process().memory_info().data + 400_000_000
            resource.setrlimit(resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
    """
    assert peak_megabytes(code) < 900
