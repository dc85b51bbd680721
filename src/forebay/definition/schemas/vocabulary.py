"""What the kinds of schema document share: type names, date patterns and constraints."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any

from forebay.definition.contract import name_key
from forebay.definition.types import FLOATS, INTEGER_DIGITS, decimal_size

UNSCALED_DECIMAL = "decimal(38,18)"

_TYPES = {
    "string": "string utf8 text char nchar varchar nvarchar varchar2 nvarchar2 ntext clob nclob "
    "charactervarying character guid uuid uniqueidentifier timespan time interval xml json jsonb "
    "enum",
    "int8": "int_8 sbyte",
    "int16": "int16 int_16 smallint tinyint short byte uint_8",
    "int32": "int32 int_32 int mediumint uint16 uint_16",
    "integer": "int64 int_64 bigint long integer uint32 uint_32",
    "decimal(20,0)": "uint64 uint_64",
    "decimal(19,4)": "money smallmoney",
    UNSCALED_DECIMAL: "decimal dec numeric number bigdecimal bignumeric",
    "float32": "single real",
    "float": "double float doubleprecision float8 float64",
    "boolean": "boolean bool bit",
    "date": "date",
    "timestamp": "datetime datetime2 smalldatetime datetimeoffset timestamp timestamptz int96 "
    "timestamp_millis timestamp_micros timestamp_ntz timestamp_tz timestamp_ltz "
    "timestampwithtimezone timestampwithouttimezone",
    "binary": "byte[] binary varbinary bytea bytes blob image rowversion byte_array "
    "fixed_len_byte_array",
}
_BY_NAME = {name: ours for ours, names in _TYPES.items() for name in names.split()}
_DATE_CODES = {"yyyy": "%Y", "YYYY": "%Y", "uuuu": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b"}
_DATE_CODES |= {"MM": "%m", "M": "%m", "dd": "%d", "DD": "%d", "d": "%d", "HH": "%H", "H": "%H"}
_DATE_CODES |= {"hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "T": "T"}
_DATE_CODES |= {"tt": "%p", "a": "%p", "ddd": "%a", "EEE": "%a", "dddd": "%A", "EEEE": "%A"}
_DATE_CODES |= dict.fromkeys(("Z", "X", "XX", "XXX", "x", "xx", "xxx", "zzz", "K"), "%z")
_LINE_ENDS = re.compile(r"(\r|\n|\\r|\\n)*")
_BOUNDS = {"minimum": "min", "maximum": "max", "minLength": "min_length", "maxLength": "max_length"}
BOUND_KEYS = (*_BOUNDS, "exclusiveMinimum", "exclusiveMaximum")


@dataclass
class Schema:
    """A document's content, in the project file's words."""

    given: frozenset[str] = frozenset()
    """The format keys that the project file states, and `map` if every layout has one."""
    owner: str = "feed"
    """What has those keys."""
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    format: dict[str, Any] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """Constraints that Forebay has no rule for."""

    def add(self, name: object, column: dict[str, Any]) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"column {len(self.columns) + 1} has no name")
        if (name := name.strip()) in self.columns:
            raise ValueError(f"the column '{name}' is listed twice")
        self.columns[name] = column

    def leave(self, key: str, why: str, *, unless: str = "", advice: str = "") -> None:
        """The document cannot settle this format key, so the project file must."""
        if key not in self.given:
            give = f", or if {unless}, give" if unless else ". Give"
            raise ValueError(f"{why}{give} the {self.owner} `format.{key}`{advice}")

    def agree(self, key: str, what: str, values: Mapping[str, str]) -> str | None:
        """The one value that these columns need of a setting that holds for all."""
        first = next(iter(values), "")
        for name, value in values.items():
            if value != values[first]:
                self.leave(
                    key,
                    f"the {what} of '{first}' is '{values[first]}' and that of '{name}' is "
                    f"'{value}', stated or by default, but a feed has one. Make one of them a "
                    "string",
                    unless="its files have one",
                )
                return None
        return values.get(first)

    def skip(self, rules: Mapping[str, Any], name: object) -> None:
        """Notes a column's rules as unchecked, but for those that ask nothing."""
        self.unchecked += [
            f"{key} of '{name}'"
            for key, value in rules.items()
            if value and str(value).lower() != "false"
        ]


def mapping(value: object, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"expected {what} to be an object")
    return value or {}


def listed(value: object, what: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise ValueError(f"expected {what} to be a list")
    return value or []


def is_true(value: object) -> bool:
    return str(value).lower() == "true"


def is_number(type_name: str | None) -> bool:
    return type_name in (*INTEGER_DIGITS, *FLOATS) or str(type_name).startswith("decimal")


def whole_number(value: object, what: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", str(value)):
        raise ValueError(f"expected a whole number from 0 up as {what}, but found '{value}'")
    return int(str(value))


def values_of(entries: object, what: str) -> list[str]:
    """A list whose entries are values, or objects that have a `value`."""
    values = (one.get("value") if isinstance(one, dict) else one for one in listed(entries, what))
    return [str(value) for value in values if value is not None]


def check_line_end(mark: object, what: str) -> None:
    if not _LINE_ENDS.fullmatch(str(mark or "")):
        raise ValueError(
            f"its {what} is {mark!r}, but Forebay ends a row only at a line end. Have the files "
            f"sent with line ends, and remove {what}"
        )


def for_feed(tables: list[Any], feed: str, what: str) -> dict[str, Any]:
    """A document's only table, or the one that has the feed's name."""
    tables = [mapping(one, f"each of the {what}") for one in tables]
    named = [
        one
        for one in tables
        if name_key(feed) in (name_key(str(one.get(key))) for key in ("name", "physicalName"))
    ]
    if len(tables) != 1 and len(named) != 1:
        names = ", ".join(str(one.get("name")) for one in tables) or "none"
        raise ValueError(f"expected one of its {what} to be named '{feed}', but found: {names}")
    return mapping((named or tables)[0], what)


def physical_type(text: str) -> str | None:
    """Our name for a .NET, Parquet or SQL type; None if it is not known."""
    text = text.lower().replace(" ", "")
    ours = _BY_NAME.get(re.sub(r"\(.*\)", "", text))
    size = re.search(r"\((\d+)(?:,(\d+))?\)", text)
    return f"decimal({size[1]},{size[2] or 0})" if size and ours == UNSCALED_DECIMAL else ours


def strftime_of(pattern: str) -> str:
    """A Java or .NET date pattern, such as dd/MM/yyyy, in % codes."""

    def code(found: re.Match[str]) -> str:
        if found["quoted"] is not None:
            return found["quoted"].replace("%", "%%")
        if found["fraction"]:
            return ".%f"
        if found[0] not in _DATE_CODES:
            raise ValueError(f"the date pattern '{pattern}' has '{found[0]}', which is not known")
        return _DATE_CODES[found[0]]

    return re.sub(r"'(?P<quoted>[^']*)'|(?P<fraction>\.[SfF]+)|([A-Za-z])\3*", code, pattern)


def bounds(constraints: dict[str, Any], type_name: str | None) -> dict[str, str]:
    """The rules for JSON Schema's limits, which Table Schema and ODCS both use."""
    rules = {ours: constraints[key] for key, ours in _BOUNDS.items() if constraints.get(key)}
    for key, rule, step in (("exclusiveMinimum", "min", 1), ("exclusiveMaximum", "max", -1)):
        stated = constraints.get(key)
        # ODCS 3.0 has a flag beside the limit, where 3.1 has the limit itself.
        limit = rules.get(rule) if is_true(stated) else stated
        if limit is not None and str(stated).lower() != "false":
            rules[rule] = _next_value(str(limit), str(type_name), step)
    return rules


def _next_value(text: str, type_name: str, step: int) -> str:
    try:
        if type_name == "date":
            return str(date.fromisoformat(text) + timedelta(days=step))
        if type_name == "timestamp":
            return str(datetime.fromisoformat(text) + timedelta(microseconds=step))
        if type_name in FLOATS:
            nearest = math.nextafter(float(text), step * math.inf)
            return repr(nearest if float(text) else step * 1e-307)
        scale = (decimal_size(type_name) or (0, 0))[1]
        return str(Context(prec=80).add(Decimal(text), Decimal(step).scaleb(-scale)))
    except ValueError, ArithmeticError:
        raise ValueError(f"the limit '{text}' is not a value of type {type_name}") from None
