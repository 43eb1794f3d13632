import ast
import gc
import inspect
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import numpy as np

from orveil.core.tables import Scores
from orveil.store.camera_results import ChunkStore


def test_threads_read_at_once_while_garbage_is_collected(tmp_path, request):
    store, usual = ChunkStore(tmp_path), gc.get_threshold()
    store.write(0, rows=Scores(np.arange(3), np.arange(3.0), np.ones(3)))

    def read(depth):
        return read(depth - 1) if depth else store.read(0, "rows", Scores).frame.tolist()

    def let_another_thread_run(*_):  # as a finalizer may, while a header is parsed
        if inspect.currentframe().f_back.f_code is ast.parse.__code__:
            sleep(2e-4)

    gc.callbacks.append(let_another_thread_run)
    request.addfinalizer(lambda: (gc.callbacks.pop(), gc.set_threshold(*usual)))
    gc.set_threshold(1, 10**6, 10**6)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(24))) == [[0, 1, 2]] * 24
