"""Holds a file to its trailer record, and to the control totals there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import polars as pl

from forebay.definition.contract import Column, name_key
from forebay.delivery import Refusal
from forebay.formats.document import Document
from forebay.formats.reading import read_splits
from forebay.kernel.binding import Heading, listing, place_of
from forebay.kernel.readings import bare
from forebay.kernel.sums import EXACTLY, add_up


@dataclass(frozen=True)
class _File:
    path: Path

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def local_path(self) -> Path:
        return self.path


@dataclass
class _Totals:
    rows: int = 0
    sum: Decimal = Decimal(0)
    usual_sum: Decimal = Decimal(0)
    unreadable_line: int | None = None
    broken_line: int | None = None


def match_trailer(document: Document) -> re.Match[str]:
    trailer = document.format.trailer
    if not trailer or not (found := re.match(trailer.pattern, document.last_line)):
        raise Refusal(
            "trailer",
            "The last line does not match `trailer.pattern`, so the file may be cut short. "
            "Have it sent again, or correct the pattern.",
        )
    return found


def check_trailer(
    document: Document, contract: Mapping[str, Column] = {}, was_loaded: bool = False
) -> None:
    texts, trailer = match_trailer(document).groupdict(), document.format.trailer
    stated = {name: _number(text, document) for name, text in texts.items()}
    if not (trailer and stated):
        return
    column = trailer.sum_of
    found = _count(document, None if column is None else _position(document, column, contract))
    rows = found.rows + trailer.extra_rows
    if stated.get("rows", rows) != rows:
        raise Refusal(
            "control_total",
            f"The trailer counts {stated['rows'].normalize(EXACTLY):,f} rows, and the file has "
            f"{rows:,}. Have it sent again, or set `trailer.extra_rows` if "
            "the count includes header and trailer records.",
        )
    # Earlier versions added only the usual cells, and what they loaded must stay readable.
    if column is not None and not (was_loaded and stated["sum"] == found.usual_sum):
        _check_sum(column, stated["sum"], found)


def _check_sum(column: str | int, stated: Decimal, found: _Totals) -> None:
    if found.unreadable_line:
        raise Refusal(
            "control_total",
            f"Line {found.unreadable_line} has no number of up to 38 digits in the column "
            f"{column!r}, so the trailer's sum cannot be checked. Have the file sent again, set "
            "`format.decimal` and `format.thousands`, or list text that means 'no value' in "
            "`format.null_values`.",
        )
    if stated != found.sum:
        broken = f" That is without broken rows, such as line {found.broken_line}."
        raise Refusal(
            "control_total",
            f"The column {column!r} adds up to {found.sum.normalize(EXACTLY):f}, and the "
            f"trailer states {stated.normalize(EXACTLY):f}.{broken if found.broken_line else ''} "
            "Have the file sent again.",
        )


def _number(text: str | None, document: Document) -> Decimal:
    cells = pl.Series([text], dtype=pl.String)
    number = add_up(cells, document.format)
    if len(number.unreadable) or bare(cells, document.format).has_nulls():
        raise Refusal(
            "trailer", "A control total in the trailer is not a number of up to 38 digits."
        )
    return number.total


def _count(document: Document, position: int | None) -> _Totals:
    totals = _Totals()
    for split in document.splits:
        found = read_splits([(split, _File(document.path))])
        totals.rows += len(found.frame) + len(found.broken)
        if position is None:
            continue
        part = add_up(found.frame[str(position)], document.format)
        totals.sum = EXACTLY.add(totals.sum, part.total)
        totals.usual_sum = EXACTLY.add(totals.usual_sum, part.usual)
        if len(part.unreadable) and not totals.unreadable_line:
            totals.unreadable_line = found.frame["line"][part.unreadable[0]]
        if len(found.broken) and not totals.broken_line:
            totals.broken_line = found.broken["line"][0]
    return totals


def _position(document: Document, column: str | int, contract: Mapping[str, Column]) -> int:
    """The file's own names come before the contract's."""
    names = [name_key(name) for name in document.names]
    if isinstance(column, int) and column <= len(names):
        return column - 1
    if name_key(str(column)) in names:
        return names.index(name_key(str(column)))
    heading = Heading(document.names, document.types, document.typed, document.headed)
    if (place := place_of(str(column), heading, contract, document.layout)) is not None:
        return place
    raise Refusal(
        "missing_column",
        f"`trailer.sum_of` names {column!r}, and the file has {listing(document.names)}. Correct "
        "it, or give that column the file's name as an alias.",
    )
