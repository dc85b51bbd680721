"""CSV files that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from forebay.kernel.spelling import spell
from forebay.report.rows import by_place

_FORMULA = "^(?:[\t\r]|\\s*[-=+@\uff1d\uff0b\uff0d\uff20])"
_NEGATIVE_NUMBER = r"^ *-[.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)? *$"


def write_csv(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """The first batch, which may have no rows, gives the header.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            if number == 0:
                header = _defuse(pl.Series(batch.columns, dtype=pl.String))
                header.to_frame().transpose().write_csv(file, include_header=False)
            cells = [_written(column) for column in by_place(batch)]
            pl.DataFrame(cells).write_csv(file, include_header=False)


def _written(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column
    return (
        spell(column) if isinstance(column.dtype, pl.Date | pl.Datetime) else _defuse(spell(column))
    )


def _defuse(texts: pl.Series) -> pl.Series:
    formulas = texts.str.contains(_FORMULA).arg_true()
    if formulas.is_empty():
        return texts
    risky = formulas.filter(~texts.gather(formulas).str.contains(_NEGATIVE_NUMBER))
    return texts.clone().scatter(risky, "'" + texts.gather(risky)) if len(risky) else texts
