"""A Polars, Arrow or pandas frame as a side. A row's line is its number, from 1."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.engines.embedded import EmbeddedEngine
from forebay.engines.engine import Engine
from forebay.errors import UsageError
from forebay.kernel.compare_columns import Field
from forebay.kernel.compare_reading import LINE
from forebay.kernel.dtypes import storable, type_name
from forebay.kernel.nested_times import settle_nested
from forebay.reconcile.files import open_files
from forebay.reconcile.pandas_frames import pandas_as_arrow
from forebay.reconcile.side import OpenSide, Piece
from forebay.stores.store import Blob
lazy from forebay.formats.parquet import to_polars

_BYTES_OF_A_CELL = 16
_BAD_VALUES = (ValueError, TypeError, OverflowError)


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


def as_cells(frame: pl.DataFrame, format: Format) -> pl.DataFrame:
    numbered = pl.DataFrame([column.alias(str(at)) for at, column in enumerate(frame)])
    try:
        return storable(settle_nested(numbered, format))
    except Refusal as refusal:
        raise UsageError(f"Cannot compare a side. {refusal}") from None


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
    except (PolarsError, PanicException, pa.ArrowException, *_BAD_VALUES) as error:
        reason = ". ".join(map(str, error.args))
        raise UsageError(f"Cannot compare {label}: {reason}") from error


def _open(data: Any, label: str, format: Format, engine: Engine, scratch: Path) -> OpenSide:
    if isinstance(data, pl.LazyFrame):
        path = scratch / f"{uuid.uuid4().hex}.parquet"
        data.sink_parquet(path)
        return open_files(label, [(path.name, path)], format, {}, engine, scratch)
    names, frame = _named_columns(data)
    cells = as_cells(frame, format)
    size = int(cells.estimated_size()) + _BYTES_OF_A_CELL * cells.width * cells.height
    step = max(1, cells.height * engine.split_size // max(1, size))
    pieces = [
        _piece(cells.slice(start, step), start, engine, scratch)
        for start in range(0, cells.height, step)
    ]
    return OpenSide(label, fields_of(names, cells), pieces, format)


def _named_columns(data: Any) -> tuple[list[str], pl.DataFrame]:
    if hasattr(data, "reset_index") and hasattr(data, "columns"):
        data = pandas_as_arrow(data)
    if isinstance(data, pa.Table):
        return data.column_names, to_polars(data)
    frame = pl.DataFrame(data)
    return frame.columns, frame


def _piece(rows: pl.DataFrame, start: int, engine: Engine, scratch: Path) -> Piece:
    if isinstance(engine, EmbeddedEngine):
        return _FramePiece(rows, start)
    # Spark would send rows that tasks hold to every executor, with each stage.
    rows.write_ipc_stream(path := scratch / uuid.uuid4().hex, compression="lz4")
    return StagedPiece(engine.share(path), start)
