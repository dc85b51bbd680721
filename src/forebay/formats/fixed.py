"""Fixed-width text: each column has its place in the line."""

import re
from collections.abc import Mapping, Sequence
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
    extent_of,
    in_characters,
    padding_of,
    places_of,
    read_header,
    reads_otherwise_in_bytes,
)
from forebay.formats.heading import Heading, columns_of_no_rows, made_up_heading
from forebay.formats.limits import empty_file
from forebay.formats.lines import line_offsets, texts_between, without_line_end
from forebay.formats.looks import SAMPLE_ROWS, TOTALS_ROW, is_totals_row
from forebay.formats.odd_rows import SECOND_HEADER, second_headers
from forebay.formats.text import Place, Span, Text, join_spans, place_rows
from forebay.kernel.pairs import all_but

_SAMPLE_BYTES = 2**18
_ROW_COUNT = re.compile(r"\s*(?:\(\d+ rows?(?: affected)?\)|\d+ rows? selected\.)\s*")
_IF_TRIMMED = " If only spaces at its end were dropped, set `trim: true`."
_INSIDE_A_CHARACTER = "Counted in bytes, a column ends inside a character. Check `widths_in`."
_BYTES_OR_CHARACTERS = (
    "The line is as long as the others in bytes, but not in characters. In `format`, say which "
    "the widths count: `widths_in: bytes` or `widths_in: characters`."
)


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
        rows = lines.to_frame("value").with_row_index("line")
        rows = rows.filter(
            lines.str.contains(r"\S") & lines.str.starts_with(format.record_type or "")
        )
        ascii_only = data.isascii()
        texts, misfits = (rows["value"], {}) if ascii_only else self._counting_bytes(rows["value"])
        misfits |= self._misfits(texts)
        # Polars finds a character by walking the line, and a byte at once.
        whole = pl.first().cast(pl.Binary).bin if ascii_only else pl.first().str
        cells = (
            whole.slice(start, size).cast(pl.String).str.strip_chars().replace("", None)
            for start, size in places_of(format)
        )
        frame = texts.to_frame().select(one.alias(str(at)) for at, one in enumerate(cells))
        if format.has_header:
            named = [frame[str(at)] for at in self.heading.positions]
            misfits[SECOND_HEADER] = ~all_but(second_headers(named, self.heading.names), len(texts))
        frame, broken = _set_apart(frame.insert_column(0, rows["line"]), rows, misfits)
        if len(self.heading.positions) < self.heading.width:
            frame, stray = keep_named(frame, self.heading, " ")
            broken = pl.concat([broken, stray]).sort("line")
        spans = [span for span, _ in parts]
        return Rows(
            place_rows(tidy_text(frame, format), spans),
            place_rows(broken, spans) if len(broken) else NO_BROKEN_ROWS,
        )

    def _counting_bytes(self, texts: pl.Series) -> tuple[pl.Series, dict[str, pl.Series]]:
        """The lines as characters count them, and those that cannot be read so."""
        format, size, length = self.format, self.padding.line_bytes, texts.str.len_chars()
        beyond_ascii = length < texts.str.len_bytes()
        if format.widths_in == "bytes":
            at = beyond_ascii.arg_true()
            padded = [in_characters(line, format) for line in texts.gather(at)]
            texts = texts.clone().scatter(at, pl.Series(padded, dtype=pl.String))
            return texts, {_INSIDE_A_CHARACTER: texts.is_null()}
        if not size:
            return texts, {}
        at = (beyond_ascii & (length < size)).arg_true()
        unsure = [reads_otherwise_in_bytes(line, size, format) for line in texts.gather(at)]
        doubted = at.filter(pl.Series(unsure, dtype=pl.Boolean))
        return texts, {_BYTES_OR_CHARACTERS: ~all_but(doubted, len(texts))}

    def _misfits(self, texts: pl.Series) -> dict[str, pl.Series]:
        """For each reason, which lines it makes bad."""
        extent = extent_of(self.format)
        expected = f"Expected a line of {extent} characters, found {{}}."
        misfits = {TOTALS_ROW: texts == self.footer} if self.footer else {}
        misfits[expected + _IF_TRIMMED] = texts.str.len_chars() < self.padding.shortest
        if self.format.widths:
            misfits[expected] = texts.str.strip_chars_end().str.len_chars() > extent
        return misfits


def _set_apart(
    frame: pl.DataFrame, rows: pl.DataFrame, misfits: Mapping[str, pl.Series]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The good rows, and the others with their first reason, in which {} is the line's length."""
    found = {reason: bad for reason, bad in misfits.items() if bad.any()}
    if not found:
        return frame, rows.clear().with_columns(reason=pl.lit(""))
    reasons = pl.coalesce(pl.when(bad).then(pl.lit(reason)) for reason, bad in found.items())
    length = pl.col("value").str.len_chars().cast(pl.String)
    rows = rows.with_columns(reason=reasons)
    broken = rows.drop_nulls("reason")
    broken = broken.with_columns(pl.col("reason").str.replace("{}", length, literal=True))
    return frame.filter(rows["reason"].is_null()), broken


def open_file(opening: Opening) -> Document:
    text, format = Text(opening), opening.format
    if not (width := len(places_of(format))):
        raise Refusal("format", "Fixed-width text needs `widths` or `fields` in `format`.")
    start = text.after_lines(format.skip_rows or 0)
    stop, trailer = text.before_footer(start.offset, opening)
    block = text.block(start, stop, _SAMPLE_BYTES) if start.offset < stop else b""
    raw = block.splitlines(keepends=True)[:SAMPLE_ROWS]
    lines = [line.decode().rstrip("\r\n") for line in raw]
    if format.widths_in == "bytes":
        lines = [in_characters(line, format) or line for line in lines]
    if not block.strip() and start.offset + len(block) >= stop and not columns_of_no_rows(opening):
        raise empty_file()
    if format.fields and len(lines) == 1 and (start, stop) == (text.top, text.size):
        _refuse_joined_records(lines[0], text, format)
    heading = made_up_heading(width, width)
    if format.fields:
        heading = replace(heading, names=tuple(field.name for field in format.fields))
    if format.has_header:
        heading, above = read_header(lines, start.line, opening)
        start = Place(start.offset + sum(map(len, raw[:above])), start.line + above)
        lines = lines[above:]
    footer = _footer(text, start, stop, format)
    padding = padding_of([line for line in lines if line != footer], format)
    reader = FixedReader(format, heading, padding, footer)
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
    extent = extent_of(format)
    if len(line.rstrip()) >= 2 * extent and text.read(text.size - 1, text.size) not in b"\r\n":
        raise Refusal(
            "no_line_ends",
            f"The file is one line of {len(line):,} characters, and `fields` takes {extent}. "
            "Have it sent with a line end after each record.",
        )


def _footer(text: Text, start: Place, stop: int, format: Format) -> str:
    """The last line, if it seems to sum up the others."""
    if format.skip_footer is not None or format.record_type:
        return ""
    offset, data = text.last_line(start.offset, stop)
    line = data.decode(errors="replace")
    sums_up = is_totals_row(cells_of(line, format)) or _ROW_COUNT.fullmatch(line)
    return line if sums_up and offset > start.offset else ""


def _are_named_out_of_place(opening: Opening) -> bool:
    """By position, such `fields` would fill other columns than those that they are named after."""
    names = (name_key(field.name) for field in opening.format.fields)
    return any(opening.places.get(name, at) != at for at, name in enumerate(names))
