"""For formats that must be read whole to learn their columns: keeps the cells as Arrow data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from forebay.formats.cells import NO_BROKEN_ROWS, numbered, stack
from forebay.formats.document import Bytes, Opening, Rows, Split

Constant = str | int | bool | None


class _Chunk(NamedTuple):
    start: int
    middle: int
    """Where the good rows stop and the broken ones start."""
    stop: int


@dataclass(frozen=True)
class StagedReader:
    columns: tuple[str, ...]
    """The staged name of each of the document's columns."""
    constants: tuple[tuple[str, Constant], ...]

    def read(self, parts: Sequence[tuple[_Chunk, Bytes]]) -> Rows:
        frames, broken = [], [NO_BROKEN_ROWS]
        for part, (chunk, content) in enumerate(parts):
            frame = _read(content, chunk.start, chunk.middle)
            frames.append(numbered(self._arranged(frame), part))
            if chunk.middle < chunk.stop:
                broken.append(numbered(_read(content, chunk.middle, chunk.stop), part))
        return Rows(stack(frames), pl.concat(broken))

    def _arranged(self, frame: pl.DataFrame) -> pl.DataFrame:
        staged, constants = frame.to_dict(), dict(self.constants)
        cells = (
            staged[name]
            if name in staged
            else pl.Series([constants.get(name)]).new_from_index(0, len(frame))
            for name in self.columns
        )
        return pl.DataFrame([staged["line"], *(one.alias(str(at)) for at, one in enumerate(cells))])


def _read(content: Bytes, start: int, stop: int) -> pl.DataFrame:
    """Unlike Polars' reader, Arrow's neither copies nor checks the text again."""
    return pl.DataFrame(pa.ipc.open_stream(content.read(start, stop)).read_all())


class Staging:
    def __init__(self, opening: Opening) -> None:
        self.path = opening.scratch_file()
        self.path.touch()
        self._chunks: list[tuple[_Chunk, int]] = []

    def add(self, frame: pl.DataFrame, broken: pl.DataFrame) -> None:
        """`frame` has `line` and any cells, tidied; `broken` has `line`, `value` and `reason`."""
        with self.path.open("ab") as file:
            start = file.tell()
            middle = stop = start + file.write(frame.write_ipc_stream(None).getbuffer())
            if len(broken):
                stop += file.write(broken.write_ipc_stream(None).getbuffer())
        self._chunks.append((_Chunk(start, middle, stop), len(frame) + len(broken)))

    def splits(
        self, columns: Sequence[str], constants: Sequence[tuple[str, Constant]] = ()
    ) -> list[Split]:
        reader = StagedReader(tuple(columns), tuple(constants))
        return [
            Split(reader, chunk, max(chunk.stop - chunk.start, 4 * rows * len(columns)), rows)
            for chunk, rows in self._chunks
        ]
