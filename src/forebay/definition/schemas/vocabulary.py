"""What the kinds of schema document share: type names, date patterns and constraints."""

import math
import re
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any

from forebay.definition.contract import name_key
from forebay.definition.types import FLOATS, decimal_size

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
    UNSCALED_DECIMAL: "decimal numeric number",
    "float32": "single real",
    "float": "double float doubleprecision float8 float64",
    "boolean": "boolean bool bit",
    "date": "date",
    "timestamp": "datetime datetime2 smalldatetime datetimeoffset timestamp timestamptz int96 "
    "timestamp_millis timestamp_micros timestamp_ntz timestamp_tz timestamp_ltz "
    "timestampwithtimezone timestampwithouttimezone",
    "binary": "byte[] binary varbinary bytea bytes blob image byte_array fixed_len_byte_array",
}
_BY_NAME = {name: ours for ours, names in _TYPES.items() for name in names.split()}
_DATE_CODES = {"yyyy": "%Y", "YYYY": "%Y", "uuuu": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b"}
_DATE_CODES |= {"MM": "%m", "M": "%m", "dd": "%d", "DD": "%d", "d": "%d", "HH": "%H", "H": "%H"}
_DATE_CODES |= {"hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "T": "T"}
_DATE_CODES |= {"tt": "%p", "a": "%p", "ddd": "%a", "EEE": "%a", "dddd": "%A", "EEEE": "%A"}
_DATE_CODES |= dict.fromkeys(("Z", "X", "XX", "XXX", "x", "xx", "xxx", "zzz", "K"), "%z")
_BOUNDS = {"minimum": "min", "maximum": "max", "minLength": "min_length", "maxLength": "max_length"}


@dataclass
class Schema:
    """A document's content, in the project file's words."""

    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    format: dict[str, Any] = field(default_factory=dict)
    computed: list[str] = field(default_factory=list)
    """Format keys whose value the document leaves to an expression."""
    unchecked: list[str] = field(default_factory=list)
    """Constraints that Forebay has no rule for."""

    def add(self, name: object, column: dict[str, Any]) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"column {len(self.columns) + 1} has no name")
        if (name := name.strip()) in self.columns:
            raise ValueError(f"the column '{name}' is listed twice")
        self.columns[name] = column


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
    except (ValueError, ArithmeticError):
        raise ValueError(f"the limit '{text}' is not a value of type {type_name}") from None
