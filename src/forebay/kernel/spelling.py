"""Values as people read them."""

import json

import polars as pl

from forebay.kernel.instants import within
from forebay.kernel.nested import fields_of, map_elements
from forebay.kernel.readings import only

# Polars spells the years of ISO 8601 that have six digits, and no later ones.
_MOST_DAYS = 90_000_000
_TICKS_TO_A_DAY = {"ms": 86_400_000, "us": 86_400_000_000}
_NOT_FINITE = {"NaN": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def spell(values: pl.Series) -> pl.Series:
    """Any column as text that tells its values apart. Null stays null."""
    # Polars would take a name such as ^x$ for a pattern.
    return _spell(values.alias("value")).alias(values.name)


def _spell(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype == pl.Binary:
        return "0x" + values.bin.encode("hex")
    if dtype.is_nested():
        return only(as_json(values), values.is_not_null())
    if isinstance(dtype, pl.Date | pl.Datetime):
        return _spell_times(values)
    return values.dt.to_string("iso") if dtype.is_temporal() else values.cast(pl.String)


def _spell_times(values: pl.Series) -> pl.Series:
    if (sane := _in_the_calendar(values)) is not None:
        return spell(only(values, sane)).fill_null(values.to_physical().cast(pl.String))
    dtype, form = values.dtype, "%Y-%m-%d"
    if isinstance(dtype, pl.Datetime):
        form += "T%H:%M:%S%.f" + ("Z" if dtype.time_zone else "")
        values = values.dt.convert_time_zone("UTC") if dtype.time_zone else values
    return values.dt.to_string(form)


def _in_the_calendar(values: pl.Series) -> pl.Series | None:
    """Which dates or times have a spelling. None if all values do."""
    dtype = values.dtype
    day = (
        _TICKS_TO_A_DAY.get(dtype.time_unit) if isinstance(dtype, pl.Datetime) else dtype == pl.Date
    )
    if not day or within(values, -_MOST_DAYS * day, (_MOST_DAYS + 1) * day):
        return None
    return (values.to_physical() // int(day)).is_between(-_MOST_DAYS, _MOST_DAYS).fill_null(True)


def as_json(values: pl.Series) -> pl.Series:
    """Each value as JSON. What that has no word for, such as bytes and NaN, is text."""
    values, dtype = values.alias("v"), values.dtype
    if isinstance(dtype, pl.Map):
        texts = "{" + map_elements(values.map.entries(), _entry_as_json).list.join(",") + "}"
    elif isinstance(dtype, pl.List | pl.Array):
        texts = "[" + map_elements(values, as_json).list.join(",") + "]"
    elif isinstance(dtype, pl.Struct) and dtype.fields:
        members = [
            f"{json.dumps(name, ensure_ascii=False)}:" + as_json(one)
            for name, one in fields_of(values).items()
        ]
        texts = "{" + pl.select(pl.concat_str(members, separator=",")).to_series() + "}"
    else:
        return _plain_as_json(values)
    return only(texts, values.is_not_null()).fill_null("null")


def _entry_as_json(entries: pl.Series) -> pl.Series:
    keys, values = map(as_json, fields_of(entries).values())
    return keys.zip_with(keys.str.starts_with('"'), as_json(keys)) + ":" + values


def _plain_as_json(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        return spell(values).replace(_NOT_FINITE).fill_null("null")
    if values.dtype == pl.Binary:
        values = spell(values)
    elif (sane := _in_the_calendar(values)) is not None:
        return as_json(only(values, sane)).zip_with(sane, as_json(values.to_physical()))
    wrapped = values.to_frame("v").to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
