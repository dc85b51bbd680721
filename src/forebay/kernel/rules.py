"""A column's `min`, `max`, `pattern`, lengths and `allowed`."""

from collections.abc import Sequence

import polars as pl

from forebay.definition.contract import Column
from forebay.definition.format import Format
from forebay.kernel.dtypes import type_name
from forebay.kernel.readings import Reading, refuse
from forebay.kernel.values import read_values

_MOST_SHOWN = 12


def check_rules(values: pl.Series, column: Column, format: Format) -> pl.Series | None:
    """For each value the first rule that it breaks, or null. None if no value breaks one."""
    if not column.has_rules or values.null_count() == len(values):
        return None
    reading = Reading(values)
    for rule, side, text in (("min", "below", column.min), ("max", "above", column.max)):
        if text is not None:
            bound = read_stated([text], type_name(values.dtype), format, column.formats).values
            beyond = values < bound if rule == "min" else values > bound
            if values.dtype.is_float():
                beyond |= values.is_nan()
            reading = refuse(reading, beyond, f"the value is {side} the column's `{rule}`, {text}")
    if column.pattern is not None:
        fitting = values.cast(pl.String, strict=False).str.contains(whole_match(column.pattern))
        why = f"the value does not match the column's `pattern`, {column.pattern}"
        reading = refuse(reading, ~fitting, why)
    if column.min_length is not None or column.max_length is not None:
        length = values.cast(pl.String, strict=False).str.len_chars()
        for rule, limit in (("min_length", column.min_length), ("max_length", column.max_length)):
            if limit is not None:
                beyond = length < limit if rule == "min_length" else length > limit
                why = f"the value's length is beyond the column's `{rule}`, {limit}"
                reading = refuse(reading, beyond, why)
    if column.allowed is not None:
        allowed = read_stated(column.allowed, type_name(values.dtype), format, column.formats)
        shown = ", ".join(column.allowed[:_MOST_SHOWN])
        more = ", ..." if len(column.allowed) > _MOST_SHOWN else ""
        why = f"the value is not among the column's `allowed`: {shown}{more}"
        reading = refuse(reading, ~values.is_in(allowed.values.implode()), why)
    return reading.problems


def whole_match(pattern: str) -> str:
    return f"^(?:{pattern})$"


def read_stated(
    texts: Sequence[str], type_name: str, format: Format, formats: Sequence[str] = ()
) -> Reading:
    """Values that the project file states. Its numbers have a point, whatever the files use."""
    plain = Format(timezone=format.timezone)
    return read_values(pl.Series(texts, dtype=pl.String), type_name, plain, formats)
