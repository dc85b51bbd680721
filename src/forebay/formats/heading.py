"""Names the columns of a table from its header, or by their positions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from forebay.definition.contract import name_key
from forebay.delivery import Refusal
from forebay.formats.document import Opening
from forebay.formats.limits import check_columns, empty_file
from forebay.formats.looks import (
    VALUE,
    Sample,
    heads_values,
    is_filled,
    is_year,
    kinds_of,
    known_names,
    usual_width,
)

_DAY = re.compile(r"\d{4}-\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")


@dataclass(frozen=True)
class Heading:
    names: tuple[str, ...]
    positions: tuple[int, ...]
    """Which of a row's fields have these names. The others must be empty."""
    width: int
    """How many fields a row has."""
    numbered: bool = False
    """Whether the first field, which has no name, only counts the rows, as pandas' index does."""


def _is_data(header: Sequence[str], body: Sample, opening: Opening) -> bool:
    """Whether each column of numbers or dates starts with one more, and those are no series."""
    values = [cell.strip() for cell in header if VALUE.fullmatch(cell)]
    if not values or known_names(header, opening.expected) or heads_values([header, *body], 0):
        return False
    counted = [str(number) for number in range(len(values) + 1)]
    below = [
        row[at].strip()
        for row in body
        for at, cell in enumerate(header[: len(row)])
        if cell.strip() in values and row[at].strip()
    ]
    numbered = values in (counted[1:], counted[:-1]) and "9" * len(values) in kinds_of(header)
    days = all(map(_DAY.fullmatch, values)) and not all(map(_DAY.fullmatch, below))
    years = all(map(is_year, values)) and not all(map(is_year, below))
    periods = years or ((numbered or days) and len(values) > 1)
    return not periods and any(map(VALUE.fullmatch, below))


def name_columns(header: Sequence[str], body: Sample, line: int, opening: Opening) -> Heading:
    """Names the columns, and leaves out those that have neither a name nor values."""
    check_columns(len(header))
    if "header" not in opening.format.model_fields_set and _is_data(header, body, opening):
        raise Refusal(
            "no_header",
            f"Line {line} looks like data, not like column names. In `format`, set "
            "`header: false` if the file has no header, or `header: true` if this is one.",
        )
    names = [cell.strip() for cell in header]
    while not names[-1]:
        names.pop()
    width = usual_width(body)
    spare = [is_filled(row[len(names) :]) for row in body if len(row) == width]
    if width < len(names) or sum(spare) * 2 > len(spare):
        width = len(header)
    check_columns(width)
    if opening.layout and opening.layout.map:
        return Heading(_names_for_map(names, line, opening), tuple(range(len(names))), width)
    seen: dict[str, int] = {}
    # Among layouts, a later one may map that column.
    unnamed = not (names[0] or opening.layout)
    numbered = unnamed and _count_from_zero([row[0] for row in body if is_filled(row)])
    for position, name in enumerate(names[numbered:], int(numbered)):
        if name and seen.setdefault(name_key(name), position) != position:
            raise _repeated(line, seen[name_key(name)], position)
        if not name and any(is_filled(row[position : position + 1]) for row in body):
            raise Refusal(
                "blank_column_name",
                f"Column {position + 1} has values but no name in the header on line {line}. Name "
                "it, set `skip_rows` if the header is lower, or `map` by position in a layout."
                + " If it is pandas' index, save the file with `index=False`."
                * (not position),
            )
    return Heading(tuple(names[at] for at in seen.values()), tuple(seen.values()), width, numbered)


def _count_from_zero(cells: Sequence[str]) -> bool:
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells))


def name_stated_columns(names: Sequence[str], opening: Opening) -> tuple[str, ...]:
    """For a format that states its columns, each of which counts."""
    if not names:
        raise empty_file()
    if not all(map(str.strip, names)) and not (opening.layout and opening.layout.map):
        raise Refusal(
            "blank_column_name", "A column has no name. Name it, or `map` by position in a layout."
        )
    named = [name.strip() or made_up_name(at) for at, name in enumerate(names)]
    return name_columns(named, (), 1, opening).names


def number_columns(rows: Sample, opening: Opening) -> Heading:
    """The columns of a file with no header."""
    width = usual_width(rows)
    if not width:
        raise empty_file()
    check_columns(width)
    # Only a contract can tell a trailing separator from a last column that happens to be empty.
    spare = not opening.layout and 0 < len(opening.expected) < width
    count = width - (spare and not any(is_filled(row[width - 1 : width]) for row in rows))
    return made_up_heading(count, width)


def columns_of_no_rows(opening: Opening) -> Heading | None:
    """With no header and no rows, only a trailer's count tells a quiet day from a broken file."""
    format, layout = opening.format, opening.layout
    counted = format.trailer and "rows" in re.compile(format.trailer.pattern).groupindex
    sources = ((layout and layout.map) or {}).values()
    width = (layout and layout.when.column_count) or max(
        len(set(opening.places.values())), *(one for one in sources if isinstance(one, int)), 0
    )
    return made_up_heading(width, width) if counted and width and not format.has_header else None


def made_up_heading(count: int, width: int) -> Heading:
    return Heading(tuple(map(made_up_name, range(count))), tuple(range(count)), width)


def made_up_name(position: int) -> str:
    return f"Prop_{position}"


def _names_for_map(names: list[str], line: int, opening: Opening) -> tuple[str, ...]:
    """A map by position needs no names, so blank and repeated ones are made up."""
    sources = opening.layout.map.values() if opening.layout and opening.layout.map else ()
    used = {name_key(source) for source in sources if isinstance(source, str)}
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        first = seen.setdefault(name_key(name), position)
        if first != position and name_key(name) in used:
            raise _repeated(line, first, position)
        if first != position or not name:
            names[position] = made_up_name(position)
    return tuple(names)


def _repeated(line: int, first: int, second: int) -> Refusal:
    return Refusal(
        "duplicate_column",
        f"Columns {first + 1} and {second + 1} have the same name in the header on line {line}. "
        "Rename one, `map` by position in a layout, or set `header: false` if it is not a header.",
    )
