"""The engine for one machine: threads, and a disk for what does not fit in memory."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl

from forebay.engines.engine import Output, Stage
from forebay.engines.memory import cores
from forebay.engines.routing import reunite
from forebay.progress import Progress, silent
from forebay.stores.local import LocalStore
from forebay.stores.store import Blob

_LARGEST_SPLIT = 32 * 2**20
_SMALLEST_SPLIT = 256
# A task holds a split as bytes, as text cells, as values and as Parquet, and a join or a sort
# holds several copies of its bucket. Half of the budget is for that; the rest is for frames that
# wait between stages, and for the libraries themselves.
_COPIES_OF_A_SPLIT = 12
_COPIES_OF_A_BUCKET = 6
_MOST_BUCKETS = 4096


class _Room:
    """Counts the bytes held against a limit."""

    def __init__(self, limit: int) -> None:
        self.free = limit
        self._lock = threading.Lock()

    def claim(self, size: int) -> bool:
        with self._lock:
            fits = size <= self.free
            self.free -= size if fits else 0
            return fits

    def release(self, size: int) -> None:
        with self._lock:
            self.free += size


class _Shelf:
    def __init__(self, room: _Room) -> None:
        self._room = room
        self._frames: dict[str, pl.DataFrame] = {}

    def fits(self, size: int) -> bool:
        return size <= self._room.free

    def keep(self, label: str, frame: pl.DataFrame) -> None:
        if self._room.claim(_footprint(frame)):
            self._frames[label] = frame

    def take(self, label: str) -> pl.DataFrame | None:
        frame = self._frames.pop(label, None)
        if frame is not None:
            self._room.release(_footprint(frame))
        return frame


class _Spilled(NamedTuple):
    path: Path
    start: int
    size: int

    def read(self) -> pl.DataFrame:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return pl.read_ipc_stream(file.read(self.size))


@dataclass
class _Stage[Value]:
    room: _Room
    values: list[Value] = field(default_factory=list)
    shares: dict[int, dict[int, pl.DataFrame | _Spilled]] = field(default_factory=dict)
    """By route, then by the task that made them."""
    claims: list[int] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    def frames(self, route: int) -> Iterator[pl.DataFrame]:
        shares = self.shares.get(route, {})
        for _, share in sorted(shares.items()):
            yield share.read() if isinstance(share, _Spilled) else share

    def drain(self) -> Iterator[pl.DataFrame]:
        for route in sorted(self.shares):
            yield from self.frames(route)

    def discard(self) -> None:
        self.room.release(sum(self.claims))
        for path in self.files:
            path.unlink(missing_ok=True)
        self.shares.clear()
        self.claims.clear()


class EmbeddedEngine:
    def __init__(self, memory: int, scratch: Path, progress: Progress = silent) -> None:
        self._workers = cores() + 1  # one is often waiting for the disk
        self._task_memory = memory // 2 // self._workers
        self._scratch = scratch
        self._progress = progress
        self._room = _Room(memory // 5)
        self.shelf = _Shelf(_Room(memory // 10))
        self.split_size = max(
            _SMALLEST_SPLIT, min(_LARGEST_SPLIT, self._task_memory // _COPIES_OF_A_SPLIT)
        )

    def buckets(self, size: int) -> int:
        shares = 1 + size * _COPIES_OF_A_BUCKET // max(1, self._task_memory)
        # A lone task has every worker's memory, and Polars spreads its joins over the cores.
        return 1 if shares <= self._workers else min(_MOST_BUCKETS, shares)

    def share(self, path: Path) -> Blob:
        return Blob(LocalStore(path.parent), path.name)

    def run[Value](
        self,
        label: str,
        tasks: Sequence[Callable[..., Output[Value]]],
        *inputs: Sequence[Stage[object]],
    ) -> Stage[Value]:
        stage = _Stage[Value](self._room)
        sources = cast(Sequence[Sequence[_Stage[object]]], inputs)

        def work(number: int) -> Value:
            frames = [
                reunite([frame for earlier in stages for frame in earlier.frames(number)])
                for stages in sources
            ]
            output = tasks[number](*frames)
            self._hold(stage, number, output.routed)
            return output.value

        pool = ThreadPoolExecutor(self._workers)
        try:
            self._progress(label, 0, len(tasks))
            for value in pool.map(work, range(len(tasks))):
                stage.values.append(value)
                self._progress(label, len(stage.values), len(tasks))
        finally:
            pool.shutdown(cancel_futures=True)
        return stage

    def close(self) -> None:
        self.shelf = _Shelf(_Room(0))

    def _hold[Value](
        self, stage: _Stage[Value], task: int, routed: dict[int, pl.DataFrame]
    ) -> None:
        size = sum(map(_footprint, routed.values()))
        if self._room.claim(size):
            stage.claims.append(size)
            for route, frame in routed.items():
                stage.shares.setdefault(route, {})[task] = frame
            return
        path = self._scratch / f"{uuid.uuid4().hex}.spill"
        stage.files.append(path)
        with path.open("wb") as file:
            for route, frame in routed.items():
                data = frame.write_ipc_stream(None).getbuffer()
                stage.shares.setdefault(route, {})[task] = _Spilled(path, file.tell(), len(data))
                file.write(data)


def _footprint(frame: pl.DataFrame) -> int:
    """`estimated_size` leaves out the 16-byte view that each text cell has."""
    texts = sum(dtype in (pl.String, pl.Binary) for dtype in frame.dtypes)
    return int(frame.estimated_size()) + 16 * texts * frame.height
