"""How a delivery's bytes are laid out and how its values are spelled."""

import re
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from forebay.definition.contract import name_key
from forebay.definition.model import Model

_SEPARATOR_WORDS = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression: {error}") from None
    return pattern


def _as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Regex = Annotated[Text, AfterValidator(_compiles)]
Extent = Annotated[int, Field(gt=0, lt=2**31)]


class FixedField(Model):
    """One column of a fixed-width file."""

    name: Text
    """The column's name."""
    start: Extent
    """The position of its first character, from 1."""
    length: Extent
    """How many characters it takes."""


class Trailer(Model):
    """The last line of a text file, which proves that the file is whole."""

    pattern: Regex
    """A regular expression for the line's start; groups `rows` and `sum` hold control totals."""
    extra_rows: NonNegativeInt = 0
    """How many lines the `rows` total counts beside the rows, such as header and trailer."""
    sum_of: str | PositiveInt | None = None
    """The file's column, by name or position from 1, whose values add up to the `sum` total."""

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        groups = re.compile(self.pattern).groupindex
        if groups.keys() - {"rows", "sum"}:
            raise ValueError("the pattern's named groups can only be (?P<rows>…) and (?P<sum>…)")
        if ("sum" in groups) != (self.sum_of is not None):
            raise ValueError("`sum_of` and a (?P<sum>…) group in `pattern` need each other")
        return self


class Format(Model):
    """How to read a file. Ordinary files need no setting."""

    type: Literal["csv", "parquet", "json", "jsonl", "excel", "fixed"] | None = None
    """The kind of file. By default its extension decides, and an unknown one is delimited text."""
    separator: str | None = None
    """What stands between fields. By default it is found among comma, semicolon, tab and pipe."""
    quote: str = '"'
    """The character around a field that holds separators or line breaks; "" for none."""
    escape: str | None = None
    """A character, usually a backslash, that makes the next quote or separator plain text."""
    encoding: str = "utf-8"
    """The text encoding, such as windows-1252, latin-1 or utf-16."""
    header: bool = True
    """Whether a row names the columns. Without one they are Prop_0, Prop_1, and so on."""
    skip_rows: NonNegativeInt | None = None
    """How many lines to drop from the top. By default, title lines above the header."""
    skip_footer: NonNegativeInt | None = None
    """How many lines to drop from the end, not counting empty ones."""
    null_values: tuple[Text, ...] = ()
    """Texts that mean null, such as NA. An empty cell is always null."""
    decimal: str = "."
    """The decimal mark."""
    thousands: str | None = None
    """The mark between groups of digits."""
    minus: Literal["before", "after", "brackets"] = "before"
    """What else than -12 is a negative number: `after` for 12-, `brackets` for (12)."""
    trim: bool = False
    """Whether to drop the spaces around text."""
    sheet: str | int | None = None
    """The Excel sheet, by name or by position from 1. By default, the first with a table."""
    records: str | None = None
    """The dotted path to the rows of a JSON document; "." makes the document one row."""
    timezone: str = "UTC"
    """The zone of timestamps that state none, such as Europe/London."""
    truncate: bool = False
    """Whether to cut timestamps to microseconds instead of refusing finer digits."""
    widths: tuple[Extent, ...] = ()
    """The width of each column of a fixed-width file."""
    fields: tuple[FixedField, ...] = ()
    """In place of `widths`: the columns of a fixed-width file that has no header."""
    widths_in: Literal["characters", "bytes"] | None = None
    """What `widths` and `fields` count. By default characters, where bytes would not fit too."""
    record_type: Text | None = None
    """Read only the rows with this first cell, from a file of several record types."""
    trailer: Trailer | None = None
    """A last line that must be there, with optional control totals."""

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator is not None and (not separator or {"\r", "\n"} & set(separator)):
            raise ValueError('expected one or more characters, such as ";" or "\\t"')
        return separator and _SEPARATOR_WORDS.get(separator, separator)

    @field_validator("quote", "escape", mode="before")
    @classmethod
    def _check_mark(cls, mark: object) -> object:
        if isinstance(mark, str) and (len(mark) > 1 or not mark.isascii() or mark.isspace()):
            raise ValueError('expected one ASCII character, or "" for none')
        return mark

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError, ValueError:
            raise ValueError(
                f"'{encoding}' is not an encoding; try utf-8, utf-16, windows-1252 or latin-1"
            ) from None
        return encoding

    @field_validator("null_values", mode="before")
    @classmethod
    def _allow_one(cls, values: object) -> object:
        return (values,) if isinstance(values, str | int | float) else values

    @field_validator("decimal", "thousands")
    @classmethod
    def _check_number_mark(cls, mark: str | None) -> str | None:
        if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in "+-"):
            raise ValueError('expected one character, such as "," or "."')
        return mark

    @field_validator("sheet")
    @classmethod
    def _check_sheet(cls, sheet: str | int | None) -> str | int | None:
        if isinstance(sheet, int) and sheet < 1:
            raise ValueError("expected a sheet's name, or its position from 1")
        return sheet

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except KeyError, ValueError, OSError:
            raise ValueError(f"'{zone}' is not a time zone such as UTC or Europe/London") from None
        return zone

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.thousands == self.decimal and "decimal" in self.model_fields_set:
            raise ValueError("`thousands` and `decimal` must differ")
        if self.thousands == self.decimal:
            raise ValueError('with `thousands: "."`, also set `decimal: ","`')
        if any(mark and mark in (self.separator or "") for mark in (self.quote, self.escape)):
            raise ValueError("`separator` cannot hold the `quote` or `escape` character")
        if self.widths and self.fields:
            raise ValueError("give `widths` or `fields`, not both")
        if (self.widths or self.fields) and self.type not in (None, "fixed"):
            raise ValueError("`widths` and `fields` are for `type: fixed`")
        if len({name_key(field.name) for field in self.fields}) < len(self.fields):
            raise ValueError("two of the `fields` have the same name")
        return self

    @property
    def has_header(self) -> bool:
        """Whether a row of the file names the columns."""
        return self.header and not self.fields and self.record_type is None

    def under(self, other: Format) -> Format:
        """These settings, with those that `other` states in their place."""
        stated = {name: getattr(other, name) for name in other.model_fields_set}
        if stated.keys() & {"widths", "fields"}:
            stated = {"widths": (), "fields": (), **stated}
        return self.model_copy(update=stated) if stated else self
