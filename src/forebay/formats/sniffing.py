"""Finds the separator and the header of delimited text from its first rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.cutting import of_record_type
from forebay.formats.dialect import Dialect, dialect_of
from forebay.formats.document import Opening
from forebay.formats.heading import Heading, name_columns, number_columns
from forebay.formats.limits import LONGEST_ROW, check_columns, empty_file
from forebay.formats.lines import count_lines, line_offsets, texts_between, whole_lines
from forebay.formats.looks import (
    SAMPLE_ROWS,
    is_filled,
    is_ruled,
    is_underline,
    known_names,
    looks_like_names,
    usual_width,
)
from forebay.formats.text import Place, Text, undecodable
from forebay.formats.titles import check_titles, find_header

SEPARATORS = (",", ";", "\t", "|")

_HINT = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_FIRST_LINES = re.compile(rb"([^\r\n]{1,20000}\r?\n)([^\r\n]*\r?\n)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b]")
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html)", re.IGNORECASE)
_SAMPLE_BYTES = 2**16


@dataclass(frozen=True)
class Shape:
    dialect: Dialect
    heading: Heading
    body: Place
    """Where the rows start."""


def sniff(text: Text, start: Place, stop: int, opening: Opening) -> Shape:
    format = opening.format
    separators = (format.separator,) if format.separator else SEPARATORS
    if hint := _HINT.match(text.read(text.top.offset, 64)):
        separators = (format.separator or hint[1].decode(errors="replace"),)
        start = max(start, Place(text.top.offset + hint.end(), 2))
    if start.offset >= stop:
        raise empty_file()
    data = text.block(start, stop, _SAMPLE_BYTES)
    if format.has_header and (shape := _plain_shape(data, start, separators, opening)):
        return shape
    if _MARKUP.match(data):
        raise Refusal("not_a_table", "The file is an HTML or XML page, not delimited text.")
    if format.record_type is not None:
        return _record_shape(text, start, stop, separators, opening)
    data = _sample(text, start, stop, data)
    dialect = _choose_dialect(data, separators, opening)
    raw = _first_rows(data, dialect)
    if not any(is_filled(dialect.cells(row)) for row in raw):
        # Either there is nothing, or the first row is open and the scan says why.
        text.spans(start, stop, opening.split_size, dialect.whole_rows)
    return _shape_of(raw, start, dialect, opening)


def _plain_shape(
    data: bytes, start: Place, separators: tuple[str, ...], opening: Opening
) -> Shape | None:
    """The usual case, made quick: a line of names, and rows of as many fields."""
    lines = _FIRST_LINES.match(data)
    plain = lines and _plain_header(lines[1], separators, opening.format, opening.expected)
    if not lines or not plain or is_ruled(lines[2].decode()):
        return None
    dialect, heading = plain
    for row in (lines[2], data[whole_lines(data, len(data) - 2) :]):
        if not dialect.has_width(row, heading.width):
            return None
    return Shape(dialect, heading, Place(start.offset + lines.end(1), start.line + 1))


@lru_cache(maxsize=256)
def _plain_header(
    line: bytes, separators: tuple[str, ...], format: Format, expected: frozenset[str]
) -> tuple[Dialect, Heading] | None:
    found = [separator for separator in separators if separator.encode() in line]
    if len(found) != 1 or line.startswith((b"#", b"<", b"SQL>")) or _CONTROL.search(line.decode()):
        return None
    dialect = _with_padding(dialect_of(found[0], format.quote, format.escape, False), line, format)
    names = tuple(cell.strip() for cell in dialect.cells(line))
    if not (dialect.sound_row.fullmatch(line) and all(names) and looks_like_names(names)):
        return None
    if names[0].endswith(":") or (expected and known_names(names, expected) * 2 <= len(names)):
        return None
    return dialect, Heading(names, tuple(range(len(names))), len(names))


def _sample(text: Text, start: Place, stop: int, data: bytes) -> bytes:
    """The first lines: enough of them to show the shape, even if they are long."""
    size = _SAMPLE_BYTES
    while start.offset + size < stop and size < LONGEST_ROW // 8:
        if count_lines(data.strip()) >= SAMPLE_ROWS:
            break
        size *= 4
        data = text.block(start, stop, size)
    return data


def _first_rows(data: bytes, dialect: Dialect) -> list[bytes]:
    """The first rows. Each run of empty lines is one entry."""
    rows: list[bytes] = []
    blank = data[: whole_lines(data, len(data) - len(data.lstrip(b"\r\n")))]
    for row in islice(dialect.rows(data[len(blank) :]), 100 * SAMPLE_ROWS):
        if not row.strip():
            blank += row
            continue
        rows += [blank, row] if blank else [row]
        blank = b""
        if len(rows) >= SAMPLE_ROWS:
            break
    return rows


def _choose_dialect(data: bytes, separators: Iterable[str], opening: Opening) -> Dialect:
    format = opening.format
    dialects = [dialect_of(one, format.quote, format.escape, True) for one in separators]
    present = [one for one in dialects if one.separator.encode() in data] or dialects[:1]
    scores = [_score(data, dialect, opening) for dialect in present]
    best = max(scores)
    tied = [one for one, score in zip(present, scores, strict=True) if score[:2] == best[:2]]
    if not best[1]:  # one column
        tied = dialects[:1]
    elif scores.count(best) > 1 and all(one.separator != "\t" for one in tied):
        marks = " and ".join(f"'{one.separator}'" for one in tied)
        raise Refusal(
            "separator", f"The rows split equally well at {marks}. Set `separator` in `format`."
        )
    else:
        tied = [present[scores.index(best)]]
    return dialect_of(tied[0].separator, format.quote, format.escape, False)


def _score(data: bytes, dialect: Dialect, opening: Opening) -> tuple[int, int, bool, int]:
    """How well a separator fits: the names that it finds, then the rows that it makes alike."""
    raw = [row for row in _first_rows(data, dialect) if dialect.sound_row.fullmatch(row)]
    raw = [row for row in raw if not is_ruled(row.decode())]
    rows = [cells for cells in map(dialect.cells, raw) if is_filled(cells)]
    if not rows:
        return 0, 0, False, 0
    known, width = 0, usual_width([row for row in rows if len(row) > 1])
    alike = sum(len(row) == width for row in rows)
    if opening.format.has_header:
        header = rows[find_header(rows, opening)]
        known = known_names(header, opening.expected)
        if len(header) > 1:
            alike = sum(len(row) in (len(header), len(header) + 1) for row in rows)
        elif not any(is_filled(row[1:]) and looks_like_names(row) for row in rows[:10]):
            alike = 0
    elif alike * 2 <= len(rows):
        alike = 0
    # Commas are common inside values, so another mark that fits every row is the separator.
    rarer = dialect.separator == "\t" or (dialect.separator != "," and _commas_in_values(data))
    return known, alike, rarer, width


def _commas_in_values(data: bytes) -> bool:
    return b"," in data and not re.search(rb"(?<!\d),(?! )|,(?![\d ])", data[:_SAMPLE_BYTES])


def _shape_of(raw: list[bytes], start: Place, dialect: Dialect, opening: Opening) -> Shape:
    format = opening.format
    if not format.has_header:
        dialect = _with_padding(dialect, b"".join(raw), format)
        rows = [dialect.cells(row) for row in raw]
        _check_text(next(filter(is_filled, rows), []), start.line)
        return Shape(dialect, number_columns(rows, opening), start)
    rows = [dialect.cells(row) for row in raw]
    index = find_header(rows, opening)
    underline = b""
    if index + 1 < len(raw) and is_underline(raw[index + 1].decode(), rows[index], format):
        underline = raw.pop(index + 1)
        del rows[index + 1]
    dialect = _with_padding(dialect, raw[index], format)
    header, *body = (dialect.cells(row) for row in raw[index:])
    above = b"".join(raw[:index])
    line = start.line + count_lines(above)
    check_columns(len(header))
    check_titles(rows, index, line, opening)
    _check_text(header, line)
    if not dialect.sound_row.fullmatch(raw[index]):
        raise Refusal(
            "bad_header",
            f"Text follows a closing quote in the header on line {line}. "
            "Check `separator`, `quote` and `escape` in `format`.",
        )
    passed = raw[index] + underline
    below = Place(start.offset + len(above) + len(passed), line + count_lines(passed))
    return Shape(dialect, name_columns(header, body, line, opening), below)


def _record_shape(
    text: Text, start: Place, stop: int, separators: tuple[str, ...], opening: Opening
) -> Shape:
    """The shape of the rows of one record type, wherever the first of them is."""
    format = opening.format
    dialects = [dialect_of(one, format.quote, format.escape, False) for one in separators]
    for _, data in text.blocks(start, stop, 2**20):
        lines = texts_between(data, line_offsets(data))
        found = [
            (lines.filter(lines.str.contains(of_record_type(str(format.record_type), one))), one)
            for one in dialects
        ]
        # A line with nothing but the record type fits every separator.
        picked, dialect = max(found, key=lambda one: len(one[0]))
        if len(picked):
            raw = [row.encode() for row in picked.head(SAMPLE_ROWS)]
            return _shape_of(raw, start, dialect, opening)
    raise no_such_records(format)


def no_such_records(format: Format) -> Refusal:
    return Refusal("empty", f"No row starts with the `record_type` {format.record_type}.")


def _with_padding(dialect: Dialect, rows: bytes, format: Format) -> Dialect:
    """Spaces after separators are padding if every separator in these rows has one."""
    cells = [cell for row in dialect.rows(rows) for cell in dialect.cells(row)[1:] if cell]
    spaced = f"{dialect.separator} ".encode() in rows
    padded = format.trim or (spaced and bool(cells) and all(cell[0] == " " for cell in cells))
    return dialect_of(dialect.separator, format.quote, format.escape, padded)


def _check_text(row: list[str], line: int) -> None:
    if any(_CONTROL.search(name_key(cell)) for cell in row):
        raise undecodable("readable", line)
