"""Holds a file to its trailer record, and to the control totals there."""

import re
from dataclasses import dataclass
from decimal import Context, Decimal
from pathlib import Path

import polars as pl

from forebay.definition.contract import name_key
from forebay.delivery import Refusal
from forebay.formats.document import Document
from forebay.formats.reading import read_splits
from forebay.kernel.binding import listing
from forebay.kernel.values import read_values

_SUMS = "decimal(38,12)"
_EXACTLY = Context(prec=60)


@dataclass(frozen=True)
class _File:
    path: Path

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def local_path(self) -> Path:
        return self.path


def check_trailer(document: Document) -> None:
    trailer = document.format.trailer
    found = trailer and re.match(trailer.pattern, document.last_line)
    if not trailer or not found:
        raise Refusal(
            "trailer",
            "The last line does not match `trailer.pattern`, so the file may be cut short. "
            "Have it sent again, or correct the pattern.",
        )
    stated = {name: _number(text, document) for name, text in found.groupdict().items()}
    if not stated:
        return
    rows, total = _add_up(document, trailer.sum_of)
    if stated.get("rows", rows + trailer.extra_rows) != rows + trailer.extra_rows:
        raise Refusal(
            "control_total",
            f"The trailer counts {stated['rows'].normalize():,f} rows, and the file has "
            f"{rows + trailer.extra_rows:,}. Have it sent again, or set `trailer.extra_rows` if "
            "the count includes header and trailer records.",
        )
    if stated.get("sum", total) != total:
        raise Refusal(
            "control_total",
            f"The column {trailer.sum_of!r} adds up to {total.normalize(_EXACTLY):f}, and the "
            f"trailer states {stated['sum'].normalize(_EXACTLY):f}. Have the file sent again.",
        )


def _number(text: str | None, document: Document) -> Decimal:
    number = read_values(pl.Series([text], dtype=pl.String), _SUMS, document.format).values[0]
    if number is None:
        raise Refusal("trailer", "A control total in the trailer is not a number.")
    return Decimal(number)


def _add_up(document: Document, column: str | int | None) -> tuple[int, Decimal]:
    position = None if column is None else _position(document, column)
    rows, total = 0, Decimal(0)
    for split in document.splits:
        found = read_splits([(split, _File(document.path))])
        rows += len(found.frame) + len(found.broken)
        if position is not None:
            values = read_values(found.frame[str(position)], _SUMS, document.format).values
            total = _EXACTLY.add(total, Decimal(values.sum()))
    return rows, total


def _position(document: Document, column: str | int) -> int:
    names = [name_key(name) for name in document.names]
    if isinstance(column, int) and column <= len(names):
        return column - 1
    if name_key(str(column)) in names:
        return names.index(name_key(str(column)))
    raise Refusal(
        "missing_column",
        f"`trailer.sum_of` names {column!r}, and the file has {listing(document.names)}.",
    )
