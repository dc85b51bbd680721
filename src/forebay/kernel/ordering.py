"""How rows rank by `order_by`, also where no contract says what a column's text means."""

from enum import IntEnum

import polars as pl

from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.kernel.columns import cell
from forebay.kernel.instants import FINER_DIGITS
from forebay.kernel.numbers import without_marks
from forebay.kernel.readings import only
from forebay.kernel.values import read_values

ORDER, KIND = "order ", "kind "
"""How the names of `sort_keys` start. The place in `order_by` follows."""

_HEX_DIGIT = "[0-9a-fA-F]"
_HEX_LIKE = "^[0-9]+[eE][0-9]+$"
_TIME_OF_DAY = "^([0-9]{1,2}:[0-9]{2})"
_HAS_YEAR = "(?:^|[^0-9])[0-9]{4}(?:[^0-9]|$)"
_HAS_ZONE = "(?i)(?:z|utc|gmt|:[0-9.,]+ *(?:[ap]m *|utc|gmt)?[+-][0-9:]+)$"
_LIKE_A_DATE_OR_NUMBER = (
    "^[0-3]?[0-9][-/.][0-3]?[0-9][-/.](?:[0-9]{4}|[0-9]{2})(?:[ T,]|$)"
    "|(?i:(?:^|[-/ .,])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .,]+[0-9])"
    "|^[+-]?[0-9]+(?:[.,][0-9]{3})*[.,][0-9]+$"
)
# Clock times rank as they stand, also in the hour that daylight saving repeats.
_AS_ON_THE_CLOCK = Format(timezone="UTC", truncate=True)


class Kind(IntEnum):
    """What an untyped text holds. Only two of one kind have a sure order."""

    NUMBER = 0
    INSTANT = 1
    CLOCK_TIME = 2
    TEXT = 3
    AMBIGUOUS = 4
    """It has two readings, as 01/02/2026 and 00001E05 do, and so no sure order at all."""


def sort_keys(frame: pl.DataFrame, feed: Feed) -> list[pl.Series]:
    """The `ORDER` columns, which count in the order of their names, and any `KIND` columns."""
    keys = []
    for place, name in enumerate(feed.order_by):
        if (values := frame.get_column(cell(name), default=None)) is None:
            continue
        if values.dtype != pl.String or feed.declared_type(name):
            keys.append(values.alias(f"{ORDER}{place:03} value"))
            continue
        read, kinds = _read(values, feed.format)
        keys += [one.alias(f"{ORDER}{place:03} {one.name}") for one in read]
        # Two spellings of one value rank only when all columns are otherwise equal.
        keys += [values.alias(f"{ORDER}spelling {place:03}"), kinds.alias(f"{KIND}{place:03}")]
    return keys


def is_sure(keys: pl.DataFrame) -> bool:
    """Whether any two of these rows have a sure order."""
    kinds = (set(one.drop_nulls().unique()) for one in keys if one.name.startswith(KIND))
    if not all(len(found) < 2 and Kind.AMBIGUOUS not in found for found in kinds):
        return False
    texts = (text_of(name) for name in keys.columns if name.startswith(KIND))
    alike = ((_outline(one).drop_nulls().n_unique() < 2) for one in texts)
    return bool(keys.select(pl.all_horizontal(True, *alike)).item())


def text_of(kind: str) -> pl.Expr:
    """The texts beside a `KIND` column that are no number or time."""
    return pl.col(f"{ORDER}{kind.removeprefix(KIND)} value")


def is_later_by_its_numbers(text: pl.Expr, other: pl.Expr) -> pl.Expr:
    """As text 0/9FF follows 0/1000, but as a position in a log it comes first."""
    unlike = (_outline(text) != _outline(other)) & (text + other).str.contains("[0-9]")
    return _padded(pl.when(unlike).then(text)) > _padded(pl.when(unlike).then(other))


def _outline(text: pl.Expr) -> pl.Expr:
    """Where two texts have the same, their numbers take the same places."""
    return text.str.replace_all(_HEX_DIGIT, "0")


def _padded(text: pl.Expr) -> pl.Expr:
    marked = text.str.replace_all(rf"\b{_HEX_DIGIT}+\b|[0-9]+", "0" * 32 + "${0}\x01")
    return marked.str.replace_all(f"0*({_HEX_DIGIT}{{32}})\x01", "${1}")


def _read(values: pl.Series, format: Format) -> tuple[pl.DataFrame, pl.Series]:
    """As text, 10 would come before 9."""
    texts = values.str.strip_chars()
    numbers = without_marks(texts, format).cast(pl.Decimal(38, 9), strict=False)
    rest = only(texts, numbers.is_null())
    times = rest.str.replace(_TIME_OF_DAY, "2000-01-01 ${1}")
    times = only(times, times.str.contains(_HAS_YEAR).fill_null(False))
    instants = read_values(times, "timestamp", _AS_ON_THE_CLOCK).values
    unread = only(values, numbers.is_null() & instants.is_null())
    kinds = (
        pl.when(texts.str.contains(_HEX_LIKE))
        .then(Kind.AMBIGUOUS.value)
        .when(numbers.is_not_null())
        .then(Kind.NUMBER.value)
        .when(instants.is_not_null() & times.str.contains(_HAS_ZONE))
        .then(Kind.INSTANT.value)
        .when(instants.is_not_null())
        .then(Kind.CLOCK_TIME.value)
        .when(unread.str.strip_chars().str.contains(_LIKE_A_DATE_OR_NUMBER))
        .then(Kind.AMBIGUOUS.value)
        .when(unread.is_not_null())
        .then(Kind.TEXT.value)
    )
    left = unread.fill_null(times.str.extract(FINER_DIGITS))
    return (
        pl.DataFrame({"number": numbers, "time": instants, "value": left}),
        pl.select(kinds.cast(pl.UInt8)).to_series(),
    )
