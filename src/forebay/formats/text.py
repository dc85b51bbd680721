"""A text file as UTF-8, and the runs of whole rows that it is cut into."""

import codecs
import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from forebay.delivery import Refusal
from forebay.formats.document import Bytes, Opening
from forebay.formats.limits import LONGEST_ROW, row_too_long
from forebay.formats.lines import LINE_END, count_lines, whole_lines

_HEAD, _TAIL = 2**16, 2**14
_BLOCK = 2**23
_EMPTY_ROW_BYTES = b" \t\r\n\x1a,;|"


class Place(NamedTuple):
    offset: int
    line: int


@dataclass(frozen=True)
class Span:
    """Whole rows of a text file."""

    start: int
    stop: int
    line: int
    rows: int
    """How many physical lines it has."""
    blocks: tuple[Span, ...] = ()
    """The shorter spans that a long one is made of."""

    @property
    def size(self) -> int:
        return self.stop - self.start


class Text:
    """A file in UTF-8, recoded into scratch if it was not. A small one is read just once."""

    def __init__(self, opening: Opening) -> None:
        self.path = opening.path
        if codecs.lookup(opening.format.encoding).name not in ("utf-8", "utf-8-sig"):
            self.path = _recode(opening)
        with open(self.path, "rb", buffering=0) as file:
            self.size = os.fstat(file.fileno()).st_size
            self._head = file.read(_HEAD)
        self.top = Place(3 if self._head.startswith(codecs.BOM_UTF8) else 0, 1)
        if self.size and self.read(self.size - 1, self.size) == b"\x1a":  # DOS's end of file
            self.size -= 1

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        if stop <= len(self._head):
            return self._head[start:stop]
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(max(stop - start, 0))

    def block(
        self, at: Place, stop: int, size: int, whole: Callable[[bytes], int] = whole_lines
    ) -> bytes:
        """Up to `size` bytes of whole rows, or more to hold one. They end in a line end."""
        while True:
            end = min(at.offset + size, stop)
            last = end == stop
            if size > _HEAD and not last:  # stopping at a line's end spares copying the rest
                end -= (_TAIL - 1 - self.read(end - _TAIL, end).rfind(b"\n")) % _TAIL
            data = self.read(at.offset, end)
            if last and not data.endswith(b"\n"):
                data += b"\n"
            if length := whole(data):
                return _checked(data[:length], at.line)
            if last:
                _checked(data, at.line)
                raise Refusal(
                    "unclosed_quote",
                    f"The row on line {at.line} opens a quote that is never closed. Close it, or "
                    'set `escape` if quotes follow a backslash, or `quote: ""` if they are text.',
                )
            if size > LONGEST_ROW:
                raise row_too_long(f"line {at.line}")
            size = min(size * 4, LONGEST_ROW + 1)

    def blocks(
        self, at: Place, stop: int, size: int, whole: Callable[[bytes], int] = whole_lines
    ) -> Iterator[tuple[Span, bytes]]:
        while at.offset < stop:
            data = self.block(at, stop, size, whole)
            span = Span(at.offset, min(at.offset + len(data), stop), at.line, count_lines(data))
            yield span, data
            at = Place(span.stop, at.line + span.rows)

    def spans(
        self, at: Place, stop: int, size: int, whole: Callable[[bytes], int] = whole_lines
    ) -> list[Span]:
        """Cuts the rows up to `stop` into runs of at most `size` bytes, or of one long row."""
        spans: list[Span] = []
        for span, _ in self.blocks(at, stop, size // -(-size // _BLOCK), whole):
            if spans and spans[-1].size + span.size <= size:
                last = spans.pop()
                blocks = (*(last.blocks or [last]), span)
                span = Span(last.start, span.stop, last.line, last.rows + span.rows, blocks)
            spans.append(span)
        return spans

    def after_lines(self, count: int) -> Place:
        """Where the line after the first `count` starts."""
        if not count:
            return self.top
        for span, data in self.blocks(self.top, self.size, _HEAD):
            for line, end in enumerate(LINE_END.finditer(data), span.line):
                if line == count:
                    return Place(min(span.start + end.end(), self.size), line + 1)
        return Place(self.size, count + 1)

    def first_cell(self, cells: Callable[[bytes], list[str]]) -> str:
        """The first cell of the first line that is not empty."""
        head = self.read(self.top.offset, _HEAD).lstrip(b"\r\n")
        return cells(LINE_END.split(head, maxsplit=1)[0])[0].strip()

    def last_line(self, start: int, stop: int) -> tuple[int, bytes]:
        """The last line between two offsets that is not an empty row, and where it starts."""
        size = 2**10
        while True:
            begin = max(start, stop - size)
            data = self.read(begin, stop)
            filled = _filled(data)
            offset = whole_lines(data, filled)
            if begin == start or offset:
                end = LINE_END.search(data, filled)
                return begin + offset, data[offset : end.start() if end else None]
            if size > LONGEST_ROW:
                raise row_too_long("the end of the file")
            size = min(size * 16, LONGEST_ROW + 1)

    def before_footer(self, start: int, opening: Opening) -> tuple[int, str]:
        """Where the rows stop, above the trailer and footer lines; and the trailer."""
        stop, trailer = self.size, b""
        if opening.format.trailer:
            stop, trailer = self.last_line(start, stop)
        for _ in range(opening.format.skip_footer or 0):
            if stop <= start:
                break
            stop, _line = self.last_line(start, stop)
        return stop, trailer.decode(errors="replace")


def _filled(data: bytes) -> int:
    """A place in the last line that is not an empty row, such as one of `""` cells."""
    filled = len(data.rstrip(_EMPTY_ROW_BYTES + b'"'))
    end = LINE_END.search(data, filled)
    closes_a_field = end and b'"' in data[end.end() :].replace(b'""', b"")
    return len(data.rstrip(_EMPTY_ROW_BYTES)) if closes_a_field else filled


def joined_blocks(parts: Sequence[tuple[Span, Bytes]]) -> Iterator[tuple[bytes, int]]:
    """The spans' text in blocks, each with its number of lines.

    Many small files then cost one parse, and a long span's bytes stay in the processor's cache.
    """
    pieces: list[bytes] = []
    size = lines = 0
    for whole, content in parts:
        for span in whole.blocks or [whole]:
            if pieces and size + span.size > _BLOCK:
                yield b"".join(pieces), lines
                pieces, size, lines = [], 0, 0
            pieces.append(content.read(span.start, span.stop))
            if not pieces[-1].endswith(b"\n"):
                pieces.append(b"\n")
            size, lines = size + span.size, lines + span.rows
    yield b"".join(pieces), lines


def join_spans(parts: Sequence[tuple[Span, Bytes]]) -> bytes:
    return b"".join(data for data, _ in joined_blocks(parts))


def place_rows(frame: pl.DataFrame, spans: Sequence[Span]) -> pl.DataFrame:
    """Turns `line`, counted from 0 in the joined spans, into `part` and the file's own line."""
    line = frame.get_column("line").cast(pl.Int64)
    if len(spans) == 1:
        part, line = pl.zeros(len(frame), pl.UInt32, eager=True), line + spans[0].line
    else:
        counts = pl.Series([span.rows for span in spans])
        stops = counts.cum_sum()
        part = stops.search_sorted(line, side="right")
        line = line + (pl.Series([span.line for span in spans]) - stops + counts).gather(part)
    rest = (column for column in frame if column.name != "line")
    return pl.DataFrame([part.alias("part"), line.alias("line"), *rest])


def _checked(data: bytes, line: int) -> bytes:
    if data.isascii():
        return data
    try:
        if len(data) <= _HEAD or not _is_utf8(data):
            data.decode()
    except UnicodeDecodeError as error:
        raise undecodable("UTF-8", line + count_lines(data[: error.start])) from None
    return data


def _is_utf8(data: bytes) -> bool:
    """Several times faster than decoding."""
    try:
        offsets = pa.py_buffer(array("q", [0, len(data)]))  # `pa.array` would import pandas
        buffers = [None, offsets, pa.py_buffer(data)]
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def undecodable(encoding: str, line: int) -> Refusal:
    return Refusal(
        "encoding",
        f"Line {line} has bytes that are not {encoding} text. If this is a text file, set "
        "`encoding` in `format` to the one it was saved in, such as windows-1252 or utf-16.",
    )


def _recode(opening: Opening) -> Path:
    encoding, target, line = opening.format.encoding, opening.scratch_file(), 1
    decoder = codecs.getincrementaldecoder(encoding)()
    # Mainframes end a line with EBCDIC's NL, which decodes to U+0085.
    line_end = "\x85" if "\n".encode(encoding) == b"\x25" else "\n"
    with open(opening.path, "rb") as source, open(target, "wb") as file:
        if source.peek(3).startswith(codecs.BOM_UTF8):
            raise Refusal(
                "encoding", f"The file is marked as UTF-8, but `encoding` says {encoding}."
            )
        while True:
            block = source.read(_BLOCK)
            try:
                data = decoder.decode(block, final=not block).replace(line_end, "\n").encode()
            except UnicodeError as error:
                before = block[: getattr(error, "start", 0)].decode(encoding, errors="replace")
                raise undecodable(encoding, line + before.count("\n")) from None
            if not block:
                return target
            file.write(data)
            line += count_lines(data)
