import _thread
import gc
import threading
import weakref

import numpy as np
import pytest

from proxsql.runtime.workers import Workers


def test_a_callers_buffers_outlive_the_threads_that_ctrl_c_leaves_running():
    checked, buffers = threading.Event(), []

    def task():
        _thread.interrupt_main()
        checked.wait()

    def call():
        buffer = np.zeros(1)  # compiled code would have only its address
        buffers.append(weakref.ref(buffer))
        Workers().aside(task)

    with pytest.raises(KeyboardInterrupt):
        call()
    gc.collect()
    is_alive = buffers[0]() is not None
    checked.set()
    assert is_alive
