"""Flattens regular JSON objects with Arrow's parser, to the cells that `json_values` would give."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import cast

import polars as pl
import pyarrow as pa
from pyarrow import json as arrow_json

from forebay.definition.format import Format
from forebay.definition.routes import Route
from forebay.formats.cells import tidy_column
from forebay.formats.json_values import (
    STRING,
    BadRecord,
    Cells,
    column_key,
    decode,
    in_format,
    nested,
    number_cells,
    spell_json,
)

_SAMPLE = 100
_SPARSEST = 20
_ARRAY = nested(6)
_NUMBER = "-?(?:[0-9][-+.0-9eE]*|Inf[inty]*|NaN)"


class _Irregular(Exception):
    pass


def flatten_quickly(
    records: pl.Series, format: Format, data: bytes | None = None
) -> dict[str, Cells] | None:
    """`data` has the records joined, if that is at hand. None if any needs a closer look."""
    try:
        columns: dict[str, Cells] = {}
        table = _parse(records, data or _joined(records))
        found = list(_leaves(table.column_names, table.columns, ()))
        floats = {route: values for route, values in found if pa.types.is_floating(values.type)}
        fractions = _fractions_as_written(floats, records)
        for route, values in found:
            columns[column_key(route)] = (
                in_format(number_cells(route, fractions[route]), format)
                if route in fractions
                else _cells(route, values, records, format)
            )
    except _Irregular, BadRecord, pa.ArrowException, UnicodeError:
        return None
    return columns if len(columns) == len(found) else None


def _parse(records: pl.Series, data: bytes) -> pa.Table:
    sample = records.gather_every(1 + len(records) // _SAMPLE)
    table = _read(_joined(sample), len(sample), pa.schema([]))
    width = sum(1 for _ in _leaves(table.column_names, table.columns, ()))
    if width * len(sample) > _SPARSEST * int(sample.str.count_matches(":", literal=True).sum()):
        raise _Irregular
    # Arrow takes some text for timestamps unless it is told beforehand that it is text.
    for _ in range(2):
        order, texts = table.column_names, pa.schema(_texts(list(table.schema)))
        table = _read(data, len(records), texts)
        if "timestamp[s]" not in str(table.schema.types):
            break
    return table.select(list(dict.fromkeys(order + table.column_names)))


def _joined(records: pl.Series) -> bytes:
    return cast(bytes, records.str.join("\n").cast(pl.Binary).item())


def _read(data: bytes, records: int, texts: pa.Schema) -> pa.Table:
    table = arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(explicit_schema=texts),
    )
    table.validate(full=b"\\" in data)  # an escape may stand for half of a character
    if len(table) != records:
        raise _Irregular
    return table


def _texts(fields: list[pa.Field]) -> list[pa.Field]:
    """The fields, at any depth, that hold text. An object comes whole, to keep its order."""
    return [
        field.with_type(_without_timestamps(field.type))
        for field in fields
        if _without_timestamps(field.type) != field.type or field.type == pa.string()
    ]


def _without_timestamps(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([one.with_type(_without_timestamps(one.type)) for one in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_timestamps(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _leaves(
    names: list[str], columns: list[pa.ChunkedArray], route: Route
) -> Iterator[tuple[Route, pa.ChunkedArray]]:
    for name, values in zip(names, columns, strict=True):
        if not pa.types.is_struct(values.type):
            yield (*route, name), values
        elif values.type.num_fields:
            yield from _leaves(values.type.names, values.flatten(), (*route, name))
        else:
            yield (*route, name), pa.chunked_array([pa.nulls(len(values))])


def _cells(route: Route, values: pa.ChunkedArray, records: pl.Series, format: Format) -> Cells:
    if pa.types.is_list(values.type):
        texts = _arrays_as_written(route, values, records)
        escaped = texts.filter(texts.str.contains("\\", literal=True)).unique()
        if len(escaped):
            texts = texts.replace(escaped, [spell_json(decode(text)) for text in escaped])
        if texts.str.contains(r"\s").any():
            texts = texts.str.replace_all(rf"({STRING})|\s+", "${1}")
        return Cells(route, "string", tidy_column(texts, format))
    if pa.types.is_integer(values.type):
        return number_cells(route, pl.Series(values))
    kinds = {pa.string(): "string", pa.bool_(): "boolean", pa.null(): "null"}
    return Cells(route, kinds[values.type], tidy_column(pl.Series(values), format))


def _fractions_as_written(
    floats: Mapping[Route, pa.ChunkedArray], records: pl.Series
) -> dict[Route, pl.Series]:
    """Where several members share a last key, the numbers are put in quotes and parsed again."""
    found: dict[Route, pl.Series] = {}
    for route, values in floats.items():
        with suppress(_Irregular):
            found[route] = _as_written(route, values, records, _NUMBER)
    if shared := [route for route in floats if route not in found]:
        quoted = records.str.replace_all(f"({_key(*shared)})({_NUMBER})", '${1}"${2}"')
        table = _read(_joined(quoted), len(records), pa.schema([]))
        texts = dict(_leaves(table.column_names, table.columns, ()))
        if any(route not in texts or texts[route].type != pa.string() for route in shared):
            raise _Irregular
        found |= {route: pl.Series(texts[route]) for route in shared}
    return found


def _arrays_as_written(route: Route, values: pa.ChunkedArray, records: pl.Series) -> pl.Series:
    """What is found might instead be an object of that name around it, or an array inside it."""
    texts = _as_written(route, values, records, _ARRAY)
    starts = records.str.count_matches(_key(route) + r"\[")
    if not ((starts == texts.is_not_null().cast(pl.UInt32)) & texts.str.starts_with("[")).all():
        raise _Irregular
    return texts


def _as_written(route: Route, values: pa.ChunkedArray, records: pl.Series, shape: str) -> pl.Series:
    """A member's own text, which a parsed number or array no longer tells."""
    present = pl.Series(values.is_valid())
    found = records.str.extract_all(_key(route) + shape)
    if not (found.list.len() == present.cast(pl.UInt32)).all():
        raise _Irregular
    texts = found.list.first()
    for spelling in _spellings(route):
        texts = texts.str.strip_prefix(spelling)
    return texts.str.strip_chars_start(": \t\r\n")


def _key(*routes: Route) -> str:
    """A pattern for the last key of any of them, up to its value."""
    spellings = sorted({one for route in routes for one in _spellings(route)})
    return rf"(?:{'|'.join(map(str, map(pl.escape_regex, spellings)))})\s*:\s*"


def _spellings(route: Route) -> set[str]:
    return {json.dumps(route[-1]), json.dumps(route[-1], ensure_ascii=False)}
