"""Adds up cells without rounding, however many decimal places each has."""

from decimal import MAX_PREC, Context, Decimal
from typing import NamedTuple

import polars as pl

from forebay.definition.contract import NUMBER
from forebay.definition.format import Format
from forebay.definition.types import MOST_DIGITS
from forebay.kernel.numbers import WILD_POWER, split_numbers, without_marks
from forebay.kernel.readings import bare, only
from forebay.kernel.values import read_values

EXACTLY = Context(prec=MAX_PREC)
_USUAL_SCALE = 12
_HALF = 10**19


class Sum(NamedTuple):
    total: Decimal
    usual: Decimal
    """The share of the cells that fit decimal(38,12)."""
    unreadable: pl.Series
    """The indexes of the cells that are neither empty nor a number."""


def add_up(cells: pl.Series, format: Format) -> Sum:
    values, problems = read_values(cells, f"decimal({MOST_DIGITS},{_USUAL_SCALE})", format)
    total = usual = _sum(values.to_physical(), -_USUAL_SCALE)
    if problems is None:
        return Sum(total, usual, pl.Series(dtype=pl.UInt32))
    at = problems.is_not_null().arg_true()
    rest = _units(cells.gather(at), format)
    for (power,), group in rest.drop_nulls().group_by("power"):
        total = EXACTLY.add(total, _sum(group["units"], power))
    return Sum(total, usual, at.filter(rest["units"].is_null()))


def _units(cells: pl.Series, format: Format) -> pl.DataFrame:
    """Each number as whole `units` of a `power` of ten."""
    if cells.dtype == pl.String:
        plain = without_marks(bare(cells, format), format)
    else:
        plain = read_values(cells, "string", format).values
    sign, digits, power = split_numbers(only(plain, plain.str.contains(NUMBER).fill_null(False)))
    fits = (digits.str.len_bytes() <= MOST_DIGITS) & (power.abs() < WILD_POWER)
    units = only(sign + "0" + digits, fits.fill_null(False)).cast(pl.Int128)
    return pl.DataFrame({"units": units, "power": power})


def _sum(units: pl.Series, power: int) -> Decimal:
    largest = max(abs(int(one or 0)) for one in (units.min(), units.max()))  # type: ignore[arg-type]
    if largest * len(units) < 2**127:
        whole = int(units.sum())
    else:  # Polars would wrap around
        half = pl.Series([_HALF], dtype=pl.Int128)
        whole = int((units // half).sum()) * _HALF + int((units % half).sum())
    return Decimal(whole).scaleb(power, EXACTLY)
