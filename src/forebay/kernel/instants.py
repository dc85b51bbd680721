"""From times on a clock to dates and UTC instants, with corrupt years refused."""

import polars as pl

from forebay.definition.format import Format
from forebay.kernel.readings import Reading, only, refuse

DAY = 86_400_000_000
UTC = pl.Datetime("us", "UTC")
CLOCK = pl.Datetime("us")
# Days from 1970 to 0001-01-01, 1000-01-01 and 9999-12-31.
_PLACEHOLDER, _FIRST, _LAST = -719_162, -354_285, 2_932_896

FINER_DIGITS = r":[0-9]{2}[.,][0-9]{6}([0-9]*[1-9])"
"""Captures what a time has beyond microseconds."""

CORRUPT_YEAR = "the year is corrupt: expected 1000 to 9999, or the placeholder 0001-01-01"
TOO_FINE = "the time has digits finer than a microsecond. Set `format.truncate: true` to drop them"
NOT_MIDNIGHT = "expected a date, but the value has a time of day. Declare the column as timestamp"


def check_years(values: pl.Series) -> Reading:
    """For dates, and for timestamps in microseconds."""
    unit = 1 if values.dtype == pl.Date else DAY
    if within(values, _FIRST * unit, (_LAST + 1) * unit):
        return Reading(values)
    days = values.to_physical() // unit
    corrupt = ~days.is_between(_FIRST, _LAST) & (days != _PLACEHOLDER)
    return refuse(Reading(values), corrupt, CORRUPT_YEAR)


def within(values: pl.Series, start: int, stop: int) -> bool:
    """Whether all of their ticks are, with `stop` left out."""
    ticks = values.cast(pl.Int64)
    least, most = ticks.min(), ticks.max()
    return not isinstance(least, int) or not isinstance(most, int) or start <= least <= most < stop


def settle(
    times: pl.Series, type_name: str, format: Format, offsets: pl.Series | None = None
) -> Reading:
    """Dates, clock times or instants, as the type `date` or `timestamp`.

    `offsets` holds the microseconds by which a clock time is ahead of UTC, where that is known.
    """
    times, problems = check_years(times)
    if times.dtype == pl.Date and type_name == "date":
        return Reading(times, problems)
    if times.dtype == UTC:
        if type_name == "timestamp":
            return Reading(times, problems)
        local = times.dt.convert_time_zone(format.timezone).dt.replace_time_zone(None)
        times = _keep_placeholders(times.dt.replace_time_zone(None), local)
    clock = times.cast(CLOCK)
    if type_name == "date":
        timed = clock.to_physical() % DAY != 0
        return refuse(Reading(clock.cast(pl.Date), problems), timed, NOT_MIDNIGHT)
    if format.timezone == "UTC" and offsets is None:
        return Reading(clock.to_physical().cast(UTC), problems)
    instants = _keep_placeholders(clock, _to_utc(clock, format.timezone, offsets))
    return refuse(
        Reading(instants.to_physical().cast(UTC), problems),
        instants.is_null() & clock.is_not_null(),
        f"the clocks of {format.timezone} skipped this time or showed it twice, so it names no "
        "one instant. The source must give its offset, or `format.timezone` a zone without "
        "daylight saving",
    )


def _to_utc(clock: pl.Series, zone: str, offsets: pl.Series | None) -> pl.Series:
    local = clock if offsets is None else only(clock, offsets.is_null())
    micros = local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").to_physical()
    if offsets is not None:
        micros = micros.fill_null(clock.to_physical() - offsets)
    return micros.cast(CLOCK)


def _keep_placeholders(clock: pl.Series, shifted: pl.Series) -> pl.Series:
    """0001-01-01 and 9999-12-31 mean 'always' in any zone, and a shift would leave the calendar."""
    if within(clock, _FIRST * DAY, _LAST * DAY):
        return shifted
    return clock.zip_with((clock.to_physical() // DAY).is_in([_PLACEHOLDER, _LAST]), shifted)
