"""Reaches the plain values inside lists, maps and structs."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from forebay.kernel.readings import only


def leaf_types(dtype: Any) -> Iterator[pl.DataType]:
    if isinstance(dtype, pl.List | pl.Array):
        yield from leaf_types(dtype.inner)
    elif isinstance(dtype, pl.Map):
        yield from (*leaf_types(dtype.key), *leaf_types(dtype.value))
    elif isinstance(dtype, pl.Struct):
        yield from (leaf for one in dtype.fields for leaf in leaf_types(one.dtype))
    else:
        yield dtype


def recast(values: pl.Series, dtype: pl.DataType, *, strict: bool = True) -> pl.Series:
    """`cast`, also for a map's keys, which Polars changes only as fields of a list of entries."""
    if dtype.is_nested() and (plain := _without_maps(dtype)) != dtype:
        values = values.cast(plain, strict=strict)
    return values.cast(dtype, strict=strict)


def _without_maps(dtype: Any) -> Any:
    if isinstance(dtype, pl.Map):
        return _without_maps(pl.List(pl.Struct({"key": dtype.key, "value": dtype.value})))
    if isinstance(dtype, pl.List):
        return pl.List(_without_maps(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({one.name: _without_maps(one.dtype) for one in dtype.fields})
    return dtype


def map_leaves(values: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    if isinstance(values.dtype, pl.Map):
        return map_leaves(values.map.entries(), change).list.to_map()
    if isinstance(values.dtype, pl.List | pl.Array):
        return map_elements(values, lambda elements: map_leaves(elements, change))
    if isinstance(values.dtype, pl.Struct) and values.dtype.fields:
        changed = [map_leaves(one, change).alias(name) for name, one in fields_of(values).items()]
        return only(pl.DataFrame(changed).to_struct(), values.is_not_null())
    return change(values)


def fields_of(structs: pl.Series) -> dict[str, pl.Series]:
    """The values go without their names, which Polars might take for patterns."""
    return {one.name: one.alias("") for one in structs.struct.unnest()}


def map_elements(lists: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change` gets the elements of all the lists at once."""
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    lengths = pl.concat([pl.Series([0]), lists.list.len().fill_null(0).cast(pl.Int64)])
    elements = change(lists.explode(empty_as_null=False, keep_nulls=False))
    offsets, flat = (one.rechunk().to_arrow() for one in (lengths.cum_sum(), elements))
    return only(pl.Series(pa.LargeListArray.from_arrays(offsets, flat)), lists.is_not_null())
