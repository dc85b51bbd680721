"""Finds the header among a table's first rows, below any titles."""

import re
from collections.abc import Sequence
from itertools import dropwhile, groupby, takewhile

from forebay.definition.contract import name_key
from forebay.delivery import Refusal
from forebay.formats.document import Opening
from forebay.formats.limits import empty_file
from forebay.formats.looks import (
    Sample,
    heads_values,
    is_filled,
    kinds_of,
    known_names,
    looks_like_names,
    usual_width,
)

_PROMPT = re.compile("#TYPE |SQL> ")  # PowerShell's and SQL*Plus's
_FEW_ROWS, _MORE_ROWS, _MANY_ROWS = 5, 10, 25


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
    """`table` starts with its header. Labels, each with its value, may run to many lines."""
    block = [row for row in block if not row[0].startswith("#")]
    names = _names_in(table[0])
    # A summary may share some names, but has one row below them.
    for below, one in enumerate(map(_names_in, reversed(block))):
        most = one < names and 2 * len(one) > len(names) and below > 1
        if len(names) > 1 and (most or (one >= names and below)):
            return True
    known = known_names(table[0], opening.expected)
    usual = kinds_of(next(filter(is_filled, table[1:]), ()))
    for kinds, run in groupby(block, kinds_of):
        filled, count = len(kinds) - kinds.count("-"), len(list(run))
        if filled > 2 and "9" in kinds and count >= (_FEW_ROWS if kinds == usual else _MORE_ROWS):
            return True
        if filled > 1 and count >= _MANY_ROWS and (filled > 2 or not known):
            return True
    if known or len(block) <= max(2, sum(map(is_filled, table))):
        return False
    wide = kinds_of(block[0]).startswith("aaa")
    return wide and looks_like_names(block[0]) and heads_values(block, 0)


def _names_in(row: Sequence[str]) -> set[str]:
    return set(filter(None, map(name_key, row)))


def rows_above_header(line: int) -> Refusal:
    return Refusal(
        "rows_above_header",
        f"Line {line} looks like the header, but what stands above it looks like part of a "
        f"table too. If that is only titles, set `skip_rows: {line - 1}` in `format`. If it "
        "is not, have the file sent with one header, at the top.",
    )


def _like_a_table(above: Sample, rows: Sample, index: int, opening: Opening) -> bool:
    """`above` starts with the nearest row. A few labels, each with its value, are no table."""
    kinds, header = kinds_of(above[0]), rows[index]
    if above[0][0].startswith("#"):  # a header that was written as a comment
        prose = any(cell.startswith(" ") for cell in above[0][1:])
        sure = known_names(header, opening.expected) or heads_values(rows, index)
        return kinds == kinds_of(header) and not (prose or sure)
    filled = len(kinds) - kinds.count("-")
    if filled > 1 and any(known_names(row, opening.expected) > 1 for row in above[1:]):
        return True
    numbered = kinds[0] == "9"
    if "9" not in kinds or filled < (2 if numbered else 3):
        return False
    run = len(list(takewhile(lambda row: kinds_of(row) == kinds, above)))
    below = next(filter(is_filled, rows[index + 1 :]), None)
    fits = kinds == kinds_of(below) if below else len(kinds) == len(kinds_of(header))
    return fits or run >= (2 if numbered else 5)


def _likeliest(rows: Sample, filled: list[int], opening: Opening) -> int:
    known = [known_names(rows[index], opening.expected) for index in filled]
    best = filled[known.index(max(known))]
    if max(known) * 2 > _count_filled(rows[best]) and (max(known) > 1 or len(rows[best]) == 1):
        return best
    if known[0] > 1:
        return filled[0]
    width = usual_width(rows[filled[len(filled) // 2] :])
    most = max(_count_filled(row) for row in rows if len(row) == width)
    if (lower := _below_labels(rows, filled)) and _count_filled(rows[lower]) == most:
        return lower
    for index in filled:
        row = rows[index]
        if len(row) == width and _count_filled(row) == most and not row[0].startswith("# "):
            return index if index == filled[0] or _follows_titles(rows, index) else filled[0]
    return filled[0]


def _below_labels(rows: Sample, filled: list[int]) -> int | None:
    """Titles such as `Report:,Sales` may be as wide as the table, and look like its header."""
    index = next((at for at in filled if not _is_a_label(rows[at])), filled[0])
    set_apart = index > filled[0] and not is_filled(rows[index - 1])
    headed = set_apart and looks_like_names(rows[index]) and heads_values(rows, index)
    return index if headed else None


def _is_a_label(row: Sequence[str]) -> bool:
    ends = [cell.rstrip().endswith(":") for cell in row if cell.strip()]
    return ends[0] and (len(ends) == 1 or not all(ends))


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


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
