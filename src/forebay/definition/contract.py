"""The columns that a feed expects."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema

from forebay.definition.database import vendor_of
from forebay.definition.dateformats import date_format
from forebay.definition.model import Model, Texts, nearest
from forebay.definition.source import FileSource, Location
from forebay.definition.types import (
    CONTRACT_TYPES,
    FLOATS,
    INTEGER_DIGITS,
    MOST_DIGITS,
    decimal_size,
    is_nested,
)

TRUE_WORDS = ("true", "t", "yes", "y", "on", "1", "1.0")
FALSE_WORDS = ("false", "f", "no", "n", "off", "0", "0.0")
NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:?\d\d)?)?"
_OTHER_NAMES = {"text": "string", "varchar": "string", "str": "string", "bigint": "integer"}
_OTHER_NAMES |= {"long": "integer", "int64": "integer", "int": "integer", "double": "float"}
_OTHER_NAMES |= {"datetime": "timestamp", "number": "float", "bytes": "binary"}

Length = Annotated[int, Field(ge=0, lt=2**32)]


def declared_names(columns: Mapping[str, Column]) -> dict[str, str]:
    """A column's name, for the `name_key` of that name and of each alias."""
    return {
        name_key(one): name for name, column in columns.items() for one in (name, *column.aliases)
    }


def places_by_name(columns: Mapping[str, Column]) -> dict[str, int]:
    """As `declared_names`, but the column's position."""
    places = {name: place for place, name in enumerate(columns)}
    return {key: places[name] for key, name in declared_names(columns).items()}


def name_key(name: str) -> str:
    """Column names match whatever their letter case or surrounding spaces."""
    return name.strip().casefold()


class Column(Model):
    """One column of a contract. A type's name alone stands for `{type: NAME}`."""

    type: str | None = "string"
    """string, integer, float, decimal(p,s), boolean, date, timestamp or binary; null: as sent."""
    required: bool = False
    """A row with no value here is a bad row."""
    aliases: Texts = ()
    """Other names under which the column may come."""
    formats: Texts = ()
    """How dates are spelled, such as %d/%m/%Y. They are tried in order."""
    min: str | None = None
    """The least value that is allowed."""
    max: str | None = None
    """The greatest value that is allowed."""
    pattern: str | None = None
    """A regular expression that the whole value must match."""
    allowed: Texts | None = None
    """The only values that are allowed."""
    min_length: Length | None = None
    """The fewest characters that a value may have."""
    max_length: Length | None = None
    """The most characters that a value may have."""

    @property
    def has_rules(self) -> bool:
        rules = (self.min, self.max, self.pattern, self.allowed, self.min_length, self.max_length)
        return any(rule is not None for rule in rules)

    @model_validator(mode="before")
    @classmethod
    def _type_alone(cls, value: object) -> object:
        return {"type": value} if value is None or isinstance(value, str) else value

    @field_validator("type")
    @classmethod
    def _known_type(cls, text: str | None) -> str | None:
        return text if text is None else _type_name(text)

    @field_validator("formats")
    @classmethod
    def _exact_formats(cls, formats: tuple[str, ...]) -> tuple[str, ...]:
        for text in formats:
            date_format(text)
        return formats

    @field_validator("pattern")
    @classmethod
    def _valid_regex(cls, pattern: str | None) -> str | None:
        try:
            # Pydantic has the regex engine that Polars has, and is already imported.
            SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
        except SchemaError as error:
            cause = str(error).splitlines()[-1].strip().removeprefix("error: ")
            raise ValueError(f"this is not a valid regular expression: {cause}") from None
        return pattern

    @model_validator(mode="after")
    def _rules_fit_type(self) -> Self:
        if self.formats and self.type not in ("date", "timestamp"):
            raise ValueError("`formats` is for a column of type date or timestamp")
        if self.has_rules and self.type in (None, "binary"):
            raise ValueError("a rule such as `min` or `pattern` needs a type other than binary")
        if self.min is not None or self.max is not None:
            self._check_bounds()
        if self.allowed == ():
            raise ValueError("`allowed` lists no value, so every row would be bad")
        for text in self.allowed or ():
            self.stated("allowed", text)
        return self

    def _check_bounds(self) -> None:
        if "type" not in self.model_fields_set or self.type == "boolean":
            raise ValueError("`min` and `max` need a `type` that has an order, such as integer")
        least = None if self.min is None else self.stated("min", self.min)
        most = None if self.max is None else self.stated("max", self.max)
        if least is not None and most is not None and least > most:  # type: ignore[operator]
            raise ValueError(f"`min` ({self.min}) is above `max` ({self.max})")

    def stated(self, rule: str, text: str) -> str | Decimal | datetime:
        """A value that the project file gives for this column. Raises ValueError if it is none."""
        value: str | Decimal | datetime | None = text
        if self.type in ("date", "timestamp"):
            value = _stated_time(text, self.type, self.formats)
        elif self.type == "boolean":
            value = text if text.lower() in TRUE_WORDS + FALSE_WORDS else None
        elif self.type not in (None, "string", "binary"):
            value = _stated_number(text, str(self.type))
        if value is None:
            form = ". Write it as in 2026-01-31" if self.type in ("date", "timestamp") else ""
            raise ValueError(
                f"`{rule}` has '{text}', which is not a value of type {self.type}{form}"
            )
        return value


def _type_name(text: str) -> str:
    if is_nested(text) and text.endswith("}") and '"type"' in text:
        return text
    name = re.sub(r"^(decimal\(\d+)\)$", r"\1,0)", text.lower().replace(" ", ""))
    if name in (*CONTRACT_TYPES, *INTEGER_DIGITS, *FLOATS):
        return name
    size = decimal_size(name)
    if size and size[1] <= size[0] and 1 <= size[0] <= MOST_DIGITS:
        return f"decimal({size[0]},{size[1]})"
    if name.startswith(("decimal", "numeric")):
        raise ValueError(
            f"'{text}' is not a type. Write decimal(p,s), with p digits in all (1 to "
            f"{MOST_DIGITS}), s of them after the point, as in decimal(18,2)"
        )
    hint = nearest(_OTHER_NAMES.get(name.partition("(")[0], name), CONTRACT_TYPES)
    raise ValueError(
        f"'{text}' is not a type.{hint} The types are {', '.join(CONTRACT_TYPES)} and decimal(p,s)"
    )


def _stated_number(text: str, type_name: str) -> Decimal | None:
    if not re.fullmatch(NUMBER, text) or re.search(r"[eE].?\d{4}", text):
        return None
    number = Decimal(text)
    if type_name in FLOATS:
        return number if not number or abs(number.adjusted()) < 308 else None
    precision, scale = decimal_size(type_name) or (0, 0)
    limit = 10**precision if precision else 2 ** (int(type_name.strip("integr") or 64) - 1)
    above, below = number.as_integer_ratio()
    units, rest = divmod(above * 10**scale, below)
    return number if not rest and -limit + bool(precision) <= units < limit else None


def _stated_time(text: str, type_name: str, formats: tuple[str, ...]) -> datetime | None:
    fitting = [one for one in formats if re.match(date_format(one).shape, text)]
    try:
        if fitting:
            time = datetime.strptime(text, fitting[0])
        elif re.fullmatch(_ISO, text):
            time = datetime.fromisoformat(text)
        else:
            return None
    except ValueError:
        return None
    corrupt = time.year < 1000 and time.date() != datetime.min.date()
    if corrupt or (type_name == "date" and time.time() != datetime.min.time()):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class ContractHome(Model):
    """Where a contract is kept outside the project file. Every run reads it anew."""

    like: Location | None = None
    """A control file, whose columns every delivery must have."""
    file: Location | None = None
    """A schema document: Data Factory's structure or dataset, Table Schema, or ODCS 3."""
    connection: str | None = None
    """The entry of `connections` that has the credentials for a remote `like` or `file`."""
    database: str | None = Field(None, repr=False)
    """The URL of the database that `query` asks."""
    query: str | None = None
    """SQL that gives one cell, which holds a schema document. :feed and :name are bound."""

    def located(self) -> FileSource:
        return FileSource(path=str(self.like or self.file), connection=self.connection)

    @model_validator(mode="after")
    def _one_home(self) -> Self:
        homes = [one for one in (self.like, self.file, self.database) if one]
        if len(homes) != 1 or bool(self.database) != bool(self.query):
            raise ValueError(
                "give one of {like: FILE}, {file: FILE} or {database: URL, query: SQL}"
            )
        if self.database:
            vendor_of(self.database)
        return self
