"""Delimited text: CSV, and its kin under any extension."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.cells import NO_BROKEN_ROWS, keep_named, tidy_text
from forebay.formats.cutting import cut_cells
from forebay.formats.dialect import Dialect, dialect_of
from forebay.formats.document import Bytes, Document, Opening, Rows, Split, least_weight
from forebay.formats.heading import Heading, columns_of_no_rows
from forebay.formats.limits import LONGEST_ROW
from forebay.formats.lines import count_lines
from forebay.formats.looks import TOTALS_ROW, is_totals_row
from forebay.formats.odd_rows import SECOND_HEADER, second_headers
from forebay.formats.sniffing import Shape, sniff
from forebay.formats.text import Place, Span, Text, joined_blocks, place_rows
from forebay.kernel.pairs import all_but

_SAMPLE_BYTES = 2**15


@dataclass(frozen=True)
class DelimitedReader:
    dialect: Dialect
    heading: Heading
    format: Format
    totals: bool = False
    """Whether its one row is a row of totals, and so a bad row."""

    def read(self, parts: Sequence[tuple[Span, Bytes]]) -> Rows:
        spans, heading = [span for span, _ in parts], self.heading
        blocks, before = [], 0
        for data, lines in joined_blocks(parts):
            cut = cut_cells(data, lines, self.dialect, heading.width, self.format.record_type)
            blocks.append([one.replace_column(0, one["line"] + before) for one in cut])
            before += lines
        frame, broken = (pl.concat(frames) for frames in zip(*blocks, strict=True))
        if len(heading.positions) < heading.width:
            frame, stray = keep_named(frame, heading, self.dialect.separator)
            broken = pl.concat([broken, stray])
        cells = frame.get_columns()[1:]
        if self.format.has_header and len(headers := second_headers(cells, heading.names)):
            broken = pl.concat([broken, self._as_broken(frame[headers], SECOND_HEADER)])
            frame = frame.filter(all_but(headers, frame.height))
        frame = tidy_text(frame, self.format)
        if self.totals:
            frame, broken = frame.clear(), pl.concat([broken, self._as_broken(frame, TOTALS_ROW)])
        return Rows(
            place_rows(frame, spans),
            place_rows(broken.sort("line"), spans) if len(broken) else NO_BROKEN_ROWS,
        )

    def _as_broken(self, rows: pl.DataFrame, reason: str) -> pl.DataFrame:
        value = pl.concat_str(pl.exclude("line").fill_null(""), separator=self.dialect.separator)
        return rows.select("line", value=value, reason=pl.lit(reason))


def open_file(opening: Opening) -> Document:
    text, format = Text(opening), opening.format
    start = text.after_lines(format.skip_rows or 0)
    stop, trailer = text.before_footer(start.offset, opening)
    try:
        shape = sniff(text, start, stop, opening)
    except Refusal as refusal:
        if refusal.reason.code != "empty" or not (unfilled := columns_of_no_rows(opening)):
            raise
        usual = dialect_of(format.separator or ",", format.quote, format.escape, False)
        shape, stop = Shape(usual, unfilled, start), start.offset
    dialect, heading = shape.dialect, shape.heading
    reader = DelimitedReader(dialect, heading, format)
    totals = _totals_row(text, shape, stop) if format.skip_footer is None else stop
    size = _span_size(text, shape, opening.split_size)
    spans = text.spans(shape.body, totals, size, dialect.whole_rows)
    splits = [
        Split(reader, span, max(span.size, least_weight(span.rows, heading.width)), span.rows)
        for span in spans
    ]
    if totals < stop:
        last = Place(totals, spans[-1].line + spans[-1].rows)
        (span,) = text.spans(last, stop, LONGEST_ROW, dialect.whole_rows)
        splits.append(Split(replace(reader, totals=True), span, span.size, span.rows))
    first_cell = text.first_cell(dialect.cells) if opening.layout else ""
    return opening.document(
        text.path, heading.names, splits, first_cell=first_cell, last_line=trailer
    )


def _span_size(text: Text, shape: Shape, split_size: int) -> int:
    """Fewer bytes go to a split if the first rows are short."""
    if text.size < split_size // 64:
        return split_size
    sample = text.read(shape.body.offset, shape.body.offset + _SAMPLE_BYTES)
    weight = least_weight(count_lines(sample), shape.heading.width)
    return max(1, split_size * len(sample) // max(1, weight, len(sample)))


def _totals_row(text: Text, shape: Shape, stop: int) -> int:
    """Where a last row of totals starts; `stop` if there is none."""
    start, line = text.last_line(shape.body.offset, stop)
    if start <= shape.body.offset or b"total" not in line.lower():
        return stop
    cells = shape.dialect.cells(line)
    whole = len(cells) == shape.heading.width and shape.dialect.sound_row.fullmatch(line + b"\n")
    return start if whole and is_totals_row(cells) else stop
