"""Takes one sheet's cells out of a workbook, within the limits."""

import re
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import IO, Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from forebay.definition.contract import name_key
from forebay.delivery import Refusal
from forebay.formats.document import Opening
from forebay.formats.limits import check_cells, check_expansion, empty_file
from forebay.formats.looks import SAMPLE_ROWS, known_names
from forebay.formats.unpacking import refusing_damage
from forebay.kernel.binding import listing

_FILLED_CELL = r' r="([A-Z]{%s})([0-9]+)"[^<>]*(?<!/)>'
_CELL, _FAR_CELL = (re.compile((_FILLED_CELL % size).encode()) for size in ("1,3", "2,3"))
_ADVICE = "Delete stray cells far from the table, or deliver the sheet as CSV."


def read_sheet(opening: Opening) -> Sequence[Sequence[Any]]:
    """Every row from the sheet's first, all of one length."""
    if zipfile.is_zipfile(opening.path):
        _check_size(opening.path)
    try:
        with opening.path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheet = (
            _usual_sheet(book, opening)
            if opening.format.sheet is None
            else _named_sheet(book, opening.format.sheet)
        )
    except PasswordError:
        raise Refusal("password", "The workbook needs a password. Deliver it without.") from None
    except CalamineError:
        raise Refusal(
            "corrupt",
            "The file is not a workbook, or it is cut short or damaged. Have it sent again, "
            "or set `type: csv` in `format` if it is text.",
        ) from None
    if sheet.end is None:
        raise empty_file()
    check_cells(sheet.end[0] + 1, sheet.end[1] + 1, _ADVICE)
    return sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)


def _usual_sheet(book: CalamineWorkbook, opening: Opening) -> CalamineSheet:
    """The first with a header of the contract's names; else with one of them; else with a value."""
    first = likely = None
    columns = len(set(opening.places.values())) or len(opening.expected)
    for one in book.sheets_metadata:
        shown = one.typ == SheetTypeEnum.WorkSheet and one.visible == SheetVisibleEnum.Visible
        if shown and (sheet := _load(book, one.name)).height:
            if not (opening.expected and opening.format.has_header):
                return sheet
            top = sheet.to_python(nrows=SAMPLE_ROWS)
            rows = [[str(cell) for cell in row if cell != ""] for row in top]
            counts = [(known_names(row, opening.expected), len(row)) for row in rows]
            if any(known * 2 > columns or known == size > 1 for known, size in counts):
                return sheet
            first = first or sheet
            if any(known for known, _ in counts):
                likely = likely or sheet
    if first is None:
        raise empty_file()
    return likely or first


def _named_sheet(book: CalamineWorkbook, wanted: str | int) -> CalamineSheet:
    names = [name_key(name) for name in book.sheet_names]
    if position := re.fullmatch(r"\[([1-9][0-9]{0,9})\]", str(wanted)):
        wanted = int(position[1])
    elif name_key(str(wanted)) in names:
        return _load(book, book.sheet_names[names.index(name_key(str(wanted)))])
    if isinstance(wanted, int) and wanted <= len(names):
        return _load(book, book.sheet_names[wanted - 1])
    raise Refusal(
        "sheet",
        f"The workbook has no sheet {wanted!r}. It has {listing(book.sheet_names)}. "
        "Correct `sheet` in `format`.",
    )


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _check_size(path: Path) -> None:
    """The library sets aside memory for every cell up to the furthest, and dies if it cannot."""
    with refusing_damage("workbook"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_expansion(path.stat().st_size, sum(one.file_size for one in members))
        for one in members:
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", one.filename, re.IGNORECASE):
                with archive.open(one) as sheet:
                    check_cells(*_extent(sheet), _ADVICE)


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """The last row with a value, and at least the last column, from a sheet's XML."""
    rows, letters, tail = 0, {b"Z"}, b""
    while block := sheet.read(2**20):
        block, tail = tail + block, block[-200:]
        letters.update(found[0] for found in _FAR_CELL.findall(block))
        last = _CELL.findall(block[-2000:]) or _CELL.findall(block)
        rows = max(rows, int(last[-1][1][:9]) if last else 0)
    return rows, max(reduce(lambda n, letter: n * 26 + letter - 64, one, 0) for one in letters)
