"""The column mapping of an Azure Data Factory Copy activity."""

import json
import re
from typing import Any

_WRAPPERS = ("typeProperties", "translator", "mappings")
_PATH_STEP = re.compile(r"\['([^']*)'\]|([^$.\[\]]+)")


def is_mapping(value: object) -> bool:
    """Whether this is more than plain pairs of a column and its source."""
    if isinstance(value, dict):
        return any(isinstance(value.get(key), dict | list) for key in _WRAPPERS)
    return isinstance(value, list | str)


def read_mapping(document: Any) -> dict[str, str | int]:
    """Takes the activity, its translator or the list of mappings, parsed or as JSON text."""
    if isinstance(document, str):
        try:
            document = json.loads(re.sub("[“”]", '"', document))
        except (ValueError, RecursionError):
            raise ValueError(
                "expected pairs such as {id: ID, name: 2}, or a Data Factory mapping as JSON"
            ) from None
    for key in _WRAPPERS:
        if isinstance(document, dict):
            document = document.get(key, document)
    if not isinstance(document, list):
        raise ValueError("expected `mappings`, a list of `source` and `sink`")
    pairs: dict[str, str | int] = {}
    for number, entry in enumerate(document, 1):
        source, sink = (_column(entry, side, number) for side in ("source", "sink"))
        if isinstance(sink, int):
            raise ValueError(f"the sink of mapping {number} needs a `name`: a column of the table")
        if pairs.setdefault(sink, source) != source:
            raise ValueError(f"the sink '{sink}' is mapped twice")
    return pairs


def _column(entry: object, side: str, number: int) -> str | int:
    end = entry.get(side) if isinstance(entry, dict) else None
    if isinstance(end, dict):
        if end.get("name") is not None:
            return str(end["name"])
        if str(end.get("ordinal")).isdecimal():
            return int(end["ordinal"])
        if end.get("path"):
            return "_".join(map("".join, _PATH_STEP.findall(str(end["path"]))))
    raise ValueError(f"mapping {number} needs a `{side}` with a `name`, an `ordinal` or a `path`")
