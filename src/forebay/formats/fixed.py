"""Fixed-width text: each column has its place in the line, counted in characters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.cells import NO_BROKEN_ROWS, keep_named, tidy_text
from forebay.formats.document import Bytes, Document, Opening, Rows, Split
from forebay.formats.heading import SAMPLE_ROWS, Heading, find_header, made_up_name, name_columns
from forebay.formats.limits import empty_file
from forebay.formats.lines import line_offsets, texts_between, without_line_end
from forebay.formats.text import Place, Span, Text, join_spans, place_rows

_SAMPLE_BYTES = 2**18


@dataclass(frozen=True)
class FixedReader:
    format: Format
    heading: Heading
    shortest: int
    """How long a line must be to have all its fields."""

    def read(self, parts: Sequence[tuple[Span, Bytes]]) -> Rows:
        data, format = join_spans(parts), self.format
        lines = without_line_end(texts_between(data, line_offsets(data)))
        rows = lines.to_frame("value").with_row_index("line")
        rows = rows.filter(
            lines.str.contains(r"\S") & lines.str.starts_with(format.record_type or "")
        )
        value, longest = pl.col("value"), sum(format.widths)
        length = value.str.len_chars()
        misfit = length < self.shortest
        if longest:
            misfit |= value.str.strip_chars_end().str.len_chars() > longest
        expected = longest or max(map(sum, _places(format)))
        reason = pl.format(f"Expected a line of {expected} characters, found {{}}.", length)
        broken = rows.filter(misfit).with_columns(reason=reason)
        # Polars finds a character by walking the line, and a byte at once.
        ascii_only = data.isascii()
        whole = value.cast(pl.Binary).bin if ascii_only else value.str
        cells = (
            whole.slice(start, size)
            .cast(pl.String)
            .str.strip_chars()
            .replace("", None)
            .alias(str(at))
            for at, (start, size) in enumerate(_places(format))
        )
        frame = (rows.filter(~misfit) if len(broken) else rows).select("line", *cells)
        if len(self.heading.positions) < self.heading.width:
            frame, stray = keep_named(frame, self.heading.positions, " ")
            broken = pl.concat([broken, stray]).sort("line")
        spans = [span for span, _ in parts]
        return Rows(
            place_rows(tidy_text(frame, format), spans),
            place_rows(broken, spans) if len(broken) else NO_BROKEN_ROWS,
        )


def open_file(opening: Opening) -> Document:
    text, format = Text(opening), opening.format
    places = _places(format)
    if not places:
        raise Refusal("format", "Fixed-width text needs `widths` or `fields` in `format`.")
    start = text.after_lines(format.skip_rows or 0)
    stop, trailer = text.before_footer(start.offset, opening)
    block = text.block(start, stop, _SAMPLE_BYTES) if start.offset < stop else b""
    raw = block.splitlines(keepends=True)[:SAMPLE_ROWS]
    lines = [line.decode().rstrip("\r\n") for line in raw]
    if not block.strip() and start.offset + len(block) >= stop:
        raise empty_file()
    names = [field.name for field in format.fields] or map(made_up_name, range(len(places)))
    heading = Heading(tuple(names), tuple(range(len(places))), len(places))
    if format.has_header:
        rows = [[line[at : at + size] for at, size in places] for line in lines]
        below = find_header(rows, opening) + 1
        heading = name_columns(rows[below - 1], rows[below:], start.line + below - 1, opening)
        start = Place(start.offset + sum(map(len, raw[:below])), start.line + below)
        lines = lines[below:]
    reader = FixedReader(format, heading, _shortest(lines, format))
    spans = text.spans(start, stop, opening.split_size)
    return opening.document(
        text.path,
        heading.names,
        [Split(reader, span, span.size, span.rows) for span in spans],
        first_cell=text.first_cell(lambda line: [line.decode(errors="replace")]),
        last_line=trailer,
    )


def _places(format: Format) -> list[tuple[int, int]]:
    """Each column's start, from 0, and its length."""
    if format.fields:
        return [(field.start - 1, field.length) for field in format.fields]
    return list(zip(accumulate(format.widths, initial=0), format.widths, strict=False))


def _shortest(lines: list[str], format: Format) -> int:
    """Where spaces at the ends of lines were dropped, a short line only has empty last fields."""
    start, size = max(_places(format))
    lines = [line for line in lines if line.startswith(format.record_type or "") and line.strip()]
    trimmed = not any(line.endswith(" ") for line in lines) and any(
        start < len(line) < start + size for line in lines
    )
    return 0 if format.trim or trimmed else start + 1
