"""The column mapping of an Azure Data Factory Copy activity."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from forebay.definition.layout import ROOT, CopyAsks
from forebay.definition.routes import spell_route
from forebay.definition.schemas.cultures import read_cultures
from forebay.definition.schemas.vocabulary import Schema, mapping, physical_type, strftime_of

_WRAPPERS = ("typeProperties", "translator", "mappings")
_SIDES = ("source", "sink")
_PATH_STEP = re.compile(r"\['([^']*)'\]|([^$.\[\]]+)")


class _Copy(NamedTuple):
    translator: dict[str, Any]
    entries: dict[str, Any]
    """Each sink's `source` and `sink`."""
    pairs: dict[str, str | int]
    source: dict[str, Any]
    """The activity's, if all of it was given."""

    @property
    def conversion(self) -> dict[str, Any]:
        return mapping(self.translator.get("typeConversionSettings"), "typeConversionSettings")

    @property
    def collection(self) -> str:
        """The path to the array whose elements are the rows, if there is one."""
        path = self.translator.get("collectionReference")
        return path.replace("[*]", "").lstrip("$") if isinstance(path, str) else ""


def is_mapping(value: object) -> bool:
    """Whether this is more than plain pairs of a column and its source."""
    if isinstance(value, dict):
        return any(isinstance(value.get(key), dict | list) for key in _WRAPPERS)
    return isinstance(value, list | str)


def read_mapping(document: Any) -> dict[str, str | int]:
    """Takes the activity, its translator or the list of mappings, parsed or as JSON text."""
    copy = _parse(document)
    return copy.pairs | _root_names(copy) if copy.collection else copy.pairs


def format_of(document: Any, given: frozenset[str]) -> dict[str, Any]:
    """The settings that a mapping rests on. `given` has those that its layout states."""
    try:
        copy = _parse(document)
    except ValueError:
        # `read_mapping` says what is wrong, at the line of `map`.
        return {}
    format, steps = _number_marks(copy, given), _steps(copy.collection)
    # `records` cannot name one element of an array.
    if steps and not re.search(r"\[\d", copy.collection):
        format["records"] = spell_route(steps)
    return format


def asks_of(document: Any) -> CopyAsks:
    copy, formats = _parse(document), {}
    for sink, entry in copy.entries.items():
        types = {physical_type(str(entry[side].get("type"))) for side in _SIDES}
        of_dates = None if "timestamp" in types else copy.conversion.get("dateFormat")
        usual = of_dates or copy.conversion.get("dateTimeFormat")
        if pattern := entry["source"].get("format") or usual:
            with suppress(ValueError):  # a number has a format too
                formats[sink] = strftime_of(str(pattern))
    skipped = str(mapping(copy.source.get("formatSettings"), "formatSettings").get("skipLineCount"))
    ordinals = all(isinstance(one, int) for one in copy.pairs.values())
    return CopyAsks(ordinals, int(skipped) if skipped.isdecimal() else 0, formats)


def _parse(document: Any) -> _Copy:
    if isinstance(document, str):
        try:
            document = json.loads(re.sub("[“”]", '"', document))
        except ValueError, RecursionError:
            raise ValueError(
                "expected pairs such as {id: ID, name: 2}, or a Data Factory mapping as JSON"
            ) from None
    translator, reading = {}, None
    for key in _WRAPPERS:
        if isinstance(document, dict):
            reading = document.get("source", reading)
            translator, document = document, document.get(key, document)
    if not isinstance(document, list):
        raise ValueError("expected `mappings`, a list of `source` and `sink`")
    copy = _Copy(translator, {}, {}, reading if isinstance(reading, dict) else {})
    for number, entry in enumerate(document, 1):
        source, sink = (_column(entry, side, number) for side in _SIDES)
        if isinstance(sink, int):
            raise ValueError(f"the sink of mapping {number} needs a `name`: a column of the table")
        if copy.pairs.setdefault(sink, source) != source:
            raise ValueError(f"the sink '{sink}' is mapped twice")
        copy.entries[sink] = entry
    return copy


def _root_names(copy: _Copy) -> dict[str, str]:
    return {
        sink: f"{ROOT}{copy.pairs[sink]}"
        for sink, entry in copy.entries.items()
        if str(entry["source"].get("path")).startswith("$")
    }


def _number_marks(copy: _Copy, given: frozenset[str]) -> dict[str, Any]:
    schema, cultures = Schema(given, "layout"), {}
    for sink, entry in copy.entries.items():
        culture = entry["source"].get("culture") or copy.conversion.get("culture")
        # Data Factory's default says nothing against the feed's own marks.
        cultures[sink] = None if str(culture).lower() == "en-us" else culture
        source, target = (physical_type(str(entry[side].get("type"))) for side in _SIDES)
        # Text that goes to a sink of no stated type may be a number.
        converted = target or ("float" if cultures[sink] else None)
        schema.columns[sink] = {"type": converted if source in (None, "string") else source}
    read_cultures(cultures, schema)
    # Both marks or neither, since one of the feed's might clash with the other.
    return schema.format and {"decimal": ".", "thousands": None} | schema.format


def _steps(path: str) -> list[str]:
    return ["".join(step) for step in _PATH_STEP.findall(path)]


def _column(entry: object, side: str, number: int) -> str | int:
    end = entry.get(side) if isinstance(entry, dict) else None
    if isinstance(end, dict):
        if end.get("name") is not None:
            return str(end["name"])
        if str(end.get("ordinal")).isdecimal():
            return int(end["ordinal"])
        if end.get("path"):
            return "_".join(_steps(str(end["path"])))
    raise ValueError(f"mapping {number} needs a `{side}` with a `name`, an `ordinal` or a `path`")
