"""A Polars, Arrow or pandas frame as a side. A row's line is its number, from 1."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from polars.exceptions import PanicException, PolarsError

from forebay.definition.format import Format
from forebay.engines.embedded import EmbeddedEngine
from forebay.engines.engine import Engine
from forebay.errors import UsageError
from forebay.kernel.compare_columns import Field
from forebay.kernel.compare_reading import LINE
from forebay.kernel.dtypes import has_finer_digits, storable, type_name
from forebay.kernel.instants import TOO_FINE
from forebay.reconcile.files import open_files
from forebay.reconcile.side import OpenSide, Piece
from forebay.stores.store import Blob

_BYTES_OF_A_CELL = 16


@dataclass(frozen=True)
class _FramePiece:
    rows: pl.DataFrame
    start: int

    def read(self) -> pl.DataFrame:
        return _numbered(self.rows, self.start)


@dataclass(frozen=True)
class StagedPiece:
    blob: Blob
    start: int

    def read(self) -> pl.DataFrame:
        return _numbered(pl.read_ipc_stream(self.blob.read()), self.start)


def _numbered(rows: pl.DataFrame, start: int) -> pl.DataFrame:
    return rows.with_columns((pl.int_range(pl.len()) + start + 1).alias(LINE))


def as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    return storable(pl.DataFrame([column.alias(str(at)) for at, column in enumerate(frame)]))


def fields_of(names: Sequence[str], cells: pl.DataFrame) -> list[Field]:
    return [
        Field(name, type_name(dtype), True) for name, dtype in zip(names, cells.dtypes, strict=True)
    ]


def open_frame(data: Any, format: Format, engine: Engine, scratch: Path) -> OpenSide:
    label = f"a {type(data).__module__.partition('.')[0]} {type(data).__name__}"
    if not (isinstance(data, pl.LazyFrame) or hasattr(data, "__arrow_c_stream__")):
        raise UsageError(
            f"Cannot compare {label}: expected a path, a URL, a feed's name or a frame."
        )
    try:
        return _open(data, label, format, engine, scratch)
    except (PolarsError, PanicException) as error:
        raise UsageError(f"Cannot compare {label}: {error}") from error


def _open(data: Any, label: str, format: Format, engine: Engine, scratch: Path) -> OpenSide:
    frame = data if isinstance(data, pl.LazyFrame) else pl.DataFrame(data)
    if isinstance(frame, pl.LazyFrame):
        path = scratch / f"{uuid.uuid4().hex}.parquet"
        frame.sink_parquet(path)
        return open_files(label, [(path.name, path)], format, {}, engine, scratch)
    for column in frame:
        if not format.truncate and has_finer_digits(column):
            raise UsageError(f"Cannot compare {label}: in '{column.name}', {TOO_FINE}.")
    cells = as_cells(frame)
    size = int(cells.estimated_size()) + _BYTES_OF_A_CELL * cells.width * cells.height
    step = max(1, cells.height * engine.split_size // max(1, size))
    pieces = [
        _piece(cells.slice(start, step), start, engine, scratch)
        for start in range(0, cells.height, step)
    ]
    return OpenSide(label, fields_of(frame.columns, cells), pieces, format)


def _piece(rows: pl.DataFrame, start: int, engine: Engine, scratch: Path) -> Piece:
    if isinstance(engine, EmbeddedEngine):
        return _FramePiece(rows, start)
    # Spark would send rows that tasks hold to every executor, with each stage.
    rows.write_ipc_stream(path := scratch / uuid.uuid4().hex, compression="lz4")
    return StagedPiece(engine.share(path), start)
