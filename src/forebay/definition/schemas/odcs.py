"""The Open Data Contract Standard, version 3."""

import re
from decimal import Decimal
from typing import Any

from forebay.definition.contract import NUMBER
from forebay.definition.dateformats import date_format
from forebay.definition.schemas.vocabulary import (
    BOUND_KEYS,
    Schema,
    bounds,
    for_feed,
    is_true,
    listed,
    mapping,
    physical_type,
    strftime_of,
    values_of,
)

_TYPES: dict[str, str | None] = {"number": "float", "time": "string"}
_TYPES |= {name: name for name in ("string", "integer", "boolean", "date", "timestamp")}
_TYPES |= dict.fromkeys(("object", "array", "map", "vector"))
_UTC = re.compile(r"(Etc/)?(UTC|UCT|GMT|Zulu|Universal)|Z")
_FORMATS_OF_ANY_VALUE = ("f64", "i64", "i128", "password")
_RULES = ("required", "unique", "enum", "quality", "logicalTypeOptions", "relationships")


def read_odcs(document: dict[str, Any], feed: str, schema: Schema) -> Schema:
    version = str(document.get("apiVersion") or "v3")
    if not version.lstrip("v").startswith("3"):
        raise ValueError(f"expected ODCS version 3, but found {version}")
    table = for_feed(listed(document.get("schema"), "schema"), feed, "schema objects")
    _settle_zone(_read_properties(table, "", schema, always=True), schema)
    if table.get("quality"):
        schema.unchecked.append("the table's quality rules")
    if table.get("relationships"):
        schema.unchecked.append("the table's relationships")
    return schema


def _read_properties(
    parent: dict[str, Any], prefix: str, schema: Schema, *, always: bool
) -> list[dict[str, Any]]:
    """`always` tells if every row has the parent. Returns the options of each column added."""
    added = []
    demanded = listed(_options(parent).get("required"), "required")
    for one in listed(parent.get("properties"), "properties"):
        one = mapping(one, "each property")
        name = f"{prefix}{one['name']}" if one.get("name") else None
        # The standard lets a part of the primary key say that it is not required.
        required = is_true(one.get("required", one.get("primaryKey")))
        required |= one.get("name") in demanded
        schema.skip({key: one.get(key) for key in ("unique", "relationships")}, name)
        if is_true(one.get("primaryKey")):
            schema.key.append(str(name))
        if name and one.get("properties"):
            # JSON objects arrive flattened to parent_child.
            inner = _read_properties(one, f"{name}_", schema, always=always and required)
            children = list(schema.columns.values())[-len(inner) :]
            unproven = required and not any(child["required"] for child in children)
            rules = {"required": unproven, "quality": one.get("quality"), "enum": one.get("enum")}
            schema.skip(_options(one) | rules, name)
            added += inner
            continue
        column = _column(one, name, schema) | {"required": required and always}
        if required and not always:
            schema.unchecked.append(f"required of '{name}', since its object may be absent")
        if one.get("physicalName"):
            column["aliases"] = [f"{prefix}{one['physicalName']}"]
        schema.add(name, column)
        added.append(_options(one))
    return added


def _options(one: dict[str, Any]) -> dict[str, Any]:
    return mapping(one.get("logicalTypeOptions"), "logicalTypeOptions")


def _column(one: dict[str, Any], name: str | None, schema: Schema) -> dict[str, Any]:
    ours, options = _type_name(one), _options(one)
    column: dict[str, Any] = {"type": ours}
    format, checked = str(options.get("format") or ""), ["defaultTimezone"]
    if ours in (None, "binary"):
        schema.skip({"enum": one.get("enum"), "a quality rule": one.get("quality")}, name)
        schema.skip({key: _has_rules(one.get(key)) for key in ("items", "map")}, name)
    else:
        checked += [*BOUND_KEYS, "pattern"]
        column |= bounds(options, ours) | {"allowed": _allowed(one, name, schema)}
        if pattern := str(options.get("pattern") or ""):
            # Here a pattern may match any part of the value.
            anchored = pattern.startswith("^") and pattern.endswith("$") and "|" not in pattern
            column["pattern"] = pattern if anchored else f"(?s:.*)(?:{pattern})(?s:.*)"
    if ours in ("date", "timestamp") and format:
        column["formats"] = [strftime_of(format)]
    if one.get("logicalType") == "time":
        schema.unchecked.append(f"that '{name}' is a time")
    narrowed = ours == "integer" and _narrow(column, format)
    if narrowed or "formats" in column or format in _FORMATS_OF_ANY_VALUE:
        checked.append("format")
    schema.skip({key: rule for key, rule in options.items() if key not in checked}, name)
    return column


def _has_rules(part: object) -> bool:
    """Whether the items of an array or a map have a rule, at any depth."""
    if isinstance(part, dict):
        stated = (part.get(key) and part[key] != "false" for key in _RULES)
        return any(stated) or any(map(_has_rules, part.values()))
    return isinstance(part, list) and any(map(_has_rules, part))


def _narrow(column: dict[str, Any], format: str) -> bool:
    """Holds an integer to the range of a Rust type, such as u8, if the format is one."""
    found = re.fullmatch(r"(i)(8|16|32)|u(8|16|32|64|128)", format)
    if not found:
        return False
    size = 2 ** int(format[1:])
    least = -size // 2 if found[1] else 0
    for rule, limit, tighter in (("min", least, max), ("max", least + size - 1, min)):
        stated = str(column.get(rule, limit))
        if limit < 2**63 and re.fullmatch(NUMBER, stated):
            column[rule] = tighter(stated, str(limit), key=Decimal)
    return True


def _settle_zone(options: list[dict[str, Any]], schema: Schema) -> None:
    """Only a timestamp that may come with no offset is changed by another property's zone."""
    if not any(one.get("defaultTimezone") for one in options):
        return
    needed, stated = {}, {}
    for (name, column), one in zip(schema.columns.items(), options, strict=True):
        zone = str(one.get("defaultTimezone") or "")
        if zone and column["type"] in ("timestamp", "date", None):
            stated[name] = "UTC" if _UTC.fullmatch(zone) else zone
        if name in stated and column["type"] != "date":
            needed[name] = stated[name]
        elif column["type"] == "timestamp" and not _has_offset(column, one):
            needed[name] = "UTC"
    if stated and (agreed := schema.agree("timezone", "defaultTimezone", needed or stated)):
        schema.format["timezone"] = agreed


def _has_offset(column: dict[str, Any], options: dict[str, Any]) -> bool:
    formats = column.get("formats", ())
    return is_true(options.get("timezone")) or any(date_format(one).zoned for one in formats)


def _type_name(one: dict[str, Any]) -> str | None:
    logical = str(one.get("logicalType") or "").lower()
    physical = physical_type(str(one.get("physicalType")))
    if not logical:
        return physical
    if logical not in _TYPES:
        raise ValueError(f"'{one.get('name')}' has the logicalType '{logical}', which ODCS lacks")
    # Version 3.0 calls timestamps dates, and no version has a logical type for exact numbers.
    if (logical, physical) == ("date", "timestamp"):
        return physical
    if logical == "number" and str(physical).startswith(("decimal", "int")):
        return physical
    return _TYPES[logical]


def _allowed(one: dict[str, Any], name: str | None, schema: Schema) -> list[Any] | None:
    values = values_of(one.get("enum"), "enum")
    for rule in listed(one.get("quality"), "quality"):
        rule = mapping(rule, "each quality rule")
        valid = (mapping(rule.get("arguments"), "arguments") or rule).get("validValues")
        limits = [value for key, value in rule.items() if key.startswith("mustBe")]
        if valid and not values and limits in ([], ["0"]):
            values = listed(valid, "validValues")
        else:
            schema.unchecked.append(f"a quality rule of '{name}'")
    return [value for value in values if value is not None] or None
