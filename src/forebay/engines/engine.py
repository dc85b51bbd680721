"""The one thing that an engine does: run tasks, and route the frames that they give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import polars as pl

from forebay.stores.store import Blob


@dataclass(frozen=True)
class Output[Value]:
    """A task's small result for the driver, and its rows for the tasks of later stages."""

    value: Value
    routed: dict[int, pl.DataFrame] = field(default_factory=dict)


class Stage[Value](Protocol):
    """Finished tasks. Their routed frames can be read by any number of later stages."""

    @property
    def values(self) -> Sequence[Value]:
        """The results, in task order."""

    def drain(self) -> Iterator[pl.DataFrame]:
        """Brings the routed frames to the driver one at a time, by route and then by task."""

    def discard(self) -> None:
        """Frees the routed frames."""


class Shelf(Protocol):
    """Keeps frames that a task could make again, as long as there is room. Tasks may hold it."""

    def fits(self, size: int) -> bool: ...

    def keep(self, label: str, frame: pl.DataFrame) -> None: ...

    def take(self, label: str) -> pl.DataFrame | None: ...


class Engine(Protocol):
    @property
    def split_size(self) -> int:
        """How many bytes of input one task should read."""

    @property
    def shelf(self) -> Shelf: ...

    def buckets(self, size: int) -> int:
        """Among how many tasks to divide frames of `size` bytes that are joined or sorted."""

    def share(self, path: Path) -> Blob:
        """Makes a local file readable by tasks, until the engine closes."""

    def run[Value](
        self,
        label: str,
        tasks: Sequence[Callable[..., Output[Value]]],
        *inputs: Sequence[Stage[object]],
    ) -> Stage[Value]:
        """Calls each task with one argument for each input.

        Task `i` gets the frames that the input's stages routed to `i` as one frame, in no
        particular order, or None if there are none. Columns are matched by name and widened.
        Tasks and their values can be pickled, and a task may run more than once.
        """

    def close(self) -> None: ...
