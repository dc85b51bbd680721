"""Timestamps inside lists, maps and structs follow the rules of those outside."""

from typing import NoReturn

import polars as pl

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.kernel.instants import TOO_FINE
from forebay.kernel.nested import leaf_types, map_leaves
from forebay.kernel.values import read_values


def settle_nested(frame: pl.DataFrame, format: Format) -> pl.DataFrame:
    """With those clock times as instants. Raises Refusal if some time names none."""
    return pl.DataFrame([_settled(one, place, format) for place, one in enumerate(frame, 1)])


def _settled(values: pl.Series, place: int, format: Format) -> pl.Series:
    def refuse(code: str, problem: str) -> NoReturn:
        raise Refusal(code, f"In the nested column {place}, {problem}.")

    def may_be_too_fine(dtype: pl.DataType) -> bool:
        return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" and not format.truncate

    def is_local(dtype: pl.DataType) -> bool:
        return isinstance(dtype, pl.Datetime) and not dtype.time_zone and format.timezone != "UTC"

    def settle(leaves: pl.Series) -> pl.Series:
        if may_be_too_fine(leaves.dtype) and (leaves.to_physical() % 1000 != 0).any():
            refuse("too_fine", TOO_FINE)
        if not is_local(leaves.dtype):
            return leaves
        instants, reasons = read_values(leaves, "timestamp", format)
        if reasons is not None and reasons.count():
            refuse("nested_time", reasons.drop_nulls()[0])
        return instants

    leaves = leaf_types(values.dtype) if values.dtype.is_nested() else ()
    if any(may_be_too_fine(one) or is_local(one) for one in leaves):
        values = map_leaves(values.alias(""), settle).alias(values.name)
    return values
