"""Reads text as integers, decimals and floats, without rounding."""

import math
from functools import partial

import polars as pl

from forebay.definition.contract import NUMBER
from forebay.definition.format import Format
from forebay.definition.types import FLOATS, INTEGER_DIGITS, MOST_DIGITS, decimal_size
from forebay.kernel.dtypes import polars_type
from forebay.kernel.readings import (
    Reading,
    bare,
    complete,
    first_reason,
    nulls,
    only,
    refuse,
    unread,
)

_PARTS = r"^(?<sign>[+-]?)(?<whole>[0-9]*)\.?(?<fraction>[0-9]*)(?:[eE](?<power>[+-]?[0-9]+))?$"
_LOOKALIKES = {" ": "[ \u00a0\u202f]", "'": "['\u2019]"}
_MINUS = {"after": r"^([0-9.,][^+-]*?) ?-$", "brackets": r"^\(([0-9.,][^+-]*)\)$"}
WILD_POWER = 1000
NULL_HINT = "If this text means 'no value', list it in `format.null_values`"


def read_numbers(cells: pl.Series, type_name: str, format: Format) -> Reading:
    careful = partial(_read_marked, type_name=type_name, format=format)
    if type_name in INTEGER_DIGITS:
        return complete(cells, Reading(cells.cast(polars_type(type_name), strict=False)), careful)
    if format.decimal != "." or format.thousands:
        return careful(cells)
    return complete(cells, Reading(_cast_plain(cells, type_name)), careful)


def _cast_plain(cells: pl.Series, type_name: str) -> pl.Series:
    """Null wherever Polars' cast would round, overflow or fail."""
    dtype = polars_type(type_name)
    if type_name in FLOATS:
        values = cells.cast(dtype, strict=False)
        extreme = (values == math.inf) | (values == -math.inf) | (values == 0)
        if extreme.any() and cells.filter(extreme).str.contains("^[^eE]*[1-9]").any():
            return only(values, ~(extreme & cells.str.contains("^[^eE]*[1-9]")))
        return values
    precision, scale = decimal_size(type_name) or (MOST_DIGITS, 0)
    exact = cells.str.contains(rf"^[+-]?[0-9]*(?:\.[0-9]{{0,{scale}}}0*)?$")
    values = cells.cast(pl.Decimal(precision, scale), strict=False)
    return only(values, exact).cast(dtype, strict=False)


def _read_marked(cells: pl.Series, type_name: str, format: Format) -> Reading:
    cells = bare(cells, format)
    plain = without_marks(cells, format)
    reading = Reading(_cast_plain(plain, type_name))
    reading = complete(plain, reading, partial(_read_exponents, type_name=type_name))
    return complete(cells, reading, partial(_explain, type_name=type_name, format=format))


def without_marks(cells: pl.Series, format: Format) -> pl.Series:
    """The cells with a decimal point and no thousands marks; null where marks are misplaced."""
    cells = cells.str.replace("\u2212", "-", literal=True)
    if format.minus in _MINUS:
        cells = cells.str.replace(_MINUS[format.minus], "-${1}")
    if format.thousands:
        mark = _LOOKALIKES.get(format.thousands) or pl.escape_regex(format.thousands)
        western = f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"
        indian = f"[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
        grouped = f"^[+-]?(?:{western}|{indian})(?:{pl.escape_regex(format.decimal)}[0-9]*)?$"
        cells = only(cells, cells.str.contains(grouped) | ~cells.str.contains(mark))
        cells = cells.str.replace_all(mark, "")
    if format.decimal != ".":
        cells = only(cells, ~cells.str.contains(".", literal=True))
        cells = cells.str.replace(format.decimal, ".", literal=True)
    return cells


def _read_exponents(cells: pl.Series, type_name: str) -> Reading:
    """Reads, or refuses, the well-formed numbers that a plain cast could not take."""
    numeric = cells.str.contains(NUMBER)
    nothing = Reading(nulls(polars_type(type_name), len(cells)))
    too_large = f"the number is out of range for {type_name}. Declare a wider type"
    if type_name in FLOATS or not numeric.any():
        return refuse(nothing, numeric, too_large)
    precision, scale = decimal_size(type_name) or (MOST_DIGITS, 0)
    sign, significant, power = split_numbers(only(cells, numeric))
    fits = (power >= -scale) & (_length(significant) + power <= precision - scale)
    spelled = only(sign + "0" + significant + "e" + power.cast(pl.String), fits)
    values = spelled.cast(pl.Decimal(precision, scale), strict=False)
    too_fine = (
        f"expected {type_name}, but the number has more than {scale} decimal places, "
        "and nothing is rounded. Declare a larger scale"
        if scale
        else f"expected {type_name}, but the number has a fraction, and nothing is rounded. "
        "Declare a decimal or a float, or set `format.thousands` if the mark groups digits"
    )
    reading = Reading(values.cast(polars_type(type_name), strict=False))
    reading = refuse(reading, power < -scale, too_fine)
    return refuse(reading, numeric & unread(cells, reading), too_large)


def split_numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Well-formed numbers as a sign, digits with no zeros around them, and a power of ten."""
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    leading = (parts["whole"] + parts["fraction"]).str.strip_chars_end("0")
    significant = leading.str.strip_chars_start("0")
    power = parts["power"].fill_null("0").cast(pl.Float64) + _length(parts["whole"])
    power = (power - _length(leading)).clip(-WILD_POWER, WILD_POWER).cast(pl.Int64)
    return parts["sign"], significant, power * (significant != "")


def _length(texts: pl.Series) -> pl.Series:
    return texts.str.len_bytes().cast(pl.Int64)


def _explain(cells: pl.Series, type_name: str, format: Format) -> Reading:
    expected = f"expected {type_name}"
    marks = f"the decimal mark is '{format.decimal}', and " + (
        f"'{format.thousands}' groups thousands" if format.thousands else "digits are not grouped"
    )
    reasons = {
        r"^[+-]?[.,]?[0-9][0-9.,'\u2019\s]*(?:[eE][+-]?[0-9]+)?$": f"{expected}, where {marks}. "
        "For other marks, set `format.decimal` and `format.thousands`",
        **{
            spelling: f"{expected}. If this is a negative number, set `format.minus: {word}`"
            for word, spelling in _MINUS.items()
            if word != format.minus
        },
        "[0-9]": f"{expected}: digits with no unit, symbol or other text. "
        "Declare the column as string to keep such text",
    }
    nothing = nulls(polars_type(type_name), len(cells))
    return Reading(nothing, first_reason(cells, reasons, f"{expected}. {NULL_HINT}"))
