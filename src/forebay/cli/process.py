"""Settings for the process that the command owns. They must come before any data library loads."""

import gc
import os

from forebay.engines.memory import cores

_LARGEST_BLOCK_THAT_MALLOC_KEEPS = 31 * 2**20


def prepare_process() -> None:
    # Importing the data libraries sets off many collections, and numpy starts threads that spin.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A fresh page costs more than filling it does, so each allocator holds on to freed ones for a
    # few seconds: jemalloc for Polars, mimalloc for Arrow, and glibc, which keeps blocks up to
    # the size of the largest that it has seen freed.
    arenas = 1 + cores() // 4
    os.environ.setdefault(
        "_RJEM_MALLOC_CONF", f"narenas:{arenas},oversize_threshold:0,dirty_decay_ms:5000"
    )
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "2000")
    bytes(_LARGEST_BLOCK_THAT_MALLOC_KEEPS)
