"""Lines for a terminal. Users' text is scrubbed of secrets and cannot steer the terminal."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from forebay.definition.secrets import scrub

_CODES = {"bold": "1", "dim": "2", "bad": "31", "good": "32", "warn": "33", "command": "36"}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Span(NamedTuple):
    text: str
    style: str


type Cell = str | Span
type Line = Cell | list[Cell]


def printable(text: str) -> str:
    """One line without secrets, in which control characters are spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], scrub(text))


def render(lines: Iterable[Line], colour: bool = False) -> str:
    return "".join(
        "".join(
            _paint(cell, colour) for cell in (line if isinstance(line, list) else [line])
        ).rstrip()
        + "\n"
        for line in lines
    )


def paragraph(text: str, indent: str = "", style: str = "") -> list[Line]:
    """A message that may have line breaks of its own."""
    return [[indent, Span(line, style)] for line in scrub(text).split("\n")]


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    right: Collection[int] = (),
    indent: str = "  ",
) -> list[Line]:
    """Aligned columns; those in `right` hold numbers. An empty `header` is left out."""
    head = [[Span(name, "dim") for name in header]] if header else []
    grid = [[_span(cell) for cell in row] for row in (*head, *rows)]
    sizes = [[width(printable(cell.text)) for cell in row] for row in grid]
    widest = [max(column) for column in zip(*sizes, strict=True)]
    lines: list[Line] = []
    for row, row_sizes in zip(grid, sizes, strict=True):
        line: list[Cell] = [indent]
        for place, (cell, size) in enumerate(zip(row, row_sizes, strict=True)):
            gap = " " * (widest[place] - size)
            line += [gap, cell, "  "] if place in right else [cell, gap + "  "]
        lines.append(line)
    return lines


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(one) else 1 + (unicodedata.east_asian_width(one) in "WF")
        for one in text
    )


def shorten(text: str, most: int) -> str:
    """Scrubs first, since half a secret would not be recognised."""
    text = scrub(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def _span(cell: Cell) -> Span:
    return cell if isinstance(cell, Span) else Span(cell, "")


def _paint(cell: Cell, colour: bool) -> str:
    text, style = _span(cell)
    text = printable(text)
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour and style and text else text
