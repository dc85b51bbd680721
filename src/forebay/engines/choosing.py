"""Opens the engine that a command asked for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from forebay.engines.embedded import EmbeddedEngine
from forebay.engines.engine import Engine
from forebay.engines.memory import memory_budget
from forebay.engines.scratch import scratch_folder
from forebay.progress import Progress, silent


@contextmanager
def open_engine(
    engine: object = "embedded", memory: str | int | None = None, progress: Progress = silent
) -> Iterator[tuple[Engine, Path]]:
    """The engine, and a local scratch folder that lives as long."""
    with (
        scratch_folder() as scratch,
        closing(EmbeddedEngine(memory_budget(memory), scratch, progress)) as opened,
    ):
        yield opened, scratch
