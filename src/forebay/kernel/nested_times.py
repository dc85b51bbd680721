"""Timestamps inside lists, maps and structs follow the rules of those outside."""

import polars as pl

from forebay.definition.format import Format
from forebay.kernel.instants import TOO_FINE
from forebay.kernel.nested import leaf_types, map_leaves
from forebay.kernel.values import read_values


def settle_nested(values: pl.Series, format: Format) -> tuple[pl.Series, str | None]:
    """The values with their clock times as instants, and why not if some time has none."""
    problems: list[str] = []

    def may_be_too_fine(dtype: pl.DataType) -> bool:
        return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" and not format.truncate

    def is_local(dtype: pl.DataType) -> bool:
        return isinstance(dtype, pl.Datetime) and not dtype.time_zone and format.timezone != "UTC"

    def settle(leaves: pl.Series) -> pl.Series:
        if may_be_too_fine(leaves.dtype) and (leaves.to_physical() % 1000 != 0).any():
            problems.append(TOO_FINE)
        if not is_local(leaves.dtype):
            return leaves
        instants, reasons = read_values(leaves, "timestamp", format)
        problems.extend(() if reasons is None else reasons.drop_nulls().head(1))
        return instants

    leaves = leaf_types(values.dtype) if values.dtype.is_nested() else ()
    if any(may_be_too_fine(one) or is_local(one) for one in leaves):
        values = map_leaves(values.alias(""), settle).alias(values.name)
    return values, next(iter(problems), None)
