"""What the first lines of fixed-width text show: its header, and how its lines are padded."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.document import Opening
from forebay.formats.heading import Heading, name_columns
from forebay.formats.looks import (
    heads_values,
    is_filled,
    is_underline,
    known_names,
    looks_like_names,
)
from forebay.formats.titles import find_header, rows_above_header

_NUMBER = re.compile(r" *[-+]?[0-9][0-9.,]*")


@dataclass(frozen=True)
class Padding:
    shortest: int
    """How long a line must be to have all its fields."""
    line_bytes: int | None
    """The length of every line, if the file may count its widths in bytes."""


def places_of(format: Format) -> list[tuple[int, int]]:
    """Each column's start, from 0, and its length."""
    if format.fields:
        return [(field.start - 1, field.length) for field in format.fields]
    return list(zip(accumulate(format.widths, initial=0), format.widths, strict=False))


def extent_of(format: Format) -> int:
    """Where the furthest column ends."""
    return max(map(sum, places_of(format)))


def cells_of(line: str, format: Format) -> list[str]:
    return [line[at : at + size] for at, size in places_of(format)]


def read_header(lines: Sequence[str], first: int, opening: Opening) -> tuple[Heading, int]:
    """The columns, and how many of the lines stand above the rows. `first` numbers the lines."""
    rows = [cells_of(line, opening.format) for line in lines]
    index = find_header(rows, opening)
    if opening.format.skip_rows is None and not known_names(rows[index], opening.expected):
        index = _below_titles(lines, rows, index, first, opening.format)
    below = index + 1 + _is_underlined(lines, index, opening.format)
    return name_columns(rows[index], rows[below:], first + index, opening), below


def _below_titles(
    lines: Sequence[str], rows: Sequence[Sequence[str]], index: int, first: int, format: Format
) -> int:
    """A title runs across the columns' borders, so its pieces look like names."""
    borders = [start for start, _ in places_of(format) if start]

    def runs_across(line: str) -> bool:
        return any(re.fullmatch(r"\S\S", line[at - 1 : at + 1]) for at in borders)

    titles = list(takewhile(lambda line: runs_across(line) or not line.strip(), lines[index:]))
    lower = index + len(titles)
    if not titles or lower == len(lines) or not looks_like_names(rows[lower]):
        return index
    a_word_each = all(len(cell.split()) == 1 for cell in rows[index])
    if a_word_each or any(cell.strip() in format.null_values for cell in rows[lower]):
        return index
    underlined = _is_underlined(lines, lower, format)
    heads = heads_values([rows[lower], *rows[lower + 1 + underlined :]], 0)
    set_apart = not is_filled(rows[lower - 1])
    if underlined or (heads and set_apart):
        return lower
    if heads:
        raise rows_above_header(first + lower)
    return index


def _is_underlined(lines: Sequence[str], index: int, format: Format) -> bool:
    return is_underline(
        "".join(lines[index + 1 : index + 2]), cells_of(lines[index], format), format
    )


def padding_of(lines: Sequence[str], format: Format) -> Padding:
    wanted = format.record_type or ""
    rows = [line for line in lines if line.startswith(wanted) and line.strip()]
    last_start, _ = max(places_of(format))
    long = (line for line in lines if len(line) > last_start)
    alike = (line.lstrip().casefold().startswith(wanted.casefold()) for line in long)
    if wanted and not rows and any(alike):
        raise Refusal(
            "record_type",
            f"None of the first lines starts with the `record_type` {wanted}, but some do in "
            "another letter case or after spaces. Spell it as the file does.",
        )
    if format.trim:
        return Padding(0, None)
    return Padding(_shortest(rows, format), None if format.widths_in else _line_bytes(rows, format))


def _line_bytes(rows: Sequence[str], format: Format) -> int | None:
    sizes, lengths = {len(encoded(line, format)) for line in rows}, set(map(len, rows))
    extent = extent_of(format)
    if len(encoded(" ", format)) > 1 or len(sizes) != 1 or (size := sizes.pop()) < extent:
        return None
    evenly_accented = len(lengths) == 1 and extent <= min(lengths) < size
    return None if evenly_accented else size


def encoded(line: str, format: Format) -> bytes:
    return line.encode(codecs.lookup(format.encoding).name.removesuffix("-sig"), "replace")


def in_characters(line: str, format: Format) -> str | None:
    """A line whose widths count bytes, padded to as many characters. None if they cannot."""
    data = encoded(line, format)
    borders = {0, *(at + step for at, size in places_of(format) for step in (0, size))}
    pieces = (data[start:stop] for start, stop in pairwise([*sorted(borders), None]))
    try:
        return "".join(piece.decode(format.encoding).ljust(len(piece)) for piece in pieces)
    except UnicodeDecodeError:  # a border inside a character
        return None


def reads_otherwise_in_bytes(line: str, line_bytes: int, format: Format) -> bool:
    if len(encoded(line, format)) != line_bytes or not (other := in_characters(line, format)):
        return False
    one, two = ([cell.strip() for cell in cells_of(text, format)] for text in (line, other))
    return one != two


def _shortest(rows: Sequence[str], format: Format) -> int:
    """Where spaces at the ends of lines were dropped, a short line only has empty last fields.

    Numbers that end at their field's end have no spaces to drop, so a shorter one is cut off.
    """
    start, size = max(places_of(format))
    cells = [cell for line in rows if (cell := line[start : start + size]).strip()]
    whole = [cell for cell in cells if len(cell) == size]
    if whole and all(map(_NUMBER.fullmatch, cells)):
        digits = {len(cell.lstrip()) for cell in whole}
        last_alone = len(whole) >= len(rows) - 1 and len(rows[-1]) < start + size
        zeros = last_alone and any(re.match(r" *0[0-9]", cell) for cell in whole)
        if len(digits) > 1 or zeros or len(whole) == len(cells):
            return start + size
    trimmed = len(whole) < len(cells) and not any(line.endswith(" ") for line in rows)
    return 0 if trimmed else start + 1
