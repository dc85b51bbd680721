"""Opens the engine that a command asked for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from forebay.engines.embedded import EmbeddedEngine
from forebay.engines.engine import Engine
from forebay.engines.memory import memory_budget
from forebay.engines.scratch import scratch_folder
from forebay.engines.spark_address import spark_address
from forebay.errors import needs_extra
from forebay.progress import Progress, silent
from forebay.stores.store import Blob


@contextmanager
def open_engine(
    engine: object = "embedded",
    memory: str | int | None = None,
    progress: Progress = silent,
    *,
    scratch: Path | None = None,
    staging: Blob | None = None,
) -> Iterator[tuple[Engine, Path]]:
    """The engine, and a local scratch folder that lives at least as long.

    `staging` is the folder where files go that tasks on other machines must read.
    """
    address, budget = spark_address(engine), memory_budget(memory)
    with nullcontext(scratch) if scratch else scratch_folder() as folder:
        opened: Engine
        if address is None:
            opened = EmbeddedEngine(budget, folder, progress)
        else:
            with needs_extra("spark"):
                from forebay.engines.spark import SparkEngine
                from forebay.engines.spark_session import session_at
            opened = SparkEngine(session_at(address), budget, folder, staging, progress)
        with closing(opened):
            yield opened, folder
