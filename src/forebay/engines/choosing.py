"""Opens the engine that a command asked for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from forebay.engines.embedded import EmbeddedEngine
from forebay.engines.engine import Engine
from forebay.engines.memory import memory_budget
from forebay.engines.scratch import scratch_folder
from forebay.progress import Progress, silent
from forebay.stores.store import Store


@contextmanager
def open_engine(
    engine: object = "embedded",
    memory: str | int | None = None,
    progress: Progress = silent,
    *,
    scratch: Path | None = None,
    lake: Store | None = None,
) -> Iterator[tuple[Engine, Path]]:
    """The engine, and a local scratch folder that lives at least as long."""
    with (
        nullcontext(scratch) if scratch else scratch_folder() as folder,
        closing(EmbeddedEngine(memory_budget(memory), folder, progress)) as opened,
    ):
        yield opened, folder
