"""The cell range of a Data Factory Excel dataset."""

import re

from forebay.definition.schemas.vocabulary import Schema

_RANGE = re.compile(r"([A-Z]{1,3})([1-9]\d{0,6})?(?::([A-Z]{1,3})(\d{1,7})?)?")
_LAST_ROW = 1_048_576


def read_range(text: str, schema: Schema) -> None:
    found = _RANGE.fullmatch(text.replace("$", "").strip().upper())
    if not found:
        raise ValueError(f"expected its range to be as in A3 or A3:H5, but found '{text}'")
    left, top, right, bottom = found.groups()
    if top:
        schema.format["skip_rows"] = int(top) - 1
    if bottom and int(bottom) < _LAST_ROW:
        schema.leave(
            "skip_footer",
            f"its range '{text}' ends at row {bottom}, but Forebay reads a sheet to its end",
            advice=", the number of rows with a value below the range, which may be 0",
        )
    if left != "A" and not schema.format["header"] and not schema.given & {"header", "map"}:
        raise ValueError(
            f"its range '{text}' starts at column {left}, but with no header Forebay counts "
            "columns from A. Give the feed a layout with a `map` by position"
        )
    if left != "A" or right:
        schema.unchecked.append(f"the columns of the range '{text}' (others count as drift)")
