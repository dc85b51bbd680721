"""Finds the header among a table's first rows, below any titles, and names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, groupby, takewhile

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.document import Opening
from forebay.formats.limits import check_columns, empty_file

SAMPLE_ROWS = 100
"""How many rows that are not empty show a file's shape."""

Sample = Sequence[Sequence[str]]

_VALUE = re.compile(r"\s*[-+($€£]*\d[-+\d\s.,:/%)TZ]*")
_DAY = re.compile(r"\d{4}-\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_NO_VALUE = re.compile(r"\s*(n/?a|#n/a|null|none|nan|-)\s*", re.IGNORECASE)
_PROMPT = re.compile("#TYPE |SQL> ")  # PowerShell's and SQL*Plus's
_UNDERLINE = re.compile(r"(?=.*(?:---|===))[-=+|,;:\s]+")
_ROWS_OF_A_TABLE, _ROWS_OF_WORDS = 10, 25
_TOTAL = re.compile(r"\s*(grand |sub)?totals?:?\s*", re.IGNORECASE)
TOTALS_ROW = (
    "The last row looks like a row of totals. Set `skip_footer: 1` to drop it, "
    "or `skip_footer: 0` to load it."
)


@dataclass(frozen=True)
class Heading:
    names: tuple[str, ...]
    positions: tuple[int, ...]
    """Which of a row's fields have these names. The others must be empty."""
    width: int
    """How many fields a row has."""


def is_filled(row: Sequence[str]) -> bool:
    return any(map(str.strip, row))


def known_names(row: Sequence[str], expected: frozenset[str]) -> int:
    return len(expected.intersection(map(name_key, row))) if expected else 0


def usual_width(rows: Sample) -> int:
    """The commonest number of fields; on a tie, the first. 0 without rows."""
    widths = Counter(len(row) for row in rows if is_filled(row))
    return max(widths, key=widths.__getitem__, default=0)


def looks_like_names(row: Sequence[str]) -> bool:
    names = [name_key(cell) for cell in row if cell.strip()]
    values = sum(bool(_VALUE.fullmatch(name)) and not _is_year(name) for name in names)
    return len(set(names)) == len(names) > 1 and not values and not _is_year(names[0])


def is_totals_row(row: Sequence[str]) -> bool:
    label, *sums = [cell for cell in row if cell.strip()] or [""]
    return bool(sums and _TOTAL.fullmatch(label)) and all(map(_VALUE.fullmatch, sums))


def is_underline(line: str, format: Format) -> bool:
    """Database clients draw one below the header."""
    return bool(_UNDERLINE.fullmatch(line)) and not any(map(_UNDERLINE.match, format.null_values))


def find_header(rows: Sample, opening: Opening) -> int:
    """The index of the header. Rows above it are dropped only on good evidence."""
    filled = [index for index, row in enumerate(rows) if is_filled(row)]
    if not filled:
        raise empty_file()
    if opening.format.skip_rows is not None:
        return filled[0]
    filled = list(dropwhile(lambda index: _PROMPT.match(rows[index][0]), filled)) or filled
    return _likeliest(rows, filled, opening)


def check_titles(rows: Sample, index: int, line: int, opening: Opening) -> None:
    """Refuses a header, on this line, if what stands above it may be part of a table."""
    titles = [row for row in rows[:index] if not (row and _PROMPT.match(row[0]))]
    above = list(takewhile(is_filled, reversed(titles)))
    blocks = (list(block) for filled, block in groupby(titles, is_filled) if filled)
    if (above and _like_a_table(above, rows, index, opening)) or any(
        _is_another_table(block, rows[index:], opening) for block in blocks
    ):
        raise rows_above_header(line)


def _is_another_table(block: Sample, table: Sample, opening: Opening) -> bool:
    """`table` starts with its header."""
    block = [row for row in block if not row[0].startswith("#")]
    names = frozenset(filter(None, map(name_key, table[0])))
    if any(known_names(row, names) > 1 for row in block[:-1]):
        return True
    usual = _kinds(next(filter(is_filled, table[1:]), ()))
    for kinds, run in groupby(block, _kinds):
        filled = len(kinds) - kinds.count("-")
        like_its_rows = kinds == usual and filled > 2
        enough = _ROWS_OF_WORDS if "9" not in kinds else 2 if like_its_rows else _ROWS_OF_A_TABLE
        if filled > 1 and len(list(run)) >= enough:
            return True
    if known_names(table[0], opening.expected) or len(block) <= max(2, sum(map(is_filled, table))):
        return False
    return "-" not in _kinds(block[0]) and looks_like_names(block[0]) and heads_values(block, 0)


def rows_above_header(line: int) -> Refusal:
    return Refusal(
        "rows_above_header",
        f"Line {line} looks like the header, but what stands above it looks like part of a "
        f"table too. If that is only titles, set `skip_rows: {line - 1}` in `format`. If it "
        "is not, have the file sent with one header, at the top.",
    )


def _like_a_table(above: Sample, rows: Sample, index: int, opening: Opening) -> bool:
    """`above` starts with the nearest row. A few labels, each with its value, are no table."""
    kinds, header = _kinds(above[0]), rows[index]
    if above[0][0].startswith("#"):  # a header that was written as a comment
        prose = any(cell.startswith(" ") for cell in above[0][1:])
        sure = known_names(header, opening.expected) or heads_values(rows, index)
        return kinds == _kinds(header) and not (prose or sure)
    filled = len(kinds) - kinds.count("-")
    if filled > 1 and any(known_names(row, opening.expected) > 1 for row in above[1:]):
        return True
    numbered = kinds[0] == "9"
    if "9" not in kinds or filled < (2 if numbered else 3):
        return False
    run = len(list(takewhile(lambda row: _kinds(row) == kinds, above)))
    below = next(filter(is_filled, rows[index + 1 :]), None)
    fits = kinds == _kinds(below) if below else len(kinds) == len(_kinds(header))
    return fits or run >= (2 if numbered else 5)


def _kinds(row: Sequence[str]) -> str:
    """For each cell: 9 for a number or a date, a for other text, - for nothing."""
    kinds = ("9" if _VALUE.fullmatch(cell) else "a" if cell.strip() else "-" for cell in row)
    return "".join(kinds).rstrip("-")


def _likeliest(rows: Sample, filled: list[int], opening: Opening) -> int:
    known = [known_names(rows[index], opening.expected) for index in filled]
    best = filled[known.index(max(known))]
    if max(known) * 2 > _count_filled(rows[best]) and (max(known) > 1 or len(rows[best]) == 1):
        return best
    if known[0] > 1:
        return filled[0]
    if lower := _below_labels(rows, filled):
        return lower
    width = usual_width(rows[filled[len(filled) // 2] :])
    most = max(_count_filled(row) for row in rows if len(row) == width)
    for index in filled:
        row = rows[index]
        if len(row) == width and _count_filled(row) == most and not row[0].startswith("# "):
            return index if index == filled[0] or _follows_titles(rows, index) else filled[0]
    return filled[0]


def _below_labels(rows: Sample, filled: list[int]) -> int | None:
    """Titles such as `Report:,Sales` may be as wide as the table, and look like its header."""
    index = next((at for at in filled if not rows[at][0].rstrip().endswith(":")), filled[0])
    set_apart = index > filled[0] and not is_filled(rows[index - 1])
    headed = set_apart and looks_like_names(rows[index]) and heads_values(rows, index)
    return index if headed else None


def _follows_titles(rows: Sample, index: int) -> bool:
    header = rows[index]
    titles = [row for row in rows[:index] if is_filled(row)]
    if not looks_like_names(header):
        return False
    if all(row[0].startswith("#") for row in titles):
        return True
    set_apart = not is_filled(rows[index - 1]) and all(map(is_filled, rows[index : index + 2]))
    if all(_count_filled(row) == 1 for row in titles):
        # One word above "Smith, John" is more likely the header of a single column.
        prose = all(cell.startswith(" ") for cell in header[1:])
        worded = " " in "".join(titles[0]).strip() and not prose
        return set_apart or worded or len(titles[0]) > 1 or heads_values(rows, index)
    return heads_values(rows, index) or (set_apart and len(titles[-1]) != len(header))


def heads_values(rows: Sample, index: int) -> bool:
    """Whether some word in this row has only numbers or dates below it."""
    header, *below = (row for row in rows[index:] if len(row) == len(rows[index]))
    for position, name in enumerate(header):
        cells = [row[position] for row in below if row[position].strip()]
        word = not (_VALUE.fullmatch(name) or _NO_VALUE.fullmatch(name))
        if cells and name.strip() and word and all(map(_VALUE.fullmatch, cells)):
            return True
    return False


def _is_data(header: Sequence[str], body: Sample, opening: Opening) -> bool:
    """Whether each column of numbers or dates starts with one more, and those are no series."""
    values = [cell.strip() for cell in header if _VALUE.fullmatch(cell)]
    if not values or known_names(header, opening.expected) or heads_values([header, *body], 0):
        return False
    counted = [str(number) for number in range(len(values) + 1)]
    below = [
        row[at].strip()
        for row in body
        for at, cell in enumerate(header[: len(row)])
        if cell.strip() in values and row[at].strip()
    ]
    numbered = values in (counted[1:], counted[:-1]) and "9" * len(values) in _kinds(header)
    days = all(map(_DAY.fullmatch, values)) and not all(map(_DAY.fullmatch, below))
    years = all(map(_is_year, values)) and not all(map(_is_year, below))
    periods = years or ((numbered or days) and len(values) > 1)
    return not periods and any(map(_VALUE.fullmatch, below))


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
    for position, name in enumerate(names):
        if name and seen.setdefault(name_key(name), position) != position:
            raise _repeated(line, seen[name_key(name)], position)
        if not name and any(is_filled(row[position : position + 1]) for row in body):
            raise Refusal(
                "blank_column_name",
                f"Column {position + 1} has values but no name in the header on line {line}. Name "
                "it, set `skip_rows` if the header is lower, or `map` by position in a layout.",
            )
    return Heading(tuple(names[at] for at in seen.values()), tuple(seen.values()), width)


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


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_year(text: str) -> bool:
    return len(text) == 4 and text.isdigit() and text.startswith(("19", "20"))
