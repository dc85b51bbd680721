"""Physical lines in a block of bytes. A line ends with LF, CRLF or CR, as in an editor."""

import re

import polars as pl
import pyarrow as pa

from forebay.formats.masks import positions

LINE_END = re.compile(rb"\r\n|\n|\r")
_LF, _CR = 10, 13
_WORTH_VECTORS = 2**17


def byte_series(data: bytes | memoryview) -> pl.Series:
    """The bytes as numbers, without a copy."""
    return pl.Series(pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)]))


def count_lines(data: bytes) -> int:
    """How many line ends there are."""
    if len(data) >= _WORTH_VECTORS:
        return int(_ends(data).sum())
    feeds = len(data) - len(data.replace(b"\n", b""))  # faster than `count`
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def has_bare_returns(data: bytes) -> bool:
    """Whether a CR ends a line by itself."""
    return b"\r" in data and count_lines(data) > (byte_series(data) == _LF).sum()


def line_ends(data: bytes) -> pl.Series:
    """The position of each line's last byte."""
    return positions(_ends(data))


def line_offsets(data: bytes) -> pl.Series:
    """Where each line starts, and then where the last one stops."""
    return pl.concat([pl.Series([0]), line_ends(data).cast(pl.Int64) + 1], rechunk=True)


def texts_between(data: bytes | memoryview, offsets: pl.Series) -> pl.Series:
    """The text from each offset to the next, without a copy. The data must be valid UTF-8."""
    bounds = offsets.rechunk().to_arrow()
    buffers = [None, bounds.buffers()[1], pa.py_buffer(data)]
    return pl.Series(
        pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, buffers, offset=bounds.offset)
    )


def without_line_end(lines: pl.Series) -> pl.Series:
    return lines.str.strip_suffix("\n").str.strip_suffix("\r")


def whole_lines(data: bytes, stop: int | None = None) -> int:
    """Where the last line that surely ends before `stop` does end; 0 if none does."""
    stop = len(data) if stop is None else stop
    feed = data.rfind(b"\n", 0, stop)
    # A CR in the last byte may be half of a CRLF.
    return max(feed, data.rfind(b"\r", feed + 1, min(stop, len(data) - 1))) + 1


def _ends(data: bytes) -> pl.Series:
    numbers = byte_series(data)
    feeds = numbers == _LF
    if b"\r" not in data:
        return feeds
    return feeds | ((numbers == _CR) & ~feeds.shift(-1, fill_value=False))
