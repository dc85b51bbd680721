"""Reads text as dates and timestamps: by a column's `formats`, or in any spelling with one reading.

A cell is judged by its own spelling, so no other row can change how it is read.
"""

import re
from collections.abc import Sequence
from functools import partial

import polars as pl
import pyarrow as pa

from forebay.definition.dateformats import EPOCH_MILLISECONDS, DateFormat, date_format
from forebay.definition.format import Format
from forebay.kernel.dtypes import polars_type
from forebay.kernel.instants import CLOCK, TOO_FINE, UTC, settle
from forebay.kernel.numbers import NULL_HINT
from forebay.kernel.readings import Reading, bare, complete, first_reason, nulls, only, refuse

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelled: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelled in (name, name[:3], "sept" if number == 9 else name, str(number), f"{number:02}")
}
_ISO = re.compile(
    r"\d{4}([-/])\d\d\1\d\d(?:([T ])\d\d:\d\d(:\d\d)?(\.\d+)?(?:( ?)(Z|UTC|[+-][\d:]+))?)?"
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? +)?"
_YEAR, _NAME = "(?<year>[0-9]{4})", r"(?<month>[a-z]{3,9})\.?"
_DAY = "(?<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_TIME = (
    "(?:(?:t|,? +|:)(?<hour>[0-9]{1,2})(?::(?<minute>[0-9]{2})(?::(?<second>[0-9]{2})"
    "(?:[.,](?<fraction>[0-9]+))?)?)"
)
_PACKED_TIME = (
    "(?:[t ]?(?<hour>[0-9]{2})(?<minute>[0-9]{2})(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?"
)
_ZONE = (
    r"\s*(?<half>[ap]m)? *(?<utc>z|utc|gmt)? *"
    "(?:(?<sign>[+-])(?<hours>[01][0-9]|2[0-3])(?::?(?<minutes>[0-5][0-9]))?)?)?"
)
_SPELLINGS = [
    f"^{spelling}{_ZONE}$"
    for spelling in (
        f"{_WEEKDAY}{_YEAR}[-/. ](?<month>[0-9]{{1,2}}|[a-z]{{3,9}})[-/. ]{_DAY}{_TIME}",
        f"{_WEEKDAY}{_DAY}[-/. ]* ?{_NAME}[-/, ]*{_YEAR}{_TIME}",
        f"{_WEEKDAY}{_NAME}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_TIME}",
        f"{_YEAR}(?<month>[0-9]{{2}})(?<day>[0-9]{{2}}){_PACKED_TIME}",
    )
]
_NO_SUCH_DATE = "there is no such date or time"
_IN_UTC = Format(timezone="UTC")


def read_dates(cells: pl.Series, type_name: str, format: Format, formats: Sequence[str]) -> Reading:
    cheap = formats or _likely_formats(cells, type_name)
    if cheap and not formats and (times := _all_iso(cells, cheap[0])) is not None:
        return settle(times, type_name, format)
    usual = cells
    if cheap and not formats and cheap[0].endswith("%z"):
        # At the calendar's ends, the year to judge is the one before the offset is applied.
        usual = only(cells, ~cells.str.contains("^(?:0|1000|9999)"))
    reading = _read_formats(usual, type_name, format, cheap)
    return complete(cells, reading, partial(_read_rest, type_name, format, formats))


def _likely_formats(cells: pl.Series, type_name: str) -> list[str]:
    """The ISO form that the first cells have: fixed widths first, which Polars reads fastest."""
    sample = cells.head(8) if not cells.has_nulls() else cells.drop_nulls().head(8)
    found = next(filter(None, map(_ISO.fullmatch, sample)), None)
    if found is None:
        return []
    mark, between, seconds, fraction, space, zone = found.groups("")
    day = f"%Y{mark}%m{mark}%d"
    if not between:
        return [day]
    if zone and type_name == "date":
        return []
    start = f"{day}{between}%H:%M" + (":%S" if seconds else "")
    end = space + ("%Z" if zone.isalpha() else "%z" if zone else "")
    if not seconds:
        return [start + end]
    return [start + {4: ".%3f", 7: ".%6f"}.get(len(fraction), "") + end, f"{start}%.f{end}"]


def _all_iso(cells: pl.Series, likely: str) -> pl.Series | None:
    """Arrow is strict by itself and three times as fast, but reads every cell or none."""
    if likely.endswith("%z") or "/" in likely:
        return None
    target = pa.timestamp("us") if "%H" in likely else pa.date32()
    if likely.endswith("%Z"):
        target = pa.timestamp("us", "UTC")
        if not cells.str.ends_with("Z").all():
            return None
    if "%H" in likely and (cells.str.len_bytes() < len("2026-01-31T09:30")).any():
        return None  # Arrow would take an hour with no minutes
    try:
        return pl.Series(cells.to_arrow().cast(target))
    except pa.ArrowInvalid:
        return None


def _read_formats(
    cells: pl.Series, type_name: str, format: Format, formats: Sequence[str]
) -> Reading:
    """Leaves unread the cells that no format fits."""
    if not formats:
        return _nothing(cells, type_name)
    spelling = date_format(formats[0], format.truncate)
    fitting = cells.str.contains(spelling.shape)
    if not fitting.any():
        return _read_formats(cells, type_name, format, formats[1:])
    times = _parse(only(cells, fitting), spelling)
    if spelling.offset is None:
        reading = settle(times, type_name, format)
    else:
        offsets = (
            pl.repeat(spelling.offset, len(times), dtype=pl.Int64, eager=True)
            if spelling.offset
            else None
        )
        reading = settle(times, type_name, _IN_UTC, offsets)
    if len(formats) == 1:
        return reading
    return complete(
        cells, reading, lambda rest: _read_formats(rest, type_name, format, formats[1:])
    )


def _parse(cells: pl.Series, spelling: DateFormat) -> pl.Series:
    chrono = spelling.chrono
    if chrono == EPOCH_MILLISECONDS:
        return (cells.cast(pl.Int64) * 1000).cast(UTC)
    if "%Z" in chrono and "%#z" not in chrono:
        cells, chrono = _without_zone_name(cells, chrono)
    if spelling.timed:
        times = cells.str.to_datetime(chrono, time_unit="us", strict=False, cache=False)
    else:
        times = cells.str.to_date(chrono, strict=False, cache=False)
    if spelling.short_year:
        # POSIX starts two-digit years at 1969, and Polars at 1970.
        times = times.dt.offset_by("-100y").zip_with(times.dt.year() == 2069, times)
    return times.cast(CLOCK).to_physical().cast(UTC) if spelling.zoned else times


def _without_zone_name(cells: pl.Series, chrono: str) -> tuple[pl.Series, str]:
    """Only names of UTC get here, and Polars reads a format without %Z much faster."""
    if chrono.endswith("%Z"):
        return cells.str.strip_chars_end("UTCGMZ "), chrono.removesuffix("%Z").rstrip()
    return cells.str.replace("UTC|GMT|Z", "Z"), chrono.replace("%Z", "Z")


def _nothing(cells: pl.Series, type_name: str) -> Reading:
    return Reading(nulls(polars_type(type_name), len(cells)))


def _read_rest(type_name: str, format: Format, formats: Sequence[str], cells: pl.Series) -> Reading:
    """The careful way is slow, and dates repeat, so it sees each distinct text once."""
    distinct = cells.unique()
    at = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    texts = bare(distinct, format)
    reading = _read_formats(texts, type_name, format, formats)
    if formats:
        reading = complete(texts, reading, partial(_refuse_misfits, type_name, formats))
    for spelling in _SPELLINGS:
        reading = complete(texts, reading, partial(_read_spelling, type_name, format, spelling))
    values, problems = complete(texts, reading, partial(_explain, type_name, formats))
    return Reading(values.gather(at), None if problems is None else problems.gather(at))


def _refuse_misfits(type_name: str, formats: Sequence[str], cells: pl.Series) -> Reading:
    """A cell in the shape of a stated format is never read some other way."""
    reading = _nothing(cells, type_name)
    for text in formats:
        misfit = f"{_NO_SUCH_DATE} when read as '{text}'. Check the column's `formats`"
        reading = refuse(reading, cells.str.contains(date_format(text).shape), misfit)
    for text in formats:
        reading = refuse(reading, cells.str.contains(date_format(text, True).shape), TOO_FINE)
    return reading


def _read_spelling(type_name: str, format: Format, spelling: str, cells: pl.Series) -> Reading:
    cells = cells.str.to_lowercase()
    fitting = cells.str.contains(spelling)
    if not fitting.any():
        return _nothing(cells, type_name)
    parts = cells.str.extract_groups(spelling).struct.unnest()
    read = parts.select(clock=_clock(), offset=_offset())
    clock = read["clock"]
    reading = settle(clock, type_name, format, read["offset"])
    reading = refuse(reading, fitting & clock.is_null(), _NO_SUCH_DATE)
    if format.truncate:
        return reading
    return refuse(reading, parts["fraction"].str.contains("^[0-9]{6}0*[1-9]"), TOO_FINE)


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64).fill_null(0)


def _clock() -> pl.Expr:
    month = pl.col("month").replace_strict(_MONTH_NUMBERS, default=None)
    day = pl.concat_str("year", month, "day", separator="-")
    midnight = day.str.to_date("%Y-%m-%d", strict=False).cast(CLOCK).cast(pl.Int64)
    hour, half = _number("hour"), pl.col("half")
    valid = pl.when(half.is_null()).then(hour < 24).otherwise(hour.is_between(1, 12))
    valid &= (_number("minute") < 60) & (_number("second") < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "pm") * 12)
    seconds = (hour * 60 + _number("minute")) * 60 + _number("second")
    micros = pl.col("fraction").fill_null("").str.head(6).str.pad_end(6, "0").cast(pl.Int64)
    return pl.when(valid).then(midnight + seconds * 1_000_000 + micros).cast(CLOCK)


def _offset() -> pl.Expr:
    size = (_number("hours") * 60 + _number("minutes")) * 60_000_000
    stated = pl.col("utc").is_not_null() | pl.col("sign").is_not_null()
    return pl.when(pl.col("sign") == "-").then(-size).when(stated).then(size)


def _explain(type_name: str, formats: Sequence[str], cells: pl.Series) -> Reading:
    expected = f"expected a {type_name}"
    if formats:
        expected += " as " + " or ".join(f"'{text}'" for text in formats) + ", or in ISO form"
    time = " %H:%M:%S" if type_name == "timestamp" else ""
    reasons = {
        "^[0-9]{1,2}[-/. ][0-9]{1,2}[-/. ][0-9]{2}": f"{expected}. This spelling could have the "
        f"day or the month first: give the column `formats`, such as ['%d/%m/%Y{time}'] or "
        f"['%m/%d/%Y{time}']",
        "^1[0-9]{9}(?:[0-9]{3})?$": f"{expected}. For seconds or milliseconds since 1970, give the "
        "column `formats`: ['%s'] or ['%Q']",
        "[0-9]": f"{expected}. For another spelling, give the column `formats`, "
        f"such as ['%d-%b-%y{time}']",
    }
    problems = first_reason(cells, reasons, f"{expected}. {NULL_HINT}")
    return Reading(_nothing(cells, type_name).values, problems)
