"""A Polars, Arrow or pandas frame as a side. A row's line is its number, from 1."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from forebay.definition.format import Format
from forebay.engines.engine import Engine
from forebay.errors import UsageError
from forebay.kernel.compare_columns import Field
from forebay.kernel.compare_reading import LINE
from forebay.kernel.dtypes import storable, type_name
from forebay.reconcile.files import open_files
from forebay.reconcile.side import OpenSide

_BYTES_OF_A_CELL = 16


@dataclass(frozen=True)
class _FramePiece:
    rows: pl.DataFrame
    start: int

    def read(self) -> pl.DataFrame:
        return self.rows.with_columns((pl.int_range(pl.len()) + self.start + 1).alias(LINE))


def open_frame(data: Any, format: Format, engine: Engine, scratch: Path) -> OpenSide:
    label = f"a {type(data).__module__.partition('.')[0]} {type(data).__name__}"
    if isinstance(data, pl.LazyFrame):
        path = scratch / f"{uuid.uuid4().hex}.parquet"
        data.sink_parquet(path)
        return open_files(label, [(path.name, path)], format, (), engine, scratch)
    if not hasattr(data, "__arrow_c_stream__"):
        raise UsageError(
            f"Cannot compare {label}: expected a path, a URL, a feed's name or a frame."
        )
    frame = pl.DataFrame(data)
    names = frame.columns
    cells = storable(pl.DataFrame([column.alias(str(at)) for at, column in enumerate(frame)]))
    fields = [
        Field(name, type_name(dtype), True) for name, dtype in zip(names, cells.dtypes, strict=True)
    ]
    size = int(cells.estimated_size()) + _BYTES_OF_A_CELL * cells.width * cells.height
    step = max(1, cells.height * engine.split_size // max(1, size))
    pieces = [
        _FramePiece(cells.slice(start, step), start) for start in range(0, cells.height, step)
    ]
    return OpenSide(label, fields, pieces, format)
