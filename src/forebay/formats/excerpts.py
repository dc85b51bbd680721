"""Delimited text taken line by line: a digest of each line, and some lines read by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
import polars_hash as plh
import pyarrow as pa

from forebay.formats.delimited import DelimitedReader
from forebay.formats.document import Bytes, Rows, Split
from forebay.formats.lines import line_offsets, texts_between
from forebay.formats.text import Span, joined_blocks
from forebay.kernel.readings import only


class Lines(NamedTuple):
    """A split's physical lines."""

    digests: pl.Series
    """Null for an empty line."""
    offsets: list[pl.Series]
    """For each block, where its lines start and where the last one stops."""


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


def digest_lines(split: Split, content: Bytes) -> Lines:
    digests, offsets = [], []
    for data in _blocks(split, content):
        offsets.append(line_offsets(data))
        lines = texts_between(data, offsets[-1]).to_frame("line")
        hashes = lines.select(plh.col("line").nchash.xxh3_128()).to_series()
        digests.append(only(hashes, (lines["line"] != "\n") & (lines["line"] != "\r\n")))
    return Lines(pl.concat(digests), offsets)


def excerpt(split: Split, content: Bytes, lines: Lines, wanted: pl.Series) -> Split:
    """A split that holds just the wanted lines, under their own numbers."""
    taken, before = [], 0
    for data, offsets in zip(_blocks(split, content), lines.offsets, strict=True):
        count = len(offsets) - 1
        buffers = [None, offsets.to_arrow().buffers()[1], pa.py_buffer(data)]
        chosen = pa.Array.from_buffers(pa.large_binary(), count, buffers).filter(
            wanted.slice(before, count).to_arrow()
        )
        taken.append(chosen.buffers()[2][: chosen.total_values_length])
        before += count
    numbers = wanted.arg_true().cast(pl.Int64) + split.span.line
    assert isinstance(split.reader, DelimitedReader)
    weight = 1 + split.size * len(numbers) // split.rows
    return Split(
        _ExcerptReader(split.reader), _Excerpt(b"".join(taken), numbers), weight, len(numbers)
    )


def _blocks(split: Split, content: Bytes) -> Iterator[bytes]:
    return (data for data, _ in joined_blocks([(split.span, content)]))
