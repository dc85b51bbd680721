"""Reads cells as a type: exactly, or not at all."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from forebay.definition.contract import FALSE_WORDS, TRUE_WORDS
from forebay.definition.format import Format
from forebay.definition.types import is_nested
from forebay.kernel.dates import read_dates
from forebay.kernel.dtypes import holds, polars_type
from forebay.kernel.instants import CLOCK, CORRUPT_YEAR, TOO_FINE, UTC, settle
from forebay.kernel.numbers import NULL_HINT, read_numbers
from forebay.kernel.readings import Reading, bare, complete, nulls, only, refuse, unread
from forebay.kernel.spelling import spell

__all__ = ["Reading", "as_excel_shows", "read_values"]

_TRUTHS = [
    sorted({spell(word) for word in words for spell in (str.lower, str.upper, str.title)})
    for words in (TRUE_WORDS, FALSE_WORDS)
]
_MOST_MILLISECONDS = 2**63 // 1000


def read_values(
    cells: pl.Series, type_name: str, format: Format, formats: Sequence[str] = ()
) -> Reading:
    """Text or typed cells as `type_name`. A cell that cannot be read exactly gets a problem."""
    if type_name == "null" or (is_nested(type_name) and holds(polars_type(type_name), cells.dtype)):
        return Reading(cells)
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):
        cells = cells.cast(pl.String)
    if cells.null_count() == len(cells):
        return Reading(nulls(polars_type(type_name), len(cells)).alias(cells.name))
    read = _read_text if cells.dtype == pl.String and not is_nested(type_name) else _convert
    values, problems = read(cells, type_name, format, formats)
    return Reading(values.alias(cells.name), problems)


def _read_text(cells: pl.Series, type_name: str, format: Format, formats: Sequence[str]) -> Reading:
    if type_name in ("string", "binary"):
        return Reading(cells if type_name == "string" else cells.cast(pl.Binary))
    if type_name in ("date", "timestamp"):
        return read_dates(cells, type_name, format, formats)
    if type_name == "boolean":
        return complete(cells, Reading(_truths(cells)), partial(_read_booleans, format))
    return read_numbers(cells, type_name, format)


def _truths(cells: pl.Series) -> pl.Series:
    words = pl.Enum([*_TRUTHS[0], *_TRUTHS[1]])
    return cells.cast(words, strict=False).to_physical() < len(_TRUTHS[0])


def _read_booleans(format: Format, cells: pl.Series) -> Reading:
    cells = bare(cells, format)
    reading = Reading(_truths(cells.str.to_lowercase()))
    expected = "expected a boolean: true or false, yes or no, y or n, t or f, on or off, 1 or 0"
    return refuse(reading, unread(cells, reading), f"{expected}. {NULL_HINT}")


def _convert(cells: pl.Series, type_name: str, format: Format, formats: Sequence[str]) -> Reading:
    source, target = cells.dtype, polars_type(type_name)
    if isinstance(source, pl.Date | pl.Datetime) and target.is_temporal():
        return _convert_times(cells, type_name, format)
    if source == target:
        return Reading(cells)
    inexact = f"expected {type_name}, which cannot hold the source's {source} value exactly"
    if source.is_float() and format.type == "excel":
        cells = as_excel_shows(cells)
    if source.is_numeric() and target.is_numeric():
        reading = Reading(_convert_numbers(cells, type_name))
    elif source.is_nested() and target == pl.String:
        reading = Reading(spell(cells))
    elif source.is_nested() and target.is_nested():
        reading = Reading(_convert_nested(cells, target))
    elif source.is_nested() or target.is_nested() or target == pl.Binary:
        reading = Reading(nulls(target, len(cells)))
    else:
        text = _spell(cells)
        if target == pl.String and format.type == "excel":
            text = _as_among_text(text, source, format)
        reading = _read_text(text, type_name, _plain(format), formats)
    return refuse(reading, unread(cells, reading), inexact)


def as_excel_shows(numbers: pl.Series) -> pl.Series:
    """Excel has 15 digits. Any more in a fraction are a formula's noise, as in 0.1 + 0.2."""
    return numbers.zip_with(numbers.abs() >= 1e15, numbers.round_sig_figs(15))


def _as_among_text(texts: pl.Series, source: pl.DataType, format: Format) -> pl.Series:
    """An Excel cell has one spelling, whatever else its column holds."""
    if source.is_float():
        return texts.str.replace(".", format.decimal, literal=True)
    return texts.str.strip_suffix("T00:00:00") if source == pl.Datetime else texts


def _plain(format: Format) -> Format:
    """For text that was made from typed cells, and so has no marks of the file's."""
    return Format(timezone=format.timezone, truncate=format.truncate)


def _convert_numbers(cells: pl.Series, type_name: str) -> pl.Series:
    """Null where the way back would not give the same number."""
    source, target = cells.dtype, polars_type(type_name)
    if source.is_float() and target.is_decimal():
        # The float 0.1 stands for its shortest spelling, not for its 55 binary-exact digits.
        return read_numbers(cells.cast(pl.String), type_name, Format()).values
    if source.is_decimal() and target.is_float():
        values = cells.cast(pl.String).cast(target)
        return only(values, values.cast(pl.String).cast(source, strict=False).eq_missing(cells))
    values = cells.cast(target, strict=False)
    if source.is_integer() and not target.is_float():
        return values
    return only(values, values.cast(source, strict=False).eq_missing(cells))


def _convert_nested(cells: pl.Series, target: pl.DataType) -> pl.Series:
    """Null where the way back would not give the same value."""
    cells = cells.alias("")
    try:
        values = cells.cast(target, strict=False)
        return only(values, spell(values.cast(cells.dtype, strict=False)).eq_missing(spell(cells)))
    except pl.exceptions.PolarsError:
        return nulls(target, len(cells))


def _convert_times(cells: pl.Series, type_name: str, format: Format) -> Reading:
    source = cells.dtype
    if not isinstance(source, pl.Datetime) or source in (UTC, CLOCK):
        return settle(cells, type_name, format)
    ticks = cells.to_physical()
    if source.time_unit == "ms":
        wild = ~ticks.is_between(-_MOST_MILLISECONDS, _MOST_MILLISECONDS)
        micros, bad, why = only(ticks, ~wild) * 1000, wild, CORRUPT_YEAR
    else:
        step = 1000 if source.time_unit == "ns" else 1
        micros, bad, why = ticks // step, (ticks % step != 0) & (not format.truncate), TOO_FINE
    reading = settle(micros.cast(UTC if source.time_zone else CLOCK), type_name, format)
    return refuse(reading, bad, why)


def _spell(cells: pl.Series) -> pl.Series:
    """Typed cells as text; null for bytes that are not UTF-8."""
    if cells.dtype == pl.Binary:
        return _decode(cells)
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if cells.dtype.time_zone else ""))
    if cells.dtype.is_temporal():
        return cells.dt.to_string("iso")
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _decode(cells: pl.Series) -> pl.Series:
    try:
        return cells.cast(pl.String)
    except pl.exceptions.ComputeError:
        # Polars fails the whole column for one bad cell, even when not strict.
        text = pl.Series([(one or b"").decode(errors="replace") for one in cells])
        return only(text, text.cast(pl.Binary).eq_missing(cells))
