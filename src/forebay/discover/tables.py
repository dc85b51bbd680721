"""Finds the tables in a file that can hold several: a workbook's sheets, a document's arrays."""

import json
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from forebay.formats.json_files import tables_in
from forebay.formats.json_values import leaves
from forebay.formats.unpacking import unpack


def sheets_in(path: Path, key: str, scratch: Path) -> list[str]:
    """The visible ones, of a workbook that has been opened before."""
    with unpack(path, key, scratch)[0].open("rb") as file:
        sheets = CalamineWorkbook.from_filelike(file).sheets_metadata
    return [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]


def records_in(path: Path, key: str, encoding: str, scratch: Path) -> list[str]:
    """The paths to the arrays of objects, in a document that the reader found to have some."""
    text = unpack(path, key, scratch)[0].read_bytes().decode(encoding).removeprefix("\ufeff")
    return list(tables_in(leaves(json.loads(text, parse_int=str))))
