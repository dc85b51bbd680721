"""What a .NET culture, such as de-DE, says of a column's numbers and dates."""

import re
from collections.abc import Mapping
from typing import Any

from forebay.definition.schemas.marks import Marks, settle_marks
from forebay.definition.schemas.vocabulary import Schema, is_number
from forebay.definition.types import INTEGER_DIGITS

# As in Unicode's CLDR.
_CULTURES = {
    Marks(".", ","): "en-au en-ca en-gb en-ie en-in en-nz en-sg en-us es-mx he-il hi-in ja-jp "
    "ko-kr th-th zh-cn zh-tw en ja ko zh",
    Marks(",", "."): "da-dk de-de el-gr es-ar es-cl es-co es-es id-id it-it nl-be nl-nl pt-br "
    "ro-ro tr-tr vi-vn da de es it nl tr",
    Marks(",", " "): "bg-bg cs-cz fi-fi fr-ca fr-fr hu-hu nb-no pl-pl pt-pt ru-ru sk-sk sv-se "
    "uk-ua cs fi fr nb pl ru sv",
    Marks(".", "'"): "de-ch",
}
_MARKS = {name: marks for marks, names in _CULTURES.items() for name in names.split()}
_OTHER_CALENDAR = re.compile(r"ar(-sa)?|(th|fa|ps|prs)(-.*)?")


def read_cultures(cultures: Mapping[str, Any], schema: Schema) -> None:
    """`cultures` has one, or None, for each of the schema's columns."""
    marks = {}
    for name, column in schema.columns.items():
        stated = str(cultures[name] or "")
        if is_number(column["type"]):
            if stated and stated.lower() not in _MARKS:
                schema.leave(
                    "decimal",
                    f"the column '{name}' has the culture '{stated}', whose number marks Forebay "
                    "does not know",
                )
                continue
            found = _MARKS.get(stated.lower(), Marks(".", None))
            whole = column["type"] in INTEGER_DIGITS
            marks[name] = found._replace(decimal=None) if whole else found
        elif stated and column["type"] in ("date", "timestamp"):
            _check_dates(name, stated, column.get("formats", ()), schema)
    settle_marks(marks, schema)


def _check_dates(name: str, culture: str, formats: list[str], schema: Schema) -> None:
    if _OTHER_CALENDAR.fullmatch(culture.lower()):
        raise ValueError(
            f"the column '{name}' has the culture '{culture}', which has its own calendar, but "
            "Forebay reads Gregorian dates. Make the column a String, or remove the culture"
        )
    spelled_out = formats and not re.search("%[aAbBp]", formats[0])
    if not spelled_out and not culture.lower().startswith("en"):
        schema.unchecked.append(f"culture of '{name}' (a date in its own spelling is a bad row)")
