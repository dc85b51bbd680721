"""What a row of text looks like: names, values, totals or a line of dashes."""

import re
from collections import Counter
from collections.abc import Sequence

from forebay.definition.contract import name_key
from forebay.definition.format import Format

SAMPLE_ROWS = 100
"""How many rows that are not empty show a file's shape."""

Sample = Sequence[Sequence[str]]

VALUE = re.compile(r"\s*[-+($€£]*\d[-+\d\s.,:/%)TZ]*")
_NO_VALUE = re.compile(r"\s*(NA|NaN|nan|(?i:#?n/a|null|none)|-)\s*")
_UNDERLINE = re.compile(r"(?=.*(?:---|===))[-=+|,;:\s]+")
_TOTAL = re.compile(r"\s*(grand |sub)?totals?:?\s*", re.IGNORECASE)
TOTALS_ROW = (
    "The last row looks like a row of totals. Set `skip_footer: 1` to drop it, "
    "or `skip_footer: 0` to load it."
)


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
    values = sum(bool(VALUE.fullmatch(name)) and not is_year(name) for name in names)
    return len(set(names)) == len(names) > 1 and not values and not is_year(names[0])


def is_totals_row(row: Sequence[str]) -> bool:
    label, *sums = [cell for cell in row if cell.strip()] or [""]
    return bool(sums and _TOTAL.fullmatch(label)) and all(map(VALUE.fullmatch, sums))


def is_ruled(line: str) -> bool:
    return bool(_UNDERLINE.fullmatch(line))


def is_underline(line: str, header: Sequence[str], format: Format) -> bool:
    """Database clients draw one below the header, at least as long as each name."""
    if not is_ruled(line) or any(map(_UNDERLINE.match, format.null_values)):
        return False
    runs, names = re.findall("[-=]+", line), [name.strip() for name in header if name.strip()]
    names = ["".join(names)] if len(runs) == 1 else names
    return len(runs) == len(names) and all(
        len(run) >= len(name) for run, name in zip(runs, names, strict=True)
    )


def kinds_of(row: Sequence[str]) -> str:
    """For each cell: 9 for a number or a date, a for other text, - for nothing."""
    kinds = ("9" if VALUE.fullmatch(cell) else "a" if cell.strip() else "-" for cell in row)
    return "".join(kinds).rstrip("-")


def heads_values(rows: Sample, index: int) -> bool:
    """Whether some word in this row has only numbers or dates below it."""
    header, *below = (row for row in rows[index:] if len(row) == len(rows[index]))
    for position, name in enumerate(header):
        cells = [row[position] for row in below if row[position].strip()]
        word = not (VALUE.fullmatch(name) or _NO_VALUE.fullmatch(name))
        if cells and name.strip() and word and all(map(VALUE.fullmatch, cells)):
            return True
    return False


def is_year(text: str) -> bool:
    return len(text) == 4 and text.isdigit() and text.startswith(("19", "20"))
