"""Spreadsheets: xlsx, xls and ods."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import islice
from typing import Any

import polars as pl
from python_calamine import CellError

from forebay.definition.contract import name_key
from forebay.formats.cells import tidy_text, without_row_numbers
from forebay.formats.document import BROKEN, Document, Opening
from forebay.formats.heading import name_columns, number_columns
from forebay.formats.looks import SAMPLE_ROWS, TOTALS_ROW, is_filled, is_totals_row
from forebay.formats.odd_rows import SECOND_HEADER, second_headers
from forebay.formats.staging import Staging
from forebay.formats.titles import check_titles, find_header
from forebay.formats.workbook import read_sheet
from forebay.kernel.dtypes import type_name
from forebay.kernel.values import read_values

Row = Sequence[Any]

_BYTES_TO_A_CELL = 16
_TYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.Null(),
    frozenset([str]): pl.String(),
    frozenset([bool]): pl.Boolean(),
    frozenset([int]): pl.Int64(),
    frozenset([float]): pl.Float64(),
    frozenset([int, float]): pl.Float64(),
    frozenset([date]): pl.Date(),
    frozenset([datetime]): pl.Datetime("us"),
    frozenset([date, datetime]): pl.Datetime("us"),
}


def open_file(opening: Opening) -> Document:
    rows, format = read_sheet(opening), opening.format
    first_cell = next((text for row in rows for text in _texts(row) if text.strip()), "")
    start, stop, trailer = format.skip_rows or 0, _filled(rows, len(rows)), ""
    if format.trailer and stop:
        trailer, stop = ",".join(_texts(rows[stop - 1])), _filled(rows, stop - 1)
    for _ in range(min(format.skip_footer or 0, stop)):
        stop = _filled(rows, max(stop - 1, 0))
    start = next((at for at in range(start, stop) if _is_filled(rows[at])), stop)
    sample = [_texts(row) for row in islice(rows, start, min(stop, start + SAMPLE_ROWS))]
    if format.has_header:
        below = find_header(sample, opening) + 1
        start += below
        check_titles(sample, below - 1, start, opening)
        heading = name_columns(sample[below - 1], sample[below:], start, opening)
    else:
        heading = number_columns(sample, opening)
    reasons = {}
    if format.skip_footer is None and stop > start + 1 and is_totals_row(_texts(rows[stop - 1])):
        reasons[stop] = TOTALS_ROW
    columns = list(zip(*rows[start : stop - len(reasons)], strict=True)) or [()] * len(sample[0])
    lines = pl.int_range(start + 1, start + 1 + len(columns[0]), eager=True).alias("line")
    declared = {
        at
        for at, name in zip(heading.positions, heading.names, strict=True)
        if opening.expected and (name_key(name) in opening.expected or not format.has_header)
    }
    cells = (_cells(one, opening, at in declared).alias(str(at)) for at, one in enumerate(columns))
    frame = pl.DataFrame([lines, *cells])
    del columns
    frame = without_row_numbers(frame, heading)
    named = [str(at) for at in heading.positions]
    stray = f"Expected {len(named)} cells, found a value in a column with no name."
    reasons |= dict.fromkeys(frame.filter(_any_filled(frame.drop("line", *named)))["line"], stray)
    frame = frame.select("line", *named)
    if format.has_header:
        headers = second_headers(frame.get_columns()[1:], heading.names)
        reasons |= dict.fromkeys(lines.gather(headers), SECOND_HEADER)
    frame = frame.filter(_any_filled(frame.drop("line")) & ~lines.is_in(list(reasons)))
    if format.record_type is not None:
        frame = frame.filter(pl.col(named[0]).cast(pl.String) == format.record_type)
    broken = pl.DataFrame(
        [(line, ",".join(_texts(rows[line - 1])), why) for line, why in sorted(reasons.items())],
        dict(list(BROKEN.items())[1:]),
        orient="row",
    )
    staging, step = Staging(opening), max(1, opening.split_size // (_BYTES_TO_A_CELL * len(named)))
    for first in range(0, max(len(frame), 1), step):
        tidy = tidy_text(frame.slice(first, step), format, keep_empty=True)
        staging.add(tidy, broken.clear() if first else broken)
    return opening.document(
        staging.path,
        heading.names,
        staging.splits(named),
        types=[type_name(frame.schema[name]) for name in named],
        first_cell=first_cell.strip(),
        last_line=trailer,
    )


def _filled(rows: Sequence[Row], stop: int) -> int:
    """`stop`, less the empty rows before it."""
    while stop and not _is_filled(rows[stop - 1]):
        stop -= 1
    return stop


def _is_filled(row: Row) -> bool:
    """One stray cell can leave a million empty rows above it."""
    return row.count(None) < len(row) and is_filled(_texts(row))


def _any_filled(cells: pl.DataFrame) -> pl.Series:
    filled = pl.Series([False])
    for one in cells:
        found = one.str.contains(r"\S") if one.dtype == pl.String else one.is_not_null()
        filled = filled | found.fill_null(False)
    return filled


def _cells(values: Row, opening: Opening, declared: bool) -> pl.Series:
    """A column in the one type of its cells, or as text if they have several."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if len(kinds) > 1 and kinds & {str, CellError}:
        nothing = {"", *opening.format.null_values}
        values = [
            None if isinstance(one, str | CellError) and _text(one).strip() in nothing else one
            for one in values
        ]
        kinds = frozenset(map(type, values)) - {type(None)}
    if kinds not in _TYPES:
        mark = opening.format.decimal
        texts = pl.Series([_text(one, mark) or None for one in values], dtype=pl.String)
        # A declared column's text must not change on a day when the column holds nothing else.
        for kind in kinds & {float, datetime} if declared else ():
            alike = [one if type(one) is kind else None for one in values]
            typed = pl.Series(alike, dtype=_TYPES[frozenset([kind])])
            texts = read_values(typed, "string", opening.format).values.fill_null(texts)
        return texts
    cells = pl.Series(values, dtype=_TYPES[kinds], strict=False)
    if cells.dtype == pl.String:
        return cells.replace("", None)
    whole = cells.dtype == pl.Float64 and ((cells == cells.floor()) & (cells.abs() <= 2**53)).all()
    return cells.cast(pl.Int64) if whole else cells


def _texts(row: Row) -> list[str]:
    return [_text(value) for value in row]


def _text(value: object, decimal_mark: str = ".") -> str:
    """A cell much as Excel shows it when it has no number format."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            whole = value.is_integer() and abs(value) <= 2**53
            return str(int(value)) if whole else f"{value:.15g}".replace(".", decimal_mark)
        case CellError():
            return value.value
        case timedelta():
            hours, rest = divmod(abs(value), timedelta(hours=1))
            return f"{'-' * (value.days < 0)}{hours:02}{str(rest)[1:]}"
    return str(value)
