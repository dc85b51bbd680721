"""Azure Data Factory's structure arrays and datasets."""

import re
from typing import Any

from forebay.definition.schemas.cultures import read_cultures
from forebay.definition.schemas.ranges import read_range
from forebay.definition.schemas.vocabulary import (
    UNSCALED_DECIMAL,
    Schema,
    check_line_end,
    is_true,
    listed,
    mapping,
    physical_type,
    strftime_of,
    whole_number,
)

_FORMAT_TYPES = {"delimitedtext": "csv", "textformat": "csv", "excel": "excel"}
_FORMAT_TYPES |= {"parquet": "parquet", "parquetformat": "parquet"}
_SQL_SERVERS = ("sqlservertable", "azuresqltable", "azuresqlmitable", "azuresqldwtable")
_OWN_MEANINGS = {(kind, "timestamp"): "binary" for kind in _SQL_SERVERS}  # a row's version
_OWN_MEANINGS |= {("parquet", "float"): "float32"}
_TEXT_DEFAULTS = {"separator": ",", "quote": '"', "escape": "\\", "header": "false"}
_SETTINGS = {"columnDelimiter": "separator", "quoteChar": "quote", "escapeChar": "escape"}
_SETTINGS |= {"firstRowAsHeader": "header", "encodingName": "encoding", "sheetName": "sheet"}
_SETTINGS |= {"nullValue": "null_values", "skipLineCount": "skip_rows"}


def read_structure(entries: list[Any], schema: Schema, kind: str = "") -> Schema:
    """`kind` is that of its dataset."""
    for at, entry in enumerate(entries):
        entry = mapping(entry, 'each column, as in {"name": "id", "type": "Int64"},')
        if not entry.keys() & {"name", "type"}:
            raise ValueError(f"column {at + 1} has neither a name nor a type")
        name = entry.get("name") or f"Prop_{at}"
        column: dict[str, Any] = {"type": _type_name(name, entry, kind)}
        if entry.get("format") and column["type"] in ("date", "timestamp"):
            column["formats"] = [strftime_of(str(entry["format"]))]
        schema.add(name, column)
    if kind != "parquet":
        cultures = (entry.get("culture") for entry in entries)
        read_cultures(dict(zip(schema.columns, cultures, strict=True)), schema)
    return schema


def _type_name(name: str, entry: dict[str, Any], kind: str) -> str | None:
    stated = str(entry.get("type") or entry.get("logicalType") or "")
    if stated.lower() in ("", "object", "array", "list", "map"):
        return None
    ours = _OWN_MEANINGS.get((kind, stated.lower())) or physical_type(stated)
    if ours is None:
        raise ValueError(
            f"the column '{name}' has the type '{stated}'. Expected String, Int16, Int32, Int64, "
            "Single, Double, Decimal, Boolean, DateTime, DateTimeOffset, Guid, Timespan or Byte[]"
        )
    if ours == UNSCALED_DECIMAL and entry.get("precision") not in (None, "", "0"):
        return f"decimal({entry['precision']},{entry.get('scale') or 0})"
    return ours


def read_dataset(properties: dict[str, Any], schema: Schema) -> Schema:
    settings = mapping(properties.get("typeProperties"), "typeProperties")
    older = settings.get("format")
    settings, kind = (older, older) if isinstance(older, dict) else (settings, properties)
    named = str(kind.get("type")).lower()
    if format_type := _FORMAT_TYPES.get(named):
        schema.format["type"] = format_type
        _read_settings(settings, mapping(properties.get("parameters"), "parameters"), schema)
    if format_type == "csv" and older and "escapeChar" not in settings:
        del schema.format["escape"]
    entries = properties.get("schema") or properties.get("structure")
    if isinstance(entries, dict):
        raise ValueError(
            "its schema is an expression or a JSON Schema, not a list of {name, type}. "
            "Give the feed `columns` instead"
        )
    return read_structure(listed(entries, "its schema"), schema, format_type or named)


def _read_settings(settings: dict[str, Any], parameters: dict[str, Any], schema: Schema) -> None:
    format = schema.format
    format |= {"csv": _TEXT_DEFAULTS, "excel": {"header": "false"}}.get(format["type"], {})

    def setting(theirs: str, ours: str) -> str | None:
        value = _literal(settings.get(theirs), parameters)
        if value is None and settings.get(theirs) is not None:
            schema.leave(ours, f"it computes {theirs} by an expression")
        return value

    for theirs, ours in _SETTINGS.items():
        if (value := setting(theirs, ours)) is not None:
            format[ours] = [value] if ours == "null_values" else value
    if "header" in format:
        format["header"] = is_true(format["header"])
    if format.get("escape") in ("", format.get("quote")):
        format["escape"] = None
    if format["type"] == "excel":
        if not format.get("sheet") and (index := setting("sheetIndex", "sheet")):
            format["sheet"] = f"[{whole_number(index, 'sheetIndex') + 1}]"
        if cells := setting("range", "skip_rows"):
            read_range(cells, schema)
    if settings.get("rowDelimiter"):
        end = _literal(settings["rowDelimiter"], parameters)
        check_line_end(end, "rowDelimiter")
        if end is None:
            # No format key could give its value, and it is nearly always a line end.
            schema.unchecked.append("that the expression in rowDelimiter gives a line end")


def _literal(value: object, parameters: dict[str, Any]) -> str | None:
    """A setting's value. Of expressions, only a parameter with a default has one outside a run."""
    if isinstance(value, dict):
        value = value.get("value")
    if not isinstance(value, str):
        return None
    if not value.startswith("@") or value == "@":
        return value
    if named := re.fullmatch(r"@\{?dataset\(\)\.(\w+)\}?", value):
        default = mapping(parameters.get(named[1]), "a parameter").get("defaultValue")
        return default if isinstance(default, str) else None
    return None
