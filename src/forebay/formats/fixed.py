"""Fixed-width text: each column has its place in the line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.cells import NO_BROKEN_ROWS, keep_named, tidy_text
from forebay.formats.document import Bytes, Document, Opening, Rows, Split
from forebay.formats.fixed_shape import (
    Padding,
    cells_of,
    in_characters,
    padding_of,
    places_of,
    read_header,
)
from forebay.formats.heading import (
    SAMPLE_ROWS,
    TOTALS_ROW,
    Heading,
    columns_of_no_rows,
    is_totals_row,
    made_up_heading,
)
from forebay.formats.limits import empty_file
from forebay.formats.lines import line_offsets, texts_between, without_line_end
from forebay.formats.text import Place, Span, Text, join_spans, place_rows

_SAMPLE_BYTES = 2**18
_ROW_COUNT = re.compile(r"\s*(?:\(\d+ rows?(?: affected)?\)|\d+ rows? selected\.)\s*")


@dataclass(frozen=True)
class FixedReader:
    format: Format
    heading: Heading
    padding: Padding
    footer: str
    """A last line that seems to be no row, and so is a bad one."""

    def read(self, parts: Sequence[tuple[Span, Bytes]]) -> Rows:
        data, format = join_spans(parts), self.format
        lines = without_line_end(texts_between(data, line_offsets(data)))
        # Polars finds a character by walking the line, and a byte at once.
        ascii_only = data.isascii()
        lines = lines if ascii_only else self._in_characters(lines)
        rows = lines.to_frame("value").with_row_index("line")
        rows = rows.filter(
            lines.str.contains(r"\S") & lines.str.starts_with(format.record_type or "")
        )
        value, longest = pl.col("value"), sum(format.widths)
        length = value.str.len_chars()
        misfit = length < self.padding.shortest
        if longest:
            misfit |= value.str.strip_chars_end().str.len_chars() > longest
        expected = longest or max(map(sum, places_of(format)))
        reason = pl.format(f"Expected a line of {expected} characters, found {{}}.", length)
        if self.footer:
            misfit |= value == self.footer
            reason = pl.when(value == self.footer).then(pl.lit(TOTALS_ROW)).otherwise(reason)
        broken = rows.filter(misfit).with_columns(reason=reason)
        whole = value.cast(pl.Binary).bin if ascii_only else value.str
        cells = (
            whole.slice(start, size)
            .cast(pl.String)
            .str.strip_chars()
            .replace("", None)
            .alias(str(at))
            for at, (start, size) in enumerate(places_of(format))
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

    def _in_characters(self, lines: pl.Series) -> pl.Series:
        size, encoding = self.padding.line_bytes, self.padding.encoding
        if not size:
            return lines
        length = lines.str.len_chars()
        at = ((length < size) & (length < lines.str.len_bytes())).arg_true()
        padded = [in_characters(line, size, encoding, self.format) for line in lines.gather(at)]
        return lines.scatter(at, padded) if padded else lines


def open_file(opening: Opening) -> Document:
    text, format = Text(opening), opening.format
    if not (width := len(places_of(format))):
        raise Refusal("format", "Fixed-width text needs `widths` or `fields` in `format`.")
    start = text.after_lines(format.skip_rows or 0)
    stop, trailer = text.before_footer(start.offset, opening)
    block = text.block(start, stop, _SAMPLE_BYTES) if start.offset < stop else b""
    raw = block.splitlines(keepends=True)[:SAMPLE_ROWS]
    lines = [line.decode().rstrip("\r\n") for line in raw]
    if not block.strip() and start.offset + len(block) >= stop and not columns_of_no_rows(opening):
        raise empty_file()
    if format.fields and len(lines) == 1:
        _refuse_joined_records(lines[0], text, format)
    heading = made_up_heading(width, width)
    if format.fields:
        heading = replace(heading, names=tuple(field.name for field in format.fields))
    if format.has_header:
        heading, above = read_header(lines, start.line, opening)
        start = Place(start.offset + sum(map(len, raw[:above])), start.line + above)
        lines = lines[above:]
    footer = _footer(text, start, stop, format)
    reader = FixedReader(
        format, heading, padding_of([*filter(footer.__ne__, lines)], format), footer
    )
    spans = text.spans(start, stop, opening.split_size)
    return opening.document(
        text.path,
        heading.names,
        [Split(reader, span, span.size, span.rows) for span in spans],
        headed=format.has_header or _are_named_out_of_place(opening),
        first_cell=text.first_cell(lambda line: [line.decode(errors="replace")]),
        last_line=trailer,
    )


def _refuse_joined_records(line: str, text: Text, format: Format) -> None:
    """`fields` may leave out the end of a line, and so would drop all records but the first."""
    extent = max(map(sum, places_of(format)))
    if len(line.rstrip()) >= 2 * extent and text.read(text.size - 1, text.size) not in b"\r\n":
        raise Refusal(
            "no_line_ends",
            f"The file is one line of {len(line):,} characters, and `fields` takes {extent}. "
            "Have it sent with a line end after each record.",
        )


def _footer(text: Text, start: Place, stop: int, format: Format) -> str:
    """The last line, if it seems to sum up the others."""
    offset, data = text.last_line(start.offset, stop)
    if format.skip_footer is not None or offset <= start.offset:
        return ""
    line = data.decode(errors="replace")
    return line if is_totals_row(cells_of(line, format)) or _ROW_COUNT.fullmatch(line) else ""


def _are_named_out_of_place(opening: Opening) -> bool:
    """By position, such `fields` would fill other columns than those that they are named after."""
    names = (name_key(field.name) for field in opening.format.fields)
    return any(opening.places.get(name, at) != at for at, name in enumerate(names))
