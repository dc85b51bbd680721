"""Delimited text taken line by line: a digest of each line, and some lines read by themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars_hash as plh
import pyarrow as pa

from forebay.formats.delimited import DelimitedReader
from forebay.formats.document import Bytes, Rows, Split
from forebay.formats.lines import byte_series, texts_between
from forebay.formats.masks import positions
from forebay.formats.text import Span
from forebay.kernel.readings import only


class Lines(NamedTuple):
    """A split's physical lines."""

    digests: pl.Series
    """Null for an empty line."""
    offsets: pl.Series
    """Where each starts, and where the last one stops."""


class _Excerpt(NamedTuple):
    data: bytes
    numbers: pl.Series

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        return self.data[start:stop]

    def local_path(self) -> None:
        return None


@dataclass(frozen=True)
class _ExcerptReader:
    reader: DelimitedReader

    def read(self, parts: Sequence[tuple[_Excerpt, Bytes]]) -> Rows:
        spans, before = [], 0
        for excerpt, _ in parts:
            spans.append((Span(0, len(excerpt.data), before, len(excerpt.numbers)), excerpt))
            before += len(excerpt.numbers)
        rows, numbers = self.reader.read(spans), pl.concat(one.numbers for one, _ in parts)
        frames = (rows.frame, rows.broken)
        return Rows(*(one.with_columns(line=numbers.gather(one["line"])) for one in frames))


def digest_lines(split: Split, path: Path) -> Lines:
    """Only LF ends a line here, so there are fewer than the split's rows if a bare CR does too."""
    data = _mapped(split, path)
    offsets = _offsets(data)
    lines = texts_between(data, offsets).alias("line")
    hashes = lines.to_frame().select(plh.col("line").nchash.xxh3_128()).to_series()
    return Lines(only(hashes, (lines != "\n") & (lines != "\r\n")), offsets)


def excerpt(split: Split, path: Path, offsets: pl.Series, wanted: pl.Series) -> Split:
    """A split that holds just the lines at these positions, under their own numbers."""
    buffers = [None, offsets.to_arrow().buffers()[1], pa.py_buffer(_mapped(split, path))]
    chosen = pa.Array.from_buffers(pa.large_binary(), split.rows, buffers).take(wanted.to_arrow())
    data = chosen.buffers()[2][: chosen.total_values_length].to_pybytes()
    numbers = wanted.cast(pl.Int64) + split.span.line
    assert isinstance(split.reader, DelimitedReader)
    weight = 1 + split.size * len(numbers) // split.rows
    return Split(_ExcerptReader(split.reader), _Excerpt(data, numbers), weight, len(numbers))


def excerpt_rows(split: Split, path: Path, starts: pl.Series, wanted: pl.Series) -> Split | None:
    """The rows at some positions, given the line on which each of the split's rows starts.

    None if a bare CR ends a line.
    """
    offsets = _offsets(_mapped(split, path))
    if len(offsets) != split.rows + 1:
        return None
    bounds = starts.extend_constant(split.span.line + split.rows, 1)
    lines = pl.int_ranges(bounds.gather(wanted), bounds.gather(wanted + 1), eager=True)
    return excerpt(split, path, offsets, lines.explode(empty_as_null=False) - split.span.line)


def _offsets(data: memoryview) -> pl.Series:
    stops = positions(byte_series(data) == ord("\n")).cast(pl.Int64) + 1
    unended = [] if data[len(data) - 1] == ord("\n") else [len(data)]
    return pl.concat([pl.Series([0]), stops, pl.Series(unended, dtype=pl.Int64)], rechunk=True)


def _mapped(split: Split, path: Path) -> memoryview:
    """The split's bytes, without a copy."""
    with pa.memory_map(str(path)) as file:
        file.seek(split.span.start)
        return memoryview(file.read_buffer(split.span.size)).cast("B")
