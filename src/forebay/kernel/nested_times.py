"""Timestamps inside lists, maps and structs become instants, in microseconds."""

from datetime import timedelta

import polars as pl

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.kernel.instants import TOO_FINE
from forebay.kernel.nested import leaf_types, map_leaves
from forebay.kernel.values import read_values

_BEFORE_ANY_CHANGE = timedelta(days=2)


def settle_nested(frame: pl.DataFrame, format: Format) -> pl.DataFrame:
    """With those clock times as instants. Raises Refusal if a time is too fine."""
    return pl.DataFrame([_settled(one, place, format) for place, one in enumerate(frame, 1)])


def _settled(values: pl.Series, place: int, format: Format) -> pl.Series:
    def may_be_too_fine(dtype: pl.DataType) -> bool:
        return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" and not format.truncate

    def is_local(dtype: pl.DataType) -> bool:
        return isinstance(dtype, pl.Datetime) and not dtype.time_zone and format.timezone != "UTC"

    def settle(leaves: pl.Series) -> pl.Series:
        if may_be_too_fine(leaves.dtype) and (leaves.to_physical() % 1000 != 0).any():
            raise Refusal("too_fine", f"In the nested column {place}, {TOO_FINE}.")
        return _in_zone(leaves, format) if is_local(leaves.dtype) else leaves

    leaves = leaf_types(values.dtype) if values.dtype.is_nested() else ()
    if any(may_be_too_fine(one) or is_local(one) for one in leaves):
        values = map_leaves(values.alias(""), settle).alias(values.name)
    return values


def _in_zone(clocks: pl.Series, format: Format) -> pl.Series:
    """A time that the clocks skipped or showed twice takes the offset from before the change.

    Outside a nested value it makes a bad row, but a reader could only refuse the whole file.
    """
    instants = read_values(clocks, "timestamp", format).values
    if instants.null_count() == clocks.null_count():
        return instants
    earlier = read_values(clocks - _BEFORE_ANY_CHANGE, "timestamp", format).values
    return instants.fill_null(earlier + _BEFORE_ANY_CHANGE).fill_null(clocks.cast(instants.dtype))
