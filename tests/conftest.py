import signal

import pytest
from engines import SCALAR_ENGINES, TABLE_ENGINES, connection
from hypothesis import HealthCheck, settings

signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background starts out ignoring Ctrl-C

# Compiling on first use makes any example slow once.
settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(params=SCALAR_ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=TABLE_ENGINES)
def frames(request):
    return request.param


@pytest.fixture(params=["native", "arrow"])
def con(request):
    import proxsql

    with proxsql.register(connection(request.param).cursor()) as cursor:
        yield cursor
