"""One command's work on one feed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from forebay.definition.feed import Definition, Feed
from forebay.engines.memory import memory_budget
from forebay.lake.table import Table
from forebay.lake.zones import Zones
from forebay.pipeline.contracts import by_delivery, resolve_contract
from forebay.progress import Progress, silent
from forebay.stores.store import Blob, Store
lazy from forebay.engines.choosing import open_engine
lazy from forebay.engines.engine import Engine
lazy from forebay.engines.scratch import scratch_folder

WORK = ".work"
"""The lake's folder for files that live only as long as a command."""


@dataclass(frozen=True)
class Resources:
    engine: object = "embedded"
    memory: str | int | None = None
    progress: Progress = silent

    def shared_among(self, jobs: int) -> Resources:
        return replace(self, memory=memory_budget(self.memory) // max(1, jobs))


@dataclass
class Job:
    """The scratch folder and the engine are made when first used, so an idle run has neither."""

    name: str
    definition: Definition
    feed: Feed
    store: Store
    resources: Resources = field(default_factory=Resources)
    writes: bool = True
    """False for commands that must leave the lake as it is."""
    _exits: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()

    @cached_property
    def zones(self) -> Zones:
        return Zones(self.store, self.name, self.table.unnamed)

    @cached_property
    def table(self) -> Table:
        return Table(self.store, self.name)

    @cached_property
    def scratch(self) -> Path:
        """Inside a local lake, so that a landed file reaches raw by a link and not by a copy."""
        parent = self.store.local_path(WORK) if self.writes else None
        return self._exits.enter_context(scratch_folder(parent))

    @cached_property
    def engine(self) -> Engine:
        asked = self.resources
        staging = Blob(self.store, self.staging_folder)
        opening = open_engine(
            asked.engine, asked.memory, self.report, scratch=self.scratch, staging=staging
        )
        return self._exits.enter_context(opening)[0]

    @property
    def staging_folder(self) -> str:
        """For files that tasks on other machines must read."""
        return f"{WORK}/spark/{self.name}"

    @property
    def own_contract(self) -> Callable[[str], Feed] | None:
        """The feed for a delivery's name, if each name has a contract of its own."""
        return (
            partial(resolve_contract, self.name, self.definition)
            if by_delivery(self.feed)
            else None
        )

    def report(self, label: str, done: int, total: int) -> None:
        self.resources.progress(f"{self.name}: {label}", done, total)
