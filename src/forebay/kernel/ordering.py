"""How the values of an `order_by` column rank, where no contract says what its text means."""

import polars as pl

from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.kernel.readings import only
from forebay.kernel.values import read_values

_TIME_OF_DAY = "^([0-9]{1,2}:[0-9]{2})"
_YEAR_LAST = "^[0-3]?[0-9][-/.][0-3]?[0-9][-/.](?:[0-9]{4}|[0-9]{2})(?:[ T,]|$)"
_HAS_YEAR = "(?:^|[^0-9])[0-9]{4}(?:[^0-9]|$)"
# Clock times rank as they stand, also in the hour that daylight saving repeats.
_AS_ON_THE_CLOCK = Format(timezone="UTC", truncate=True)


def ranks(values: pl.Series, name: str, feed: Feed) -> dict[str, pl.Series]:
    """What to sort by, in the order of the labels. As text, 10 would come before 9."""
    if not _is_open(values, name, feed):
        return {"value": values}
    texts = values.str.strip_chars()
    numbers = texts.cast(pl.Decimal(38, 9), strict=False)
    times = only(texts, numbers.is_null()).str.replace(_TIME_OF_DAY, "2000-01-01 ${1}")
    times = only(times, times.str.contains(_HAS_YEAR).fill_null(False))
    instants = read_values(times, "timestamp", _AS_ON_THE_CLOCK).values
    return {"number": numbers, "time": instants, "value": values}


def ambiguous(values: pl.Series, name: str, feed: Feed) -> pl.Series | None:
    """The dates such as 01/02/2026, which have no rank without `formats`. None if there is none."""
    if not _is_open(values, name, feed):
        return None
    found = values.str.strip_chars().str.contains(_YEAR_LAST)
    return found if found.any() else None


def _is_open(values: pl.Series, name: str, feed: Feed) -> bool:
    return values.dtype == pl.String and not feed.declared_type(name)
