"""Settings for the process that the command owns. They must come before any data library loads."""

import gc
import os

from forebay.engines.memory import cores

_LARGEST_BLOCK_THAT_MALLOC_KEEPS = 31 * 2**20


def prepare_process() -> None:
    # Importing the data libraries sets off many collections, and numpy starts threads that spin.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A fresh page costs more than filling it does, so freed ones are kept for reuse. Polars'
    # jemalloc keeps them for a few seconds. Arrow shares Python's malloc, and glibc's keeps blocks
    # up to the size of the largest that it has seen freed.
    arenas = 1 + cores() // 4
    os.environ.setdefault(
        "_RJEM_MALLOC_CONF", f"narenas:{arenas},oversize_threshold:0,dirty_decay_ms:5000"
    )
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    bytes(_LARGEST_BLOCK_THAT_MALLOC_KEEPS)
