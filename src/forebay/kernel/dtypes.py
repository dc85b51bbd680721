"""Between type names and Polars' types."""

import json
from functools import lru_cache
from typing import Any

import polars as pl

from forebay.definition.types import (
    DELTA_TYPES,
    FROM_DELTA,
    decimal_size,
    is_nested,
    nested_name,
    widest,
)
from forebay.kernel.nested import leaf_types, map_leaves, recast
from forebay.kernel.spelling import spell

_FLAT: dict[str, pl.DataType] = {
    "string": pl.String(),
    "integer": pl.Int64(),
    "int8": pl.Int8(),
    "int16": pl.Int16(),
    "int32": pl.Int32(),
    "float": pl.Float64(),
    "float32": pl.Float32(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us", "UTC"),
    "binary": pl.Binary(),
    "null": pl.Null(),
}
# Delta has no unsigned or 16-bit float types, so each takes the next that holds it.
_WIDER: dict[object, pl.DataType] = {
    pl.UInt8: pl.Int16(),
    pl.UInt16: pl.Int32(),
    pl.UInt32: pl.Int64(),
    pl.UInt64: pl.Decimal(20, 0),
    pl.Float16: pl.Float32(),
}
_NAMES = {dtype: name for name, dtype in _FLAT.items()}


@lru_cache(maxsize=1024)
def polars_type(type_name: str) -> pl.DataType:
    if is_nested(type_name):
        return _from_delta(json.loads(type_name))
    size = decimal_size(type_name)
    return pl.Decimal(*size) if size else _FLAT[type_name]


def type_name(dtype: Any) -> str:
    """The type that holds a column's values. What Delta has no type for becomes text."""
    if isinstance(dtype, pl.BaseExtension):
        return type_name(dtype.ext_storage())
    if dtype.is_nested():
        return nested_name(_to_delta(dtype))
    dtype = _WIDER.get(dtype.base_type(), dtype)
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    return "timestamp" if isinstance(dtype, pl.Datetime) else _NAMES.get(dtype, "string")


def holds(wide: pl.DataType, narrow: pl.DataType) -> bool:
    return widest(type_name(wide), type_name(narrow)) == type_name(wide)


def storable(frame: pl.DataFrame) -> pl.DataFrame:
    """Columns in the types of their `type_name`. Times are left for `read_values` to judge."""
    return pl.DataFrame([_storable(one) for one in frame])


def _storable(values: pl.Series) -> pl.Series:
    values = values.ext.storage() if values.dtype.is_extension() else values
    dtype = polars_type(type_name(values.dtype))
    if values.dtype.is_temporal() or values.dtype == dtype:
        return values
    if any(leaf in (pl.Time, pl.Duration) for leaf in leaf_types(values.dtype)):
        values = map_leaves(values.alias(""), _exactly).alias(values.name)
    return recast(values, dtype)


def _exactly(leaves: pl.Series) -> pl.Series:
    """A cast would drop a time's fraction and a duration's unit."""
    return spell(leaves) if leaves.dtype in (pl.Time, pl.Duration) else leaves


def _to_delta(dtype: Any) -> Any:
    if isinstance(dtype, pl.List | pl.Array):
        return {"type": "array", "elementType": _to_delta(dtype.inner), "containsNull": True}
    if isinstance(dtype, pl.Map):
        key, value = _to_delta(dtype.key), _to_delta(dtype.value)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if isinstance(dtype, pl.Struct):
        fields = [
            {"name": one.name, "type": _to_delta(one.dtype), "nullable": True, "metadata": {}}
            for one in dtype.fields
        ]
        return {"type": "struct", "fields": fields}
    name = type_name(dtype)
    return DELTA_TYPES.get(name, name)


def _from_delta(described: Any) -> pl.DataType:
    if isinstance(described, str):
        return polars_type(FROM_DELTA.get(described, described))
    if described["type"] == "array":
        return pl.List(_from_delta(described["elementType"]))
    if described["type"] == "map":
        return pl.Map(_from_delta(described["keyType"]), _from_delta(described["valueType"]))
    return pl.Struct({one["name"]: _from_delta(one["type"]) for one in described["fields"]})
