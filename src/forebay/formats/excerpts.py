"""Delimited text taken row by row, unparsed: a digest of each row, and some rows read alone."""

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
from forebay.formats.quoting import survey_quotes
from forebay.formats.text import Span, joined_blocks
from forebay.kernel.pairs import all_but
from forebay.kernel.readings import only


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


@dataclass(frozen=True)
class Outline:
    """Where a split's lines and rows lie."""

    split: Split
    path: Path
    offsets: pl.Series
    """Where each line starts, and where the last one stops."""
    starts: pl.Series | None
    """The line, counted from 0, on which each row starts. None: each line is a row."""

    @classmethod
    def of(cls, split: Split, content: Bytes, starts: pl.Series | None) -> Outline | None:
        """None for a file on another machine, or one in which a bare CR ends a line."""
        if not (path := content.local_path()):
            return None
        data = _mapped(split, path)
        stops = positions(byte_series(data) == ord("\n")).cast(pl.Int64) + 1
        unended = pl.Series([] if data[-1] == ord("\n") else [len(data)], dtype=pl.Int64)
        offsets = pl.concat([pl.Series([0]), stops, unended], rechunk=True)
        return cls(split, path, offsets, starts) if len(offsets) == split.rows + 1 else None

    def digests(self) -> pl.Series:
        """Of each row's bytes; null for an empty line."""
        bounds = self.offsets if self.starts is None else self.offsets.gather(self._bounds())
        rows = texts_between(_mapped(self.split, self.path), bounds).alias("row")
        hashes = rows.to_frame().select(plh.col("row").nchash.xxh3_128()).to_series()
        return only(hashes, (rows != "\n") & (rows != "\r\n"))

    def excerpt(self, wanted: pl.Series) -> Split:
        """A split that holds just the rows at these positions, under their own line numbers."""
        split, lines = self.split, wanted
        if self.starts is not None:
            first, after = (self._bounds().gather(at) for at in (wanted, wanted + 1))
            lines = pl.int_ranges(first, after, eager=True).explode(empty_as_null=False)
        buffers = [self.offsets.to_arrow().buffers()[1], pa.py_buffer(_mapped(split, self.path))]
        every = pa.Array.from_buffers(pa.large_binary(), split.rows, [None, *buffers])
        chosen = every.take(lines.to_arrow())
        data = chosen.buffers()[2][: chosen.total_values_length].to_pybytes()
        numbers = lines.cast(pl.Int64) + split.span.line
        assert isinstance(split.reader, DelimitedReader)
        weight = 1 + split.size * len(numbers) // split.rows
        return Split(_ExcerptReader(split.reader), _Excerpt(data, numbers), weight, len(numbers))

    def _bounds(self) -> pl.Series:
        assert self.starts is not None
        return self.starts.extend_constant(self.split.rows, 1)


def row_starts(split: Split, content: Bytes) -> pl.Series | None:
    """The lines that do not continue a quoted field. None if some quote cannot be trusted."""
    assert isinstance(split.reader, DelimitedReader)
    dialect, continued, before = split.reader.dialect, [pl.Series(dtype=pl.Int64)], 0
    if len(dialect.separator.encode()) > 1:
        return None
    for data, lines in joined_blocks([(split.span, content)]):
        survey = survey_quotes(data, dialect)
        if survey.spoilt:
            return None
        if survey.continued is not None:
            continued.append(survey.continued + before)
        before += lines
    return all_but(pl.concat(continued), split.rows).arg_true()


def _mapped(split: Split, path: Path) -> memoryview:
    """The split's bytes, without a copy."""
    with pa.memory_map(str(path)) as file:
        file.seek(split.span.start)
        return memoryview(file.read_buffer(split.span.size)).cast("B")
