"""Rows that a comparison found, kept for as long as the process lives."""

import atexit
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import polars as pl

from forebay.engines.scratch import scratch_folder


class Spool:
    """Holds up to `room` bytes in memory, and the rest in files."""

    def __init__(self, schema: pl.Schema, room: int) -> None:
        self._room = room
        self._empty = pl.DataFrame(schema=schema)
        self._files: list[Path] = []
        self._held: list[pl.DataFrame] = []
        self._size = 0

    def add(self, rows: pl.DataFrame) -> None:
        """Columns go by position."""
        rows.columns = self._empty.columns
        self._held.append(rows)
        self._size += int(rows.estimated_size()) + 8 * rows.width * rows.height
        if self._size > self._room:
            path = _folder() / f"{uuid.uuid4().hex}.arrow"
            pl.concat(self._held).write_ipc(path)
            self._files.append(path)
            self._held, self._size = [], 0

    def batches(self) -> Iterator[pl.DataFrame]:
        """At least one."""
        for path in self._files:
            yield pl.read_ipc(path.read_bytes())
        yield self._in_memory()

    def lazy(self) -> pl.LazyFrame:
        stored = [pl.scan_ipc(self._files, glob=False)] if self._files else []
        return pl.concat([*stored, self._in_memory().lazy()])

    def discard(self) -> None:
        for path in self._files:
            path.unlink(missing_ok=True)
        self._files, self._held, self._size = [], [], 0

    def _in_memory(self) -> pl.DataFrame:
        return pl.concat([self._empty, *self._held])


@cache
def _folder() -> Path:
    """A lazy frame can outlive the result that gave it, so its files stay until the end."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())
