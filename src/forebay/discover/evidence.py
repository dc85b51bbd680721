"""What the rows of one column show, gathered a batch at a time."""

import re
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from forebay.definition.format import Format
from forebay.definition.types import INTEGER_DIGITS, is_nested, widest
from forebay.discover.numbers import MARKS, PLAIN, Marks, Numbers, measure
from forebay.kernel.readings import bare
from forebay.kernel.values import read_values

_FORMAT = Format()
_NUMERIC_DATE = re.compile(
    r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?:([ T])\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AaPp][Mm])?)?", re.ASCII
)
_MOST_FORMATS = 8
_NULL_WORDS = ["NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "\\N", "#N/A", "-"]


@dataclass
class Evidence:
    stated: set[str] = field(default_factory=set)
    """The types that typed files give it."""
    texts: bool = False
    boolean: bool = True
    numbers: dict[Marks, Numbers | None] = field(default_factory=lambda: dict.fromkeys(MARKS))
    """The marks under which every text so far is a number."""
    orders: dict[str, list[str]] = field(default_factory=lambda: {"%d %m": [], "%m %d": []})
    """The orders of day and month under which every text so far is a date, with their formats."""
    timed: bool = False
    null_words: set[str] = field(default_factory=set)
    problem: str | None = None

    def see(self, cells: pl.Series, stated: str | None, format: Format) -> None:
        """`stated` is the file's own type for the column, if it has one."""
        if stated == "float" and cells.dtype == pl.String:
            # JSON's numbers, as written. They are the same numbers under any marks.
            numbers = cells.drop_nulls().str.replace(format.decimal, ".", literal=True)
            self._see_text(numbers, format, marked=False)
        elif stated is not None:
            self.stated.add("int53" if stated == "integer" and _fit_float(cells) else stated)
            problems = read_values(cells, stated, format).problems
            if problems is not None:
                self.problem = problems.drop_nulls()[0]
        elif not self.texts or self.boolean or self.numbers or self.orders:
            self._see_text(bare(cells, format).drop_nulls(), format)

    def _see_text(self, cells: pl.Series, format: Format, marked: bool = True) -> None:
        words = cells.is_in(_NULL_WORDS)
        if words.any():
            self.null_words.update(cells.filter(words).unique())
            cells = cells.filter(~words)
        if cells.is_empty():
            return
        self.texts = True
        self.boolean = self.boolean and cells.str.contains("^(?i:true|false)$").all()
        self._see_numbers(cells, marked)
        if self.orders and not (_could_be_dates(cells.head(20)) and _could_be_dates(cells)):
            self.orders = {}
        if self.orders:
            self._see_dates(cells.unique(), format)

    def _see_numbers(self, cells: pl.Series, marked: bool) -> None:
        if not self.numbers:
            return
        marked = marked and cells.str.contains("[^0-9-]").any()
        shared = None if marked else measure(cells, PLAIN)
        measured = {one: measure(cells, one) if marked else shared for one in self.numbers}
        self.numbers = {
            marks: (self.numbers[marks] or found) | found
            for marks, found in measured.items()
            if found
        }

    def _see_dates(self, cells: pl.Series, format: Format) -> None:
        self.timed = self.timed or cells.str.contains("[0-9]:[0-9]|[0-9]T[0-9]").any()
        shapes = cells.str.replace_all("[0-9]", "0").unique().sort()
        for order, formats in list(self.orders.items()):
            formats += sorted({_format_of(one, order) for one in shapes} - {"", *formats})
            problems = read_values(cells, "timestamp", format, formats[:_MOST_FORMATS]).problems
            if problems is not None:
                del self.orders[order]
                if problems.drop_nulls().str.contains("truncate").all():
                    self.problem = problems.drop_nulls()[0]

    def number_type(self, marks: Marks) -> str | None:
        numbers = self.numbers.get(marks)
        return numbers.type if numbers else None

    def column(self, marks: Marks) -> tuple[dict[str, Any], str | None]:
        """Its keys in the contract, and the choice that is left to the user, if any."""
        column, choice = self._text_column(marks)
        if self.problem:
            verb = "has bad values" if self.stated else "stays text"
            choice = f"{verb}: {self.problem}."
        if self.null_words and column["type"] != "string":
            words = ", ".join(f"'{word}'" for word in sorted(self.null_words))
            choice = (
                f"stays text. If {words} means no value, list it in `format.null_values` "
                f"and make the column {column['type']}."
            )
            column = {"type": "string"}
        numbers = self.numbers.get(marks)
        if "float" in self.stated and numbers and numbers.fit_float and column["type"] != "string":
            column = {"type": "float"}
        types = self.stated | ({column["type"]} if self.texts or self.null_words else set())
        if any(map(is_nested, types)) and _common_type(types):
            choice = "is JSON text, since its nested types differ between files."
        return column | {"type": _common_type(types)}, choice

    def _text_column(self, marks: Marks) -> tuple[dict[str, Any], str | None]:
        if not self.texts:
            return {"type": "string"}, None
        if self.boolean:
            return {"type": "boolean"}, None
        if (numbers := self.numbers.get(marks)) and numbers.type:
            twin = numbers.twin and numbers.twin.replace(".", marks[0])
            return {"type": numbers.type}, twin and (
                f"has {twin.rstrip('0')} and {twin}, which load as one number. If they are codes "
                "or versions, make it string."
            )
        kind = "timestamp" if self.timed else "date"
        readings = [formats[:_MOST_FORMATS] for formats in self.orders.values()]
        if not readings:
            return {"type": "string"}, None
        if not readings[0]:
            return {"type": kind}, None
        # With no full year anywhere, 20/01/22 could also start with the year.
        if len(readings) == 1 and any("%Y" in one for one in readings[0]):
            return {"type": kind, "formats": readings[0]}, None
        options = " or ".join(f"{{type: {kind}, formats: {one}}}" for one in readings)
        return {
            "type": "string"
        }, f"stays text, since its dates have several readings. Try {options}."


def _fit_float(integers: pl.Series) -> bool:
    return integers.dtype == pl.Int64 and integers.is_between(-(2**53), 2**53).all()


def _could_be_dates(cells: pl.Series) -> bool:
    """Digits alone, as in 20240131, are kept as the integer that they also are."""
    return cells.str.contains("[0-9].*[^0-9].*[0-9]").all()


def _format_of(shape: str, order: str) -> str:
    found = _NUMERIC_DATE.fullmatch(shape)
    if found is None:
        return ""
    mark, year, between, seconds, fraction, half = found.groups("")
    format = order.replace(" ", mark) + mark + ("%Y" if len(year) == 4 else "%y")
    if between:
        format += f"{between}{'%I' if half else '%H'}:%M"
        format += (":%S" + (".%f" if fraction else "")) if seconds else ""
        format += half and f"{half[:-2]}%p"
    return format


def _common_type(types: set[str]) -> str | None:
    """None leaves a column as its files type it."""
    common: str | None = "null"
    for kind in sorted(types):
        common = common and widest(common, kind)
    if any(map(is_nested, types)) or types == {"null"}:
        return None if common else "string"
    if types - {"null"} == {"date", "timestamp"}:
        return "timestamp"
    if types - {"null"} == {"binary", "string"}:
        return "binary"
    roomy = dict.fromkeys(INTEGER_DIGITS, "integer") | {"null": "string"}
    return roomy.get(common or "null", common)
