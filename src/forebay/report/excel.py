"""Writes rows as an Excel workbook in which no value has changed."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
lazy import xlsxwriter

from forebay.errors import UsageError
from forebay.kernel.readings import only
from forebay.kernel.spelling import spell
from forebay.report.rows import by_place

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_DIGITS = 15  # all that Excel keeps of a number
_FIRST_DAY, _LAST_DAY = date(1900, 3, 1), date(9999, 12, 31)  # Excel has a 29 February 1900
_CONTROL = r"\x00-\x08\x0b-\x1f\ufffe\uffff"
_ESCAPED = re.compile(rf"[{_CONTROL}]|_(?=x[0-9A-Fa-f]{{4}}[_{_CONTROL}])")
_ADVICE = "Write .csv or .parquet instead."


def write_excel(batches: Iterator[pl.DataFrame], path: Path, table: str) -> None:
    """A value that Excel's numbers or dates cannot hold is written as text. Times are UTC."""
    first = next(batches)
    if first.width > MOST_COLUMNS:
        raise UsageError(f"A sheet holds {MOST_COLUMNS:,} columns, not {first.width:,}. {_ADVICE}")
    # Cells are slow to write, so every limit is checked before the first one.
    parts = _spooled(chain([first], batches), path.parent)
    settings = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    with xlsxwriter.Workbook(path, settings) as book:
        sheet = book.add_worksheet(re.sub(r"[\[\]:*?/\\']", "_", table)[:31])
        sheet._escape_control_characters = _escaped
        bold = book.add_format({"bold": True})
        styles = [book.add_format({"num_format": _number_format(kind)}) for kind in first.dtypes]
        for place, name in enumerate(first.columns):
            sheet.set_column(place, place, min(max(len(name) + 2, 20), 60))
            sheet.write_string(0, place, name, bold)
        sheet.freeze_panes(1, 0)
        frames = (pl.read_ipc(part.read_bytes()) for part in parts)  # a path is taken as a pattern
        rows = (row for frame in frames for row in zip(*map(_cells, frame), strict=True))
        for number, row in enumerate(rows, 1):
            for place, value in enumerate(row):
                if isinstance(value, str):
                    sheet.write_string(number, place, value)
                elif value is not None:
                    sheet.write(number, place, value, styles[place])


def _escaped(value: object) -> str:
    """XlsxWriter's own misses a lookalike that shares an underscore, as in _x0041_x0042_."""
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))


def _spooled(batches: Iterator[pl.DataFrame], folder: Path) -> list[Path]:
    parts: list[Path] = []
    height = 0
    for batch in batches:
        if (height := height + batch.height) > MOST_ROWS:
            raise UsageError(f"A sheet holds {MOST_ROWS:,} rows, and there are more. {_ADVICE}")
        cells = by_place(batch)
        for name, column in zip(batch.columns, cells, strict=True):
            wordy = not (column.dtype.is_numeric() or column.dtype.is_temporal())
            if wordy and (_lengths(spell(column)) > MOST_CHARACTERS).any():
                raise UsageError(
                    f"A cell holds {MOST_CHARACTERS:,} characters, and '{name}' has a "
                    f"longer value. {_ADVICE}"
                )
        for piece in cells.iter_slices(20_000):
            parts.append(folder / f"{len(parts)}.arrow")
            piece.write_ipc(parts[-1])
    return parts


def _lengths(texts: pl.Series) -> pl.Series:
    """Excel counts in UTF-16, where an emoji is two."""
    return texts.str.len_chars() + texts.str.count_matches(r"[^\x00-\uffff]")


def _cells(column: pl.Series) -> list[Any]:
    if column.dtype == pl.Boolean:
        return column.to_list()
    texts = spell(column)
    if column.dtype.is_numeric():
        digits = texts.str.replace_all(r"[eE].*|[-.]", "").str.strip_chars("0").str.len_chars()
        values = texts.cast(pl.Float64)
        if column.dtype.is_float():  # XlsxWriter writes one digit more than Excel shows
            fits = values.is_finite() & (digits <= _DIGITS + 1)
        else:
            fits = (digits <= _DIGITS) & (values.abs() < 10**_DIGITS)
    elif column.dtype in (pl.Date, pl.Datetime):
        values = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        fits = values.cast(pl.Date).is_between(_FIRST_DAY, _LAST_DAY)
        if column.dtype == pl.Datetime:
            fits &= (values.dt.microsecond() % 1000 == 0) & (values < datetime(2100, 1, 1))
    else:
        return texts.to_list()
    native = only(values, fits.fill_null(False))
    return [text if one is None else one for one, text in zip(native, texts, strict=True)]


def _number_format(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return "0." + "0" * min(dtype.scale, 30)
    if dtype.is_integer() or dtype.is_decimal():
        return "0"
    if dtype == pl.Datetime:
        return "yyyy-mm-dd hh:mm:ss"
    return "yyyy-mm-dd" if dtype == pl.Date else "General"
