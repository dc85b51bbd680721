"""Turns rows into Parquet, with each column encoded in the way that pays for itself."""

import io
import math
from collections.abc import Collection
from typing import BinaryIO

import polars as pl
import pyarrow as pa
lazy import pyarrow.parquet as pq

_SAMPLE_ROWS = 1024
_WORTH_CHOOSING = 2**22
"""Bytes. Below this, importing Arrow's writer takes longer than it saves."""
_WORTH_COMPRESSING, _WORTH_COMPRESSING_AGAIN = 0.75, 0.5
_FOR_EVERY_READER = {
    "data_page_version": "1.0",
    "store_schema": False,
    "store_decimal_as_integer": True,
}


class Encoder:
    """It chooses once for each set of columns and size of frame: dictionaries need many rows."""

    def __init__(self) -> None:
        self._choices: dict[object, dict[str, object]] = {}

    def write(
        self, frame: pl.DataFrame, searched: Collection[str], fleeting: bool, file: BinaryIO
    ) -> None:
        """A `fleeting` file will soon be read and written again, so less is compressed."""
        if any(dtype.is_nested() for dtype in frame.dtypes):
            # Polars always records its own Arrow types, and delta-rs cannot read a map by those.
            _write(frame.to_arrow(), file, compression="snappy")
        elif frame.estimated_size() < _WORTH_CHOOSING:
            # Writing to a file itself, Polars would report a full disk as an error of its own.
            frame.write_parquet(buffer := io.BytesIO(), compression="snappy")
            file.write(buffer.getbuffer())
        else:
            kind = (*frame.columns, frame.height.bit_length(), fleeting)
            if kind not in self._choices:
                worth = _WORTH_COMPRESSING_AGAIN if fleeting else _WORTH_COMPRESSING
                self._choices[kind] = _choose(frame, searched, worth)
            _write(_as_arrow(frame), file, write_batch_size=8192, **self._choices[kind])


def _choose(frame: pl.DataFrame, searched: Collection[str], worth: float) -> dict[str, object]:
    """Text gets statistics only if it is `searched`, since its bounds are slow to find."""
    sample = frame[:: 1 + frame.height // _SAMPLE_ROWS].rechunk()
    repeating = [column.name for column in sample if _repeats(column, frame.height)]
    return {
        "use_dictionary": repeating,
        "compression": _codecs(_as_arrow(sample), repeating, worth),
        "write_statistics": [
            name
            for name, dtype in frame.schema.items()
            if dtype != pl.Binary and (dtype != pl.String or name in searched)
        ],
    }


def _repeats(sample: pl.Series, rows: int) -> bool:
    """Whether the column seems to have each value four times or more, by the birthday bound."""
    filled = len(sample) - sample.null_count()
    repeats = filled - (sample.n_unique() - sample.has_nulls())
    values = rows / 4
    return repeats >= filled - values * (1 - math.exp(-filled / values))


def _codecs(sample: pa.Table, repeating: list[str], worth: float) -> dict[str, str]:
    """Snappy is half of the cost of writing, and saves little on digests or random numbers."""
    trial = io.BytesIO()
    _write(sample, trial, compression="snappy", use_dictionary=False, write_statistics=False)
    group = pq.read_metadata(trial).row_group(0)
    codecs = {}
    for place, name in enumerate(sample.column_names):
        chunk = group.column(place)
        shrinks = chunk.total_compressed_size < worth * chunk.total_uncompressed_size
        unknown = sample.column(place).null_count > len(sample) / 2
        codecs[name] = "snappy" if shrinks or unknown or name in repeating else "none"
    return codecs


def _as_arrow(frame: pl.DataFrame) -> pa.Table:
    """A column that is marked as having no nulls spends no time on saying where they are."""
    table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    fields = zip(table.schema, frame, strict=True)
    schema = pa.schema(field.with_nullable(column.has_nulls()) for field, column in fields)
    return pa.Table.from_arrays(table.columns, schema=schema)


def _write(table: pa.Table, file: BinaryIO, **settings: object) -> None:
    pq.write_table(table, file, **_FOR_EVERY_READER, **settings)
