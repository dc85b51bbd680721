"""Type names, and which types hold each other's values.

A contract uses `string integer float decimal(p,s) boolean date timestamp binary`. Typed sources
also bring `int8 int16 int32 float32`, `null` for a column with no type yet, and nested types,
whose name is their Delta type as JSON text, with `void` for `null`. `int53` is a column of whole
numbers, in a format such as JSON that does not tell them from floats, which a float would hold
exactly.
"""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

CONTRACT_TYPES = ("string", "integer", "float", "boolean", "date", "timestamp", "binary")
MOST_DIGITS = 38
INTEGER_DIGITS = {"int8": 3, "int16": 5, "int32": 10, "int53": 16, "integer": 19}
FLOATS = ("float32", "float")
DELTA_TYPES = {
    "int8": "byte",
    "int16": "short",
    "int32": "integer",
    "integer": "long",
    "float32": "float",
    "float": "double",
    "null": "void",
}
"""Delta's names for the types, where they differ."""
FROM_DELTA = {theirs: ours for ours, theirs in DELTA_TYPES.items()}

_DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")


def decimal_size(type_name: str) -> tuple[int, int] | None:
    """The precision and scale of a decimal type; None for any other type."""
    found = _DECIMAL.fullmatch(type_name)
    return (int(found[1]), int(found[2])) if found else None


def is_nested(type_name: str) -> bool:
    return type_name.startswith("{")


def widest(one: str, other: str) -> str | None:
    """The narrowest type that holds every value of both, if there is one."""
    if one == other or other == "null":
        return one
    if one == "null":
        return other
    if is_nested(one) and is_nested(other):
        with suppress(ValueError):
            return nested_name(_merged(json.loads(one), json.loads(other)))
    both = {one, other}
    if both <= INTEGER_DIGITS.keys():
        return max(both, key=INTEGER_DIGITS.__getitem__)
    if both <= {*FLOATS, "int8", "int16", "int32", "int53"}:
        return "float"
    sizes = [
        (INTEGER_DIGITS[name], 0) if name in INTEGER_DIGITS else decimal_size(name) for name in both
    ]
    if sizes[0] is None or sizes[1] is None:
        return None
    scale = max(sizes[0][1], sizes[1][1])
    precision = scale + max(sizes[0][0] - sizes[0][1], sizes[1][0] - sizes[1][1])
    return f"decimal({precision},{scale})" if precision <= MOST_DIGITS else None


def twin_fields(type_name: str) -> list[str]:
    """The names that one struct has twice but for their letter case, which Delta does not allow."""
    twins: list[str] = []

    def look(part: dict[str, Any]) -> dict[str, Any]:
        names = [one["name"] for one in part.get("fields", ())]
        counts = Counter(map(str.lower, names))
        twins.extend(name for name in names if counts[name.lower()] > 1)
        return part

    if is_nested(type_name):
        json.loads(type_name, object_hook=look)
    return twins


def nested_name(described: Any) -> str:
    return json.dumps(described, separators=(",", ":"), ensure_ascii=False)


def _merged(one: Any, other: Any, key: str = "type") -> Any:
    """Of two parts of Delta types. Raises ValueError if nothing holds both.

    Digests of nested values go by the place of each field, and by the kind of each number.
    """
    is_type = key.endswith("ype")
    if one == other or (is_type and "void" in (one, other)):
        return other if one == "void" else one
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return {name: _merged(one[name], other[name], name) for name in one}
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(*fields) for fields in zip(one, other, strict=True)]
    if is_type and isinstance(one, str) and isinstance(other, str):
        leaves = [FROM_DELTA.get(leaf, leaf) for leaf in (one, other)]
        kinds = {(leaf in INTEGER_DIGITS, leaf in FLOATS) for leaf in leaves}
        if len(kinds) == 1 and (wide := widest(*leaves)):
            return DELTA_TYPES.get(wide, wide)
    raise ValueError


def stored_type(type_name: str) -> str:
    """The type that a table gives to such a column."""
    if is_nested(type_name):
        # A field's name cannot match, since its quotes are escaped.
        return type_name.replace('ype":"void"', 'ype":"string"')
    return {"null": "string", "int53": "integer"}.get(type_name, type_name)
