"""When two cells are equal, and digests of rows that agree with that."""

from collections.abc import Sequence
from decimal import ROUND_DOWN, Context, Decimal
from typing import NamedTuple

import polars as pl

from forebay.definition.format import Format
from forebay.definition.types import FLOATS, MOST_DIGITS, decimal_size, is_nested
from forebay.kernel.compare_columns import TIMES, Pair, Rules, Tolerance
from forebay.kernel.compare_reading import leftover
from forebay.kernel.dtypes import polars_type
from forebay.kernel.nested import recast
from forebay.kernel.numbers import without_marks
from forebay.kernel.readings import nulls, only
from forebay.kernel.spelling import spell
from forebay.kernel.values import read_values

_IDLE_IN_JSON = r'("(?:[^"\\]|\\.)*")|(?:\.0+)?\s*([,\]}])\s*|\s*([\[{:])\s*|^\s+|\s+$'
"""Spaces, and the zeros after a whole number. Strings are matched so that they are kept."""
_PLAIN_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)$"
_UUID, _UUID_LENGTH = "(?i)^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$", 36
_FLOAT_STEP = 2.0**-52
_FINE = pl.Decimal(MOST_DIGITS, 18)


class Cells(NamedTuple):
    """A column in the type in which both sides meet."""

    values: pl.Series
    leftovers: pl.Series | None = None
    """The text of each value that the type cannot hold."""


def own_cells(rows: pl.DataFrame, cell: str) -> Cells:
    return Cells(rows[cell], rows.get_column(leftover(cell), default=None))


def comparable(rows: pl.DataFrame, side: int, pair: Pair, rules: Rules) -> Cells:
    read = pair.reads[side]
    cells = own_cells(rows, read.cell)
    if read.type != pair.type:
        cells = _convert(cells, pair.type, rules.formats[side])
    if pair.type == "string" and any(is_nested(one.type) for one in pair.reads):
        return Cells(cells.values.str.replace_all(_IDLE_IN_JSON, "${1}${2}${3}"))
    values = cells.values
    if pair.numeral:
        values = _plain_numbers(values, rules.formats[side])
    if pair.spelled_bytes:
        values = _packed_uuids(values)
    if pair.type == "string":
        values = values.str.strip_chars() if rules.trim else values
        values = values.str.to_lowercase() if rules.ignore_case else values
    if pair.blank_is_null and pair.type in ("string", "binary"):
        blank = values == "" if pair.type == "string" else values.bin.size() == 0
        values = only(values, ~blank.fill_null(False)) if blank.any() else values
    return Cells(values, cells.leftovers)


def _packed_uuids(values: pl.Series) -> pl.Series:
    """Parquet holds a UUID as 16 bytes, and other sides as 36 characters."""
    if not (fitting := values.bin.size() == _UUID_LENGTH).any():
        return values
    texts = read_values(only(values, fitting.fill_null(False)), "string", Format()).values
    digits = only(texts, texts.str.contains(_UUID).fill_null(False)).str.replace_all("-", "")
    return digits.str.decode("hex").fill_null(values)


def _plain_numbers(texts: pl.Series, format: Format) -> pl.Series:
    """Without the signs and zeros that say nothing. Other text stays as it is."""
    numbers = without_marks(texts.str.strip_chars(), format)
    numbers = only(numbers, numbers.str.contains(_PLAIN_NUMBER).fill_null(False))
    numbers = numbers.str.replace(r"^(?:\+|(-))?0*", "${1}").str.replace(
        r"(\.\d*[1-9])0+$|\.0*$", "${1}"
    )
    return numbers.str.replace("^-?$", "0").fill_null(texts)


def _convert(cells: Cells, type_name: str, format: Format) -> Cells:
    own, leftovers = cells
    if type_name == "string":
        return Cells(spell(own), leftovers)
    if is_nested(type_name):
        return Cells(recast(own, polars_type(type_name)), leftovers)
    own = own.cast(pl.Int8) if own.dtype == pl.Boolean else own
    values, problems = read_values(own, type_name, Format(timezone=format.timezone))
    if problems is None:
        return Cells(values, leftovers)
    texts = spell(only(own, problems.is_not_null()))
    return Cells(values, texts if leftovers is None else texts.fill_null(leftovers))


def digest(columns: Sequence[Cells], seed: int) -> pl.Series:
    """64 bits for each row. They hold for one version of Polars, and are never stored.

    Polars gives 0.0 and -0.0 one digest, and every NaN one.
    """
    values = pl.DataFrame([cells.values.alias(str(place)) for place, cells in enumerate(columns)])
    digests = values.hash_rows(seed)
    for place, (_, texts) in enumerate(columns, 1):
        if texts is not None:
            digests ^= texts.hash(seed + (place << 8)) * texts.is_not_null().cast(pl.UInt64)
    return digests


def differs(one: Cells, other: Cells, pair: Pair) -> pl.Series:
    """Null equals null, and NaN equals NaN."""
    unequal = one.values.ne_missing(other.values)
    if one.leftovers is not None or other.leftovers is not None:
        unequal |= _leftovers(one).ne_missing(_leftovers(other))
    if pair.tolerance and pair.tolerance.amount and unequal.any():
        return unequal & ~_within(one, other, pair.type, pair.tolerance).fill_null(False)
    return unequal


def _leftovers(cells: Cells) -> pl.Series:
    nothing = nulls(pl.String, len(cells.values))
    return nothing if cells.leftovers is None else cells.leftovers


def _within(one: Cells, other: Cells, type_name: str, tolerance: Tolerance) -> pl.Series:
    if type_name in TIMES:
        return _gap(_micros(one), _micros(other)) <= _ticks(tolerance.amount, 6)
    roughly = _roughly_within(_floats(one), _floats(other), tolerance, type_name in FLOATS)
    if tolerance.relative:
        return roughly
    if type_name in FLOATS:
        if one.leftovers is None and other.leftovers is None:
            return roughly
        # A number that no float holds must not be rounded to one here either.
        unheld = _leftovers(one).is_not_null() | _leftovers(other).is_not_null()
        gap = _gap(_in_ticks(one, unheld), _in_ticks(other, unheld))
        warily = _roughly_within(_floats(one), _floats(other), tolerance, born_floats=False)
        return (gap <= _ticks(tolerance.amount, _FINE.scale)).fill_null(
            warily.zip_with(unheld, roughly)
        )
    _, scale = decimal_size(type_name) or (0, 0)
    gap = _gap(one.values.to_physical(), other.values.to_physical())
    return (gap <= _ticks(tolerance.amount, scale)).fill_null(roughly)


def _gap(one: pl.Series, other: pl.Series) -> pl.Series:
    return (one.cast(pl.Int128) - other.cast(pl.Int128)).abs()


def _ticks(amount: Decimal, scale: int) -> pl.Series:
    ticks = int(amount.scaleb(scale, Context(MOST_DIGITS, ROUND_DOWN)))
    return pl.Series([min(ticks, 10**MOST_DIGITS)], dtype=pl.Int128)


def _in_ticks(cells: Cells, wanted: pl.Series) -> pl.Series:
    texts = spell(only(cells.values, wanted)).fill_null(_leftovers(cells))
    return texts.cast(_FINE, strict=False).to_physical()


def _micros(cells: Cells) -> pl.Series:
    finer = read_values(_leftovers(cells), "timestamp", Format(truncate=True)).values
    return cells.values.dt.epoch("us").fill_null(finer.dt.epoch("us"))


def _floats(cells: Cells) -> pl.Series:
    return cells.values.cast(pl.Float64).fill_null(_leftovers(cells).cast(pl.Float64, strict=False))


def _roughly_within(
    one: pl.Series, other: pl.Series, tolerance: Tolerance, born_floats: bool
) -> pl.Series:
    """As floats, 1.01 - 1.00 is a little over 0.01. One step of slack makes up for that.

    Where a step is coarser than the tolerance, values that only became floats prove nothing.
    """
    larger = pl.select(pl.max_horizontal(one.abs(), other.abs())).to_series()
    amount, step = float(tolerance.amount), larger * _FLOAT_STEP
    allowed = larger * amount if tolerance.relative else amount
    fine, gap = step * 2 <= allowed, (one - other).abs()
    return gap.is_finite() & ((fine & (gap <= step + allowed)) | ((gap <= allowed) & born_floats))
