"""Values as people read them."""

import polars as pl

# Polars spells the years of ISO 8601 that have six digits, and no later ones.
_MOST_DAYS = 90_000_000
_TICKS_TO_A_DAY = {"ms": 86_400_000, "us": 86_400_000_000}


def spell(values: pl.Series) -> pl.Series:
    """Any column as text that tells its values apart. Null stays null."""
    # Polars would take a name such as ^x$ for a pattern.
    return _spell(values.alias("value")).alias(values.name)


def _spell(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype == pl.Binary:
        return "0x" + values.bin.encode("hex")
    if dtype.is_nested():
        return _as_json(values)
    if isinstance(dtype, pl.Date | pl.Datetime):
        return _spell_times(values)
    return values.dt.to_string("iso") if dtype.is_temporal() else values.cast(pl.String)


def _spell_times(values: pl.Series) -> pl.Series:
    dtype, ticks = values.dtype, values.to_physical()
    form, day = "%Y-%m-%d", 1
    if isinstance(dtype, pl.Datetime):
        form += "T%H:%M:%S%.f" + ("Z" if dtype.time_zone else "")
        values = values.dt.convert_time_zone("UTC") if dtype.time_zone else values
        day = _TICKS_TO_A_DAY.get(dtype.time_unit, 0)
    if day and not (sane := (ticks // day).abs() < _MOST_DAYS).all():
        return spell(values.zip_with(sane, values.clear(1))).fill_null(ticks.cast(pl.String))
    return values.dt.to_string(form)


def _as_json(values: pl.Series) -> pl.Series:
    plain = values.to_frame().select(_for_json(pl.col("value"), values.dtype).alias("v"))
    wrapped = plain.to_struct().struct.json_encode()
    text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
    return text.zip_with(values.is_not_null(), text.clear(1))


def _for_json(value: pl.Expr, dtype: object) -> pl.Expr:
    """JSON has no bytes, so they are spelled at any depth."""
    if dtype == pl.Binary:
        return "0x" + value.bin.encode("hex")
    if isinstance(dtype, pl.List):
        return value.list.eval(_for_json(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct) and "Binary" in str(dtype):
        fields = [
            _for_json(value.struct[place], one.dtype).alias(one.name)
            for place, one in enumerate(dtype.fields)
        ]
        return pl.when(value.is_not_null()).then(pl.struct(fields))
    return value
