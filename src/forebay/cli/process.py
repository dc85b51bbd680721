"""Settings for the process that the command owns. They must come before any data library loads."""

import ctypes
import gc
import os
import sys

from forebay.engines.memory import cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def prepare_process() -> None:
    # Importing the data libraries sets off many collections, and numpy starts threads that spin.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """A fresh page costs more than filling it does, so threads share freed ones for a while."""
    arenas = 1 + cores() // 4
    os.environ.setdefault(  # Polars' jemalloc
        "_RJEM_MALLOC_CONF", f"narenas:{arenas},oversize_threshold:0,dirty_decay_ms:5000"
    )
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        mallopt(_M_ARENA_MAX, arenas)
        mallopt(_M_MMAP_THRESHOLD, 64 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
