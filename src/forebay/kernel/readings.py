"""What came of reading some cells, and how a cheap reading is completed by a careful one."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from forebay.definition.format import Format


class Reading(NamedTuple):
    values: pl.Series
    """Null for a bad cell."""
    problems: pl.Series | None = None
    """Null for a good cell, else the reason, which never holds the value. None: all is well."""


type Reader = Callable[[pl.Series], Reading]


def nulls(dtype: pl.DataType | type[pl.DataType], length: int) -> pl.Series:
    """`Series.clear` plans a query, which adds up over thousands of columns."""
    return _null(dtype).new_from_index(0, length)


@lru_cache(maxsize=1024)
def _null(dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=dtype).clear(1)


def only(values: pl.Series, wanted: pl.Series) -> pl.Series:
    """The values, with null wherever `wanted` is false."""
    return values if wanted.all() else values.zip_with(wanted, nulls(values.dtype, 1))


def refuse(reading: Reading, bad: pl.Series, problem: str | pl.Series) -> Reading:
    """Adds a problem to the cells that have none yet and where `bad` is true."""
    if not bad.any():
        return reading
    bad = bad.fill_null(False)
    reason = pl.Series([problem]) if isinstance(problem, str) else problem
    problems = pl.select(pl.when(bad).then(pl.lit(reason))).to_series()
    if reading.problems is not None:
        problems = reading.problems.fill_null(problems)
    return Reading(only(reading.values, ~bad), problems)


def unread(cells: pl.Series, reading: Reading) -> pl.Series:
    """Which cells have neither a value nor a problem yet."""
    open_cells = cells.is_not_null() & reading.values.is_null()
    return open_cells if reading.problems is None else open_cells & reading.problems.is_null()


def complete(cells: pl.Series, reading: Reading, careful: Reader) -> Reading:
    """Hands the cells that `reading` left unread, and only those, to another reader."""
    if reading.values.null_count() == cells.null_count():
        return reading
    at = unread(cells, reading).arg_true()
    if at.is_empty():
        return reading
    if len(at) == len(cells):
        return careful(cells)
    rest = careful(cells.gather(at))
    values, problems = reading
    if rest.values.null_count() < len(at):
        values = values.clone().scatter(at, rest.values)
    if rest.problems is not None:
        problems = nulls(cells.dtype, len(cells)) if problems is None else problems.clone()
        problems = problems.scatter(at, rest.problems)
    return Reading(values, problems)


def bare(cells: pl.Series, format: Format) -> pl.Series:
    """Cells without their surrounding spaces; null if that leaves nothing or a null value."""
    stripped = cells.str.strip_chars()
    return only(stripped, ~stripped.is_in(["", *format.null_values]))


def first_reason(cells: pl.Series, reasons: dict[str, str], otherwise: str) -> pl.Series:
    """For each cell, the reason of the first regex that it matches."""
    choices = [
        pl.when(cells.str.contains(shape)).then(pl.lit(why)) for shape, why in reasons.items()
    ]
    return pl.select(pl.coalesce(*choices, pl.lit(otherwise))).to_series()
