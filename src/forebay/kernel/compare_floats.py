"""Finds the numbers that became another when their text was read as a float.

A text is an honest spelling of a float if it is the float's shortest, or the float rounded to the
text's own digits.
"""

import polars as pl

from forebay.definition.format import Format
from forebay.kernel.numbers import without_marks
from forebay.kernel.readings import only
from forebay.kernel.spelling import spell
from forebay.kernel.values import read_values

_WHOLE = "decimal(38,0)"
_WITH_FRACTION = r"^[+-]?(?<whole>[0-9]*)\.(?<fraction>[0-9]*[1-9])0*$"
_COARSE_DOUBLES = 2.0**40
"""From here on a 64-bit float has fewer than four decimal places."""
_SURE_DIGITS_OF_FLOAT32 = 6
_NOISE = 1e-15


def rounded_texts(cells: pl.Series, values: pl.Series, format: Format) -> pl.Series | None:
    """Each such number in one spelling, and null for the others. None if there is none."""
    if cells.dtype != pl.String or not values.dtype.is_float():
        return None
    narrow, sizes = values.dtype == pl.Float32, values.abs()
    found = None
    doubtful = (
        cells.str.len_bytes() > _SURE_DIGITS_OF_FLOAT32 if narrow else sizes >= _COARSE_DOUBLES
    )
    if doubtful.any():
        found = _fractions(only(cells, doubtful.fill_null(False)), sizes, format)
    if (large := sizes >= 2.0 ** (24 if narrow else 53)).any():
        texts = only(cells, (large & ~cells.str.contains("[eE]")).fill_null(False))
        whole = _whole_numbers(texts, values, format)
        found = whole if found is None else found.fill_null(whole)
    return found if found is not None and found.count() else None


def _fractions(texts: pl.Series, sizes: pl.Series, format: Format) -> pl.Series:
    """The whole part is taken away first, so the error is found more finely than a float holds."""
    plain = without_marks(texts.str.strip_chars(), format)
    whole, fraction = plain.str.extract_groups(_WITH_FRACTION).struct.unnest()
    gap = ("0" + whole).cast(pl.Float64) - sizes.cast(pl.Float64)
    error = (gap + ("0." + fraction).cast(pl.Float64)).abs()
    last_place = 10.0 ** -fraction.str.len_bytes().cast(pl.Float64)
    dishonest = (error > last_place / 2 + _NOISE).fill_null(False)
    return only(plain, dishonest).str.strip_prefix("+").str.strip_chars_end("0")


def _whole_numbers(texts: pl.Series, values: pl.Series, format: Format) -> pl.Series:
    """Such as 2^53 + 1. The shortest digits are followed by zeros."""
    stated = read_values(texts, _WHOLE, format).values
    floats = only(values, stated.is_not_null())
    shortest = read_values(floats.cast(pl.String), _WHOLE, Format()).values
    honest = (stated.to_physical() == floats.cast(pl.Int128)) | stated.eq_missing(shortest)
    return spell(only(stated, ~honest.fill_null(True)))
